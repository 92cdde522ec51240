"""The contract for moving an item's estimate toward its events."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from indirect_rec.content.features import Features
from indirect_rec.model.also_chosen import Visitors
from indirect_rec.model.estimates import Estimates
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Estimator
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.sparse import SparseRows


class Updater(ABC):
    """A `@part`. `fit` returns the updater that serves, which may be another class."""

    # Whether the prior of a known item, under `warm_tail`, is the base model's and not content's.
    builds_on_base: ClassVar[bool] = False
    # Whether it learns from the histories of users whom the base model hasn't met.
    reads_visitors: ClassVar[bool] = False

    def fit(self, known: TrainingView, estimator: Estimator, seed: int) -> Updater:
        return self

    @abstractmethod
    def update(
        self,
        known: Known,
        prior: Estimates,
        features: Features,
        audiences: SparseRows,
        visitors: Sequence[Visitors],
    ) -> Estimates:
        """Estimates for items, given all their events so far, as a pure function of its inputs.

        `prior` is each item's estimate from content. `audiences` is items by the base model's
        user rows, weighted by liking. A row is empty only if the item has `visitors`.
        """
