"""ProtoCF (Sankar, Wang, Krishnan and Sundaram, 2021): an item's vector from a few of its users.

The paper trains its own copy of the user encoder. Here that copy is a linear map of the frozen
user vectors, so it folds into the item's vector and every user is served as before.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from indirect_rec.arguments import real_number, whole_number
from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.errors import EventError
from indirect_rec.model.also_chosen import Visitors
from indirect_rec.model.estimates import Estimates
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.updater import Updater
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.networks import Weights, layer, linear, sigmoid, train, unit
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

ITEMS, SUPPORT, QUERIES = 512, 10, 5  # in an episode, and for each of its items
GROUPS, NEIGHBOURS, DISTILLATION = 100, 10, 0.01
SHARPNESS, RATE = 10.0, 0.01
SAMPLED_USERS = 10_000


@part("protocf")
@dataclass(frozen=True)
class ProtoCF(Updater):
    """A baseline for items with a few events: blends an item's score with a few-shot one.

    It needs a factor model, the interactions and, to train, torch.

    Args:
        episodes: The episodes of training. With 0, nothing is trained, and the few-shot vector is
            the mean of the item's users.
        weight: The few-shot score's share. The rest is the base model's score for a known item
            under `warm_tail`, and the strategy's for a new item.
    """

    builds_on_base = True

    episodes: int = 150
    weight: float = 0.5
    fitted: FewShot | None = field(default=None, repr=False, kw_only=True)

    def __post_init__(self) -> None:
        whole_number("episodes", self.episodes, 0)
        real_number("weight", self.weight, 0, 1)

    def fit(self, known: TrainingView, estimator: Estimator, seed: int) -> Updater:
        known.require("ProtoCF", factors=True, interactions=True)
        users = _latent_users(known.base, known.base.sampled_users[:SAMPLED_USERS])
        moments, items = users.T @ users / len(users), _latent_items(known.base)
        reach = float(np.sqrt(np.vecdot(items @ moments, items).mean()))
        rng = np.random.default_rng(seed)
        weights = _learn(known, self.episodes, rng) if self.episodes else None
        return replace(self, fitted=FewShot(weights, moments, reach))

    def update(
        self,
        known: Known,
        prior: Estimates,
        features: Features,
        audiences: SparseRows,
        visitors: Sequence[Visitors],
    ) -> Estimates:
        assert self.fitted is not None
        few_shot, kept = self.fitted.vectors(known.base, audiences), 1 - self.weight
        vectors, width = prior.vectors.copy(), few_shot.shape[1]
        vectors[:, :width] = kept * vectors[:, :width] + self.weight * few_shot
        vectors[:, len(known.base.centre) :] *= kept  # the strategy's own axes; biases stay whole
        shots = audiences.lengths / (audiences.lengths + SUPPORT)
        return replace(
            prior,
            vectors=vectors,
            history=prior.history.with_data(kept * prior.history.data),
            confidence=np.asarray(prior.confidence + shots * (1 - prior.confidence), np.float32),
        )


@part("few_shot")
@dataclass(eq=False, repr=False)
class FewShot:
    weights: Weights | None
    moments: Floats  # of the users' unit vectors
    reach: float  # the root mean square of their scores for known items

    def vectors(self, base: ModelView, audiences: SparseRows) -> Floats:
        """Cosines have no scale, so every item gets the reach of an ordinary known one."""
        sizes = np.bincount(audiences.owners, np.abs(audiences.data))
        entries = np.arange(len(audiences.data), dtype=np.int32)
        shares = audiences.with_data(audiences.data / sizes[audiences.owners])
        vectors = replace(shares, indices=entries) @ _latent_users(base, audiences.indices)
        if self.weights is not None:
            vectors = _embed(np, self.weights, vectors)[0] @ self.weights["encoder"].T
        reaches = np.sqrt(np.abs(np.vecdot(vectors @ self.moments, vectors)))
        return vectors * (self.reach / np.maximum(reaches, 1e-20))[:, None]


def _latent_users(base: ModelView, rows: Rows) -> Floats:
    assert base.factors is not None
    return unit(base.factors.users[rows])


def _latent_items(base: ModelView) -> Floats:
    assert base.factors is not None
    return base.item_vectors[:, : base.factors.items.shape[1]]


def _embed(xp: Any, weights: Weights, mean_users: Any) -> tuple[Any, Any]:
    """Items' embeddings, and the mixtures of groups that the gate blended into them."""
    prototypes = mean_users @ weights["support"]
    affinity = xp.exp(SHARPNESS * unit(prototypes @ weights["query"]) @ unit(weights["keys"]).T)
    groups = affinity / affinity.sum(-1)[:, None] @ weights["values"]
    gate = sigmoid(xp, linear(weights, "gate", prototypes) + groups @ weights["group_gate"])
    return gate * prototypes + (1 - gate) * groups, groups


