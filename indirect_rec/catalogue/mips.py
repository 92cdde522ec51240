"""The index for exact maximum inner product search (MIPS).

Items are sorted by falling distance from their mean and cut into blocks. A search skips a block for
a user when even its farthest item, pointing the user's way, could not enter the user's list.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import Indices, Matrix, Vector, helper
from indirect_rec.numerics.lanes import LANES
from indirect_rec.numerics.sparse import Postings, SparseRows, add_postings
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part

BLOCK = LANES  # items; their vectors stay in the fastest cache while a tile of users passes
AXES_AT_ONCE, BLOCKS_AT_ONCE = 4, 256


@part("layout")
@struct(
    items=Indices,
    blocks=Matrix,
    mean=Vector,
    deviation=Vector,
    reach=Vector,
    history=Postings,
    slots=Indices,
)
@dataclass(eq=False, repr=False)
class MipsIndex:
    items: Rows  # the item in each slot
    blocks: Floats  # each block is its items' vectors, one axis to a row
    mean: Floats
    deviation: Floats  # per axis: distances are measured in these, so no axis's unit matters
    reach: Floats  # each block's largest distance
    history: Postings  # donors to slots

    @classmethod
    def of(cls, vectors: Floats, history: SparseRows, items: Rows | None = None) -> MipsIndex:
        """Arrange all the items, or only these."""
        chosen = vectors if items is None else vectors[items]
        n_items, width = chosen.shape
        mean = chosen.sum(axis=0, dtype=np.float64) / max(n_items, 1)
        squares = chosen - mean.astype(np.float32)
        squares *= squares
        variance = squares.sum(axis=0) / max(n_items, 1)
        distances = np.sqrt(squares @ (1 / np.maximum(variance, 1e-30)))
        del squares
        order = np.argsort(-distances)
        slots = order if items is None else items[order]

        # The last block is filled up with repeats, which the search ignores.
        by_block = np.resize(order, (_round_up(n_items, BLOCK) // BLOCK, BLOCK))
        blocks = np.zeros((len(by_block), _round_up(width, AXES_AT_ONCE), BLOCK), np.float32)
        for start in range(0, len(blocks), BLOCKS_AT_ONCE):
            some = slice(start, start + BLOCKS_AT_ONCE)
            blocks[some, :width] = chosen[by_block[some]].transpose(0, 2, 1)
        return cls(
            slots.astype(np.int32),
            blocks.reshape(-1, BLOCK),
            mean.astype(np.float32),
            np.sqrt(variance),
            distances[order[::BLOCK]],
            Postings.of(history.take(slots) if len(history.data) else SparseRows.empty(0)),
        )

    @lazy
    def slots(self) -> Rows:
        """Each item's slot, or 0 if it has none. It is empty unless there are history weights."""
        items = self.items if len(self.history.columns.data) else self.items[:0]
        slots = np.zeros(items.max(initial=-1) + 1, np.int32)
        slots[items] = np.arange(len(items))
        return slots


@struct(each=tuple[MipsIndex, ...])
@dataclass(eq=False, repr=False)
class Indexes:
    each: tuple[MipsIndex, ...]  # by segment


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


@helper
def add_history(index: Any, liked: Any, preferences: Any, totals: Any) -> None:
    """Add what one user's likes give each slot's history term, before it is damped."""
    keys, columns = index.history.keys, index.history.columns
    add_postings(liked, preferences, keys, columns.indptr, columns.indices, columns.data, totals)
