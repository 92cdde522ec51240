"""A session GRU (after Hidasi et al., 2016) that reads and predicts the model's item vectors.

It learns no vector of its own for any item, so new items work as input and as output.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.errors import EventError
from indirect_rec.model.history_encoder import HistoryEncoder
from indirect_rec.model.known import Known
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.networks import Weights, layer, linear, sigmoid, train, unit, whitening
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part, renamed

BATCH, RATE = 64, 0.01
FADE = 0.9  # of an event's weight, at each later one
SAMPLED_USERS, MAX_HELD_OUT = 10_000, 256


@part("session_gru")
@dataclass(frozen=True)
class SessionGRU(HistoryEncoder):
    """A baseline: a GRU that turns a new user's events into a vector that points at the next one.

    It needs a factor model, interactions with timestamps and, to train, torch.

    Args:
        steps: The most steps of training. It stops sooner once held-out users' next items stop
            getting closer.
        hidden: The width of the state.
        length: How many of the latest events it reads.
    """

    steps: int = 200
    hidden: int = 64
    length: int = 20
    fitted: Network | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        whole_number("steps", self.steps)
        whole_number("hidden", self.hidden, most=4096)
        whole_number("length", self.length, most=1000)

    def fit(self, known: TrainingView, seed: int) -> HistoryEncoder:
        known.require("SessionGRU", factors=True, interactions=True)
        base, rng = known.base, np.random.default_rng(seed)
        axes = whitening(base.covariance)
        weights = self._learn(_sequences(known, rng), (base.item_vectors - base.centre) @ axes, rng)
        users = base.user_vectors(base.sampled_users[:SAMPLED_USERS])
        std, anchor = np.median(base.std(users)), np.median(users @ base.centre)
        return replace(self, fitted=Network(weights, axes, float(std), float(anchor)))

    def encode(self, known: Known, histories: SparseRows, item_vectors: Floats) -> Floats:
        assert self.fitted is not None
        base, weights, axes = known.base, self.fitted.weights, self.fitted.axes
        inputs = _inputs((item_vectors - base.centre) @ axes)
        preferences = known.feedback.preferences(histories.data)
        state = np.zeros((len(histories), len(weights["out"])))
        for back in range(min(self.length, histories.lengths.max(initial=0)), 0, -1):
            members = np.flatnonzero(histories.lengths >= back)
            entries = histories.indptr[members + 1] - back
            events = inputs[histories.indices[entries]] * np.sign(preferences[entries, None])
            state[members] = _step(np, weights, state[members], events)
        vectors = self.fitted.std * unit(linear(weights, "out", state)) @ axes.T
        if base.has_biases:  # The last axis faces a constant, so it sets the scores' level.
            vectors[:, -1] += self.fitted.anchor - vectors @ base.centre
        return vectors.astype(np.float32)

    def _learn(self, sequences: SparseRows, items: Floats, rng: np.random.Generator) -> Weights:
        width, hidden, inputs = items.shape[1], self.hidden, _inputs(items)
        first = layer("input", width, 3 * hidden, rng) | layer("gates", hidden, 2 * hidden, rng)
        first |= layer("state", hidden, hidden, rng) | layer("out", hidden + width, width, rng)
        # It starts by recommending more of the same, and learns what order adds to that.
        first["out"] = np.eye(hidden + width, width, -hidden, np.float32) / 2

        def batch(users: Rows) -> tuple[Any, ...]:
            entries, is_real = _windows(sequences, users, self.length + 1, rng)
            positions, signs = sequences.indices[entries], np.sign(sequences.data[entries])
            is_target = (is_real & (signs > 0))[1:]
            events = (inputs[positions] * signs[..., None])[:-1]
            return events, is_target, inputs[positions[1:][is_target]]

        held_out = min(len(sequences) // 10, MAX_HELD_OUT)
        check = batch(np.arange(held_out))
        # Users who do more are met more often, but not in proportion: new users do little.
        chances = np.sqrt(sequences.lengths[held_out:]).cumsum()

        def loss(torch: Any, weights: Weights) -> Any:
            users = held_out + chances.searchsorted(rng.random(BATCH) * chances[-1])
            return _error(torch, weights, *map(torch.from_numpy, batch(users)))

        def held_out_loss(weights: Weights) -> float:
            return _error(np, weights, *check)

        return train(first, loss, self.steps, RATE, held_out_loss if check[1].any() else None)


@part("session_network", 2, {1: renamed(spread="std")})
@dataclass(eq=False, repr=False)
class Network:
    weights: Weights
    axes: Floats  # from centred item vectors to the network's coordinates
    std: float  # a typical user's, so that scores have the base model's scale
    anchor: float


def _sequences(known: TrainingView, rng: np.random.Generator) -> SparseRows:
    """The likes of the users who have at least two, oldest first; a basket is in random order."""
    assert known.histories is not None
    histories, times = known.histories, known.times
    if times is None or times.min() == times.max():
        raise EventError(
            "SessionGRU learns from the order of events, and these interactions have none. Pass "
            'them as a table with a timestamp column, and in evaluate() use split="time".'
        )
    order = np.lexsort([rng.random(len(times)), times, histories.owners])
    preferences = known.feedback.preferences(histories.data[order])
    users = known.base.sampled_users
    users = users[histories.lengths[users] > 1]
    if not len(users):
        raise EventError("SessionGRU needs users with two events or more. Pass all interactions.")
    return SparseRows(histories.indptr, histories.indices[order], preferences).take(users)


def _windows(
    sequences: SparseRows, users: Rows, length: int, rng: np.random.Generator
) -> tuple[Rows, Mask]:
    """A random stretch of each user's entries, as steps by users, and which steps are real."""
    starts, stops = sequences.indptr[users], sequences.indptr[users + 1]
    starts = rng.integers(starts, np.maximum(stops - length, starts) + 1)
    entries = starts + np.arange(length)[:, None]
    return np.minimum(entries, stops - 1), entries < stops


def _inputs(items: Floats) -> Floats:
    """Only the direction counts: a rare item has a short vector, but says as much."""
    return unit(items) * items.shape[1] ** 0.5


def _step(xp: Any, weights: Weights, state: Any, events: Any) -> Any:
    """The state is the GRU's own, followed by a fading sum of the events that bypasses it."""
    hidden, incoming = len(weights["state"]), linear(weights, "input", events)
    state, trace = state[:, :hidden], state[:, hidden:]
    gates = sigmoid(xp, incoming[:, hidden:] + linear(weights, "gates", state))
    update, reset = gates[:, :hidden], gates[:, hidden:]
    candidate = xp.tanh(incoming[:, :hidden] + linear(weights, "state", reset * state))
    return xp.hstack([state + update * (candidate - state), FADE * trace + (1 - FADE) * events])


def _error(xp: Any, weights: Weights, events: Any, is_target: Any, targets: Any) -> Any:
    """The squared distance from each prediction to the next item's direction.

    In whitened coordinates that is a squared error over all items' scores, so no negatives need
    sampling. A softmax suits vectors that were trained with one; most factor models' were not.
    """
    states = [xp.zeros((events.shape[1], len(weights["out"])), dtype=xp.float32)]
    for step in events:
        states.append(_step(xp, weights, states[-1], step))
    users = linear(weights, "out", xp.stack(states[1:])[is_target])
    return ((users - targets) ** 2).sum() / max(len(users), 1)
