"""What is chosen together with the user's items, and what comes straight after them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.patched import Patched
from indirect_rec.numerics.scratch import zero_floats, zero_integers
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.ranker.contract import (
    Arrivals,
    Choices,
    CompiledSignal,
    Setting,
    Shortlists,
    Visits,
)
from indirect_rec.ranker.signals.fading import LAST_ITEM, MOOD, TASTE, fades_for
from indirect_rec.ranker.signals.pair_counts import count_pairs, pairs_to_count
from indirect_rec.ranker.signals.partners import PartnerTables, fill_shares, reached

# Likes this close in a history count as chosen together. Without an order any two do, as far as
# this budget of pairs allows.
NEAR, MAX_PAIRS, FARTHEST = 12, 30_000_000, 100


@dataclass(eq=False, repr=False)
class _Pairs(CompiledSignal):
    """For each item, decayed counts of the items that its users chose within `window` of it."""

    looks_back: ClassVar[bool]
    n_suggested: ClassVar[int]

    window: int = 1
    rate: float = 0.0  # of decay, by tick
    fades: Floats = field(default_factory=lambda: np.ones(1, np.float32))
    partners: Patched = field(default_factory=lambda: Patched.of(SparseRows.empty(0)))
    # For each row of `partners`: the tick that it is decayed to, and its total before pruning.
    totals: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 2))))

    def with_items(self, items: Arrivals) -> Self:
        first = items.numbers[items.is_first]
        return replace(
            self,
            partners=self.partners.with_rows(first, SparseRows.empty(len(first))),
            totals=self.totals.with_rows(first, np.zeros((len(first), 2))),
        )

    def with_events(self, choices: Choices) -> Self:
        latest, back = choices.clock.latest, self.window * self.looks_back
        weights = np.exp(self.rate * (choices.ticks - latest)) * choices.is_fresh * choices.weights
        items, pairs = pairs_to_count(choices, weights, back, self.window)
        ticks, totals = self.totals.take(items).T
        kept = np.exp(self.rate * (ticks - latest))
        partners, added = count_pairs(pairs, self.partners.take(items), kept, len(self.partners))
        stamped = np.column_stack([np.full(len(items), latest), kept * totals + added])
        return replace(
            self,
            partners=self.partners.with_rows(items, partners),
            totals=self.totals.with_rows(items, stamped),
        )

    @property
    def n_inputs(self) -> int:
        return len(self.fades)

    def suggestions(self, visits: Visits) -> Rows:
        return self._reached(visits)[0]

    def fill(self, visits: Visits, shortlists: Shortlists, inputs: Floats) -> None:
        _, indptr, items, shares = self._reached(visits)
        fill_shares(indptr, items, shares, shortlists, zero_integers(self._n_items), inputs)

    def _reached(self, visits: Visits) -> tuple[Rows, Rows, Rows, Floats]:
        if (found := visits.memo.get(self.name)) is None:
            sums = zero_floats(2 * self._n_items)
            found = visits.memo[self.name] = reached(self._tables, visits, self.n_suggested, sums)
        return found

    @lazy
    def _n_items(self) -> int:
        return len(self.partners)

    @lazy
    def _tables(self) -> PartnerTables:
        return PartnerTables(self.rate, self.fades, self.partners, self.totals)


@part("together_signal")
@dataclass(eq=False, repr=False)
class ChosenTogether(_Pairs):
    name, looks_back, n_suggested = "together", True, 30

    def start(self, setting: Setting, model: ModelView) -> ChosenTogether:
        fades = fades_for(setting, TASTE, MOOD)
        if setting.span is None:
            window = np.clip(MAX_PAIRS // (2 * setting.n_events), NEAR, FARTHEST)
            return ChosenTogether(int(window), 0.0, fades)
        return ChosenTogether(NEAR, np.log(2) / setting.span ** (3 / 4), fades)


@part("next_signal")
@dataclass(eq=False, repr=False)
class ChosenNext(_Pairs):
    name, looks_back, n_suggested = "next", False, 15

    def start(self, setting: Setting, model: ModelView) -> ChosenNext | None:
        if setting.span is None:
            return None
        return ChosenNext(
            1, np.log(2) / setting.span ** (1 / 2), fades_for(setting, MOOD, LAST_ITEM)
        )
