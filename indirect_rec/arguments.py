"""Checks of arguments, which refuse a bad one by name."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np

from indirect_rec.errors import OptionError, examples, quoted
from indirect_rec.limits import MAX_LIST_LENGTH

OnUnknown = Literal["error", "skip", "fallback"]
Ranking = Literal["auto", "score"]


class _ScoreOnly(str):
    """The ranking "score", from a caller who will never ask for the ranker: none is learned."""


SCORE_ONLY: Any = _ScoreOnly("score")


def whole_number(name: str, value: Any, least: int = 1, most: int = MAX_LIST_LENGTH) -> int:
    """Return the value as an int, or refuse it by name."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise OptionError(f"{name} is {quoted(value)}. Give a whole number.")
    if not least <= value <= most:
        raise OptionError(
            f"{name} is {quoted(int(value))}. Give a number from {least} to {most:,}."
        )
    return int(value)


def real_number(name: str, value: Any, least: float, most: float) -> float:
    """Return the value as a float, or refuse it by name."""
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    if not (is_real and least <= value <= most):
        raise OptionError(f"{name} is {quoted(value)}. Give a number from {least:g} to {most:g}.")
    return float(value)


def flag(name: str, value: Any) -> bool:
    """Return the value as a bool, or refuse it by name. None is false, and 0 and 1 will do."""
    if not (value is None or (isinstance(value, int | np.integer | np.bool_) and value in (0, 1))):
        raise OptionError(f"{name} is {quoted(value)}. Give True or False.")
    return bool(value)


def check_on_unknown(choice: str, *allowed: str) -> None:
    if not isinstance(choice, str) or choice not in ("error", *allowed):
        raise OptionError(
            f"on_unknown is {quoted(choice)}. Here it can be {examples(('error', *allowed))}."
        )


def checked_ranking(choice: Ranking) -> Ranking:
    if not isinstance(choice, str) or choice not in ("auto", "score"):
        raise OptionError(f'ranking is {quoted(choice)}. Use "auto" or "score".')
    return choice


def by_name(name: str, value: Any, kind: type, named: Mapping[str, type], example: str) -> Any:
    """Return an object of this kind as it is, or for a name, that class with its defaults."""
    if isinstance(value, kind):
        return value
    if not isinstance(value, str) or value not in named:
        raise OptionError(
            f"{name} is {quoted(value)}. Use one of {examples(named, 20)}, or an object such as "
            f"{example}."
        )
    return named[value]()


def objects(name: str, values: Any, kind: Any, described: str) -> tuple[Any, ...]:
    """Return a list of objects of this kind as a tuple."""
    if not (isinstance(values, list | tuple) and all(isinstance(v, kind) for v in values)):
        raise OptionError(f"{name} is {quoted(values)}. Give a list of {described} objects.")
    return tuple(values)


def refuse_shared_names(name: str, named: Iterable[Any]) -> None:
    names = [each.name for each in named]
    if shared := [each for each in names if names.count(each) > 1]:
        raise OptionError(f"Two of the {name} are named {shared[0]!r}. Give each its own name.")
