"""Working out a rating model's scale, from its training ratings or else from its predictions."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from indirect_rec.arrays import Floats, Sparse
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.rating_scale import RatingScale
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.deferred import expit

SAMPLED = 256  # users, and items
CHECKED = 32  # users, and ratings of each
# Least squares fits the mean rating closely. A model that misses it by this many standard
# deviations scores something else, such as centred ratings.
MAX_MISFIT = 0.5
# Fans are counted from the very ratings that the line is fitted to, which overstates its slope.
FAN_SLOPE_SHARE = 0.5
# Where fans say nothing of ratings, this share of the spread keeps the fallback in their order.
MIN_FAN_SLOPE = 0.02


def rating_feedback(base: ModelView, matrix: Sparse | None) -> FeedbackScale:
    """`matrix` is the interactions, whose weights are all equal if they hold no ratings."""
    model = base.model
    if matrix is None or not np.ptp(matrix.data):
        ratings = scores = _predictions(base)
        if model.scores_logits and model.rating_range:
            ratings = np.interp(expit(scores), (0, 1), model.rating_range)
        # Predictions stand in for the ratings, which vary about twice as wide.
        feedback = FeedbackScale(True, float(ratings.mean()), 2 * float(ratings.std()) or 1.0)
        scale = RatingScale(*(model.rating_range or _range(ratings)), False, model.scores_logits)
    else:
        feedback = FeedbackScale.fit(True, matrix.data)
        # A library's default range may be narrower than the ratings that it was given.
        ends = np.r_[_range(matrix.data), model.rating_range or ()]
        scale = RatingScale(*_range(ends), True, model.scores_logits)
        scores = scale.as_scores(matrix.data)
        if abs(_misfit(base, matrix, scores)) > MAX_MISFIT * scores.std():
            scores = _predictions(base)
            scale = replace(scale, is_stated=False)
            if not scale.is_logit:
                scale = RatingScale(*_range(scores), False, False)
    if matrix is not None:
        scale = replace(scale, fan_line=_fan_line(matrix, feedback, scores, scale.is_stated))
    return replace(feedback, scale=scale)


def _predictions(base: ModelView) -> Floats:
    return base.predict(base.sampled_users[:SAMPLED], np.arange(min(len(base), SAMPLED)))


def _range(values: Floats) -> tuple[float, float]:
    return float(values.min()), float(values.max())


def _misfit(base: ModelView, matrix: Sparse, scores: Floats) -> float:
    """The mean error on a sample of the training ratings. `scores` has one for each entry."""
    rated = type(matrix)((scores, matrix.indices, matrix.indptr), matrix.shape)
    users = base.sampled_users[matrix.getnnz(axis=1)[base.sampled_users] > 0][:CHECKED]
    rows = rated[users][:, base.item_rows].sorted_indices()
    errors = [
        base.predict(np.array([user]), row.indices[:CHECKED])[0] - row.data[:CHECKED]
        for user, row in zip(users, rows, strict=True)
    ]
    return float(sum(each.sum() for each in errors) / max(sum(map(len, errors)), 1))


def _fan_line(
    matrix: Sparse, feedback: FeedbackScale, scores: Floats, are_ratings: bool
) -> tuple[float, float]:
    """A line through the mean score, against the log of an item's fans."""
    likes = (feedback.preferences(matrix.data) > 0) | (np.ptp(matrix.data) == 0)
    fans = np.log1p(np.bincount(matrix.indices, likes))[matrix.indices]
    slope = MIN_FAN_SLOPE * (float(scores.std()) or 1.0)
    if are_ratings:
        fitted = np.mean((fans - fans.mean()) * scores) / max(fans.var(), 1e-6)
        slope = max(slope, FAN_SLOPE_SHARE * float(fitted))
    return slope, float(scores.mean(dtype=float) - slope * fans.mean())
