"""Scores of a batch of users for some items: the sum that `Estimates` describes."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.catalogue.entries import Served
from indirect_rec.known import Base
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import Postings, SparseRows
from indirect_rec.serving.state import State
from indirect_rec.strategies.contract import UserSide, damp
from indirect_rec.visitors.batch import UserBatch
from indirect_rec.visitors.users import Users, batch_of

# The most scores held at once by one thread.
MOST_CELLS = 1 << 22


def user_side(state: State, users: UserBatch) -> UserSide:
    """The users as items see them: the base model's vector, then the strategy's own."""
    own = state.estimator.user_side(state.known, users)
    vectors = np.concatenate([users.vectors, own.vectors], axis=1, dtype=np.float32)
    return UserSide(vectors, own.history_scale, own.history_gain)


def scores(state: State, users: UserBatch, items: Served, now: float | None = None) -> Floats:
    """Users by items. Without `now`, any age term is left out."""
    estimates, side = items.estimates, user_side(state, users)
    total = side.vectors[:, : estimates.vectors.shape[1]] @ estimates.vectors.T
    if len(estimates.borrowed.data):
        total += _borrowed_term(state.known.base, users, estimates.borrowed)
    if len(estimates.history.data) and len(users.likes.data):
        total += history_term(side, Postings.of(estimates.history).products(users.likes))
    if np.count_nonzero(users.is_fallback):
        total[users.is_fallback] = items.popularity
    if state.age_term and now is not None:
        total += np.outer(_spreads(state, users), state.age_term.lifts(now - items.published))
    return total


def _spreads(state: State, users: UserBatch) -> Floats:
    """The standard deviation of each user's scores for the known items."""
    if not users.is_fallback.any():
        return users.spread
    return np.where(users.is_fallback, state.known.popularity.std(), users.spread)


def score_matrix(state: State, users: Users, items: Served, now: float) -> Floats:
    """`scores` for any number of users, with bounded working memory."""
    matrix = np.empty((len(users.ids), len(items)), np.float32)

    def fill(chunk: slice) -> None:
        matrix[chunk] = scores(state, batch_of(state, users.take(chunk)), items, now)

    in_chunks(fill, len(matrix), users_at_once(state, len(items)), "Scoring", threads=False)
    return matrix


def history_term(side: UserSide, totals: Floats) -> Floats:
    return side.history_gain[:, None] * damp(side.history_scale[:, None] * totals)


def users_at_once(state: State, n_items: int) -> int:
    """How many users can be scored against this many items in bounded memory."""
    if not state.known.base.factors:  # The donors may be all the known items.
        n_items = max(n_items, min(len(state.known), 256 * n_items), 1024)
    return int(np.clip(MOST_CELLS // max(n_items, 1), 1, 8192))


def _borrowed_term(base: Base, users: UserBatch, borrowed: SparseRows) -> Floats:
    is_donor = np.zeros(len(base), bool)
    is_donor[borrowed.indices] = True
    numbers = np.cumsum(is_donor, dtype=np.int32) - np.int32(1)
    predictions = np.ascontiguousarray(users.predictions(base, np.flatnonzero(is_donor)).T)
    return (SparseRows(borrowed.indptr, numbers[borrowed.indices], borrowed.data) @ predictions).T
