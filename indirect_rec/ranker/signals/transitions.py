"""What is chosen together with the user's items, and what comes straight after them."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.caching import lazy
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import exp, take_logs
from indirect_rec.numerics.kernels import (
    Doubles,
    Indices,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.lanes import LANES, above, load, lowest_bit, repeated, store
from indirect_rec.numerics.patched import Patched, cells, entries, patched
from indirect_rec.numerics.selection import entry_of, pruned, row_of
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Arrivals, Choices, Setting
from indirect_rec.ranker.signals.fading import LAST_ITEM, MOOD, TASTE, fades_for, newest_weight
from indirect_rec.ranker.signals.pair_counts import count_pairs, pairs_to_count

# An item's counts are shares of their total plus this, so that one pair alone says little.
PRIOR_PAIRS = 2.0
# Added before a logarithm: a share that chance gives in a catalogue of ordinary size.
FLOOR = 1e-3
# A like that has faded to this share of the latest can't change a list.
NEGLIGIBLE = 0.01
# Up to this many items, reading all their shares is quicker than marking those that are in use.
UNMARKED = 8192
# Likes this close in a history count as chosen together. Without an order any two do, as far as
# this budget of pairs allows.
NEAR, MAX_PAIRS, FARTHEST = 12, 30_000_000, 100


@struct(rate=float, fades=Vector, partners=patched(SparseRows), totals=patched(Doubles), stride=int)
@dataclass(eq=False, repr=False)
class _Pairs(CompiledSignal):
    """For each item, decayed counts of the items that its users chose within `window` of it."""

    looks_back: ClassVar[bool]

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

    @lazy
    def stride(self) -> int:
        return len(self.partners) // LANES * LANES + LANES

    @property
    def n_cells(self) -> int:
        """For each fade a share for each item; then a mark for each block of items that has any."""
        return len(self.fades) * self.stride + self.stride // LANES + LANES

    @compiled
    def suggest(self: _Pairs, visit: Visit, work: OutVector, items: OutIndices) -> None:
        """Sum each item's mean share among the history's partners, and take the largest."""
        history, stride, n = visit.history, self.stride, len(items)
        marks = work[len(self.fades) * stride :]
        for block in range(stride // LANES if stride <= UNMARKED else 0):
            marks[block] = 1
        for which, fade in enumerate(self.fades):
            shares, weight = work[which * stride :], newest_weight(fade, len(history))
            least = NEGLIGIBLE * weight
            for item in history[::-1]:
                if weight < least:
                    break
                (partners, counts), stamp = entries(self.partners, item), cells(self.totals, item)
                kept = exp(self.rate * (stamp[0] - visit.clock.latest))
                scale = weight * np.float32(kept / (kept * stamp[1] + PRIOR_PAIRS))
                for entry in range(len(partners)):
                    shares[np.uint32(partners[entry])] += scale * counts[entry]
                for entry in range(len(partners) if stride > UNMARKED and not which else 0):
                    marks[np.uint32(partners[entry]) // np.uint32(LANES)] = 1
                weight *= fade

        for item in history:  # Their sign keeps them out, for the moment.
            work[item] = -work[item]
        found, size, floor = np.empty(2 * n + LANES, np.int64), 0, np.float32(0)
        for first in range(0, stride // LANES, LANES):
            blocks = above(load(marks, first), 0)
            while blocks:
                start, blocks = (first + lowest_bit(blocks)) * LANES, blocks & blocks - 1
                hopeful = above(load(work, start), floor)
                while hopeful:
                    item, hopeful = start + lowest_bit(hopeful), hopeful & hopeful - 1
                    found[size], size = entry_of(work[item], item), size + 1
                if size > 2 * n:
                    size, floor = n, pruned(found, size, n)
        for item in history:
            work[item] = abs(work[item])
        if size > n:
            pruned(found, size, n)
        for place in range(n):
            items[place] = row_of(found[place]) if place < size else -1

    @compiled
    def fill(
        self: _Pairs,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        stride, marks = self.stride, work[len(inputs) * self.stride :]
        for which in range(len(inputs)):
            shares, row = work[which * stride :], inputs[which, : len(items)]
            for column in range(len(items)):
                row[column] = shares[np.uint32(items[column])]
            take_logs(row, FLOOR)
        for first in range(0, stride // LANES, LANES):
            blocks = above(load(marks, first), 0)
            store(marks, first, repeated(0))
            while blocks:
                start, blocks = (first + lowest_bit(blocks)) * LANES, blocks & blocks - 1
                for which in range(len(inputs)):
                    store(work, which * stride + start, repeated(0))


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
