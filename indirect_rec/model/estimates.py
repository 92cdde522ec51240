"""How to score some items, in a form that every strategy can fill in."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.index.exact import Neighbours
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.kernels import IndexMatrix, Matrix, compiled
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part, renamed

# In a user's history, a new item counts as this many of its nearest donors. Their weights are this
# power of the similarity, so that a near-copy outweighs several loose matches.
NEIGHBOUR_DONORS, NEIGHBOUR_SHARPNESS = 8, 4


@part("estimates", 2, {1: renamed(likeness="neighbours")})
@dataclass(eq=False, repr=False)
class Estimates:
    """How to score some items. A user's score for one is the sum of three terms:

    - the user's vector times `vectors`, whose first entries face the base model's user vector
      and whose others face the strategy's own `UserSide.vectors`;
    - the base model's predictions, weighted by `borrowed` (a factor model folds this term away);
    - the user's likes, weighted by `history` and then damped (see `UserSide`).
    """

    vectors: Floats
    borrowed: SparseRows
    history: SparseRows
    neighbours: SparseRows  # the donors that stand in for the item in a history; empty if none
    confidence: Floats  # 0 to 1

    @classmethod
    def of(
        cls,
        vectors: Floats,
        nearest: Neighbours,
        *,
        borrowed: SparseRows | None = None,
        history: SparseRows | None = None,
    ) -> Estimates:
        """Fill in the neighbours and the confidence from the items' nearest donors."""
        given = (
            np.ascontiguousarray(nearest.rows, np.int32),
            np.ascontiguousarray(nearest.similarity, np.float32),
        )
        indptr, donors, weights, confidence = _neighbours_and_confidence(*given)
        nothing = SparseRows.empty(len(vectors))
        return cls(
            np.ascontiguousarray(vectors, np.float32),
            nothing if borrowed is None else borrowed,
            nothing if history is None else history,
            SparseRows(indptr, donors, weights),
            confidence,
        )

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Rows | slice) -> Estimates:
        sparse = (self.borrowed.take(rows), self.history.take(rows), self.neighbours.take(rows))
        return Estimates(self.vectors[rows], *sparse, self.confidence[rows])

    @classmethod
    def stack(cls, pieces: Sequence[Estimates]) -> Estimates:
        """Join estimates; narrower vectors are padded with zeros."""
        if len(pieces) == 1:
            return pieces[0]
        width = max(piece.vectors.shape[1] for piece in pieces)
        return cls(
            np.concatenate([widened(piece.vectors, width) for piece in pieces]),
            SparseRows.stack([piece.borrowed for piece in pieces]),
            SparseRows.stack([piece.history for piece in pieces]),
            SparseRows.stack([piece.neighbours for piece in pieces]),
            np.concatenate([piece.confidence for piece in pieces]),
        )


@compiled
def _neighbours_and_confidence(rows: IndexMatrix, similarity: Matrix) -> tuple[Any, ...]:
    n, k = len(rows), min(NEIGHBOUR_DONORS, rows.shape[1])
    indptr, confidence, size = np.empty(n + 1, np.int64), np.empty(n, np.float32), 0
    donors, weights = np.empty(n * k, np.int32), np.empty(n * k, np.float32)
    for item in range(n):
        indptr[item], mean, total = size, 0.0, 0.0
        for rank in range(k):
            donors[size] = rows[item, rank]
            weights[size] = similarity[item, rank] ** NEIGHBOUR_SHARPNESS
            mean, total = mean + similarity[item, rank] / k, total + weights[size]
            size += weights[size] != 0
        for entry in range(indptr[item], size):
            weights[entry] /= total
        both = (similarity[item, 0] + mean) / 2
        confidence[item] = both if both < 1 else 1
    indptr[n] = size
    return indptr, donors[:size], weights[:size], confidence


class Limits(NamedTuple):
    """The rating scale, which every score that is not the base model's own is bent into."""

    lowest: float
    highest: float
    on_every_item: Mask  # for each user; the others have it only on items that we estimate


class UserSide(NamedTuple):
    """A strategy's own view of a batch of users.

    The history term is `history_gain * damp(history_scale * preferences @ history)`.
    """

    vectors: Floats
    history_scale: Floats
    history_gain: Floats
    limits: Limits | None = None  # set by `Scorer.user_side`


def borrow(
    base: ModelView, weights: SparseRows, *, anchored: bool
) -> tuple[Floats, SparseRows | None]:
    """The `vectors` and `borrowed` of a weighted sum of donors' predictions.

    Anchored, it is the user's anchor plus the weighted deviations from that anchor.
    """
    anchors = (anchored * (1 - weights.sums()))[:, None] * base.typical_item
    return (anchors + weights @ base.item_vectors, None) if base.factors else (anchors, weights)


def around_anchor(base: ModelView, own: Floats) -> Floats:
    """The `vectors` of items that score the anchor, plus `own` times the strategy's user side."""
    return np.hstack([np.tile(base.typical_item, (len(own), 1)), own])


def damp(total: Any) -> Any:
    """Linear while `total` is small, then a square root: a tenth like adds less than a first."""
    one = np.float32(1)
    return total / (np.sqrt(one + np.abs(total)) + one)


def widened(vectors: Floats, width: int) -> Floats:
    if vectors.shape[1] == width:
        return vectors
    padded = np.zeros((len(vectors), width), np.float32)
    padded[:, : vectors.shape[1]] = vectors
    return padded
