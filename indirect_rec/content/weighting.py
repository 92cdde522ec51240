"""Learning what makes two items alike: column weights, sharpness and ridge strength.

On a sample of known items, each in turn is predicted from the others by kernel ridge regression.
That leave-one-out error has a closed form, and so has its gradient.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.columns import Block
from indirect_rec.numerics.deferred import lapack
from indirect_rec.numerics.kernels import Matrix, OutMatrix, OutVector, Vector, compiled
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
        similarity = np.empty(cosines.shape, np.float32)
        flat = np.ascontiguousarray(cosines, np.float32).ravel()
        _polynomial(flat, self.linear, self.square, self.cube, similarity.ravel())
        return similarity

    @property
    def sharpness(self) -> float:
        """The mean power, from 1 to 3."""
        return self.linear + 2 * self.square + 3 * self.cube


@compiled
def _polynomial(cosines: Vector, linear: float, square: float, cube: float, out: OutVector) -> None:
    first, second, third = np.float32(linear), np.float32(square), np.float32(cube)
    for place in range(len(out)):
        cosine = cosines[place]
        out[place] = ((third * cosine + second) * cosine + first) * cosine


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
        errors, gradient = _errors_and_gradient(settings, cosines, targets, step < STEPS)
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


def _errors_and_gradient(
    settings: Floats, by_block: Floats, targets: Floats, with_gradient: bool = True
) -> tuple[Any, Any]:
    weights, kernel = _unpack(settings)
    present = np.einsum("bii->bi", by_block)
    totals = np.maximum(weights @ present, 1e-12)
    scales = np.asarray(totals**-0.5, np.float32)
    cosines = np.tensordot(weights, by_block, 1)
    cosines *= scales[:, None]
    cosines *= scales
    similarity = kernel(cosines)
    similarity.flat[:: len(cosines) + 1] += kernel.ridge

    factor = lapack.spotrf(similarity.T, lower=True, overwrite_a=True)[0]
    inverse = lapack.spotri(factor, lower=True, overwrite_c=True)[0].T
    diagonal = inverse.diagonal()[:, None].copy()
    inverse = inverse + inverse.T
    inverse.flat[:: len(cosines) + 1] = diagonal
    solved = inverse @ targets
    residuals = solved / diagonal
    errors = (residuals**2).sum(axis=1)
    if not with_gradient:
        return errors, None

    # The gradient with respect to each similarity, then the chain rule back to the settings.
    pulled = inverse @ (residuals / diagonal)
    inverse *= np.sqrt(2 * errors[:, None] / diagonal)
    slopes = inverse.T @ inverse
    slopes -= np.hstack([pulled, solved]) @ np.hstack([solved, pulled]).T
    shares = np.array([kernel.linear, kernel.square, kernel.cube])
    by_ridge, by_powers = kernel.ridge * np.trace(slopes), np.empty((len(cosines), 3), np.float32)
    _chain_rule(cosines, shares.astype(np.float32), scales, slopes, by_powers)
    by_total, by_power = by_powers @ (shares * (1, 2, 3)) / totals, by_powers.sum(0, dtype=float)
    by_weight = weights * (np.tensordot(by_block, slopes, 2) - present @ by_total)
    return errors, np.r_[by_weight, shares * (by_power - shares @ by_power), by_ridge]


@compiled
def _chain_rule(
    cosines: Matrix, shares: Vector, scales: Vector, slopes: OutMatrix, by_powers: OutMatrix
) -> None:
    """Turn slopes by similarity into those by unscaled cosine, and sum each row's by power."""
    linear, square, cube = shares[0], np.float32(2) * shares[1], np.float32(3) * shares[2]
    for row in range(len(cosines)):
        first = second = third = np.float32(0)
        for column in range(len(cosines)):
            cosine, slope = cosines[row, column], slopes[row, column]
            first += slope * cosine
            second += slope * cosine * cosine
            third += slope * cosine * cosine * cosine
            steepness = (cube * cosine + square) * cosine + linear
            slopes[row, column] = slope * steepness * scales[row] * scales[column]
        by_powers[row, 0], by_powers[row, 1], by_powers[row, 2] = first, second, third
