"""Values that are derived from an immutable object, and kept for as long as it lives."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class lazy(Generic[T]):
    """`functools.cached_property` without the lock that it has in Python 3.11.

    That lock is shared by all instances, so it stalls readers, and a fork can inherit it held.
    Two threads may both compute the value; they then share the first to be stored.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name, self.__doc__ = compute, compute.__name__, compute.__doc__

    def __get__(self, owner: Any, _: type | None = None) -> T:
        if owner is None:
            return cast(T, self)
        return vars(owner).setdefault(self._name, self._compute(owner))


def derived(owner: Any, compute: Callable[..., T], *arguments: Any) -> T:
    """`compute(owner, *arguments)`, once for each owner: a `lazy` for another module's class.

    The arguments must not be able to change the result for that owner.
    """
    kept, name = vars(owner), _name_of(compute)
    return kept[name] if name in kept else kept.setdefault(name, compute(owner, *arguments))


@cache
def _name_of(compute: Callable[..., Any]) -> str:
    return f"{compute.__module__}.{compute.__qualname__}"
