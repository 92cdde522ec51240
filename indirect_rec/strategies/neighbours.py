"""The published recipes: borrow the predictions of the most similar known items."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Floats
from indirect_rec.content.features import Features
from indirect_rec.index.exact import Neighbours
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import Estimates, borrow
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Breakdown, Estimator, Strategy
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

MAX_TIED, TIE = 256, 1e-6
MAX_DONORS = 10_000


@part("weighted_average")
@dataclass(frozen=True)
class WeightedAverage(Strategy, Estimator):
    """The mean of similarity times prediction over the `k` nearest known items (Markou).

    Up to 256 items that are tied for the last place share it equally. A rating model's predictions
    count from the user's typical score.

    Args:
        k: The number of known items to borrow from.
        normalise: Divide the sum by the similarities instead of by `k`.
    """

    name = "weighted_average"

    k: int = 10
    normalise: bool = False

    def __post_init__(self) -> None:
        whole_number("k", self.k, most=MAX_DONORS)

    def fit(self, known: TrainingView, seed: int, kept: Estimator | None = None) -> Estimator:
        return self

    def estimate(self, known: Known, items: Content) -> Estimates:
        nearest, weights = self._weigh(known, items.features)
        donors = SparseRows.from_padded(nearest.rows, weights)
        vectors, borrowed = borrow(known.base, donors, anchored=_is_anchored(known))
        return Estimates.of(vectors, nearest, borrowed=borrowed)

    def explain(self, known: Known, item: Content, user: UserBatch) -> Breakdown:
        nearest, weights = self._weigh(known, item.features)
        donors = nearest.first(int(np.count_nonzero(weights)))
        predictions, parts = user.predictions(known.base, donors.rows[0])[0], {}
        if _is_anchored(known):
            parts["anchor"] = float(user.vectors[0] @ known.base.typical_item)
            predictions = predictions - parts["anchor"]
        contributions = weights[weights > 0] * predictions
        return Breakdown(parts | {"donors": float(contributions.sum())}, donors, contributions)

    @property
    def settings(self) -> dict[str, Any]:
        return asdict(self)

    def _weigh(self, known: Known, features: Features) -> tuple[Neighbours, Floats]:
        k = min(self.k, len(known.donors))
        nearest = known.index.search(features, k + MAX_TIED)
        above_last = nearest.similarity - nearest.similarity[:, [k - 1]]
        ahead, tied = above_last > TIE, np.abs(above_last) <= TIE
        places_left = k - ahead.sum(axis=1, keepdims=True)
        weights = nearest.similarity * (ahead + tied * places_left / tied.sum(1, keepdims=True))
        total = np.maximum(weights.sum(axis=1, keepdims=True), 1e-30) if self.normalise else k
        return nearest, weights / total


@part("nearest")
@dataclass(frozen=True)
class Nearest(Strategy):
    """The most similar known item's prediction, times the similarity."""

    name = "nearest"

    def fit(self, known: TrainingView, seed: int, kept: Estimator | None = None) -> Estimator:
        return WeightedAverage(k=1)


def _is_anchored(known: Known) -> bool:
    """A loose match shrinks a score toward zero, which is no rating, or else toward the anchor."""
    return known.feedback.scale is not None
