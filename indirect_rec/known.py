"""The known items: what the base model, their content and the interactions say about them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.base_model import BaseModel, Factors, ItemSimilarities, checked_predictions
from indirect_rec.catalogue.ids import IdMap
from indirect_rec.catalogue.table import Table
from indirect_rec.content.encoder import Encoder
from indirect_rec.content.features import Features
from indirect_rec.content.weighting import Kernel
from indirect_rec.errors import ModelError, OptionError
from indirect_rec.feedback.taste import Taste
from indirect_rec.index.exact import Index
from indirect_rec.numerics.kernels import Matrix, OutMask, OutVector, kernel
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

MOST_PREDICTIONS = 1 << 22  # in one call to the model
FEWEST_PROBES, MOST_PROBES, MOST_PROFILE_CELLS = 32, 256, 1 << 25


@part("base")
@dataclass(eq=False, repr=False)
class Base:
    """The base model, with its trained items in our own order.

    That order is by a hash of the ids, so it is the same whatever order the rows came in, and any
    prefix is a random sample. A known item's place in it is its *position*.

    A factor model scores `user_vectors(rows) @ profiles.T`: where it has biases, a user is
    `[p, 1, user_bias + global_bias]` and an item `[q, item_bias, 1]`. For any other model an
    item's profile is what a few probe users score it, and a user's one-entry vector is the anchor.
    """

    model: BaseModel
    item_rows: Rows  # the model's row for each position
    trained_users: Mask
    sampled_users: Rows  # the trained users' rows, also in hash order; the first are the probes
    profiles: Floats
    centre: Floats  # the mean profile
    covariance: Floats

    @classmethod
    def of(cls, model: BaseModel, item_rows: Rows, trained_users: Mask, users: Rows) -> Base:
        if isinstance(model, Factors):
            profiles = model.items[item_rows]
            if model.item_bias.any() or model.user_bias.any() or model.global_bias:
                biases = model.item_bias[item_rows]
                profiles = np.column_stack([profiles, biases, np.ones_like(biases)])
        else:
            count = np.clip(MOST_PROFILE_CELLS // len(item_rows), FEWEST_PROBES, MOST_PROBES)
            profiles = np.ascontiguousarray(_in_pieces(model, users[:count], item_rows).T)
        centre = profiles.mean(axis=0, dtype=np.float64).astype(np.float32)
        centred = profiles - centre
        covariance = centred.T @ centred / len(centred)
        return cls(model, item_rows, trained_users, users, profiles, centre, covariance)

    def __len__(self) -> int:
        return len(self.item_rows)

    @cached_property
    def factors(self) -> Factors | None:
        return self.model if isinstance(self.model, Factors) else None

    @cached_property
    def has_biases(self) -> bool:
        return self.factors is not None and self.factors.items.shape[1] < len(self.centre)

    @property
    def typical_item(self) -> Floats:
        """The vector whose product with a user's is that user's anchor."""
        return self.centre if self.factors else np.ones(1, np.float32)

    @cached_property
    def gram(self) -> Floats:
        return len(self) * (self.covariance + np.outer(self.centre, self.centre))

    @cached_property
    def user_gram(self) -> Floats:
        assert self.factors is not None
        return self.factors.users.T @ self.factors.users

    def user_vectors(self, rows: Rows) -> Floats:
        """A factor model's users."""
        model = self.factors
        assert model is not None
        vectors = model.users.take(rows, axis=0)
        if not self.has_biases:
            return vectors
        return self.with_biases(vectors, model.user_bias[rows] + model.global_bias)

    def with_biases(self, vectors: Floats, biases: Floats) -> Floats:
        if not self.has_biases:
            return vectors
        return np.column_stack([vectors, np.ones_like(biases), biases]).astype(np.float32)

    def spread(self, user_vectors: Floats) -> Floats:
        """The standard deviation of each user's scores over the known items."""
        return self.spread_and_zeros(user_vectors)[0]

    def spread_and_zeros(self, user_vectors: Floats) -> tuple[Floats, Mask]:
        """That, and which vectors are all zero, in one pass."""
        spread, is_zero = np.empty(len(user_vectors), np.float32), np.empty(len(user_vectors), bool)
        _spread(np.ascontiguousarray(user_vectors, np.float32), self.covariance, spread, is_zero)
        return spread, is_zero

    def predict(self, user_rows: Rows, positions: Rows) -> Floats:
        return _in_pieces(self.model, user_rows, self.item_rows[positions])

    def predict_visitors(self, histories: SparseRows, likes: SparseRows, positions: Rows) -> Floats:
        """Scores from a model with no factors, for users who have only a history."""
        if isinstance(self.model, ItemSimilarities):
            by_row = SparseRows(histories.indptr, self.item_rows[histories.indices], histories.data)
            matrix = by_row.to_scipy(self.model.n_items)
            scores = self.model.predict_histories(matrix, self.item_rows[positions])
            return np.asarray(scores, np.float32)
        # Borrow from the probe users who most like the same items.
        deviations = np.sqrt(self.covariance.diagonal()) + 1e-12
        totals = likes.sums()[:, None]
        agreement = (likes @ self.profiles - totals * self.centre) / deviations
        agreement = (agreement - agreement.mean(axis=1, keepdims=True)).clip(0) ** 2 + 1e-12
        mixture = agreement / agreement.sum(axis=1, keepdims=True)
        return mixture.astype(np.float32) @ self.profiles[positions].T


