"""Soft-cluster embeddings (Puthiya Parambath and Chawla, 2020).

Items are softly clustered by their attributes, and each user's liking for each cluster is fitted
to that user's own history. The base model only sets the scale of the scores.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.caching import lazy
from indirect_rec.content.attributes import Attributes, is_whole_term
from indirect_rec.content.features import Features
from indirect_rec.errors import ContentError
from indirect_rec.forks import importing
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import NEIGHBOUR_DONORS, Estimates, UserSide, around_anchor
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Breakdown, Estimator, Strategy
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.parts import part

MAX_ATTRIBUTES, MAX_ITEMS = 1000, 5000
ROUNDS, HEAD_START, USER_RIDGE = 50, 0.2, 0.01
SAMPLED_USERS, SAMPLED_ITEMS, MIN_TRUST = 256, 2048, 0.01
ATTRIBUTES_NAMED, CLUSTERS_EXPLAINED = 3, 3


@part("soft_clusters")
@dataclass(frozen=True)
class SoftClusters(Strategy):
    """A baseline: scores from each user's liking for soft clusters of items. It needs interactions.

    Args:
        clusters: The number of clusters, at most 500.
    """

    name = "soft_clusters"

    clusters: int = 25

    def __post_init__(self) -> None:
        whole_number("clusters", self.clusters, most=500)

    def fit(self, known: TrainingView, seed: int, kept: Estimator | None = None) -> Estimator:
        known.require('The strategy "soft_clusters"', interactions=True)
        attributes = Attributes.commonest(
            known.features, MAX_ATTRIBUTES, is_whole_term(known.encoder)
        )
        held = _held(attributes, known.features)
        together = (held.T @ held).toarray()
        if not together.any():
            raise ContentError(
                "Soft clusters need words, tags, numbers or vectors with positive entries, and "
                'the known items have none. Use strategy="ridge" or "auto".'
            )
        together /= together.max()
        centroids = _factorise(held[known.donors[:MAX_ITEMS]] @ together, self.clusters, seed)
        loadings, overlaps = together @ centroids.T, centroids @ centroids.T
        members = _non_negative_fits(overlaps, held @ loadings)
        names = _names(known, attributes, held, members)
        clusters = Clusters(attributes, loadings, overlaps, members, names, 1.0)
        return replace(clusters, trust=_agreement(known, clusters))


@part("clusters")
@dataclass(eq=False, repr=False)
class Clusters(Estimator):
    attributes: Attributes
    loadings: Floats  # each enriched attribute's product with each centroid
    overlaps: Floats  # the centroids' products with each other
    members: Floats  # the known items' memberships
    names: list[str]
    trust: float  # the standard deviation of a user's scores, as a share of the base model's

    def estimate(self, known: Known, items: Content) -> Estimates:
        features = items.features
        vectors = around_anchor(known.base, self._memberships(features) - self._centre)
        return Estimates.of(vectors, known.index.search(features, NEIGHBOUR_DONORS))

    def user_side(self, known: Known, users: UserBatch) -> UserSide:
        if known.feedback.is_rating:
            likings = np.zeros((len(users), len(self.names)), np.float32)
            for user in np.flatnonzero(users.histories.lengths).tolist():
                likings[user] = self._from_ratings(*users.histories.row(user))
        else:  # Clicks are all alike, so the items not clicked count as zeros.
            likings = _non_negative_fits(self._gram, users.preferences @ self.members)
        std = np.sqrt(np.abs(np.vecdot(likings @ self._covariance, likings)))
        scale = np.divide(self.trust * users.std, std, where=std > 0, out=0 * std)
        return super().user_side(known, users)._replace(vectors=likings * scale[:, None])

    def explain(self, known: Known, item: Content, user: UserBatch) -> Breakdown:
        breakdown, memberships = (
            super().explain(known, item, user),
            self._memberships(item.features),
        )
        del breakdown.parts["content"]  # The clusters spell it out.
        terms = self.user_side(known, user).vectors[0] * (memberships[0] - self._centre)
        order = np.argsort(-np.abs(terms), kind="stable")[: np.count_nonzero(terms)]
        for cluster in order[:CLUSTERS_EXPLAINED]:
            breakdown.parts[f"cluster {cluster} ({self.names[cluster]})"] = float(terms[cluster])
        breakdown.parts["other_clusters"] = float(terms[order[CLUSTERS_EXPLAINED:]].sum())
        return breakdown

    @property
    def settings(self) -> dict[str, Any]:
        named = {f"cluster {number}": name for number, name in enumerate(self.names)}
        return {"trust": self.trust, **named}

    def _memberships(self, features: Features) -> Floats:
        return _non_negative_fits(self.overlaps, _held(self.attributes, features) @ self.loadings)

    def _from_ratings(self, rated: Rows, ratings: Floats) -> Floats:
        members = self.members[rated].astype(float)
        gram = members.T @ members + USER_RIDGE * np.eye(len(self.names))
        return _non_negative_fits(gram, ratings[None] @ members)[0]

    @lazy
    def _centre(self) -> Floats:
        return self.members.mean(axis=0, dtype=float)

    @lazy
    def _covariance(self) -> Floats:
        centred = self.members - self._centre
        return centred.T @ centred / len(centred)

    @lazy
    def _gram(self) -> Floats:
        second_moments = self._covariance + np.outer(self._centre, self._centre)
        return len(self.members) * second_moments + USER_RIDGE * np.eye(len(self.names))


def _held(attributes: Attributes, features: Features) -> Sparse:
    """Weighted by IDF, where the paper has ones: otherwise common words decide the clusters."""
    return attributes.matrix(features).astype(float).maximum(0)


def _factorise(enriched: Floats, clusters: int, seed: int) -> Floats:
    """Centroids from k-means, refined by multiplicative steps of a non-negative factorisation."""
    with importing:
        from sklearn.cluster import KMeans  # slow to import

    clusters = min(clusters, len({row.tobytes() for row in enriched.round(9)}))
    hard = KMeans(clusters, n_init=1, random_state=seed % 2**32).fit(enriched)
    centroids, members = hard.cluster_centers_.clip(0), np.eye(clusters)[hard.labels_] + HEAD_START
    for _ in range(ROUNDS):
        centroids *= members.T @ enriched / (members.T @ members @ centroids + 1e-300)
        members *= enriched @ centroids.T / (members @ (centroids @ centroids.T) + 1e-300)
    return centroids


def _non_negative_fits(gram: Floats, products: Floats) -> Floats:
    """For each row `y @ X` of `products`, the `w >= 0` with `X @ w` nearest `y`; `gram` is X'X."""
    with importing:
        from scipy.optimize import nnls  # slow to import

    root = np.linalg.cholesky(gram + np.diag(1e-6 * gram.diagonal() + 1e-30))
    fits = np.zeros(products.shape, np.float32)
    for row, target in enumerate(np.linalg.solve(root, products.T).T):
        fits[row] = nnls(root.T, target, maxiter=100 * len(gram))[0]
    return fits


