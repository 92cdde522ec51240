"""What an event's weight says about liking."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Mask
from indirect_rec.data.rating_scale import RatingScale
from indirect_rec.parts import part

_HALF, _ONE = np.float32(0.5), np.float32(1)


@part("taste")
@dataclass(frozen=True)
class FeedbackScale:
    """`typical` is the median implicit weight or the mean rating; `step` the ratings' std."""

    is_rating: bool = False
    typical: float = 1.0
    step: float = 1.0
    scale: RatingScale | None = None  # of a rating model, unless release 0.1.0 wrapped it

    @classmethod
    def fit(cls, is_rating: bool, weights: Floats) -> FeedbackScale:
        if is_rating:
            return cls(True, float(weights.mean(dtype=float)), float(weights.std(dtype=float)))
        sizes = np.abs(weights[weights != 0])
        return cls(typical=float(np.median(sizes)) if len(sizes) else 1.0)

    def without_stated_ratings(self) -> FeedbackScale:
        """The same, with estimates that follow the model's scores and not the users' ratings."""
        return replace(self, scale=self.scale and replace(self.scale, is_stated=False))

    @property
    def plain_like(self) -> float:
        """The weight of an event that states none."""
        return self.typical + self.step if self.is_rating else self.typical

    def preferences(self, weights: Floats) -> Floats:
        """About 1 for a like, and negative for a dislike. Very large weights level off."""
        return liking(weights, self.is_rating, self.typical, self.step)

    def are_likes(self, weights: Floats) -> Mask:
        """Which weights have a positive preference."""
        return weights > (self.typical - self.step / 2 if self.is_rating else 0)

    def weights(self, preferences: Floats) -> Floats:
        """The implicit weights that give these likes."""
        return self.typical * preferences / np.maximum(2 - np.abs(preferences), 1e-4)


def liking(weights: Any, is_rating: bool, typical: Any, step: Any) -> Any:
    """`FeedbackScale.preferences`, in a form that a kernel can apply to one weight."""
    if is_rating:
        # Having chosen the item says something too, so an average rating is a mild like.
        return np.minimum(np.maximum((weights - typical) / step + _HALF, -_ONE), _ONE)
    return (weights + weights) / (np.abs(weights) + typical)
