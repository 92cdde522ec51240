"""What a strategy is: fitted on the known items, then a pure function of an item's features."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.index.exact import Neighbours
from indirect_rec.model.also_chosen import WarmUpStrength
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import NEIGHBOUR_DONORS, Estimates, UserSide
from indirect_rec.model.known import Known
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.user_batch import UserBatch


@dataclass
class Breakdown:
    """One score in pieces, worked out afresh and not from the stored estimate."""

    parts: dict[str, float]
    donors: Neighbours  # one row
    contributions: Floats  # of each donor to those parts


class Estimator(ABC):
    """A fitted strategy. It is a `@part`, and holds plain arrays."""

    @abstractmethod
    def estimate(self, known: Known, items: Content) -> Estimates:
        """Estimate a few hundred items at most. No item's estimate may depend on another's."""

    def user_side(self, known: Known, users: UserBatch) -> UserSide:
        zeros = np.zeros(len(users), np.float32)
        return UserSide(np.zeros((len(users), 0), np.float32), zeros, zeros)

    def explain(self, known: Known, item: Content, user: UserBatch) -> Breakdown:
        """Break down one user's score for one item, apart from the history term."""
        anchor = float(user.vectors[0] @ known.base.typical_item)
        vectors = np.hstack([user.vectors, self.user_side(known, user).vectors])[0]
        estimate = self.estimate(known, item).vectors[0]
        parts = {"anchor": anchor, "content": float(vectors[: len(estimate)] @ estimate) - anchor}
        nearest = known.index.search(item.features, NEIGHBOUR_DONORS)
        return Breakdown(parts, nearest, np.zeros(NEIGHBOUR_DONORS))

    @property
    def gain(self) -> float:
        """By how much calibration stretches donors' predictions."""
        return 1.0

    @property
    def warm_up(self) -> WarmUpStrength:
        """How far an item's first events should move its estimate."""
        return WarmUpStrength()

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen in fitting, for `summary()`."""
        return {}


class Strategy(ABC):
    """A method and its parameters. It is a frozen `@part`, so that `rewrap` can use it again."""

    name: ClassVar[str]
    takes_signals: ClassVar[bool] = False  # whether it weighs `TrainingView.signals`

    @property
    def tunes_similarity(self) -> bool:
        """Whether column weights and the kernel should be learned before `fit`."""
        return False

    @abstractmethod
    def fit(self, known: TrainingView, seed: int, kept: Estimator | None = None) -> Estimator:
        """Learn from the known items. `kept` is an earlier fit whose settings may be reused."""
