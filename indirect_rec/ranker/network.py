"""The ranker's model: a linear score plus one hidden layer, trained with a softmax over a visit.

The hidden layer is what lets a signal's weight depend on the visit and on the other signals.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.numerics.kernels import (
    Matrix,
    Offsets,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.lanes import LANES, load, plus_product, rectified, repeated, store
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part

# More units gained nothing, and many more steps learn the practice log's own hits by heart.
HIDDEN, STEPS = 16, 600
# A step learns from a sample of each visit's shortlist: some chosen items, and many that weren't.
VISITS_PER_STEP, CHOSEN, PASSED_OVER = 64, 8, 56
LEARNING_RATE = 0.02
# A softmax ignores a shift of all its scores. This light penalty on the square of the log of their
# sum pins that down, so that a rank score is about the log of the item's chance.
NORMALISING = 0.1
# The penalty on squared weights is this over the number of visits, as for a fixed Gaussian prior.
PRIOR_STRENGTH = 7.0


class Examples(NamedTuple):
    """Shortlisted items, visit by visit. Each visit has its chosen items first."""

    inputs: Floats  # items by inputs
    order: Rows  # of those rows; the next three fields count in this order
    starts: Rows
    n_chosen: Rows
    n_items: Rows
    weights: Floats  # what each visit's chosen items are together worth to the NDCG


@part("rank_network")
@struct(linear=Vector, hidden=Matrix, biases=Vector, outputs=Vector)
@dataclass(eq=False, repr=False)
class Network:
    means: Floats  # of the inputs in training
    linear: Floats  # by input
    hidden: Floats  # units by inputs
    biases: Floats
    outputs: Floats  # by unit

    def scores(self, inputs: Floats) -> Floats:
        """`inputs` has one input along its first axis; the result has the shape of the rest."""
        flat = np.ascontiguousarray(inputs, np.float32).reshape(len(inputs), -1)
        scores = np.empty(flat.shape[1] + LANES, np.float32)
        _scores(self, flat, np.zeros((len(flat), LANES), np.float32), scores)
        return scores[:-LANES].reshape(inputs.shape[1:])

    def averaged(self, other: Network) -> Network:
        """One network whose score is the mean of the two."""
        return Network(
            self.means,
            (self.linear + other.linear) / 2,
            np.vstack([self.hidden, other.hidden]),
            np.r_[self.biases, other.biases],
            np.r_[self.outputs, other.outputs] / 2,
        )

    def contributions(self, inputs: Floats) -> tuple[Floats, Floats]:
        """Split scores, given as items by inputs, into a share for each input and a remainder.

        Near any one point the network is linear, so an input's share is its slope there times its
        distance from its mean.
        """
        active = (inputs @ self.hidden.T + self.biases > 0) * self.outputs
        slopes = self.linear + active @ self.hidden
        return slopes * (inputs - self.means), slopes @ self.means + active @ self.biases


def train(examples: Examples, subsets: Sequence[Mask], rng: np.random.Generator) -> list[Network]:
    """A network for each subset of the visits."""
    sample = examples.inputs[:: len(examples.inputs) // 20_000 + 1]
    means, stds = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
    scales = np.where(stds > 1e-4, 1 / np.maximum(stds, 1e-4), 0)
    generators = rng.spawn(len(subsets))

    def learned(which: slice) -> Network:
        subset, generator = subsets[which.start], generators[which.start]
        weights = _minimised(examples, subset, np.array([means, scales], np.float32), generator)
        hidden, linear, outputs = _unpacked(weights, len(means) + 1)
        unscaled = hidden[:-1].T * scales
        slopes, biases = linear[:-1] * scales, hidden[-1] - unscaled @ means
        # A last unit, which is always on, carries the constant.
        units = np.vstack([unscaled, 0 * means]), np.r_[biases, 1]
        arrays = means, slopes, *units, np.r_[outputs, linear[-1] - slopes @ means]
        return Network(*(np.ascontiguousarray(array, np.float32) for array in arrays))

    with threadpool_limits(1, "blas"):  # The products are too small to share out.
        return in_chunks(learned, len(subsets), 1, "Learning to rank")


def _minimised(
    examples: Examples, subset: Mask, standardisation: Floats, rng: np.random.Generator
) -> Floats:
    """Adam, on standardised inputs, at a falling rate. A last input of 1 carries the biases."""
    width = examples.inputs.shape[1] + 1
    weights = np.zeros(width * (HIDDEN + 1) + HIDDEN, np.float32)
    hidden, linear, outputs = _unpacked(weights, width)
    hidden[:] = rng.standard_normal(hidden.shape) / width**0.5
    outputs[:] = 0.1 * rng.standard_normal(HIDDEN)
    linear[-1] = -np.log(examples.n_items.mean())
    chances, decay = examples.weights * subset, np.float32(PRIOR_STRENGTH / subset.sum())
    visits = rng.choice(len(chances), (STEPS, VISITS_PER_STEP), p=chances / chances.sum())
    phases = rng.random((STEPS, VISITS_PER_STEP, 2), np.float32)

    gradient, first, second = np.zeros((3, len(weights)), np.float32)
    offsets = np.empty((VISITS_PER_STEP, CHOSEN + PASSED_OVER), np.float32)
    batch = np.ones((offsets.size, width), np.float32)
    for step in range(STEPS):
        _draw(*examples[:-1], visits[step], phases[step], standardisation, batch, offsets)
        _fill_gradient(batch, offsets, weights, gradient)
        gradient += decay * weights
        first += 0.1 * (gradient - first)
        second += 0.01 * (gradient**2 - second)
        unbiased = (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        rate = LEARNING_RATE * min(1, 2 * (1 - step / STEPS)) * unbiased
        weights -= rate * first / (np.sqrt(second) + 1e-8)
    return weights


def _unpacked(flat: Floats, width: int) -> tuple[Floats, Floats, Floats]:
    edge = width * HIDDEN
    return flat[:edge].reshape(width, HIDDEN), flat[edge : edge + width], flat[edge + width :]


@compiled
def _draw(
    inputs: Matrix,
    order: Offsets,
    starts: Offsets,
    n_chosen: Offsets,
    n_items: Offsets,
    visits: Offsets,
    phases: Matrix,
    standardisation: Matrix,
    batch: OutMatrix,
    offsets: OutMatrix,
) -> None:
    """Fill a batch, and `offsets` with the log of how many items each of its rows stands for."""
    means, scales, filled = standardisation[0], standardisation[1], 0
    for place, visit in enumerate(visits):
        first, size, n, column = starts[visit], n_chosen[visit], CHOSEN, 0
        for phase in phases[place]:
            offsets[place, column : column + n] = np.log(size / n)
            for drawn in range(n):
                # Evenly spaced from a random start, which covers a list better than free draws.
                row = order[first + int((phase + drawn) * size / n)]
                for axis in range(len(means)):
                    batch[filled, axis] = (inputs[row, axis] - means[axis]) * scales[axis]
                filled += 1
            first, size, n, column = first + size, n_items[visit] - size, PASSED_OVER, n


def _fill_gradient(inputs: Floats, offsets: Floats, weights: Floats, gradient: Floats) -> None:
    """Of the cross-entropy between each visit's softmax and its chosen items."""
    hidden, linear, outputs = _unpacked(weights, inputs.shape[1])
    of_hidden, of_linear, of_outputs = _unpacked(gradient, inputs.shape[1])
    units = inputs @ hidden
    np.maximum(units, 0, out=units)
    logits = (units @ outputs + inputs @ linear).reshape(offsets.shape) + offsets
    largest = logits.max(axis=1, keepdims=True)
    errors = np.exp(logits - largest)
    totals = errors.sum(axis=1, keepdims=True)
    errors *= (1 + NORMALISING * (largest + np.log(totals))) / totals
    errors[:, :CHOSEN] -= 1 / CHOSEN
    errors = errors.ravel() / len(offsets)
    of_linear[:], of_outputs[:] = errors @ inputs, errors @ units
    of_hidden[:] = inputs.T @ ((units > 0) * errors[:, None]) * outputs


