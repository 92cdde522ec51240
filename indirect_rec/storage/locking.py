"""A lock on a file that no interrupt, kill or fork can leave held."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from io import FileIO
from pathlib import Path
from typing import TypeVar
from weakref import WeakSet

T = TypeVar("T")

if sys.platform == "win32":
    from filelock import FileLock, Timeout

    def with_lock(file: Path, job: Callable[[], T], wait: bool = False) -> T:
        try:
            with FileLock(file).acquire(blocking=wait):
                return job()
        except Timeout:
            raise BlockingIOError from None

else:
    import fcntl

    _OPEN: WeakSet[FileIO] = WeakSet()

    def with_lock(file: Path, job: Callable[[], T], wait: bool = False) -> T:
        """Run `job`. If the lock is taken, `wait` for it, or else raise `BlockingIOError`.

        A context manager written in Python, such as filelock's, can be interrupted between its
        steps, and then keeps the lock.
        """
        with FileIO(file, "a") as stream:
            _OPEN.add(stream)
            fcntl.flock(stream, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            try:
                return job()
            finally:
                fcntl.flock(stream, fcntl.LOCK_UN)

    def _close_inherited() -> None:
        """A child's copy would keep the lock if the parent were killed."""
        for stream in _OPEN:
            stream.close()

    os.register_at_fork(after_in_child=_close_inherited)
