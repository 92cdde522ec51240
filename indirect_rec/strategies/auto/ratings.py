"""Making the blend of a rating model predict ratings, without giving up its ranking.

The blend is tuned to find what users choose, which is mostly what is popular. That says little of
how they will rate it. But few items ever reach the head of a list, so the others' appeal can follow
their *quality*, the rating that content predicts, at almost no cost to the lists.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.known import Known
from indirect_rec.model.levelled import levels
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.deferred import expit
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.calibration import GAINS
from indirect_rec.strategies.auto.folds import Fold
from indirect_rec.strategies.auto.regression import Regression
from indirect_rec.strategies.auto.validation import Validation

# Items above this quantile of appeal fill the lists, so their order is mostly left alone.
HEAD = 0.95
# In standard deviations of appeal: the width of the passage from head to tail, so there is no jump.
FADE = 0.25
# The tail is drawn this share of the way up to the head, since obscure items aren't rated lower.
FLATTENING = 0.5
# What a standard deviation of quality is worth, in those of appeal. In the head, only poor quality
# counts, and faintly: more than that costs the lists.
TAIL_SLOPE, HEAD_SLOPE = 1.6, 0.33
# Quality above this many standard deviations adds nothing, so that it lifts no item into the head.
CAP = 0.9
# An item's quality starts from this many average ratings, since most items have very few.
QUALITY_SMOOTHING = 3
# The shift costs the lists a little, so it must cut the squared error by this share.
MIN_ERROR_CUT = 0.005


@part("quality_shift")
@dataclass(frozen=True)
class QualityShift:
    """What is added to an item's appeal."""

    head: float  # the appeal at which the head begins
    appeal_std: float
    quality_mean: float
    quality_std: float

    @classmethod
    def of(cls, appeals: Floats, qualities: Floats) -> QualityShift:
        spreads = (max(float(each.std()), 1e-6) for each in (appeals, qualities))
        return cls(
            float(np.quantile(appeals, HEAD)), next(spreads), float(qualities.mean()), next(spreads)
        )

    def __call__(self, appeals: Floats, qualities: Floats) -> Floats:
        below_head = (self.head - appeals) / self.appeal_std
        quality = (qualities - self.quality_mean) / self.quality_std
        in_tail = FLATTENING * below_head + TAIL_SLOPE * (np.minimum(quality, CAP) - CAP)
        shifts = expit(below_head / FADE) * in_tail + HEAD_SLOPE * np.minimum(quality, 0)
        return self.appeal_std * shifts


def qualities(known: Known, ratings: SparseRows) -> Floats:
    """How far above their own means users rate each known item, as a column to regress."""
    means = ratings.sums() / ratings.lengths.clip(1)
    totals = np.bincount(ratings.indices, ratings.data - means[ratings.owners], len(known))
    counts = np.bincount(ratings.indices, minlength=len(known))
    found = totals / (counts + QUALITY_SMOOTHING)
    return (found - found[counts > 0].mean()).astype(np.float32)[:, None]


def shifted_by_quality(
    known: Known,
    validations: list[Validation],
    scores: list[Floats],
    blend: Blend,
    regression: Regression,
) -> tuple[QualityShift | None, list[Floats]]:
    """The shift that suits the hidden items, if it predicts them better, and their scores."""

    def predicted(fold: Fold) -> Floats:
        assert fold.past is not None
        targets = qualities(known, fold.past)[regression.landmarks]
        return regression.predict_hidden(targets, fold.is_absent, fold.hidden)[:, 0]

    hidden = [(blend.appeals(each.evidence), predicted(each.fold)) for each in validations]
    shift = QualityShift.of(*np.hstack(hidden))
    shifted = [matrix + shift(*items) for matrix, items in zip(scores, hidden, strict=True)]
    before, after = (by_ratings(known, validations, each)[2] for each in (scores, shifted))
    return (shift, shifted) if after < (1 - MIN_ERROR_CUT) * before else (None, scores)


def by_ratings(
    known: Known, validations: list[Validation], scores: list[Floats]
) -> tuple[float, float, float]:
    """The gain and offset that best predict the hidden items' ratings, and their squared error."""
    scale, terms, targets = known.feedback.scale, [], []
    assert scale is not None
    for validation, matrix in zip(validations, scores, strict=True):
        fold = validation.fold
        assert fold.past is not None
        users = UserBatch.of_trained(known, fold.users)
        rated = users.histories.to_scipy(len(known))[:, fold.hidden].tocoo()
        if scale.is_stated:
            ratings = scale.as_scores(rated.data)
        else:
            ratings = users.predictions(known.base, fold.hidden)[rated.row, rated.col]
        anchors = users.vectors @ known.base.typical_item
        typical = anchors + levels(known, fold.past.take(fold.users), anchors)
        stds = users.std[rated.row]
        terms.append([stds * matrix[rated.row, rated.col], stds])
        targets.append(ratings - typical[rated.row])
    (ours, stds), wanted = np.hstack(terms, dtype=float), np.concatenate(targets)
    # Even where the blend says nothing of ratings, the least gain keeps its order.
    gain = max(np.linalg.lstsq(np.column_stack([ours, stds]), wanted)[0][0], GAINS[0])
    offset = stds @ (wanted - gain * ours) / max(stds @ stds, 1e-30)
    return float(gain), float(offset), float(np.sum((wanted - gain * ours - offset * stds) ** 2))
