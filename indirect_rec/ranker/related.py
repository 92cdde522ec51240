"""What the ranker's signals know of the items that go with one item."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import Doubles, Indices, Times, helper
from indirect_rec.numerics.patched import Patched, cells, entries, patched
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.ranker.signals.popularity import Popularity
from indirect_rec.ranker.signals.transitions import PRIOR_PAIRS, ChosenNext, ChosenTogether
from indirect_rec.ranker.tracker import Tracker


@struct(partners=patched(SparseRows), totals=patched(Doubles), rate=float, weight=float)
@dataclass(eq=False, repr=False)
class _Pairs:
    partners: Patched
    totals: Patched
    rate: float
    weight: float


@struct(pairs=tuple[_Pairs, ...], latest=float, hits=Indices, heat=Times)
@dataclass(eq=False, repr=False)
class Behaviour:
    pairs: tuple[_Pairs, ...]
    latest: float  # the tick
    hits: Rows  # the numbers of the most chosen items of late
    heat: Floats  # from 0 to 1; the hottest nears 1 as events add up

    @classmethod
    def of(cls, tracker: Tracker, weights: Mapping[str, float]) -> Behaviour:
        """`weights` go by the signals' names. That of a missing signal is added to the others."""
        signals = [s for s in tracker.signals if isinstance(s, ChosenTogether | ChosenNext)]
        rest = sum(weights.values()) - sum(weights[signal.name] for signal in signals)
        pairs = tuple(_Pairs(s.partners, s.totals, s.rate, weights[s.name] + rest) for s in signals)
        latest, hits, counts = tracker.clock.latest, UNKNOWN.hits, UNKNOWN.heat
        for signal in tracker.signals if tracker.is_timed else ():
            if isinstance(signal, Popularity):  # at the middle one of the shortlist's half-lives
                hits, _ = signal.favourites(None)[1]
                counts = np.exp(signal.sums.take(hits)[:, 2] - signal.rates[2] * latest)
        return cls(pairs, latest, hits, counts / (counts.max(initial=0) + 1))


UNKNOWN = Behaviour((), 0.0, np.zeros(0, np.int32), np.zeros(0))


@helper
def add_partners(
    behaviour: Any, number: Any, places: Any, expiries: Any, now: Any, scores: Any
) -> Any:
    """Add the strength of each live item that is chosen with this one, and say if there is any.

    The strongest nears the signal's weight as events add up.
    """
    is_any = False
    for signal in range(len(behaviour.pairs)):
        pairs, strongest = behaviour.pairs[signal], np.float32(0)
        partners, counts = entries(pairs.partners, number)
        for entry in range(len(counts)):
            strongest = counts[entry] if counts[entry] > strongest else strongest
        kept = np.exp(pairs.rate * (cells(pairs.totals, number)[0] - behaviour.latest))
        scale = np.float32(pairs.weight * kept / (kept * strongest + PRIOR_PAIRS))
        for entry in range(len(counts)):
            place = places[np.uint32(partners[entry])]
            if place >= 0 and expiries[np.uint32(place)] > now:
                scores[np.uint32(place)] += scale * counts[entry]
                is_any = True
    return is_any
