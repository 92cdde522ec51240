"""A vector for a new user of a factor model, from a history."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.base_model import FoldIn
from indirect_rec.model.known import Known
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.least_squares import fold_in
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

# A model with very short user vectors would otherwise get a ridge that ignores every rating.
MAX_RATINGS_RIDGE = 15.0
# Of a typical axis's variance: enough to keep the faint axes from amplifying a short history.
RIDGE_SHARE = 0.3


class HistoryEncoder(ABC):
    """Turns histories into user vectors, laid out as `ModelView` describes."""

    def fit(self, known: TrainingView, seed: int) -> HistoryEncoder:
        """Return the encoder that serves."""
        return self

    @abstractmethod
    def encode(self, known: Known, histories: SparseRows, item_vectors: Floats) -> Floats:
        """Each history lists rows of `item_vectors`, oldest first, with their training weights."""


@part("fold_in_encoder")
@dataclass(frozen=True)
class FoldInEncoder(HistoryEncoder):
    """The model's own fold-in, or where it has none, a least-squares fit of typical length."""

    typical_length: float
    typical_bias: float

    @classmethod
    def of(cls, known: Known) -> FoldInEncoder:
        model = known.base.factors
        assert model is not None
        rows = np.flatnonzero(known.base.trained_users)
        length = np.sqrt(np.median(np.vecdot(model.users, model.users)[rows]))
        return cls(float(length), float(model.user_bias[rows].mean() + model.global_bias))

    def encode(self, known: Known, histories: SparseRows, item_vectors: Floats) -> Floats:
        base, model = known.base, known.base.factors
        assert model is not None
        width, rule = model.items.shape[1], model.fold_in
        biases: Floats | float = self.typical_bias
        if rule and rule.kind != "ratings":
            vectors = fold_in(rule, histories, item_vectors[:, :width], base.gram[:width, :width])
        elif known.feedback.is_rating:
            vectors, biases = self._from_ratings(known, histories, item_vectors)
        else:
            vectors = self._from_likes(known, histories, item_vectors[:, :width])
        return base.with_biases(vectors, biases)

    def _from_ratings(
        self, known: Known, histories: SparseRows, item_vectors: Floats
    ) -> tuple[Floats, Floats]:
        base, model = known.base, known.base.factors
        assert model is not None
        width = model.items.shape[1]
        if scale := known.feedback.scale:
            histories = histories.with_data(scale.as_scores(histories.data).astype(np.float32))
        # The ridge that a prior of the known users' variance implies, given the ratings' noise.
        ridge = width * known.feedback.step**2 / max(self.typical_length**2, 1e-12)
        rule = model.fold_in or FoldIn("ratings", min(ridge, MAX_RATINGS_RIDGE))
        if not base.has_biases:
            return fold_in(rule, histories, item_vectors, base.gram), np.zeros(len(histories))
        expected = item_vectors[histories.indices, width] + model.global_bias
        residuals = histories.with_data(histories.data - expected)
        solved = fold_in(rule, residuals, np.delete(item_vectors, width, 1), np.eye(width + 1))
        return solved[:, :width], solved[:, width] + model.global_bias

    def _from_likes(self, known: Known, histories: SparseRows, item_vectors: Floats) -> Floats:
        base, width = known.base, item_vectors.shape[1]
        gram = len(base) * base.covariance[:width, :width]
        variances = gram.diagonal()
        # Weighted by variance, so that a constant factor changes nothing.
        ridge = RIDGE_SHARE * float(variances @ variances / max(variances.sum(), 1e-30))
        preferences = histories.with_data(known.feedback.preferences(histories.data))
        totals = preferences @ np.ascontiguousarray(item_vectors - base.centre[:width])
        vectors = np.linalg.solve(gram + (ridge + 1e-12) * np.eye(width), totals.T).T
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        return (vectors * self.typical_length / np.maximum(lengths, 1e-30)).astype(np.float32)
