"""A floor under an item that suddenly wins much of all the attention.

The network knows only the trends that its log happened to hold. If no old story ever came back in
that log, it would keep down the first one that does.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import (
    Indices,
    OutMatrix,
    OutVector,
    Times,
    Vector,
    compiled,
)
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Choices, distinct

# Counts fade with each later event and not with time, so this works without timestamps too. They
# are scaled to a total of at most `MEMORY` events, which is enough to tell a surge from luck.
MEMORY = 300.0
# Chance gives an item this many of those events, and the smallest count that is kept.
BY_CHANCE, NEGLIGIBLE = 10.0, 0.1
# An event that comes in more ticks late than this would have faded by now: a backfill is no surge.
LATEST = 10.0


@part("surge_signal")
@struct(surging=Indices, floors=Times)
@dataclass(eq=False, repr=False)
class Surge(CompiledSignal):
    name, n_inputs = "surge", 0

    items: Rows = field(default_factory=lambda: np.zeros(0, np.int32))  # ascending
    counts: Floats = field(default_factory=lambda: np.zeros(0))
    total: float = 0.0

    def with_events(self, choices: Choices) -> Surge:
        news = choices.in_order[choices.ticks[choices.in_order] > choices.clock.latest - LATEST]
        if not len(news):
            return self
        times, chosen = choices.times[news], choices.histories.indices[news]
        totals = choices.weights[news].cumsum()
        later = totals[-1] - totals[times.searchsorted(times, "right") - 1]
        weights = choices.weights[news] * np.exp(-later / MEMORY)
        kept = np.exp(-totals[-1] / MEMORY)
        total = kept * self.total + weights.sum()
        counts = np.concatenate([kept * self.counts, weights]) * min(MEMORY / total, 1)
        items, slots = distinct(np.concatenate([self.items, chosen]))
        counts = np.bincount(slots, counts)
        is_kept = counts > NEGLIGIBLE
        return Surge(items[is_kept], counts[is_kept], min(float(total), MEMORY))

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        return [(self.surging, len(self.surging))]

    @compiled
    def fill(
        self: Surge,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        """It has no inputs."""

    @compiled
    def adjust(self: Surge, visit: Visit, items: Indices, scores: Vector, ranks: OutVector) -> None:
        for which in range(len(self.surging)):
            for column in range(len(items)):
                if items[column] == self.surging[which]:
                    ranks[column] = np.logaddexp(self.floors[which], ranks[column])

    @lazy
    def surging(self) -> Rows:
        return self.items[self.counts > BY_CHANCE]

    @lazy
    def floors(self) -> Floats:
        """The square of an item's share is added to its chance, so only a large share matters."""
        return 2 * np.log((self.counts[self.counts > BY_CHANCE] - BY_CHANCE) / MEMORY)
