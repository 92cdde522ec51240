"""Scores of a batch of users for some items: the sum that `Estimates` describes, plus terms."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask
from indirect_rec.catalogue.entries import IS_ESTIMATED, ItemScoring
from indirect_rec.data.rating_scale import within
from indirect_rec.model.estimates import Limits, UserSide, damp
from indirect_rec.model.known import Known
from indirect_rec.model.levelled import Levelled
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.term import Term
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.sparse import Postings, SparseRows

# The most scores held at once by one thread.
MAX_SCORES = 1 << 22


@dataclass(eq=False, repr=False)
class Scorer:
    known: Known
    estimator: Estimator
    terms: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        if self.known.feedback.scale and not isinstance(self.estimator, Levelled):
            self.estimator = Levelled(self.estimator)

    def user_side(self, users: UserBatch) -> UserSide:
        """The users as items see them: the base model's vector, then the strategy's own."""
        own = self.estimator.user_side(self.known, users)
        vectors = np.concatenate([users.vectors, own.vectors], axis=1, dtype=np.float32)
        return UserSide(vectors, own.history_scale, own.history_gain, self._limits(users))

    def scores(self, users: UserBatch, items: ItemScoring, now: float | None = None) -> Floats:
        """Users by items. Without `now`, the terms and the rating scale's limits are left out."""
        estimates, side = items.estimates, self.user_side(users)
        total = side.vectors[:, : estimates.vectors.shape[1]] @ estimates.vectors.T
        if len(estimates.borrowed.data):
            total += _borrowed_term(self.known.base, users, estimates.borrowed)
        if len(estimates.history.data) and len(users.preferences.data):
            total += history_term(side, Postings.of(estimates.history).products(users.preferences))
        if np.count_nonzero(users.is_fallback):
            total[users.is_fallback] = items.popularity
        if now is None:
            return total
        if self.terms:
            total += sum(self._lifts(users, items, now).values())
        if side.limits:
            lowest, highest, on_every_item = side.limits
            is_ours = on_every_item[:, None] | IS_ESTIMATED[items.sources]
            total[is_ours] = within(total[is_ours], lowest, highest)
        return total

    def term_scores(self, users: UserBatch, items: ItemScoring, now: float) -> dict[str, Floats]:
        """What each term adds, as users by items, and what the rating scale takes back, if any."""
        lifts = self._lifts(users, items, now)
        if self.known.feedback.scale:
            unlimited = self.scores(users, items) + sum(lifts.values())
            if (change := self.scores(users, items, now) - unlimited).any():
                lifts["rating_scale"] = change
        return lifts

    def _lifts(self, users: UserBatch, items: ItemScoring, now: float) -> dict[str, Floats]:
        stds = users.std
        if users.is_fallback.any():
            stds = np.where(users.is_fallback, self.known.fallback_std, stds)
        return {
            term.name: stds[:, None] * term.lifts(values, users, now)
            for term, values in zip(self.terms, items.term_values.T, strict=True)
        }

    def _limits(self, users: UserBatch) -> Limits | None:
        scale, factors = self.known.feedback.scale, self.known.base.factors
        if not (scale and scale.limits):
            return None
        # A visitor who is solved by the model's own rule gets the model's own scores.
        is_ours = users.is_fallback if factors and factors.fold_in else users.rows < 0
        return Limits(*scale.limits, is_ours)

    def has_active_term(self, term_values: Floats, now: float) -> Mask:
        pairs = zip(self.terms, term_values.T, strict=True)
        return np.any([term.is_active(values, now) for term, values in pairs], axis=0)

    def users_at_once(self, n_items: int) -> int:
        """How many users can be scored against this many items in bounded memory."""
        if not self.known.base.factors:  # The donors may be all the known items.
            n_items = max(n_items, min(len(self.known), 256 * n_items), 1024)
        return int(np.clip(MAX_SCORES // max(n_items, 1), 1, 8192))


def history_term(side: UserSide, totals: Floats) -> Floats:
    return side.history_gain[:, None] * damp(side.history_scale[:, None] * totals)


def _borrowed_term(base: ModelView, users: UserBatch, borrowed: SparseRows) -> Floats:
    is_donor = np.zeros(len(base), bool)
    is_donor[borrowed.indices] = True
    numbers = np.cumsum(is_donor, dtype=np.int32) - np.int32(1)
    predictions = np.ascontiguousarray(users.predictions(base, np.flatnonzero(is_donor)).T)
    return (SparseRows(borrowed.indptr, numbers[borrowed.indices], borrowed.data) @ predictions).T
