"""Solving for one side of a factor model with the other held fixed."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.base_model import FoldIn
from indirect_rec.numerics.kernels import (
    Indices,
    Matrix,
    Offsets,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import SparseRows


def fold_in(
    rule: FoldIn,
    histories: SparseRows,
    vectors: Floats,
    gram: Floats,
    *,
    start: Floats | None = None,
    steps: int | None = None,
) -> Floats:
    """One vector per history, by conjugate gradients; `gram` is V'V over all the model's items.

    It solves to convergence, unless given a number of `steps` to take from `start`.
    """
    vectors, weights = np.ascontiguousarray(vectors, np.float32), histories.data
    if rule.kind == "projection":
        return histories @ vectors
    is_als = rule.kind == "als"
    # Least squares on the rated items alone is the case in which no other item has any weight.
    background = gram if is_als and rule.unobserved == 1 else gram * (rule.unobserved * is_als)
    (extra, targets), ridges = (
        np.empty((2, len(weights)), np.float32),
        np.empty(len(histories), np.float32),
    )
    _weigh(
        histories.indptr, weights, is_als, rule.offset, rule.alpha, rule.unobserved, rule.discount,
        rule.counts_only_likes, rule.regularization, rule.ridge_floor, rule.ridge_per_event,
        rule.ridge_power, extra, targets, ridges,
    )  # fmt: skip
    solved = np.zeros((len(ridges), len(gram)), np.float32) if start is None else start.copy()
    fixed = histories.indices, extra, targets, vectors, np.ascontiguousarray(background, np.float32)

    def solve(rows: slice) -> None:
        indptr = histories.indptr[rows.start : rows.stop + 1]
        if rule.nonnegative:
            _solve_nonnegative(indptr, *fixed, ridges[rows], solved[rows])
        else:
            _solve(indptr, *fixed, ridges[rows], steps or 4 * len(gram), solved[rows])

    in_chunks(solve, len(ridges), 512, "Solving")
    return solved


@compiled
def _weigh(
    indptr: Offsets,
    weights: Vector,
    is_als: bool,
    offset: float,
    alpha: float,
    unobserved: float,
    discount: float,
    counts_only_likes: bool,
    regularization: float,
    ridge_floor: float,
    ridge_per_event: float,
    ridge_power: float,
    extra: OutVector,
    targets: OutVector,
    ridges: OutVector,
) -> None:
    """Each event's weight beyond the background's and its target, and each history's ridge."""
    for row in range(len(ridges)):
        count = 0
        for entry in range(indptr[row], indptr[row + 1]):
            weight = weights[entry]
            confidence = offset + alpha * abs(weight)
            extra[entry] = confidence - unobserved if is_als else 1
            targets[entry] = (confidence - discount) * (weight > 0) if is_als else weight
            count += weight > 0 or not counts_only_likes
        ridges[row] = regularization * (ridge_floor + ridge_per_event * count) ** ridge_power


def _solve_nonnegative(
    indptr: Offsets,
    indices: Indices,
    extra: Vector,
    targets: Vector,
    vectors: Matrix,
    background: Matrix,
    ridges: Vector,
    solved: OutMatrix,
) -> None:
    from scipy.optimize import nnls  # slow to import, and rarely needed

    for row, ridge in enumerate(ridges):
        own = slice(indptr[row], indptr[row + 1])
        chosen = vectors[indices[own]].astype(float)
        normal = background + chosen.T * extra[own] @ chosen + ridge * np.eye(len(background))
        # NNLS takes a square root of the normal equations, which may be singular.
        values, axes = np.linalg.eigh(normal)
        roots = np.sqrt(values.clip(1e-12 * values[-1] + 1e-30))
        solved[row] = nnls(roots[:, None] * axes.T, targets[own] @ chosen @ axes / roots)[0]


@compiled
def _solve(
    indptr: Offsets,
    indices: Indices,
    extra: Vector,
    targets: Vector,
    vectors: Matrix,
    background: Matrix,
    ridges: Vector,
    steps: int,
    solved: OutMatrix,
) -> None:
    width = solved.shape[1]
    residual, direction, image = np.empty((3, width), np.float32)
    for row in range(len(solved)):
        for axis in range(width):
            direction[axis], residual[axis] = solved[row, axis], 0
        size = first_size = np.float32(0)
        # Step 0 measures the residual at the start; the others move along conjugate directions.
        for step in range(steps + 1):
            for axis in range(width):
                total = ridges[row] * direction[axis]
                for other in range(width):
                    total += background[axis, other] * direction[other]
                image[axis] = total
            for entry in range(indptr[row], indptr[row + 1]):
                item, along = np.uint32(indices[entry]), np.float32(0)
                for axis in range(width):
                    along += vectors[item, axis] * direction[axis]
                along = along * extra[entry] - (targets[entry] if step == 0 else np.float32(0))
                for axis in range(width):
                    image[axis] += along * vectors[item, axis]
            curvature, next_size = np.float32(0), np.float32(0)
            for axis in range(width):
                curvature += direction[axis] * image[axis]
            if step and curvature <= 0:
                break
            stride = size / curvature if step else np.float32(1)
            for axis in range(width):
                solved[row, axis] += stride * direction[axis] if step else np.float32(0)
                residual[axis] -= stride * image[axis]
                next_size += residual[axis] * residual[axis]
            first_size = first_size if step else next_size
            if next_size <= 1e-14 * first_size:
                break
            carried = next_size / size if step else np.float32(0)
            for axis in range(width):
                direction[axis] = residual[axis] + carried * direction[axis]
            size = next_size
