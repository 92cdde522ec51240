"""JSON has integers and texts. These give other ids, such as UUIDs, their type back."""

from __future__ import annotations

from contextlib import suppress
from datetime import date
from typing import Any
from uuid import UUID

from numpy.typing import NDArray


class IdReader:
    """Reads the ids of users or of items, in the type that the base model's have.

    Attributes:
        usual_type: The type of the first of them.
    """

    def __init__(self, known: NDArray[Any]) -> None:
        others = known if known.dtype == object else ()
        self._example = next((id_ for id_ in others if type(id_) not in (int, str)), None)
        self.usual_type = type(known.item(0)) if len(known) else None

    @property
    def is_plain(self) -> bool:
        """Whether the base model's ids are all integers and texts."""
        return self._example is None

    def one(self, value: Any) -> Any:
        """The id that `to_dict` writes as this value. None and records stay as they are."""
        return _like(self._example, value)

    def many(self, values: list[Any] | None) -> Any:
        """`one` for each value."""
        return None if values is None else [_like(self._example, value) for value in values]


def _like(example: Any, value: Any) -> Any:
    if type(value) is list:
        is_alike = isinstance(example, tuple) and len(example) == len(value)
        return tuple(map(_like, example, value) if is_alike else value)
    if type(value) is str and isinstance(example, UUID | date):
        with suppress(ValueError):
            return UUID(value) if isinstance(example, UUID) else example.fromisoformat(value)
    return value
