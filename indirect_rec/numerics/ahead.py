"""Filling the cache of machine code before the kernels are called.

Numba compiles in Python and under one lock, so only another process can put a second core to use.
"""

from __future__ import annotations

import os
import subprocess
import sys
import threading
from contextlib import suppress
from functools import cache
from pathlib import Path

from indirect_rec.numerics.kernel_cache import claim
from indirect_rec.numerics.kernels import KERNELS
from indirect_rec.numerics.parallel import cores

SWITCH = "INDIRECT_REC_COMPILE_AHEAD"
# `wrap` compiles what it needs as it goes. These follow in its work and in a first list, and are
# taken from the far end, so that the two processes seldom do the same. The others come after.
_NEEDED_LAST = ("lists.", "catalogue.", "users.", "scoring.", "ranker.", "model.", "numerics.")
_SELDOM_NEEDED = ("lists.audience", "lists.relatedness")
_PROGRAM = f"import {__name__} as ahead; ahead._until_the_parent_ends()"


def compile_all() -> None:
    """Compile every kernel that the cache lacks, as when building an image to run read-only."""

    def turn(module: str) -> int:
        name = module.partition(".")[2]
        turns = (place for place, start in enumerate(_NEEDED_LAST) if name.startswith(start))
        return len(_NEEDED_LAST) if name in _SELDOM_NEEDED else next(turns, len(_NEEDED_LAST))

    claim(KERNELS)
    last_first = [*KERNELS][::-1]
    for function in sorted(last_first, key=lambda function: turn(function.__module__)):
        KERNELS[function]()


@cache
def compile_ahead() -> None:
    """Start a second process on that, once for each cache. Nothing waits for it or needs it."""
    # A frozen program's or an application server's executable is no interpreter.
    is_python = Path(sys.executable or "").name.lower().startswith("python")
    if os.environ.get(SWITCH) == "0" or cores() < 2 or not is_python or not claim(KERNELS):
        return
    with suppress(OSError, RuntimeError):
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
        )
        threading.Thread(target=_reap, args=(process,), daemon=True).start()


def _reap(process: subprocess.Popen[bytes]) -> None:
    with process:  # Leaving this closes the pipe.
        process.wait()


def _until_the_parent_ends() -> None:
    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)  # Nothing is ever sent.
        os._exit(0)

    threading.Thread(target=watch, daemon=True).start()
    if hasattr(os, "nice"):  # On a busy machine, the parent's own compiling comes first.
        os.nice(19)
    compile_all()
