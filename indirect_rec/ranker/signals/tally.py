"""For each item, its own likes, and all the likes that have come since its first."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import (
    Doubles,
    Indices,
    OutDoubles,
    compiled,
    helper,
)
from indirect_rec.numerics.patched import Patched, cells, patched
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Choices


@part("tally")
@struct(total=float, rows=patched(Doubles))
@dataclass(eq=False, repr=False)
class Tally:
    total: float = 0.0
    # For each item: its likes, and the total before its first.
    rows: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 2))))

    def of(self, items: Rows) -> tuple[Floats, Floats]:
        """The items' own likes, and the likes of all items since."""
        _of(self, items.astype(np.int32, copy=False), both := np.empty((2, len(items))))
        return both[0], both[1]

    def with_items(self, items: Rows, own: Floats | float = 0, since: Floats | float = 0) -> Tally:
        rows = np.empty((len(items), 2))
        rows[:, 0], rows[:, 1] = own, np.where(since, self.total - since, np.inf)
        return replace(self, rows=self.rows.with_rows(items, rows))

    def with_events(self, choices: Choices, weights: Floats) -> Tally:
        """`weights` says what each of the entries `in_order` counts for."""
        slots, totals = choices.slots[choices.in_order], self.total + weights.cumsum()
        firsts = np.full(len(choices.items), np.inf)
        np.minimum.at(firsts, slots, totals - weights)
        items = choices.items[choices.chosen]
        rows = self.rows.take(items)
        rows[:, 0] += np.bincount(slots, weights)[choices.chosen]
        rows[:, 1] = np.minimum(rows[:, 1], firsts[choices.chosen])
        return Tally(totals.item(-1), self.rows.with_rows(items, rows))


@helper
def tallied(tally: Any, items: Any, own: Any, since: Any) -> None:
    """`Tally.of` for a kernel."""
    for place in range(len(items)):
        row = cells(tally.rows, items[place])
        own[place], since[place] = row[0], max(tally.total - row[1], 0.0)


@compiled
def _of(tally: Tally, items: Indices, both: OutDoubles) -> None:
    tallied(tally, items, both[0], both[1])