@helper
def forward(network: Any, inputs: Any, n_items: Any, scores: Any) -> None:
    """Not BLAS, so that an item's score doesn't depend on how many others are scored with it.

    The rows of `inputs`, and `scores`, must have room for a whole number of lanes.
    """
    hidden, outputs, width = network.hidden, network.outputs, inputs.shape[1]
    for start in range(0, n_items, LANES):
        totals = repeated(0)
        for row in range(len(inputs)):
            totals = plus_product(totals, network.linear[row], load(inputs, row * width + start))
        for unit in range(0, len(hidden), 2):  # Two units share each load.
            other = min(unit + 1, len(hidden) - 1)
            first, second = repeated(network.biases[unit]), repeated(network.biases[other])
            for row in range(len(inputs)):
                values = load(inputs, row * width + start)
                first = plus_product(first, hidden[unit, row], values)
                second = plus_product(second, hidden[other, row], values)
            totals = plus_product(totals, outputs[unit], rectified(first))
            totals = plus_product(totals, outputs[other] * (other > unit), rectified(second))
        store(scores, start, totals)


@compiled
def _scores(network: Network, inputs: Matrix, block: OutMatrix, scores: OutVector) -> None:
    for start in range(0, inputs.shape[1], LANES):
        size = min(LANES, inputs.shape[1] - start)
        for row in range(len(inputs)):
            for item in range(np.uint64(size)):
                block[row, item] = inputs[row, np.uint64(start) + item]
        forward(network, block, size, scores[start:])
