"""The known items: what the base model, their content and the interactions say about them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Positions, UserRows
from indirect_rec.caching import lazy
from indirect_rec.content.features import Features
from indirect_rec.content.weighting import SimilarityKernel
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import IdMap
from indirect_rec.errors import ModelError, OptionError
from indirect_rec.index.exact import Index
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part, renamed


@part("known", 2, {1: renamed(taste="feedback", times=None, encoder=None, records=None)})
@dataclass(eq=False, repr=False)
class Known:
    """What serving keeps of the training data. Everything about items is indexed by position."""

    base: ModelView
    ids: IdMap
    index: Index
    kernel: SimilarityKernel
    feedback: FeedbackScale
    histories: SparseRows | None  # the model's user rows by positions, in training weights
    popularity: Floats  # the number of users who liked each item, or else its mean score

    def __len__(self) -> int:
        return len(self.base)

    @property
    def features(self) -> Features:
        return self.index.exact.items

    @lazy
    def donors(self) -> Positions:
        """The positions of the items that have content."""
        return np.flatnonzero(self.features.has_content)

    @lazy
    def prior_popularity(self) -> float:
        """That of an item of which nothing is known: the least, or an average mean rating."""
        is_mean_rating = self.feedback.scale and not self.feedback.scale.fan_line
        return float(self.popularity.mean() if is_mean_rating else self.popularity.min())

    def fallback_scores(self, popularity: Floats) -> Floats:
        """Scores for a user of whom nothing is known. A rating model's are ratings, not counts."""
        scale = self.feedback.scale
        return scale.by_fans(popularity) if scale and scale.fan_line else popularity

    @lazy
    def fallback_std(self) -> float:
        return float(self.fallback_scores(self.popularity).std())

    def require(self, method: str, *, factors: bool = False, interactions: bool = False) -> None:
        """Refuse a method that lacks what it learns from."""
        if factors and not self.base.factors:
            raise ModelError(
                f"{method} needs user and item vectors, and this model only predicts. Wrap a "
                "factor model, such as ALS or Factors(users, items), or do without it."
            )
        if interactions and self.histories is None:
            raise OptionError(
                f"{method} learns from the training data.",
                "Pass interactions= too.",
                code="needs_interactions",
            )

    def preferences(self, user_rows: UserRows | slice) -> SparseRows:
        """These users' training histories, weighted by liking."""
        assert self.histories is not None
        return self.as_preferences(self.histories.take(user_rows))

    def as_preferences(self, histories: SparseRows) -> SparseRows:
        """Rows of the training histories, weighted by liking."""
        if self._is_all_ones:
            return histories
        return histories.with_data(self.feedback.preferences(histories.data))

    @lazy
    def _is_all_ones(self) -> bool:
        is_plain = self.feedback == FeedbackScale()
        return self.histories is None or (is_plain and bool((self.histories.data == 1).all()))
