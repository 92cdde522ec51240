"""What sort of visit an item is chosen in: a regular's or a newcomer's, a long one or a short.

An item that only wholesalers add to huge baskets has many events, and suits few visitors.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.kernels import (
    Doubles,
    Indices,
    OutMatrix,
    OutVector,
    Times,
    Vector,
    compiled,
)
from indirect_rec.numerics.patched import Patched, cells, patched
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Arrivals, Choices, Setting
from indirect_rec.ranker.tracker import LONGEST_TIMED_HISTORY

# An item's means are shrunk as if it also had this many average events.
PRIOR_EVENTS = 5


@part("choosers_signal")
@struct(sums=patched(Doubles), totals=Times)
@dataclass(eq=False, repr=False)
class Choosers(CompiledSignal):
    """Sums over events of 1, the log of the history's length, the event's weight, and whether it
    opened its visit.
    """

    name, n_inputs = "choosers", 3

    sums: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 4))))
    totals: Floats = field(default_factory=lambda: np.zeros(4))

    def start(self, setting: Setting, model: ModelView) -> Choosers | None:
        return None if setting.span is None else Choosers()

    def with_items(self, items: Arrivals) -> Choosers:
        first = items.numbers[items.is_first]
        return replace(self, sums=self.sums.with_rows(first, np.zeros((len(first), 4))))

    def with_events(self, choices: Choices) -> Choosers:
        fresh, indptr = choices.is_fresh.nonzero()[0], choices.histories.indptr
        earlier = fresh - indptr[indptr.searchsorted(fresh, "right") - 1]
        slots, weights = choices.slots[fresh], choices.weights[fresh]
        facts = None, np.log1p(np.minimum(earlier, LONGEST_TIMED_HISTORY)), weights, weights == 1
        added = np.array([np.bincount(slots, fact)[choices.chosen] for fact in facts]).T
        items = choices.items[choices.chosen]
        sums = self.sums.with_rows(items, self.sums.take(items) + added)
        return Choosers(sums, self.totals + added.sum(axis=0))

    @compiled
    def fill(
        self: Choosers,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        totals = self.totals
        means = totals[1] / totals[0], totals[2] / totals[0], totals[3] / totals[0]
        for column in range(len(items)):
            sums = cells(self.sums, items[column])
            scale = 1 / (sums[0] + PRIOR_EVENTS)
            for fact in range(3):
                inputs[fact, column] = (sums[fact + 1] - means[fact] * sums[0]) * scale
