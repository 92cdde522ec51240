"""The ranker's model: a linear score plus one hidden layer, trained with a softmax over a visit.

The hidden layer is what lets a signal's weight depend on the visit and on the other signals.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import Matrix, OutVector, Vector, compiled
from indirect_rec.parts import part

# Twice the units or twice the steps gained under 0.5% on the logs that these were chosen on.
HIDDEN, STEPS = 16, 600
# A step learns from a sample of each visit's shortlist: some chosen items, and many that weren't.
VISITS_PER_STEP, CHOSEN, PASSED_OVER = 64, 8, 56
LEARNING_RATE = 0.02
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
@dataclass(eq=False, repr=False)
class Network:
    means: Floats  # of the inputs in training
    linear: Floats  # by input
    hidden: Floats  # units by inputs
    biases: Floats
    outputs: Floats  # by unit

    def scores(self, inputs: Floats) -> Floats:
        """`inputs` has one input along its first axis; the result has the shape of the rest."""
        scores = np.empty(inputs.shape[1:], np.float32)
        flat = np.ascontiguousarray(inputs, np.float32).reshape(len(inputs), -1)
        _forward(flat, self.linear, self.hidden, self.biases, self.outputs, scores.ravel())
        return scores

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


def train(examples: Examples, rng: np.random.Generator) -> Network:
    """Adam, on standardised inputs, at a rate that falls to zero."""
    sample = examples.inputs[:: len(examples.inputs) // 50_000 + 1]
    means, stds = sample.mean(axis=0, dtype=float), sample.std(axis=0, dtype=float)
    scales = np.where(stds > 1e-4, 1 / np.maximum(stds, 1e-4), 0)
    # A last input of 1 carries the biases.
    inputs = np.ones((len(examples.inputs), len(means) + 1), np.float32)
    np.multiply(examples.inputs - means.astype(np.float32), scales, inputs[:, :-1])

    width = inputs.shape[1]
    weights = np.zeros(width * (HIDDEN + 1) + HIDDEN, np.float32)
    hidden, linear, outputs = _unpacked(weights, width)
    hidden[:] = rng.standard_normal(hidden.shape) / width**0.5
    outputs[:] = 0.1 * rng.standard_normal(HIDDEN)
    decay = PRIOR_STRENGTH / len(examples.starts)
    gradient, first, second = np.zeros((3, len(weights)), np.float32)
    rows, offsets = _draws(examples, rng)
    with threadpool_limits(1, "blas"):  # The products are too small to share out.
        for step in range(STEPS):
            _fill_gradient(inputs.take(rows[step].ravel(), 0), offsets[step], weights, gradient)
            gradient += decay * weights
            first += 0.1 * (gradient - first)
            second += 0.01 * (gradient**2 - second)
            unbiased = (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
            rate = LEARNING_RATE * min(1, 2 * (1 - step / STEPS)) * unbiased
            weights -= rate * first / (np.sqrt(second) + 1e-8)

    unscaled = hidden[:-1].T * scales
    arrays = means, linear[:-1] * scales, unscaled, hidden[-1] - unscaled @ means, outputs
    return Network(*(np.ascontiguousarray(array, np.float32) for array in arrays))


def _unpacked(flat: Floats, width: int) -> tuple[Floats, Floats, Floats]:
    edge = width * HIDDEN
    return flat[:edge].reshape(width, HIDDEN), flat[edge : edge + width], flat[edge + width :]


def _draws(examples: Examples, rng: np.random.Generator) -> tuple[Rows, Floats]:
    """For each step and visit: the rows drawn, and the log of how many rows each stands for."""
    chances = examples.weights / examples.weights.sum()
    visits = rng.choice(len(chances), (STEPS, VISITS_PER_STEP, 1), p=chances)
    n_chosen = examples.n_chosen[visits]
    groups = (0, n_chosen, CHOSEN), (n_chosen, examples.n_items[visits] - n_chosen, PASSED_OVER)
    rows, offsets = [], []
    for first, size, n in groups:
        # Evenly spaced from a random start, which covers a shortlist better than free draws.
        places = (rng.random(visits.shape) + np.arange(n)) * (size / n)
        rows.append(examples.starts[visits] + first + places.astype(np.int32))
        offsets.append(np.log(size / n, dtype=np.float32).repeat(n, axis=2))
    return examples.order[np.concatenate(rows, axis=2)], np.concatenate(offsets, axis=2)


def _fill_gradient(inputs: Floats, offsets: Floats, weights: Floats, gradient: Floats) -> None:
    """Of the cross-entropy between each visit's softmax and its chosen items."""
    hidden, linear, outputs = _unpacked(weights, inputs.shape[1])
    of_hidden, of_linear, of_outputs = _unpacked(gradient, inputs.shape[1])
    units = inputs @ hidden
    np.maximum(units, 0, out=units)
    logits = (units @ outputs + inputs @ linear).reshape(offsets.shape) + offsets
    errors = np.exp(logits - logits.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[:, :CHOSEN] -= 1 / CHOSEN
    errors = errors.ravel() / len(offsets)
    of_linear[:], of_outputs[:] = errors @ inputs, errors @ units
    of_hidden[:] = inputs.T @ ((units > 0) * errors[:, None]) * outputs


@compiled
def _forward(
    inputs: Matrix,
    linear: Vector,
    hidden: Matrix,
    biases: Vector,
    outputs: Vector,
    scores: OutVector,
) -> None:
    """Not BLAS, so that an item's score doesn't depend on how many others are scored with it."""
    block, totals = np.zeros((len(inputs), 64), np.float32), np.empty(64, np.float32)
    units = np.empty(64, np.float32)
    for start in range(0, len(scores), 64):
        size = min(64, len(scores) - start)
        totals[:] = 0
        for row in range(len(inputs)):
            for item in range(size):
                block[row, item] = inputs[row, start + item]
            for item in range(64):
                totals[item] += linear[row] * block[row, item]
        for unit in range(len(hidden)):
            units[:] = biases[unit]
            for row in range(len(inputs)):
                weight = hidden[unit, row]
                for item in range(64):
                    units[item] += weight * block[row, item]
            for item in range(64):
                totals[item] += outputs[unit] * max(units[item], np.float32(0))
        for item in range(size):
            scores[start + item] = totals[item]
