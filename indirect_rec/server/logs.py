"""What the service logs. A message may quote a user's id, so most are left out."""

from __future__ import annotations

import logging
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from indirect_rec.errors import IndirectRecWarning, StorageError

log = logging.getLogger("indirect_rec.server")
_heard: ContextVar[list[str] | None] = ContextVar("heard", default=None)


def described(error: BaseException) -> str:
    """A storage error's message, which names only files, or else the error's type and place."""
    if isinstance(error, StorageError | OSError):
        return str(error)
    return f"{type(error).__name__} at\n{''.join(traceback.format_tb(error.__traceback__))}"


class Trouble:
    """A job that may fail many times running. Only the first failure and the recovery are logged.

    As a context manager, it notes how its block ends, and lets any exception through.
    """

    def __init__(self, job: str) -> None:
        self._job, self._is_failing = job, False

    def __bool__(self) -> bool:
        return self._is_failing

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.begin(error) if error else self.end()

    def begin(self, error: BaseException) -> None:
        """Note a failure."""
        if not self._is_failing:
            log.error("%s failed: %s", self._job, described(error))
        self._is_failing = True

    def end(self) -> None:
        """Note a success."""
        if self._is_failing:
            log.info("%s works again.", self._job)
        self._is_failing = False


def divert_warnings() -> None:
    """Send the library's warnings, which may quote the data, to `collected_warnings` alone."""

    def show(message: Warning | str, category: type[Warning], *place: Any, **_: Any) -> None:
        if not issubclass(category, IndirectRecWarning):
            log.warning("%s in %s, line %s", category.__name__, *place[:2])
        elif (heard := _heard.get()) is not None:
            heard.append(str(message))

    warnings.simplefilter("always", IndirectRecWarning)
    warnings.showwarning = show


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yield the list of the library's warnings in this block. Other threads aren't heard."""
    heard: list[str] = []
    token = _heard.set(heard)
    try:
        yield heard
    finally:
        _heard.reset(token)
