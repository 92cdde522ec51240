"""The range of a rating model's ratings, and how scores are kept within it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.numerics.deferred import logit
from indirect_rec.parts import part

# Scores bend within this share of the scale from either end: too little to move a rating much.
MARGIN = 0.02
# The ends of the scale have no logit, so they count as this share of the way in.
LOGIT_MARGIN = 0.05


@part("rating_scale")
@dataclass(frozen=True)
class RatingScale:
    lowest: float
    highest: float
    is_stated: bool  # whether the interactions hold the ratings, and not only what was rated
    is_logit: bool  # whether the model scores a rating's logit
    fan_line: tuple[float, float] | None = None  # see `by_fans`; None without interactions

    @property
    def limits(self) -> tuple[float, float] | None:
        """The range that scores must keep to."""
        return None if self.is_logit or self.lowest == self.highest else (self.lowest, self.highest)

    def as_scores(self, ratings: Any) -> Floats:
        """Ratings in the units of the model's scores."""
        if not self.is_logit:
            return ratings
        shares = (ratings - self.lowest) / (self.highest - self.lowest)
        return logit(np.clip(shares, LOGIT_MARGIN, 1 - LOGIT_MARGIN))

    def by_fans(self, counts: Floats) -> Floats:
        """The scores to expect of items with this many fans. They rise with the count."""
        assert self.fan_line is not None
        slope, intercept = self.fan_line
        return (intercept + slope * np.log1p(counts)).astype(np.float32)


def within(scores: Any, lowest: float, highest: float) -> Any:
    """Bend scores into a range. Unlike clipping, this keeps their order.

    >>> within(np.array([-3, 1.5, 4.9, 6, 60]), 1, 5).round(3).tolist()
    [1.002, 1.5, 4.9, 4.994, 5.0]
    """
    margin = MARGIN * (highest - lowest)
    inner = np.minimum(np.maximum(scores, lowest + margin), highest - margin)
    excess = scores - inner
    return inner + margin * excess / (margin + np.abs(excess))
