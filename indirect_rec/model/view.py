"""The base model, with its trained items in the library's own order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.adapting import TOLERANCE
from indirect_rec.arrays import Floats, ItemRows, Mask, Positions, Rows, UserRows
from indirect_rec.base_model import BaseModel, Factors, ItemSimilarities, checked_predictions
from indirect_rec.caching import lazy
from indirect_rec.errors import ModelError
from indirect_rec.model.refits import RefitWatch
from indirect_rec.numerics.kernels import Matrix, OutMask, OutVector, compiled
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part, renamed

MAX_PREDICTIONS = 1 << 22  # in one call to the model
# Probe users stand in for the factors of a model that has none: as many as fit in 128 MB.
MIN_PROBES, MAX_PROBES, MAX_PROBE_CELLS = 32, 256, 1 << 25
REPEATED_ITEMS = 64


@part("base", 2, {1: renamed(profiles="item_vectors")})
@dataclass(eq=False, repr=False)
class ModelView:
    """The base model, with its trained items in our own order.

    That order is by a hash of the ids, so it is the same whatever order the rows came in, and any
    prefix is a random sample. A known item's place in it is its *position*.

    A factor model scores `user_vectors(rows) @ item_vectors.T`: where it has biases, a user is
    `[p, 1, user_bias + global_bias]` and an item `[q, item_bias, 1]`. For any other model an
    item's vector is what a few probe users score it, and a user's one-entry vector is the anchor:
    that user's mean score over the known items.
    """

    model: BaseModel
    item_rows: ItemRows  # the model's row for each position
    trained_users: Mask
    sampled_users: UserRows  # the trained users' rows, also in hash order; the first are the probes
    item_vectors: Floats
    centre: Floats  # the mean item vector
    covariance: Floats

    @classmethod
    def of(
        cls, model: BaseModel, item_rows: ItemRows, trained_users: Mask, users: UserRows
    ) -> ModelView:
        if isinstance(model, Factors):
            item_vectors = model.items[item_rows]
            if model.item_bias.any() or model.user_bias.any() or model.global_bias:
                biases = model.item_bias[item_rows]
                item_vectors = np.column_stack([item_vectors, biases, np.ones_like(biases)])
        else:
            count = np.clip(MAX_PROBE_CELLS // len(item_rows), MIN_PROBES, MAX_PROBES)
            item_vectors = np.ascontiguousarray(_in_pieces(model, users[:count], item_rows).T)
            _check_repeats(model, users[:2], item_rows[:REPEATED_ITEMS])
        centre = item_vectors.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = item_vectors - centre
        covariance = centred.T @ centred / len(centred)
        return cls(model, item_rows, trained_users, users, item_vectors, centre, covariance)

    def __len__(self) -> int:
        return len(self.item_rows)

    @lazy
    def factors(self) -> Factors | None:
        return self.model if isinstance(self.model, Factors) else None

    @lazy
    def has_biases(self) -> bool:
        return self.factors is not None and self.factors.items.shape[1] < len(self.centre)

    @property
    def typical_item(self) -> Floats:
        """The vector whose product with a user's is that user's anchor."""
        return self.centre if self.factors else np.ones(1, np.float32)

    @lazy
    def gram(self) -> Floats:
        return len(self) * (self.covariance + np.outer(self.centre, self.centre))

    @lazy
    def user_gram(self) -> Floats:
        assert self.factors is not None
        return self.factors.users.T @ self.factors.users

    @lazy
    def trained_rows(self) -> UserRows:
        """Each user row if it was trained, or else -1; and then -1 for the row -1."""
        return np.append(np.where(self.trained_users, np.arange(len(self.trained_users)), -1), -1)

    @lazy
    def user_ranks(self) -> Rows:
        """Each user row's place in `sampled_users`. Sample by this, since rows are arbitrary."""
        ranks = np.arange(len(self.sampled_users))
        return np.bincount(self.sampled_users, ranks, len(self.trained_users)).astype(np.int32)

    def user_vectors(self, rows: UserRows) -> Floats:
        """A factor model's users."""
        model = self.factors
        assert model is not None
        vectors = model.users.take(rows, axis=0)
        if not self.has_biases:
            return vectors
        return self.with_biases(vectors, model.user_bias[rows] + model.global_bias)

    def with_biases(self, vectors: Floats, biases: Floats | float) -> Floats:
        if not self.has_biases:
            return vectors
        ones = np.ones(len(vectors), np.float32)
        return np.column_stack([vectors, ones, ones * biases]).astype(np.float32)

    def std(self, user_vectors: Floats) -> Floats:
        """The standard deviation of each user's scores over the known items."""
        return self.std_and_zeros(user_vectors)[0]

    def std_and_zeros(self, user_vectors: Floats) -> tuple[Floats, Mask]:
        """That, and which vectors are all zero, in one pass."""
        std, is_zero = np.empty(len(user_vectors), np.float32), np.empty(len(user_vectors), bool)
        _std(np.ascontiguousarray(user_vectors, np.float32), self.covariance, std, is_zero)
        return std, is_zero

    @lazy
    def refit_watch(self) -> RefitWatch | None:
        """None for the models whose arrays we copied."""
        if isinstance(self.model, Factors | ItemSimilarities):
            return None
        model, item_rows = self.model, self.item_rows
        return RefitWatch(
            lambda users, positions: _in_pieces(model, users, item_rows[positions]),
            self.sampled_users,
            self.item_vectors,
        )

    def predict(self, user_rows: UserRows, positions: Positions) -> Floats:
        if self.refit_watch:
            self.refit_watch.check_if_due()
        return _in_pieces(self.model, user_rows, self.item_rows[positions])

    def predict_visitors(
        self, histories: SparseRows, preferences: SparseRows, positions: Positions
    ) -> Floats:
        """Scores from a model with no factors, for users who have only a history."""
        if isinstance(self.model, ItemSimilarities):
            by_row = SparseRows(histories.indptr, self.item_rows[histories.indices], histories.data)
            matrix = by_row.to_scipy(self.model.n_items)
            scores = self.model.predict_histories(matrix, self.item_rows[positions])
            return np.asarray(scores, np.float32)
        # Borrow from the probe users who most like the same items.
        deviations = np.sqrt(self.covariance.diagonal()) + 1e-12
        totals = preferences.sums()[:, None]
        agreement = (preferences @ self.item_vectors - totals * self.centre) / deviations
        agreement = (agreement - agreement.mean(axis=1, keepdims=True)).clip(0) ** 2 + 1e-12
        mixture = agreement / agreement.sum(axis=1, keepdims=True)
        return mixture.astype(np.float32) @ self.item_vectors[positions].T