@part("known")
@dataclass(eq=False, repr=False)
class Known:
    """All that a strategy may learn from. Everything about items is indexed by position."""

    base: Base
    ids: IdMap
    index: Index
    kernel: Kernel
    taste: Taste
    histories: SparseRows | None  # the model's user rows by positions, in training weights
    times: Floats | None  # when each of those pairs first met; dropped once fitting is done
    popularity: Floats  # the number of users who liked each item, or else its mean score
    # What the features were made from, for naming them; also dropped once fitting is done.
    encoder: Encoder | None = None
    records: Table | None = None

    def __len__(self) -> int:
        return len(self.base)

    @property
    def features(self) -> Features:
        return self.index.exact.items

    @cached_property
    def donors(self) -> Rows:
        """The positions of the items that have content."""
        return np.flatnonzero(self.features.has_content)

    @cached_property
    def least_popularity(self) -> float:
        return float(self.popularity.min())

    def require(self, method: str, *, factors: bool = False, interactions: bool = False) -> None:
        """Refuse a method that lacks what it learns from."""
        if factors and not self.base.factors:
            raise ModelError(
                f"{method} needs user and item vectors, and this model only predicts. Wrap a "
                "factor model, such as ALS or Factors(users, items), or do without it."
            )
        if interactions and self.histories is None:
            raise OptionError(f"{method} learns from the training data. Pass interactions= too.")

    def likes(self, user_rows: Rows | slice) -> SparseRows:
        """These users' training histories, weighted by liking."""
        assert self.histories is not None
        return self.as_likes(self.histories.take(user_rows))

    def as_likes(self, histories: SparseRows) -> SparseRows:
        """Rows of the training histories, weighted by liking."""
        if self._is_all_ones:
            return histories
        return histories.with_data(self.taste.likes(histories.data))

    @cached_property
    def _is_all_ones(self) -> bool:
        is_plain = self.taste == Taste()
        return self.histories is None or (is_plain and bool((self.histories.data == 1).all()))


def _in_pieces(model: BaseModel, users: Rows, items: Rows) -> Floats:
    scores = np.empty((len(users), len(items)), np.float32)
    # An item-item model computes whole rows, however few items are asked for.
    width = model.n_items if isinstance(model, ItemSimilarities) else len(items)
    step = max(MOST_PREDICTIONS // max(width, 1), 1)
    for start in range(0, len(users) if len(items) else 0, step):
        # Copies, so that a model that writes into its arguments can't reach our arrays.
        rows = users[start : start + step].copy()
        scores[start : start + step] = checked_predictions(model, rows, items.copy())
    return scores


@kernel
def _spread(users: Matrix, covariance: Matrix, spread: OutVector, is_zero: OutMask) -> None:
    """Not BLAS, whose idle threads would spin while ours rank."""
    for user in range(len(users)):
        variance, is_zero[user] = np.float32(0), True
        for axis in range(len(covariance)):
            along = np.float32(0)
            for other in range(len(covariance)):
                along += covariance[axis, other] * users[user, other]
            variance += along * users[user, axis]
            is_zero[user] &= users[user, axis] == 0
        spread[user] = np.sqrt(abs(variance))
