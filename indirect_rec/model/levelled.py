"""A rating model's new items start from the user's own typical rating, under any strategy."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import Estimates, UserSide
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Breakdown, Estimator
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.sparse import SparseRows

# The anchor weighs as much as this many of the user's ratings, whose mean is noisy while few.
ANCHOR_WORTH = 10


@dataclass(eq=False, repr=False)
class Levelled(Estimator):
    """Adds one axis to a strategy's own, which moves the anchor toward the user's mean rating.

    The anchor is a mean over all known items, and people rate the ones they choose more highly.
    """

    strategy: Estimator

    def estimate(self, known: Known, items: Content) -> Estimates:
        estimates = self.strategy.estimate(known, items)
        vectors = np.insert(estimates.vectors, len(known.base.typical_item), 1, axis=1)
        return replace(estimates, vectors=vectors)

    def user_side(self, known: Known, users: UserBatch) -> UserSide:
        side = self.strategy.user_side(known, users)
        return side._replace(vectors=np.column_stack([_trained_levels(known, users), side.vectors]))

    def explain(self, known: Known, item: Content, user: UserBatch) -> Breakdown:
        breakdown = self.strategy.explain(known, item, user)
        breakdown.parts["own_ratings"] = _trained_levels(known, user).item()
        return breakdown


def levels(known: Known, ratings: SparseRows, anchors: Floats) -> Floats:
    """How far above its anchor each user with these ratings is expected to rate."""
    scale = known.feedback.scale
    if scale is None or not scale.is_stated:
        return np.zeros_like(anchors)
    totals, counts = ratings.with_data(scale.as_scores(ratings.data)).sums(), ratings.lengths
    return (totals - counts * anchors) / (counts + ANCHOR_WORTH)


def _trained_levels(known: Known, users: UserBatch) -> Floats:
    """A visitor has none, since a fold-in has fitted the level already."""
    if known.histories is None:
        return np.zeros(len(users), np.float32)
    anchors = users.vectors @ known.base.typical_item
    return levels(known, known.histories.take(users.rows.clip(0)), anchors) * (users.rows >= 0)