def _check_repeats(model: BaseModel, users: UserRows, items: ItemRows) -> None:
    first, second = (_in_pieces(model, users, items) for _ in range(2))
    if np.abs(first - second).max() > TOLERANCE * np.abs(first).max():
        user, item = np.unravel_index(np.abs(first - second).argmax(), first.shape)
        raise ModelError(
            f"The model scored user row {users[user]} and item row {items[item]} as "
            f"{first[user, item]:.6g}, and then as {second[user, item]:.6g}. Its scores must "
            "repeat: turn off dropout and sampling, as eval() does for a PyTorch module."
        )


def _in_pieces(model: BaseModel, users: Rows, items: Rows) -> Floats:
    scores = np.empty((len(users), len(items)), np.float32)
    # An item-item model computes whole rows, however few items are asked for.
    width = model.n_items if isinstance(model, ItemSimilarities) else len(items)
    step = max(MAX_PREDICTIONS // max(width, 1), 1)
    for start in range(0, len(users) if len(items) else 0, step):
        # Copies, so that a model that writes into its arguments can't reach our arrays.
        rows = users[start : start + step].copy()
        scores[start : start + step] = checked_predictions(model, rows, items.copy())
    return scores


@compiled
def _std(users: Matrix, covariance: Matrix, std: OutVector, is_zero: OutMask) -> None:
    """Not BLAS, whose idle threads would spin while ours rank."""
    for user in range(len(users)):
        variance, is_zero[user] = np.float32(0), True
        for axis in range(len(covariance)):
            along = np.float32(0)
            for other in range(len(covariance)):
                along += covariance[axis, other] * users[user, other]
            variance += along * users[user, axis]
            is_zero[user] &= users[user, axis] == 0
        std[user] = np.sqrt(abs(variance))
