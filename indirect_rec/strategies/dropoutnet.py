"""DropoutNet (Volkovs, Yu and Poutanen, 2017): two towers that learn to do without item vectors."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Floats, Sparse
from indirect_rec.content.attributes import Attributes
from indirect_rec.forks import importing
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import NEIGHBOUR_DONORS, Estimates, UserSide, around_anchor
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator, Strategy
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.networks import Weights, layer, linear, train, whitening
from indirect_rec.parts import part

MAX_ATTRIBUTES, MAX_ITEMS, MAX_USERS = 20_000, 50_000, 50_000
CONTENT_AXES, BATCH, RATE = 300, 256, 0.003
DROPPED_SHARE = 0.5
MAX_HELD_OUT = 1000


@part("dropoutnet")
@dataclass(frozen=True)
class DropoutNet(Strategy):
    """A baseline: towers that reproduce a factor model's scores, with half the item vectors zeroed.

    Args:
        steps: The most steps of training, which needs torch. It stops sooner once the scores of
            held-out known items stop improving.
        hidden: The width of each tower's hidden layer.
    """

    name = "dropoutnet"

    steps: int = 600
    hidden: int = 200

    def __post_init__(self) -> None:
        whole_number("steps", self.steps)
        whole_number("hidden", self.hidden, most=4096)

    def fit(self, known: TrainingView, seed: int, kept: Estimator | None = None) -> Estimator:
        known.require('The strategy "dropoutnet"', factors=True)
        base, rng, donors = known.base, np.random.default_rng(seed), known.donors[:MAX_ITEMS]
        features = known.features.take(donors)
        attributes = Attributes.commonest(features, MAX_ATTRIBUTES)
        matrix = attributes.matrix(features)
        axes, centre = _main_axes(matrix, rng)

        # In these coordinates a product is a score, in standard deviations above the anchor.
        to_items = whitening(base.covariance)
        to_users = base.covariance @ to_items
        users = _standard_users(base, base.user_vectors(base.sampled_users[:MAX_USERS]), to_users)
        items = (base.item_vectors[donors] - base.centre) @ to_items
        weights = self._train(users, items, matrix @ axes - centre, rng)
        return Towers(attributes, axes, centre, to_users, weights)

    def _train(
        self, users: Floats, items: Floats, content: Floats, rng: np.random.Generator
    ) -> Weights:
        width, held_out = items.shape[1], min(len(items) // 10, MAX_HELD_OUT)
        first = layer("user", width, self.hidden, rng) | layer("user_out", self.hidden, width, rng)
        first |= layer("content", content.shape[1], self.hidden, rng)
        first |= layer("vector", width, self.hidden, rng) | layer("out", self.hidden, width, rng)
        first["out"] *= 0  # Every item starts as a typical one.

        def loss(torch: Any, weights: Weights) -> Any:
            chosen = rng.integers(held_out, len(items), BATCH)
            is_kept = rng.random((BATCH, 1)) >= DROPPED_SHARE
            some = users[rng.integers(len(users), size=BATCH)]
            batch = some, items[chosen], items[chosen] * is_kept, content[chosen]
            return _error(torch, weights, *map(torch.from_numpy, batch))

        def held_out_loss(weights: Weights) -> float:
            vectors, some = items[:held_out], users[:MAX_HELD_OUT]
            return _error(np, weights, some, vectors, 0 * vectors, content[:held_out])

        return train(first, loss, self.steps, RATE, held_out_loss if held_out else None)


@part("towers")
@dataclass(eq=False, repr=False)
class Towers(Estimator):
    attributes: Attributes
    content_axes: Floats
    content_centre: Floats
    to_users: Floats
    weights: Weights

    def estimate(self, known: Known, items: Content) -> Estimates:
        features = items.features
        content = self.attributes.matrix(features) @ self.content_axes - self.content_centre
        dropped = np.zeros((len(features), self.to_users.shape[1]), np.float32)
        vectors = around_anchor(known.base, _item_tower(np, self.weights, dropped, content))
        return Estimates.of(vectors, known.index.search(features, NEIGHBOUR_DONORS))

    def user_side(self, known: Known, users: UserBatch) -> UserSide:
        inputs = _standard_users(known.base, users.vectors, self.to_users)
        vectors = _user_tower(np, self.weights, inputs) * users.std[:, None]
        return super().user_side(known, users)._replace(vectors=vectors)

    @property
    def settings(self) -> dict[str, Any]:
        return {"content_axes": len(self.content_centre), "hidden": len(self.weights["out"])}


def _main_axes(content: Sparse, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The content's leading singular directions, and its mean along them."""
    with importing:
        from sklearn.utils.extmath import randomized_svd  # slow to import

    count = min(CONTENT_AXES, *content.shape)
    axes = randomized_svd(content, count, n_iter=2, random_state=rng.integers(2**32))[2].T
    reduced = content @ axes
    # One scale for all axes: stretching the faint ones would only amplify their noise.
    scale = 1 / max(float(np.sqrt(reduced.var(axis=0).mean())), 1e-3)
    return np.ascontiguousarray(scale * axes), scale * reduced.mean(axis=0)


def _standard_users(base: ModelView, vectors: Floats, to_users: Floats) -> Floats:
    return vectors @ to_users / np.maximum(base.std(vectors), 1e-30)[:, None]


def _user_tower(xp: Any, weights: Weights, users: Any) -> Any:
    return users + linear(weights, "user_out", xp.tanh(linear(weights, "user", users)))


def _item_tower(xp: Any, weights: Weights, vectors: Any, content: Any) -> Any:
    hidden = linear(weights, "vector", vectors) + linear(weights, "content", content)
    return linear(weights, "out", xp.tanh(hidden / 2))


def _error(xp: Any, weights: Weights, users: Any, items: Any, shown: Any, content: Any) -> Any:
    """The mean squared error over all pairs, when the item tower sees `shown` for `items`."""
    predicted = _user_tower(xp, weights, users) @ _item_tower(xp, weights, shown, content).T
    return ((predicted - users @ items.T) ** 2).mean()
