"""Learning what makes two items alike: column weights, sharpness and ridge strength.

On a sample of known items, each in turn is predicted from the others by kernel ridge regression.
That leave-one-out error has a closed form, and so has its gradient.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import lapack

from indirect_rec.arrays import Floats
from indirect_rec.content.columns import Block
from indirect_rec.numerics.sparse import Postings, SparseRows
from indirect_rec.numerics.statistics import is_clear_gain
from indirect_rec.parts import part

MIN_ITEMS, MAX_ITEMS = 100, 1200
MAX_CELLS = 50_000_000
STEPS, STEP_SIZE = 10, 0.3
# The L2 penalty on leaving the defaults: this share of the error per squared log ratio.
PENALTY = 0.001


@part("kernel")
@dataclass(frozen=True)
class SimilarityKernel:
    """Similarity as a blend of the cosine and its square and cube, which favour close matches."""

    linear: float = 0.3
    square: float = 0.35
    cube: float = 0.35
    ridge: float = 1.0

    def __call__(self, cosines: Floats) -> Floats:
        similarity = cosines * self.cube
        similarity += self.square
        similarity *= cosines
        similarity += self.linear
        similarity *= cosines
        return similarity

    @property
    def sharpness(self) -> float:
        """The mean power, from 1 to 3."""
        return self.linear + 2 * self.square + 3 * self.cube


class Similarity(NamedTuple):
    weights: Floats | None = None  # of the blocks; None for equal ones
    kernel: SimilarityKernel = SimilarityKernel()
    errors: Any = None  # each item's, when it is left out; None if nothing was measured


def sample_size(n_blocks: int) -> int:
    return min(MAX_ITEMS, int(np.sqrt(MAX_CELLS / n_blocks)))


def tune_similarity(blocks: list[Block], vectors: Floats) -> Similarity:
    """The block weights and the kernel that best predict `vectors`."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    if len(vectors) < MIN_ITEMS or not lengths.any():
        return Similarity()
    # Halfway to unit length, so that a few bestsellers don't decide everything.
    targets = vectors / np.sqrt(lengths + 1e-6 * lengths.max())
    targets = (targets - targets.mean(axis=0)) / np.sqrt(np.mean(lengths))
    cosines = np.array([_cosines(block) for block in blocks])

    # Log ratios to the defaults: one per block, three for the kernel's powers, one for the ridge.
    settings = np.zeros(len(blocks) + 4)
    momentum, variance = np.zeros_like(settings), np.zeros_like(settings)
    default_errors, gradient = _errors_and_gradient(settings, cosines, targets)
    errors = default_errors
    for step in range(1, STEPS + 1):  # Adam: unlike a line search, it doesn't amplify rounding.
        gradient = gradient / default_errors.sum() + 2 * PENALTY * settings
        momentum += 0.5 * (gradient - momentum)
        variance += (gradient**2 - variance) / step
        settings -= STEP_SIZE * momentum / (1 - 0.5**step) / (np.sqrt(variance) + PENALTY)
        errors, gradient = _errors_and_gradient(settings, cosines, targets)
    if not is_clear_gain(default_errors - errors):
        return Similarity(errors=default_errors)
    return Similarity(*_unpack(settings), errors)


def _cosines(block: Block) -> Floats:
    return Postings.of(block).products(block) if isinstance(block, SparseRows) else block @ block.T


def _unpack(settings: Floats) -> tuple[Floats, SimilarityKernel]:
    default, ratios = SimilarityKernel(), np.exp(settings)
    powers = ratios[-4:-1] * (default.linear, default.square, default.cube)
    linear, square, cube = (powers / powers.sum()).tolist()
    return ratios[:-4].astype(np.float32), SimilarityKernel(linear, square, cube, float(ratios[-1]))


def _errors_and_gradient(settings: Floats, by_block: Floats, targets: Floats) -> tuple[Any, Any]:
    weights, kernel = _unpack(settings)
    present = np.einsum("bii->bi", by_block)
    totals = np.maximum(weights @ present, 1e-12)
    scales = np.outer(totals**-0.5, totals**-0.5)
    cosines = np.tensordot(weights, by_block, 1) * scales
    similarity = kernel(cosines)

    factor = lapack.spotrf(similarity + kernel.ridge * np.eye(len(cosines), dtype=np.float32))[0]
    inverse = lapack.spotri(factor)[0]
    inverse += np.triu(inverse, 1).T
    diagonal, solved = inverse.diagonal()[:, None], inverse @ targets
    residuals = solved / diagonal
    errors = (residuals**2).sum(axis=1)

    # The gradient with respect to each similarity, then the chain rule back to the settings.
    half = inverse * np.sqrt(errors[:, None] / diagonal)
    cross = inverse @ (residuals / diagonal) @ solved.T
    by_similarity = 2 * (half.T @ half) - cross - cross.T
    squares = cosines * cosines
    by_cosine = by_similarity * (
        kernel.linear + 2 * kernel.square * cosines + 3 * kernel.cube * squares
    )
    by_total = np.einsum("ij,ij->i", by_cosine, cosines) / totals
    by_weight = weights * (np.tensordot(by_block, by_cosine * scales, 2) - present @ by_total)
    shares = np.array([kernel.linear, kernel.square, kernel.cube])
    by_power = np.array([np.vdot(by_similarity, c) for c in (cosines, squares, squares * cosines)])
    by_ridge = kernel.ridge * np.trace(by_similarity)
    return errors, np.r_[by_weight, shares * (by_power - shares @ by_power), by_ridge]
