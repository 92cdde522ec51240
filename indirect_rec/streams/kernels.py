"""The arithmetic of a factorization machine, compiled.

`weights` has a row per feature: its linear weight, then its vector. Row 0 is a feature that is
always 1 and has no vector, so its linear weight is the global bias. An input `x` has a row per
feature that is present: that feature's row in `weights`, and its value. `penalties` regularise the
global bias, the linear weights, and then each factor.

Profiles, the inputs that users or items bring, are a pair: all their inputs in one array, and
each one's start and stop in it.
"""

from __future__ import annotations

from typing import Annotated, TypeAlias

import numpy as np
from numba import types

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import Offsets, compiled, helper

Doubles: TypeAlias = Annotated[Floats, types.float64[::1]]
Grid: TypeAlias = Annotated[Floats, types.float64[:, ::1]]
Packed: TypeAlias = Annotated[
    tuple[Floats, Rows], types.Tuple((types.float64[:, ::1], types.int64[:, ::1]))
]


@helper
def accumulate(weights: Grid, x: Grid, sums: Doubles) -> float:
    """Add x to the input whose sum of x_j V_j is `sums`, and return what that adds to y."""
    gain = 0.0
    for at in range(len(x)):
        feature, value = int(x[at, 0]), x[at, 1]
        gain += weights[feature, 0] * value
        for f in range(len(sums)):
            term = weights[feature, f + 1] * value
            gain += term * sums[f]
            sums[f] += term
    return gain


@helper
def join(users: Packed, user: int, items: Packed, item: int, context: Grid) -> Floats:
    """Return the input of one event."""
    (of_users, user_spans), (of_items, item_spans) = users, items
    of_user = of_users[user_spans[user, 0] : user_spans[user, 1]]
    return np.concatenate((of_user, of_items[item_spans[item, 0] : item_spans[item, 1]], context))


@compiled
def fold(weights: Grid, profiles: Packed, count: int) -> tuple[Floats, Floats]:
    """Reduce each profile to a vector and a bias: y = w0 + both biases + the vectors' product."""
    inputs, spans = profiles
    vectors, biases = np.zeros((count, weights.shape[1] - 1)), np.empty(count)
    for row in range(count):
        biases[row] = accumulate(weights, inputs[spans[row, 0] : spans[row, 1]], vectors[row])
    return vectors, biases


@compiled
def score(
    weights: Grid, users: Packed, user: int, items: Packed, rows: Offsets, context: Grid
) -> Floats:
    """Return y for each item row. What they share, the user and the context, is summed once."""
    inputs, spans = items
    shared = np.zeros(weights.shape[1] - 1)
    offset = weights[0, 0] + accumulate(weights, join(users, user, items, -1, context), shared)
    scores, sums = np.empty(len(rows)), np.empty_like(shared)
    for at in range(len(rows)):
        start, stop = spans[rows[at], 0], spans[rows[at], 1]
        if stop - start == 1:  # An id alone, as in matrix factorization: one dot product.
            feature = int(inputs[start, 0])
            gain = weights[feature, 0]
            for f in range(len(shared)):
                gain += weights[feature, f + 1] * shared[f]
        else:
            for f in range(len(shared)):
                sums[f] = shared[f]
            gain = accumulate(weights, inputs[start:stop], sums)
        scores[at] = offset + gain
    return scores


@helper
def slopes(weights: Grid, x: Grid, target: float) -> tuple[float, Floats]:
    """Return the error, and the slope of y in each weight of each of x's features."""
    sums = np.zeros(weights.shape[1] - 1)
    error = target - weights[0, 0] - accumulate(weights, x, sums)
    slope = np.empty((len(x), weights.shape[1]))
    for at in range(len(x)):
        feature, value = int(x[at, 0]), x[at, 1]
        slope[at, 0] = value
        for f in range(len(sums)):
            slope[at, f + 1] = value * (sums[f] - weights[feature, f + 1] * value)
    return error, slope


@helper
def descend(
    weights: Grid,
    penalties: Doubles,
    x: Grid,
    error: float,
    slope: Grid,
    rate: float,
    linear: bool,
) -> None:
    """Take one step down the squared error. Without `linear`, only the vectors move."""
    first = 0 if linear else 1
    steepness = linear + np.square(slope[:, first:]).sum()
    # A step that would carry y past its target is cut short, so a high rate doesn't diverge.
    stride = 2 * rate * error / max(1.0, 2 * rate * steepness)
    if linear:
        weights[0, 0] += stride - 2 * rate * penalties[0] * weights[0, 0]
    for at in range(len(x)):
        row = weights[int(x[at, 0])]
        for f in range(first, len(row)):
            row[f] += stride * slope[at, f] - 2 * rate * penalties[f + 1] * row[f]


@helper
def adapt(
    penalties: Doubles, x: Grid, error: float, slope: Grid, before: Grid, rate: float
) -> None:
    """Move each penalty down the squared error of an event that has not been learned yet.

    A penalty moved only the weights that the last step touched, each by -2 rate * penalty * its
    value before. `before` has a row per feature touched, the global bias first: the feature's
    row number, then those values.
    """
    reach = np.zeros(len(penalties))
    reach[0] = before[0, 1]
    for at in range(len(x)):
        for old in range(len(before)):
            if before[old, 0] == x[at, 0]:
                for f in range(slope.shape[1]):
                    reach[f + 1] += slope[at, f] * before[old, f + 1]
    for f in range(len(penalties)):
        moved = penalties[f] - 4 * rate**2 * error * reach[f]
        penalties[f] = min(max(moved, 0.0), 0.5 / rate)  # More would shrink a weight past zero.


@helper
def remember(weights: Grid, x: Grid) -> Floats:
    """Return the weights that a step on x will touch, in the form that `adapt` takes."""
    before = np.empty((len(x) + 1, weights.shape[1] + 1))
    for at in range(len(before)):
        feature = int(x[at - 1, 0]) if at else 0
        before[at, 0] = feature
        for f in range(weights.shape[1]):
            before[at, f + 1] = weights[feature, f]
    return before


@compiled
def step(
    weights: Grid,
    penalties: Doubles,
    users: Packed,
    user: int,
    items: Packed,
    item: int,
    context: Grid,
    target: float,
    rate: float,
    linear: bool,
    before: Grid,
) -> Floats:
    """Learn one event. Unless `before` is empty, adapt the penalties first and return the next."""
    x = join(users, user, items, item, context)
    error, slope = slopes(weights, x, target)
    if len(before):
        adapt(penalties, x, error, slope, before, rate)
        before = remember(weights, x)
    descend(weights, penalties, x, error, slope, rate, linear)
    return before
