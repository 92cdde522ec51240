"""Attribute-to-factor mapping (Gantner et al., 2010): a linear map from content to item vectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arguments import real_number
from indirect_rec.arrays import Floats, Sparse
from indirect_rec.content.attributes import Attributes
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import NEIGHBOUR_DONORS, Estimates
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator, Strategy
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.deferred import LinearOperator, cg
from indirect_rec.parts import part

MAX_ATTRIBUTES, MAX_ITEMS = 50_000, 100_000
PENALTIES = (27.0, 9.0, 3.0, 1.0, 0.3, 0.1, 0.03)
MIN_TO_TUNE = 20
TOLERANCE, MAX_STEPS = 1e-3, 100


@part("ridge")
@dataclass(frozen=True)
class Ridge(Strategy):
    """Ridge regression of the known items' vectors on their content. It needs a factor model.

    Args:
        penalty: The L2 penalty. By default it is chosen on a held-out fifth of the known items.
    """

    name = "ridge"

    penalty: float | None = None

    def __post_init__(self) -> None:
        if self.penalty is not None:
            real_number("penalty", self.penalty, 1e-6, 1e6)

    def fit(self, known: TrainingView, seed: int, kept: Estimator | None = None) -> Estimator:
        known.require('The strategy "ridge"', factors=True)
        donors = known.donors[:MAX_ITEMS]
        features, vectors = known.features.take(donors), known.base.item_vectors[donors]
        attributes = Attributes.commonest(features, MAX_ATTRIBUTES)
        content = attributes.matrix(features)
        penalty = self.penalty or (
            kept.penalty if isinstance(kept, LinearMap) else _best_penalty(content, vectors)
        )
        return LinearMap(attributes, *_solve(content, vectors, penalty), float(penalty))


@part("linear_map")
@dataclass(eq=False, repr=False)
class LinearMap(Estimator):
    attributes: Attributes
    slopes: Floats
    intercept: Floats
    penalty: float

    def estimate(self, known: Known, items: Content) -> Estimates:
        features = items.features
        vectors = self.attributes.matrix(features) @ self.slopes + self.intercept
        return Estimates.of(vectors, known.index.search(features, NEIGHBOUR_DONORS))

    @property
    def settings(self) -> dict[str, Any]:
        return {"penalty": self.penalty, "attributes": len(self.slopes)}


def _best_penalty(content: Sparse, vectors: Floats) -> float:
    """Lower the penalty for as long as the held-out error falls. Positions are in random order."""
    if len(vectors) < MIN_TO_TUNE:
        return 1.0
    held_out, slopes = len(vectors) // 5, None
    best, lowest = PENALTIES[0], np.inf
    for penalty in PENALTIES:
        slopes, intercept = _solve(content[held_out:], vectors[held_out:], penalty, slopes)
        error = np.square(content[:held_out] @ slopes + intercept - vectors[:held_out]).sum()
        if error >= lowest:
            break
        best, lowest = penalty, error
    return best


def _solve(
    content: Sparse, vectors: Floats, penalty: float, start: Floats | None = None
) -> tuple[Floats, Floats]:
    """Slopes and an intercept, by conjugate gradients on all the factors at once."""
    shape, centre = (content.shape[1], vectors.shape[1]), vectors.mean(axis=0)

    def normal_product(flat: Floats) -> Floats:
        # Centring the product centres the content, which stays sparse.
        fitted = content @ flat.reshape(shape)
        return (content.T @ (fitted - fitted.mean(axis=0))).ravel() + np.float32(penalty) * flat

    target = (content.T @ (vectors - centre)).ravel()
    normal = LinearOperator((target.size, target.size), normal_product, dtype=np.float32)
    first = None if start is None else start.ravel()
    slopes = cg(normal, target, first, rtol=TOLERANCE, maxiter=MAX_STEPS)[0].reshape(shape)
    return slopes, centre - (content @ slopes).mean(axis=0)
