"""What the library raises. Each message names the value at fault and the remedy."""

from __future__ import annotations

import reprlib
from collections.abc import Iterable, Mapping
from itertools import islice


class IndirectRecError(ValueError):
    """Bad input. The call that raised it changed nothing.

    The message is the `problem` followed by the `remedy`. A remedy that names Python arguments
    comes with a `code`, by which another interface can offer a remedy in its own words.
    """

    def __init__(self, problem: str, remedy: str = "", code: str | None = None) -> None:
        super().__init__(f"{problem} {remedy}".rstrip())
        self.problem, self.remedy, self.code = problem, remedy, code


class ModelError(IndirectRecError):
    """The base model is unsupported, unfitted or inconsistent."""


class IdError(IndirectRecError):
    """Ids are malformed, repeated or out of step with the model."""


class UnknownIdError(IdError):
    """An id names no user or item."""


class ContentError(IndirectRecError):
    """Item or user content can't be read."""


class EventError(IndirectRecError):
    """Interactions, events or a history can't be read."""


class OptionError(IndirectRecError):
    """An argument is out of range, or conflicts with another."""


class StorageError(IndirectRecError):
    """A saved folder can't be read or written."""


class MissingExtraError(IndirectRecError):
    """An optional library is not installed."""


class IndirectRecWarning(UserWarning):
    """The call worked, but its result deserves a look."""


def quoted(value: object) -> str:
    """A value for a message, however long or deeply nested it is."""
    try:
        is_container = isinstance(value, list | tuple | set | frozenset | Mapping)
        return (reprlib.repr(value) if is_container else repr(value))[:80]
    except (ValueError, RecursionError):  # Python won't spell out an integer of 4,300 digits.
        return f"a huge {type(value).__name__}"


def examples(values: Iterable[object], most: int = 3) -> str:
    """Quote the first few values for a message.

    >>> examples(["a", 2, 3, 4])
    "'a', 2, 3, ..."
    """
    first = [quoted(value) for value in islice(values, most + 1)]
    return ", ".join([*first[:most], "..."] if len(first) > most else first)