def _learn(known: Known, episodes: int, rng: np.random.Generator) -> Weights:
    base, preferences = known.base, known.preferences(known.base.sampled_users)
    fans = preferences.where(preferences.data > 0).transposed(len(known))
    fans = replace(fans, indices=base.sampled_users[fans.indices])
    teachable, items = np.flatnonzero(fans.lengths > 1), unit(_latent_items(base))
    if len(teachable) < 2:
        raise EventError(
            "ProtoCF learns from items that at least two users liked, and there are "
            f"{len(teachable)}. Pass all the training interactions, or use ProtoCF(episodes=0)."
        )
    width = items.shape[1]
    identity, groups = np.eye(width, dtype=np.float32), items[rng.choice(teachable, GROUPS)]
    first = layer("gate", width, width, rng) | {"keys": groups, "values": groups / 2}
    first |= dict.fromkeys(("support", "query", "encoder"), identity) | {"group_gate": 0 * identity}

    def loss(torch: Any, weights: Weights) -> Any:
        chosen = rng.choice(teachable, min(ITEMS, len(teachable)), replace=False)
        episode = (*_episode(base, fans, chosen, rng), items[chosen])
        mean_users, queries, targets, teacher = map(torch.from_numpy, episode)
        embeddings, groups = _embed(torch, weights, mean_users)
        logits = SHARPNESS * unit(queries @ weights["encoder"]) @ unit(embeddings).T
        ranking = torch.nn.functional.cross_entropy(logits, targets)
        return ranking + DISTILLATION * _distillation(torch, teacher, unit(groups))

    return train(first, loss, episodes, RATE)


def _episode(
    base: ModelView, fans: SparseRows, items: Rows, rng: np.random.Generator
) -> tuple[Floats, Floats, Rows]:
    """Each item's mean support user, then other fans as queries, and the item each one liked."""
    counts = fans.lengths[items]
    # Consecutive fans from a random start, a random stride apart, never repeat within an item.
    strides = rng.integers(1, np.maximum(counts // (SUPPORT + QUERIES), 1) + 1)[:, None]
    turns = np.arange(SUPPORT + QUERIES)
    places = (rng.integers(counts)[:, None] + strides * turns) % counts[:, None]
    users = _latent_users(base, fans.indices[fans.indptr[items, None] + places])
    shots = rng.integers(1, np.minimum(counts - 1, SUPPORT) + 1)[:, None]
    mean_users = np.einsum("ij,ijk->ik", (turns < shots) / shots, users).astype(np.float32)
    is_query = (turns >= shots) & (turns < np.minimum(shots + QUERIES, counts[:, None]))
    return mean_users, users[is_query], is_query.nonzero()[0]


def _distillation(torch: Any, teacher: Any, student: Any) -> Any:
    """How badly the groups' similarities predict each item's neighbours in the base model."""
    itself = 1e4 * torch.eye(len(teacher))
    wanted = (SHARPNESS * teacher @ teacher.T - itself).softmax(1)
    chances, neighbours = wanted.topk(min(NEIGHBOURS, len(teacher) - 1))
    predicted = (SHARPNESS * student @ student.T - itself).log_softmax(1)
    return -(chances * predicted.gather(1, neighbours)).mean()