def _names(known: TrainingView, attributes: Attributes, held: Sparse, members: Floats) -> list[str]:
    """Name each cluster by the attributes that vary most closely with membership of it."""
    encoder, records, holders = known.encoder, known.records, held.tocsc()

    def name(attribute: int) -> str:
        return attributes.name(attribute, encoder, records.take(holders[:, attribute].indices[:1]))

    affinities = (held.T @ (members - members.mean(axis=0))).T
    names = []
    for own in affinities:
        first, *others = np.argsort(-own, kind="stable")[:ATTRIBUTES_NAMED].tolist()
        strong = [first, *(other for other in others if own[other] > own[first] / 4)]
        names.append(", ".join(dict.fromkeys(map(name, strong))))
    return names


def _agreement(known: Known, clusters: Clusters) -> float:
    """The slope of the base model's scores on ours, which is how far to trust ours."""
    base = known.base
    users = UserBatch.of_trained(known, base.sampled_users[:SAMPLED_USERS])
    positions = known.donors[:SAMPLED_ITEMS]
    members = clusters.members[positions]
    ours = clusters.user_side(known, users).vectors @ (members - members.mean(axis=0)).T
    slope = (ours * users.predictions(base, positions)).sum() / max(np.square(ours).sum(), 1e-30)
    return float(np.clip(slope, MIN_TRUST, 1))
