"""What a strategy is: fitted on the known items, then a pure function of an item's features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.index.exact import Neighbours
from indirect_rec.known import Base, Known
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.visitors.batch import UserBatch

LIKENESS_DONORS = 8


@part("estimates")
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
    likeness: SparseRows  # the donors that stand in for the item in a history; empty if none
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
        """Fill in the likeness and the confidence from the items' nearest donors."""
        rows, similarity = nearest.first(LIKENESS_DONORS)
        weights = similarity**4
        weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1e-30)
        confidence = (similarity[:, 0] + similarity.sum(axis=1) / similarity.shape[1]) / 2
        nothing = SparseRows.empty(len(vectors))
        return cls(
            np.ascontiguousarray(vectors, np.float32),
            nothing if borrowed is None else borrowed,
            nothing if history is None else history,
            SparseRows.from_padded(rows, weights),
            np.minimum(confidence, 1),
        )

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Rows | slice) -> Estimates:
        sparse = (self.borrowed.take(rows), self.history.take(rows), self.likeness.take(rows))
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
            SparseRows.stack([piece.likeness for piece in pieces]),
            np.concatenate([piece.confidence for piece in pieces]),
        )


class UserSide(NamedTuple):
    """A strategy's own view of a batch of users.

    The history term is `history_gain * damp(history_scale * likes @ history)`.
    """

    vectors: Floats
    history_scale: Floats
    history_gain: Floats


@dataclass
class Breakdown:
    """One score in pieces. What `parts` leave of it is reported as the part `content`."""

    parts: dict[str, float]
    donors: Neighbours  # one row
    contributions: Floats  # of each donor to those parts
    notes: list[str] = field(default_factory=list)


class Estimator(ABC):
    """A fitted strategy. It is a `@part`, and holds plain arrays."""

    @abstractmethod
    def estimate(self, known: Known, features: Features) -> Estimates:
        """Estimate a few hundred items at most. No item's estimate may depend on another's."""

    def user_side(self, known: Known, users: UserBatch) -> UserSide:
        zeros = np.zeros(len(users), np.float32)
        return UserSide(np.zeros((len(users), 0), np.float32), zeros, zeros)

    def explain(self, known: Known, features: Features, user: UserBatch) -> Breakdown:
        """Break down one user's score for one item, apart from the history term."""
        anchor = float(user.vectors[0] @ known.base.typical_item)
        nearest = known.index.search(features, LIKENESS_DONORS)
        return Breakdown({"anchor": anchor}, nearest, np.zeros(LIKENESS_DONORS))

    @property
    def gain(self) -> float:
        """By how much calibration stretches donors' predictions."""
        return 1.0

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen in fitting, for `summary()`."""
        return {}


class Strategy(ABC):
    """A method and its parameters. It is a frozen `@part`, so that `rewrap` can use it again."""

    name: ClassVar[str]

    @property
    def tunes_similarity(self) -> bool:
        """Whether column weights and the kernel should be learned before `fit`."""
        return False

    @abstractmethod
    def fit(self, known: Known, seed: int, kept: Estimator | None = None) -> Estimator:
        """Learn from the known items. `kept` is an earlier fit whose settings may be reused."""


def borrow(base: Base, weights: SparseRows, *, anchored: bool) -> tuple[Floats, SparseRows | None]:
    """The `vectors` and `borrowed` of a weighted sum of donors' predictions.

    Anchored, it is the user's anchor plus the weighted deviations from that anchor.
    """
    anchors = (anchored * (1 - weights.sums()))[:, None] * base.typical_item
    return (anchors + weights @ base.profiles, None) if base.factors else (anchors, weights)


def around_anchor(base: Base, own: Floats) -> Floats:
    """The `vectors` of items that score the anchor, plus `own` times the strategy's user side."""
    return np.hstack([np.tile(base.typical_item, (len(own), 1)), own])


def damp(total: Any) -> Any:
    """Linear while `total` is small, then a square root: a tenth like adds less than a first."""
    one = np.float32(1)
    return np.copysign(np.sqrt(one + np.abs(total)) - one, total)


def widened(vectors: Floats, width: int) -> Floats:
    if vectors.shape[1] == width:
        return vectors
    padded = np.zeros((len(vectors), width), np.float32)
    padded[:, : vectors.shape[1]] = vectors
    return padded
