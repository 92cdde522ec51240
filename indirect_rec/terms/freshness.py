"""The age term: a lift for young items that halves as they age, learned from timestamps."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from indirect_rec.arguments import real_number
from indirect_rec.arrays import Floats, Mask
from indirect_rec.catalogue.dates import PUBLISHED_AT, stated_times
from indirect_rec.data.table import Table
from indirect_rec.data.times import EARLIEST_REAL_SECONDS, refuse_durations
from indirect_rec.errors import IndirectRecWarning, OptionError, examples, quoted
from indirect_rec.model.term import Term, TermSettings
from indirect_rec.model.training_view import TrainingView
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.deferred import minimize
from indirect_rec.numerics.statistics import standardised
from indirect_rec.parts import part

DAY = 86_400
# The lift ends after this many half-lives, so that search can treat older items as ageless.
LIFETIME = 8
CLICKS, NEGATIVES, CLICKS_AT_ONCE = 2048, 256, 256
HALF_LIVES_TRIED = 8
# In log-likelihood. Timestamps that mean nothing gain this much less than once in 1,000 fits.
MIN_GAIN = 7.0
# In standard deviations. Where age explains everything, the fitted strength has no bound.
STRONGEST = 10.0


@part("age_term", 2)
@dataclass(frozen=True)
class AgeTerm(Term):
    """An item of age 0 gains `strength` standard deviations of the user's scores."""

    name = source = "freshness"

    half_life_days: float
    strength: float
    column: str = PUBLISHED_AT

    def read(self, records: Table, published: Floats) -> Floats:
        return stated_times(records, self.column, published)

    def lifts(self, values: Floats, users: UserBatch, now: float) -> Floats:
        return self.at_ages(now - values)

    def is_active(self, values: Floats, now: float) -> Mask:
        return now - values < LIFETIME * self.half_life_days * DAY

    @property
    def settings(self) -> dict[str, Any]:
        return {"half_life_days": self.half_life_days, "strength": self.strength}

    def at_ages(self, ages: Floats) -> Floats:
        """The lift at each age, in seconds. An age that is NaN or negative counts as 0."""
        share = np.exp2(-np.fmax(ages, 0) / (self.half_life_days * DAY))
        return (self.strength * np.maximum(share - 2.0**-LIFETIME, 0)).astype(np.float32)


@part("freshness")
@dataclass(frozen=True)
class Freshness(TermSettings):
    """Asks `wrap` for an age term. What is left as None is learned from the interactions.

    Args:
        half_life_days: The age at which the lift has halved.
        strength: The lift at age 0, in standard deviations of a user's scores.
        column: The column that holds each item's time of publication, where the items have it.
    """

    half_life_days: float | None = None
    strength: float | None = None
    column: str = PUBLISHED_AT

    def __post_init__(self) -> None:
        if self.half_life_days is not None:
            real_number("half_life_days", self.half_life_days, 1e-5, 1e5)
        if self.strength is not None:
            real_number("strength", self.strength, 0, 1000)

    def fit(self, known: TrainingView, seed: int) -> AgeTerm | None:
        if self.column not in (PUBLISHED_AT, *known.records.columns):
            raise OptionError(
                f"Freshness names the column {self.column!r}, but the items have "
                f"{examples(known.records.columns, 20)}. Name one of them."
            )
        published = stated_times(known.records, self.column, known.published)
        if known.times is not None and not (published > EARLIEST_REAL_SECONDS).any():
            refuse_durations(known.records.column(self.column), self.column, known.times.max())
        if self.half_life_days is not None and self.strength is not None:
            return AgeTerm(float(self.half_life_days), float(self.strength), self.column)
        if known.times is None:
            raise OptionError(
                "Freshness is learned from timestamps, and the interactions have none. Pass a "
                "table with a timestamp column, or state Freshness(half_life_days=2, strength=1)."
            )
        standard_scores, ages = _choices(known, published, np.random.default_rng(seed))
        term = _likeliest(standard_scores, ages, self.half_life_days) if len(ages) else None
        if term is None:
            warnings.warn(
                "The timestamps show no preference for young items, so there is no age term. "
                "To have one anyway, state Freshness(half_life_days=2, strength=1).",
                IndirectRecWarning,
                stacklevel=2,
            )
            return None
        strength = term.strength if self.strength is None else float(self.strength)
        return AgeTerm(term.half_life_days, strength, self.column)


