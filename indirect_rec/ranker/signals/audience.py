"""Vectors that follow the latest events: does the user resemble those who chose the item?

A user's *taste* is the direction of the sum of the base model's vectors for the items they liked.
An item's *audience* is the mean taste of its users at the moment that they chose it. This is one
step of alternating least squares on whitened vectors, where the solve is a sum, so that an event
costs the same however many came before it.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.kernels import (
    Flags,
    Indices,
    Matrix,
    Offsets,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.networks import unit, whitening
from indirect_rec.numerics.patched import Patched, cells, patched
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Arrivals, Choices, Setting
from indirect_rec.ranker.signals.fading import MOOD, TASTE, fades_for

# The base model's strongest axes: all of a usual model's, within a budget of numbers for a table.
MIN_AXES, MAX_AXES, MAX_CELLS = 24, 64, 1 << 24
# An audience is shrunk as if it also had this many users of no taste, so that one says little.
PRIOR_USERS = 3
_ZERO, _TINY = np.float32(0), np.float32(1e-12)


def _no_rows() -> Patched:
    return Patched.of(np.zeros((0, 0), np.float32))


@part("audience_signal")
@struct(fades=Vector, vectors=patched(Matrix), sums=patched(Matrix))
@dataclass(eq=False, repr=False)
class Audience(CompiledSignal):
    name = "audience"

    fades: Floats = field(default_factory=lambda: np.ones(1, np.float32))
    vectors: Patched = field(default_factory=_no_rows)  # of length one
    sums: Patched = field(default_factory=_no_rows)  # of tastes, and in a last column their number

    def start(self, setting: Setting, model: ModelView) -> Audience:
        n_axes = min(max(MAX_CELLS // len(model), MIN_AXES), MAX_AXES)
        axes = whitening(model.covariance)[:, -n_axes:]
        vectors = np.ascontiguousarray(unit(model.item_vectors @ axes - model.centre @ axes))
        return Audience(fades_for(setting, TASTE, MOOD), Patched.of(vectors))

    def with_items(self, items: Arrivals) -> Audience:
        first = items.numbers[items.is_first]
        # Only the known items' rows are read, and those always stay in the base.
        vectors = unit(items.neighbours @ self.vectors.base)
        nobody = np.zeros((len(first), vectors.shape[1] + 1), np.float32)
        return replace(
            self,
            vectors=self.vectors.with_rows(items.numbers, vectors),
            sums=self.sums.with_rows(first, nobody),
        )

    def with_events(self, choices: Choices) -> Audience:
        sums, indptr = self.sums.take(choices.items), choices.histories.indptr
        vectors = self.vectors.take(choices.items)
        _add_tastes(indptr, choices.slots, choices.is_fresh, vectors, self.fades.item(0), sums)
        chosen = choices.chosen
        return replace(self, sums=self.sums.with_rows(choices.items[chosen], sums[chosen]))

    @property
    def n_inputs(self) -> int:
        return 2 * len(self.fades)

    @property
    def n_cells(self) -> int:
        return 2 * self.vectors.base.shape[1]

    @compiled
    def fill(
        self: Audience,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        """For each fade, the product of the taste with the shrunk audience, and then their cosine.

        There are one or two fades, which are worked out together.
        """
        width, last = self.vectors.pieces[0].shape[1], len(self.fades) - 1
        slow, fast = work[:width], work[width : 2 * width]
        for item in visit.history:
            vector = cells(self.vectors, item)
            for axis in range(width):
                slow[axis] = self.fades[0] * slow[axis] + vector[axis]
                fast[axis] = self.fades[last] * fast[axis] + vector[axis]
        scales = _inverse_length(slow), _inverse_length(fast)
        for column in range(len(items)):
            sums, first, second, squares = cells(self.sums, items[column]), _ZERO, _ZERO, _TINY
            for axis in range(width):
                first += slow[axis] * sums[axis]
                second += fast[axis] * sums[axis]
                squares += sums[axis] * sums[axis]
            users, length = sums[width] + np.float32(PRIOR_USERS), np.sqrt(squares)
            for row, product in ((2 * last, second * scales[1]), (0, first * scales[0])):
                inputs[row, column], inputs[row + 1, column] = product / users, product / length
        for axis in range(2 * width):
            work[axis] = 0


@helper
def _inverse_length(vector: Any) -> Any:
    total = _TINY
    for axis in range(len(vector)):
        total += vector[axis] * vector[axis]
    return np.float32(1) / np.sqrt(total)


@compiled
def _add_tastes(
    indptr: Offsets, slots: Indices, is_fresh: Flags, vectors: Matrix, fade: float, sums: OutMatrix
) -> None:
    taste = np.empty(vectors.shape[1], np.float32)
    for user in range(len(indptr) - 1):
        taste[:] = 0
        for entry in range(indptr[user], indptr[user + 1]):
            item = slots[entry]
            if is_fresh[entry] and entry > indptr[user]:
                scale = _inverse_length(taste)
                for axis in range(len(taste)):
                    sums[item, axis] += scale * taste[axis]
                sums[item, len(taste)] += 1
            for axis in range(len(taste)):
                taste[axis] = np.float32(fade) * taste[axis] + vectors[item, axis]
