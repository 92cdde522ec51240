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
    Matrix,
    Times,
    compiled,
    first_at_least,
)
from indirect_rec.parts import part
from indirect_rec.ranker.contract import (
    Choices,
    CompiledSignal,
    Shortlists,
    Visits,
    distinct,
)

# Counts fade with each later event and not with time, so this works without timestamps too. They
# are scaled to a total of at most `MEMORY` events, which is enough to tell a surge from luck.
MEMORY = 300.0
# Chance gives an item this many of those events, and the smallest count that is kept.
BY_CHANCE, NEGLIGIBLE = 10.0, 0.1
# An event that comes in more ticks late than this would have faded by now: a backfill is no surge.
LATEST = 10.0


@part("surge_signal")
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
        return [(self._surging[0], len(self._surging[0]))]

    def fill(self, visits: Visits, shortlists: Shortlists, inputs: Floats) -> None:
        """It has no inputs."""

    def adjustments(self, visits: Visits, shortlists: Shortlists, scores: Floats) -> Floats | None:
        """Add the square of the item's share to its chance, so that only a large share matters."""
        items, shares = self._surging
        return _raised(items, shares, shortlists, scores) if len(items) else None

    @lazy
    def _surging(self) -> tuple[Rows, Floats]:
        is_surging = self.counts > BY_CHANCE
        return self.items[is_surging], (self.counts[is_surging] - BY_CHANCE) / MEMORY


@compiled
def _raised(surging: Indices, shares: Times, shortlists: Shortlists, scores: Matrix) -> Floats:
    floors, changes = np.zeros(len(shortlists.items)), np.zeros(scores.shape, np.float32)
    for slot, item in enumerate(shortlists.items):
        found = min(first_at_least(surging, item), len(surging) - 1)
        floors[slot] = shares[found] ** 2 * (surging[found] == item)
    for visit, slots in enumerate(shortlists.slots):
        for column in range(len(slots)):
            floor = floors[slots[column]]
            if floor:
                changes[visit, column] = np.logaddexp(np.log(floor) - scores[visit, column], 0)
    return changes
