"""The registry of classes that can be saved."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import fields
from typing import Any, NamedTuple, TypeVar

from indirect_rec.errors import OptionError

T = TypeVar("T")

Fields = dict[str, Any]
Upgrade = Callable[[Fields], Fields]


class Registration(NamedTuple):
    cls: type
    version: int
    upgrades: Mapping[int, Upgrade]


PARTS: dict[str, Registration] = {}


def part(
    name: str, version: int = 1, upgrades: Mapping[int, Upgrade] | None = None
) -> Callable[[type[T]], type[T]]:
    """Let a dataclass be saved, as its name, its version and its fields.

    Fields hold plain values, ids, arrays, CSR matrices, other parts, or tuples, lists and dicts
    of these. Loading sets the fields directly, without `__init__`, and its arrays are read-only.
    Derived state belongs in a cached property, which is neither saved nor pickled. A part is
    never changed once a recommender holds it.

    Args:
        name: What saved folders call the class. No two classes may share it.
        version: Raise it when the fields change.
        upgrades: `upgrades[v]` turns the fields saved by version `v` into those of `v + 1`. The
            parts among those fields are already up to date. A new field with a default needs none.

    Returns:
        A class decorator.
    """

    def register(cls: type[T]) -> type[T]:
        # The same class may be defined again, as when a notebook's cell is rerun.
        if name in PARTS and _path(PARTS[name].cls) != _path(cls):
            raise OptionError(
                f"The part name {name!r} belongs to {_path(PARTS[name].cls)}, so saved folders "
                f"couldn't tell it from {_path(cls)}. Choose another name."
            )
        PARTS[name] = Registration(cls, version, upgrades or {})
        cls.__getstate__ = _fields_only  # type: ignore[method-assign]
        return cls

    return register


def renamed(**new_names: str | None) -> Upgrade:
    """An upgrade that gives fields new names, and drops those whose new name is None.

    >>> renamed(rarity="idf", spare=None)({"rarity": 2, "spare": 0, "cut": 1})
    {'idf': 2, 'cut': 1}
    """
    return lambda saved: {
        new: value for old, value in saved.items() if (new := new_names.get(old, old))
    }


def _path(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"


def _fields_only(self: Any) -> Fields:
    return {field.name: getattr(self, field.name) for field in fields(self)}
