"""What the ranker's signals know of the items that go with one item."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.ranker.signals.popularity import Popularity
from indirect_rec.ranker.signals.transitions import PRIOR_PAIRS, ChosenNext, ChosenTogether
from indirect_rec.ranker.tracker import Tracker


class Strengths(NamedTuple):
    """Some item numbers, each with a value from 0 to 1. The strongest nears 1 as events add up."""

    numbers: Rows
    values: Floats


def partners(tracker: Tracker, number: int) -> dict[str, Strengths]:
    """The items that are chosen with this one, by the name of the signal that counts them."""
    found, row = {}, np.array([number], np.int32)
    for signal in tracker.signals:
        if isinstance(signal, ChosenTogether | ChosenNext):
            own, tick = signal.partners.take(row), signal.totals.take(row).item(0)
            counts = own.data * np.exp(signal.rate * (tick - tracker.clock.latest))
            found[signal.name] = Strengths(
                own.indices, counts / (counts.max(initial=0) + PRIOR_PAIRS)
            )
    return found


def trending(tracker: Tracker) -> Strengths | None:
    """The most chosen items of late, at the middle one of the shortlist's three half-lives."""
    for signal in tracker.signals if tracker.is_timed else ():
        if isinstance(signal, Popularity):
            items, _ = signal.favourites(None)[1]
            counts = np.exp(signal.sums.take(items)[:, 2] - signal.rates[2] * tracker.clock.latest)
            return Strengths(items, counts / (counts.max(initial=0) + 1))
    return None
