"""Machine code on disk, under a hash of everything that went into it.

Numba's own cache misses an edit to a helper or a constant in another file, and won't read a folder
that it can't write to, such as one that was filled when a container's image was built.
"""

from __future__ import annotations

import dis
import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numba
import numpy as np
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from indirect_rec.numerics import structs

_CHECKSUM_BYTES = hashlib.sha256().digest_size


def cache_folders() -> list[Path]:
    """Code is read from any of these, and written to the first that takes it."""
    if chosen := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(chosen, "indirect-rec")]
    folders = [Path(__file__).parents[1] / "__pycache__", Path(user_cache_dir("indirect-rec"))]
    return [folder for folder in folders if folder.is_absolute()]  # A user may have no home.


def claim(kernels: Iterable[FunctionType]) -> bool:
    """Whether this is the first call for these kernels, in a cache that can be written to."""
    codes = sorted(each.__code__.co_code for each in kernels)
    described = repr((sys.version, numba.__version__, np.__version__, codes))
    name = f"started.{hashlib.sha256(described.encode()).hexdigest()[:24]}"
    if any(os.path.exists(folder / name) for folder in cache_folders()):
        return False
    for folder in cache_folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                (folder / name).touch(exist_ok=False)
            except FileExistsError:
                return False
            return True
    return False


@dataclass
class KernelCache(NullCache):
    """What a numba dispatcher asks before it compiles, and tells afterwards."""

    function: Callable[..., Any]
    options: dict[str, Any]

    def load_overload(self, sig: Any, target_context: Any) -> CompileResult | None:
        name = self._file_name(sig, target_context.codegen())
        for folder in cache_folders():
            with suppress(OSError):
                stored = (folder / name).read_bytes()
                checksum, code = stored[:_CHECKSUM_BYTES], stored[_CHECKSUM_BYTES:]
                if hashlib.sha256(code).digest() == checksum:
                    # Only the runtime. Numba would load all that it can compile, which is slow.
                    rtsys.initialize(target_context)
                    return CompileResult._rebuild(target_context, *pickle.loads(code))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        if cres.library.has_dynamic_globals:  # It holds addresses in this process.
            return
        name, code = self._file_name(sig, cres.codegen), dumps(cres._reduce())
        for folder in cache_folders():
            draft = folder / f"{name}.{uuid.uuid4().hex}"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(hashlib.sha256(code).digest() + code)
                draft.replace(folder / name)
                return
            except OSError:
                with suppress(OSError):
                    draft.unlink()

    def _file_name(self, signature: Any, codegen: Any) -> str:
        versions = sys.version, numba.__version__, np.__version__, codegen.magic_tuple()
        options = {k: sorted(v) if isinstance(v, set) else v for k, v in self.options.items()}
        settings = options, os.environ.get("NUMBA_BOUNDSCHECK"), str(signature)
        described = repr((versions, settings, _of_structs(), *_ingredients(self.function, set())))
        digest = hashlib.sha256(described.encode()).hexdigest()[:24]
        return f"{self.function.__module__.rpartition('.')[2]}.{self.function.__name__}.{digest}"


@cache
def _of_structs() -> str:
    """How structs are read is part of every kernel that takes one, though none names it."""
    functions = [each for each in vars(structs).values() if isinstance(each, FunctionType)]
    return repr([f.__code__.co_code for f in functions if f.__module__ == structs.__name__])


def names_used(function: Callable[..., Any]) -> set[str]:
    """The globals and the attributes that a kernel names, by itself or through its helpers."""
    return {each for each in _ingredients(function, set()) if isinstance(each, str)}


def _ingredients(value: Any, met: set[Any], names: dict[str, Any] | None = None) -> Iterator[Any]:
    """A function's instructions, and those of the functions and the constants that it names."""
    if hasattr(value, "__wrapped__"):
        yield from _ingredients(value.__wrapped__, met)
    elif isinstance(value, FunctionType):
        if value not in met:
            met.add(value)
            yield value.__module__, value.__qualname__, value.__defaults__
            yield from _ingredients(value.__code__, met, value.__globals__)
    elif isinstance(value, CodeType):
        assert names is not None
        yield from (value.co_code, value.co_argcount, *value.co_names)
        named = [names[name] for name in _globals_read(value) if name in names]
        for each in (*value.co_consts, *named):
            yield from _ingredients(each, met, names)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, type):
        yield value.__qualname__, getattr(value, "_fields", None)
    elif not isinstance(value, ModuleType):
        yield value


@cache
def _globals_read(code: CodeType) -> list[str]:
    """Not every name: an attribute may be spelt as some unrelated global is."""
    instructions = dis.get_instructions(code)
    return sorted({each.argval for each in instructions if each.opname == "LOAD_GLOBAL"})
