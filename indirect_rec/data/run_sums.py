"""Costly sums over a run of events, which outlive its merging into a longer run."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from indirect_rec.caching import derived
from indirect_rec.data.events import Events

T = TypeVar("T")


class _Sums(NamedTuple):
    n_events: int  # the first this many are covered
    terms: tuple[Any, ...]


def summed(
    run: Events, name: str, of_events: Callable[[Events], T], total: Callable[[Sequence[T]], T]
) -> T:
    """`of_events(run)`, computed only for the events that no earlier call with this name saw."""
    kept = derived(run, _by_name)
    done, terms = kept.get(name, (0, ()))
    if done < len(run):
        terms = (*terms, of_events(run.take(np.arange(done, len(run))) if done else run))
    elif len(terms) == 1:
        return terms[0]
    kept[name] = _Sums(len(run), (value := total(terms) if len(terms) > 1 else terms[0],))
    return value


def has_sums(run: Events) -> bool:
    return bool(derived(run, _by_name))


def inherit_sums(run: Events, pieces: Sequence[Events]) -> None:
    """Give a run what was summed over the pieces that it starts with."""
    for name in list(derived(pieces[0], _by_name)):
        done, terms = 0, list[Any]()
        for piece in pieces:
            n_events, own = derived(piece, _by_name).get(name, (0, ()))
            done += n_events
            terms += own
            if n_events < len(piece):
                break
        derived(run, _by_name).setdefault(name, _Sums(done, tuple(terms)))


def _by_name(_: Events) -> dict[str, _Sums]:
    return {}