def as_freshness(freshness: Any) -> Freshness | None:
    if not isinstance(freshness, Freshness | bool | None):
        raise OptionError(f"freshness is {quoted(freshness)}. Give True, or a Freshness object.")
    return Freshness() if freshness is True else freshness or None


def _choices(
    known: TrainingView, published: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Sample clicks, and return standard scores and ages: the item chosen, then random negatives.

    A negative has an age of NaN if it had not appeared yet, or if the user had already met it.
    """
    histories, times = known.histories, known.times
    assert histories is not None and times is not None
    # An item dated by its first click is of age 0 at that click, whatever people prefer.
    is_telling = (times > published[histories.indices]) & (
        known.feedback.preferences(histories.data) > 0
    )
    clicks = np.flatnonzero(is_telling & known.base.trained_users[histories.owners])
    rank = np.argsort(known.base.sampled_users)  # An order that doesn't depend on the model's rows.
    members = rank[known.base.sampled_users[rank].searchsorted(histories.owners[clicks])]
    clicks = rng.permutation(clicks[members.argsort(kind="stable")])[:CLICKS]

    shape, n_negatives = (len(histories), len(known)), min(NEGATIVES, len(known))
    numbers = sp.csr_matrix((np.arange(len(times)) + 1, histories.indices, histories.indptr), shape)
    met_at = np.r_[np.inf, times]  # by number; a pair that never met has number 0
    standard_scores, ages = np.empty((2, len(clicks), 1 + n_negatives))
    for start in range(0, len(clicks), CLICKS_AT_ONCE):
        rows = slice(start, start + CLICKS_AT_ONCE)
        users, chosen = histories.owners[clicks[rows]], histories.indices[clicks[rows]]
        negatives = rng.choice(len(known), n_negatives, replace=False)
        others = known.base.predict(users, negatives)
        both = np.column_stack([known.base.predict(users, chosen).diagonal(), others])
        standard_scores[rows] = standardised(both, others)
        items = np.column_stack([chosen, np.tile(negatives, (len(users), 1))])
        ages[rows] = times[clicks[rows], None] - published[items]
        is_met = met_at[numbers[users][:, negatives].toarray()] <= times[clicks[rows], None]
        ages[rows, 1:][(ages[rows, 1:] <= 0) | is_met] = np.nan
    return standard_scores, ages


def _likeliest(
    standard_scores: Floats, ages: Floats, half_life_days: float | None
) -> AgeTerm | None:
    """Fit the odds of each choice as exp(a * score + b * lift): the strength is then b / a."""
    around_the_usual_age = np.median(ages[:, 0]) / DAY * np.geomspace(1 / 8, 16, HALF_LIVES_TRIED)
    tried = [half_life_days] if half_life_days else around_the_usual_age.tolist()
    is_absent = np.isnan(ages)
    ageless, _ = _logit(standard_scores[None], is_absent)
    fits = [
        (*_logit(np.stack([standard_scores, AgeTerm(days, 1).at_ages(ages)]), is_absent), days)
        for days in tried
    ]
    loss, (by_score, by_age), days = min(fits, key=lambda fit: fit[0])
    if ageless - loss < MIN_GAIN:
        return None
    return AgeTerm(float(days), float(by_age / max(by_score, by_age / STRONGEST)))


def _logit(terms: Floats, is_absent: Mask) -> tuple[float, Floats]:
    """The least loss, and its non-negative weights, for choosing column 0 of each row."""

    def loss(weights: Floats) -> tuple[float, Floats]:
        utility = np.where(is_absent, -np.inf, np.tensordot(weights, terms, 1))
        utility -= utility.max(axis=1, keepdims=True)
        odds = np.exp(utility)
        totals = odds.sum(axis=1)
        slope = np.vecdot(terms, odds) @ (1 / totals) - terms[:, :, 0].sum(axis=1)
        return (np.log(totals) - utility[:, 0]).sum(), slope

    start, bounds = np.ones(len(terms)), [(0, 100)] * len(terms)
    best = minimize(loss, start, jac=True, bounds=bounds, tol=1e-6)
    return best.fun, best.x
