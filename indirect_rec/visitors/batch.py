"""The users of one call, as scoring sees them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.base_model import ItemSimilarities
from indirect_rec.known import Base
from indirect_rec.numerics.sparse import SparseRows

# A model with no factors is asked about this many items to find a user's anchor.
ANCHOR_ITEMS = 1024


@dataclass(eq=False, repr=False)
class UserBatch:
    """Scoring takes this and never looks a user up, so any kind of user can be built into one."""

    rows: Rows  # in the base model, or -1
    vectors: Floats  # see `Base`
    spread: Floats  # the standard deviation of the user's scores for known items
    histories: SparseRows  # by position, in training weights; a new item counts as its likeness
    likes: SparseRows  # the same, weighted by liking
    seen: SparseRows  # catalogue keys, ascending
    is_fallback: Mask  # nothing is known of the user, who gets what is popular

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(
        cls,
        base: Base,
        rows: Rows,
        vectors: Floats | None,
        histories: SparseRows,
        likes: SparseRows,
        seen: SparseRows,
    ) -> UserBatch:
        """Give `vectors` for a factor model, with zeros for a user of whom nothing is known."""
        if vectors is not None:
            spread, is_zero = base.spread_and_zeros(vectors)
            return cls(rows, vectors, spread, histories, likes, seen, is_zero)
        is_fallback = rows < 0
        is_fallback[likes.owners[likes.data > 0]] = False
        batch = cls(rows, rows, rows, histories, likes, seen, is_fallback)
        sample = len(base) if isinstance(base.model, ItemSimilarities) else ANCHOR_ITEMS
        scores = batch.predictions(base, np.arange(min(sample, len(base))))
        batch.vectors, batch.spread = scores.mean(axis=1, keepdims=True), scores.std(axis=1)
        return batch

    def predictions(self, base: Base, positions: Rows) -> Floats:
        """The base model's scores for these known items."""
        if base.factors:
            return self.vectors @ base.profiles[positions].T
        scores = np.zeros((len(self), len(positions)), np.float32)
        scores[self.rows >= 0] = base.predict(self.rows[self.rows >= 0], positions)
        if len(visitors := np.flatnonzero((self.rows < 0) & ~self.is_fallback)):
            histories, likes = self.histories.take(visitors), self.likes.take(visitors)
            scores[visitors] = base.predict_visitors(histories, likes, positions)
        return scores
