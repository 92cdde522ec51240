"""Compiled loops: how they are declared, and the heap that several of them share."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from typing import Annotated, Any, TypeAlias, TypeVar, cast, get_type_hints

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaError
from numba.extending import register_jitable
from numpy.typing import NDArray

from indirect_rec.forks import held_across_forks
from indirect_rec.numerics.collector import without_collecting
from indirect_rec.numerics.kernel_cache import KernelCache, names_used

F = TypeVar("F", bound=Callable[..., Any])


def _read(dtype: Any, ndim: int = 1) -> Any:
    return types.Array(dtype, ndim, "C", readonly=True)


Offsets: TypeAlias = Annotated[NDArray[Any], _read(types.int64)]
Indices: TypeAlias = Annotated[NDArray[Any], _read(types.int32)]
Hashes: TypeAlias = Annotated[NDArray[Any], _read(types.uint64)]
Bytes: TypeAlias = Annotated[NDArray[Any], _read(types.uint8)]
Flags: TypeAlias = Annotated[NDArray[Any], _read(types.boolean)]
Times: TypeAlias = Annotated[NDArray[Any], _read(types.float64)]
Vector: TypeAlias = Annotated[NDArray[Any], _read(types.float32)]
Matrix: TypeAlias = Annotated[NDArray[Any], _read(types.float32, 2)]
Doubles: TypeAlias = Annotated[NDArray[Any], _read(types.float64, 2)]
IndexMatrix: TypeAlias = Annotated[NDArray[Any], _read(types.int32, 2)]
ShortMatrix: TypeAlias = Annotated[NDArray[Any], _read(types.int16, 2)]
OutOffsets: TypeAlias = Annotated[NDArray[Any], types.int64[::1]]
OutIndices: TypeAlias = Annotated[NDArray[Any], types.int32[::1]]
OutHashes: TypeAlias = Annotated[NDArray[Any], types.uint64[::1]]
OutMask: TypeAlias = Annotated[NDArray[Any], types.boolean[::1]]
OutVector: TypeAlias = Annotated[NDArray[Any], types.float32[::1]]
OutMatrix: TypeAlias = Annotated[NDArray[Any], types.float32[:, ::1]]
OutDoubles: TypeAlias = Annotated[NDArray[Any], types.float64[:, ::1]]
OutCube: TypeAlias = Annotated[NDArray[Any], types.float32[:, :, ::1]]
OutIndexMatrix: TypeAlias = Annotated[NDArray[Any], types.int32[:, ::1]]
OutLongMatrix: TypeAlias = Annotated[NDArray[Any], types.int64[:, ::1]]

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean}
# Sums may be reordered, so that they vectorise; infinities keep their meaning.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz"},
    "no_cfunc_wrapper": True,
}
# Names that show a kernel to need reference counts. Missing one costs only a failed attempt.
_MAKERS = {"empty", "zeros", "ones", "full", "empty_like", "zeros_like", "arange", "copy", "set"}
_MAKERS |= {"cells", "entries"}  # A helper may return a view only where references are counted.

# Each kernel's function, with the call that loads or compiles it.
KERNELS: dict[Any, Callable[[], Any]] = {}

held_across_forks(global_compiler_lock)


def compiled(function: F) -> F:
    """Compile a loop on first use, for the types in its annotations, and cache it on disk.

    One fixed signature serves writable and memory-mapped inputs alike, so nothing compiles twice.
    """

    @cache
    def machine_code() -> Callable[..., Any]:
        hints = get_type_hints(function, include_extras=True)
        gives_arrays = hints.pop("return") not in (*_SCALARS, type(None))
        signature = tuple(_SCALARS.get(hint) or hint.__metadata__[0] for hint in hints.values())
        with global_compiler_lock:  # Numba itself takes it only after some of its imports.
            # A loop that makes no arrays needn't count references to any. It then compiles sooner,
            # and is quicker to call.
            if not (gives_arrays or _MAKERS & names_used(function)):
                with suppress(NumbaError, RuntimeError):
                    return _dispatcher(function, signature, _OPTIONS | {"_nrt": False})
            return _dispatcher(function, signature, _OPTIONS)

    KERNELS[function] = machine_code

    @wraps(function)
    def call(*arguments: Any) -> Any:
        return machine_code()(*arguments)

    vars(call)["machine_code"] = machine_code
    return cast(F, call)


def _dispatcher(function: Any, signature: Any, options: dict[str, Any]) -> Callable[..., Any]:
    dispatcher = numba.njit(**options)(function)
    if dispatcher is not function:  # It is, under NUMBA_DISABLE_JIT.
        dispatcher._cache = KernelCache(function, _OPTIONS)  # Then no failed attempt repeats.
        with without_collecting():
            dispatcher.compile(signature)
        dispatcher.disable_compile()
    return dispatcher


def helper(function: F) -> F:
    """Let kernels call a function."""
    return cast(F, register_jitable(error_model="numpy", fastmath=_OPTIONS["fastmath"])(function))


@helper
def first_at_least(ascending: Any, value: Any) -> Any:
    """`np.searchsorted`, without branches to mispredict, and far quicker to compile."""
    place, left = 0, len(ascending)
    while left > 1:
        half = left >> 1
        place += half * (ascending[np.uint64(place + half - 1)] < value)
        left -= half
    return place + (left > 0 and ascending[np.uint64(place)] < value)


@helper
def replace_worst(scores: Any, rows: Any, heap: int, size: int, score: float, row: int) -> None:
    """Put an entry in place of the root of a min-heap, in which lower rows win ties."""
    parent = 0
    while 2 * parent + 1 < size:
        child = 2 * parent + 1
        if child + 1 < size:
            left, right = scores[heap, child], scores[heap, child + 1]
            child += (right < left) | (
                (right == left) & (rows[heap, child + 1] > rows[heap, child])
            )
        if scores[heap, child] > score or (
            scores[heap, child] == score and rows[heap, child] < row
        ):
            break
        scores[heap, parent], rows[heap, parent] = scores[heap, child], rows[heap, child]
        parent = child
    scores[heap, parent], rows[heap, parent] = score, row


@helper
def sort_heap(scores: Any, rows: Any, heap: int) -> None:
    """Turn a min-heap into a list, best first."""
    for last in range(scores.shape[1] - 1, 0, -1):
        score, row = scores[heap, last], rows[heap, last]
        scores[heap, last], rows[heap, last] = scores[heap, 0], rows[heap, 0]
        replace_worst(scores, rows, heap, last, score, row)
