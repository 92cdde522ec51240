"""The users of one call, as scoring sees them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Mask, Positions, Rows, UserRows
from indirect_rec.base_model import ItemSimilarities
from indirect_rec.model.known import Known
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.kernels import Flags, Matrix, OutMatrix, Vector, compiled, helper
from indirect_rec.numerics.rows import Columns
from indirect_rec.numerics.sparse import SparseRows

# A model with no factors is asked about this many items to find a user's anchor.
ANCHOR_ITEMS = 1024


@dataclass(eq=False, repr=False)
class UserBatch(Columns):
    """Scoring takes this and never looks a user up, so any kind of user can be built into one."""

    rows: UserRows  # in the base model, or -1
    vectors: Floats  # see `ModelView`
    std: Floats  # the standard deviation of the user's scores for known items
    histories: SparseRows  # by position, in training weights; a new item counts as its neighbours
    preferences: SparseRows  # the same, weighted by liking
    seen: SparseRows  # catalogue keys, ascending
    is_fallback: Mask  # nothing is known of the user, who gets what is popular

    def __len__(self) -> int:
        return len(self.rows)

    @classmethod
    def of(
        cls,
        base: ModelView,
        rows: Rows,
        vectors: Floats | None,
        histories: SparseRows,
        preferences: SparseRows,
        seen: SparseRows,
    ) -> UserBatch:
        """Give `vectors` for a factor model, with zeros for a user of whom nothing is known."""
        if vectors is not None:
            std, is_zero = base.std_and_zeros(vectors)
            return cls(rows, vectors, std, histories, preferences, seen, is_zero)
        is_fallback = rows < 0
        is_fallback[preferences.owners[preferences.data > 0]] = False
        batch = cls(rows, rows, rows, histories, preferences, seen, is_fallback)
        sample = len(base) if isinstance(base.model, ItemSimilarities) else ANCHOR_ITEMS
        scores = batch.predictions(base, np.arange(min(sample, len(base))))
        batch.vectors, batch.std = scores.mean(axis=1, keepdims=True), scores.std(axis=1)
        return batch

    @classmethod
    def of_trained(cls, known: Known, rows: UserRows) -> UserBatch:
        """Trained users as the base model left them, without any later event."""
        histories = (
            SparseRows.empty(len(rows)) if known.histories is None else known.histories.take(rows)
        )
        vectors = known.base.user_vectors(rows) if known.base.factors else None
        return cls.of(
            known.base, rows, vectors, histories, known.as_preferences(histories), histories
        )

    def standardised(self, base: ModelView, scores: Floats) -> Floats:
        """In standard deviations above each user's anchor; zero for one who gets the fallback."""
        scores = np.array(scores, np.float32, order="C")
        _standardise_each(self.vectors, base.typical_item, self.std, self.is_fallback, scores)
        return scores

    def predictions(self, base: ModelView, positions: Positions) -> Floats:
        """The base model's scores for these known items."""
        if base.factors:
            return self.vectors @ base.item_vectors[positions].T
        scores = np.zeros((len(self), len(positions)), np.float32)
        scores[self.rows >= 0] = base.predict(self.rows[self.rows >= 0], positions)
        if len(visitors := np.flatnonzero((self.rows < 0) & ~self.is_fallback)):
            histories, preferences = self.histories.take(visitors), self.preferences.take(visitors)
            scores[visitors] = base.predict_visitors(histories, preferences, positions)
        return scores


@helper
def standardise(vector: Any, typical: Any, std: Any, is_fallback: Any, scores: Any) -> None:
    """`UserBatch.standardised` for a kernel: one user's scores, in place."""
    anchor = np.float32(0)
    for axis in range(len(typical)):
        anchor += vector[axis] * typical[axis]
    scale = np.float32(1 / std if std > 1e-12 and not is_fallback else 0)
    for column in range(len(scores)):
        scores[column] = (scores[column] - anchor) * scale


@compiled
def _standardise_each(
    users: Matrix, typical: Vector, std: Vector, is_fallback: Flags, scores: OutMatrix
) -> None:
    for user in range(len(scores)):
        standardise(users[user], typical, std[user], is_fallback[user], scores[user])
