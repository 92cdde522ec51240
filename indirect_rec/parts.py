"""The registry of classes that can be saved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

T = TypeVar("T")

PARTS: dict[str, tuple[type, int]] = {}


def part(name: str, version: int = 1) -> Callable[[type[T]], type[T]]:
    """Let a dataclass be saved, as its name, its version and its fields.

    Fields hold plain values, ids, arrays, CSR matrices, other parts, or tuples, lists and dicts
    of these. Loading sets the fields directly, without `__init__`, and its arrays are read-only.
    Derived state belongs in a `cached_property`, which is neither saved nor pickled.
    A part is never changed
    once a recommender holds it.
    """

    def register(cls: type[T]) -> type[T]:
        PARTS[name] = (cls, version)
        cls.__getstate__ = _fields_only  # type: ignore[method-assign]
        return cls

    return register


def _fields_only(self: Any) -> dict[str, Any]:
    return {field.name: getattr(self, field.name) for field in fields(self)}
