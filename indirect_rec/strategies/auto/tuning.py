"""Fitting the blend to the validation folds.

Each user is taken to choose among the hidden items at rates `softplus(score) ** POWER`, which
grow about as the base model's scores do. Gauss-Newton steps maximise the likelihood of the
choices made, with an L2 penalty on the distance from the fixed settings.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.model.estimates import damp
from indirect_rec.numerics.deferred import block_diag, expit
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.evidence import MAX_DONORS, MIN_DONORS
from indirect_rec.strategies.auto.validation import Validation, top_columns

# Powers from 1.5 to 2.2 differ by under 1% of NDCG on public data, in favour of the higher ones.
POWER = 2.0
PENALTY, LOOSE_PENALTY = 0.02, 0.001
# Trust is an exponent that a few hits can sway, so it is held firmly. Appeal differs most from one
# catalogue to the next, so it is left freer.
TRUST_FIRMNESS, APPEAL_FIRMNESS = 10, 0.7
# What was fitted to the past loses about this share of its NDCG on the items that come next. So a
# gain of this size on the newest items keeps half of the way from the fixed settings.
DRIFT = 0.05
FIRST_STEPS, FINAL_STEPS = 4, 4
# Every so-manyth donor is enough to measure a variance. It is prime, so as to meet every rank.
PENALTY_STRIDE = 7
LONGEST_STEP, LONGEST_DISCOUNT_STEP = 12, 1
# Each user is fitted on the items they liked, the likeliest others, and a sample of the rest.
LIKELIEST, SAMPLED = 30, 30
# Fewer donors serve faster, and are kept if they lose less than this share of the NDCG.
AFFORDABLE_LOSS = 0.004


def tune(
    validations: list[Validation], default: Blend, rng: np.random.Generator
) -> tuple[Blend, float]:
    """The blend, and its NDCG over the default's on items that it wasn't fitted to."""
    default_scores = [validation.scores(default) for validation in validations]
    choices = [Choices.sample(r, s, rng) for r, s in zip(validations, default_scores, strict=True)]
    check, penalty = validations[0], _penalty(validations[0], default)
    trial = _descend(choices[1:], default, default, penalty, FIRST_STEPS)

    def gain(blend: Blend) -> float:
        return float(check.ndcg(check.scores(blend)).sum() + 1e-9) / fixed

    fixed, share = float(check.ndcg(default_scores[0]).sum() + 1e-9), 1.0
    if check.fold.is_newest:
        shown = max(gain(trial) - 1, 0) ** 2
        share = shown / (shown + DRIFT**2)

    def shrunk(blend: Blend) -> Blend:
        return default.with_flat(default.flat + share * (blend.flat - default.flat))

    if not share:
        return default, 1.0
    return shrunk(_descend(choices, trial, default, penalty, FINAL_STEPS)), gain(shrunk(trial))


def donors_needed(validations: list[Validation], blend: Blend) -> tuple[int, list[Floats]]:
    """That number, and each fold's scores with it."""

    def tried(n_donors: int) -> tuple[float, list[Floats]]:
        scores = [validation.scores(blend, n_donors) for validation in validations]
        pairs = zip(validations, scores, strict=True)
        return sum(float(validation.ndcg(own).mean()) for validation, own in pairs), scores

    with_few, scores = tried(MIN_DONORS)
    if blend.history[0]:
        with_many, other_scores = tried(MAX_DONORS)
        if with_few < (1 - AFFORDABLE_LOSS) * with_many:
            return MAX_DONORS, other_scores
    return MIN_DONORS, scores


@dataclass(eq=False, repr=False)
class Choices:
    """A sample of one fold's user-item pairs, ordered by user."""

    validation: Validation
    users: Rows
    items: Rows
    starts: Rows  # of each user's pairs
    chosen: Floats  # each user's liked items share a weight of one
    stands_for: Floats
    votes: Floats
    overlap: Sparse  # pairs by (item, donor): how much the user liked that donor

    @classmethod
    def sample(cls, validation: Validation, scores: Floats, rng: np.random.Generator) -> Choices:
        wanted, nearest = validation.wanted, validation.evidence.nearest.rows
        rate = min(SAMPLED / scores.shape[1], 1)
        is_certain = wanted > 0
        np.put_along_axis(is_certain, top_columns(scores, LIKELIEST), True, 1)
        is_sampled = is_certain | (rng.random(scores.shape, np.float32) < rate)
        users, items = np.nonzero(is_sampled & wanted.any(axis=1, keepdims=True))

        pair_at = np.full(scores.shape[::-1], -1, np.int32)
        pair_at[items, users] = np.arange(len(users))
        fans = validation.preferences.transposed(len(validation.model.items)).take(nearest.ravel())
        columns = np.repeat(np.arange(nearest.size, dtype=np.int32), fans.lengths)
        pairs = pair_at[columns // nearest.shape[1], fans.indices]
        kept = pairs >= 0
        return cls(
            validation,
            users,
            items,
            np.flatnonzero(np.diff(users, prepend=-1)),
            (wanted[users, items] / wanted.sum(axis=1)[users]).astype(np.float32),
            np.where(is_certain[users, items], 1, 1 / rate).astype(np.float32),
            np.column_stack([vote[users, items] for vote in validation.votes]),
            sp.csr_matrix(
                (fans.data[kept], (pairs[kept], columns[kept])), (len(users), nearest.size)
            ),
        )

    def losses(self, blend: Blend) -> Floats:
        """Each user's negative log likelihood."""
        rates = _softplus(self._terms(blend)[0]) ** POWER
        totals = np.add.reduceat(self.stands_for * rates, self.starts, dtype=float)
        return np.log(totals) - np.add.reduceat(
            self.chosen * np.log(rates), self.starts, dtype=float
        )

    def gradient_and_hessian(self, blend: Blend) -> tuple[Floats, Floats]:
        evidence, preferences = self.validation.evidence, self.validation.preferences
        scores, trusts, totals = self._terms(blend)
        signals = evidence.item_signals[self.items]
        by_total = blend.history[0] / (2 * np.sqrt(1 + np.abs(totals)))
        by_weight = (evidence.donor_signals * blend.history_weights(evidence)).reshape(
            -1, self.overlap.shape[1]
        )
        scales = blend.history_scales(preferences)[self.users]
        slopes = np.column_stack(
            [
                trusts[:, None] * self.votes,
                blend.prediction(trusts, self.votes.T)[:, None] * signals,
                signals,
                (by_total * scales)[:, None] * (self.overlap @ np.ascontiguousarray(by_weight.T)),
                damp(totals),
                -by_total * totals * np.log1p(preferences.lengths, dtype=np.float32)[self.users],
            ]
        )
        roots = _softplus(scores)
        shares = self.stands_for * roots**POWER
        shares /= np.repeat(
            np.add.reduceat(shares, self.starts), np.diff(self.starts, append=len(shares))
        )
        by_score = POWER * expit(scores) / roots
        gradient = ((shares - self.chosen) * by_score) @ slopes
        by_user = sp.csr_matrix(
            (shares * by_score, np.arange(len(shares)), np.r_[self.starts, len(shares)])
        )
        means = by_user @ slopes
        slopes *= (np.sqrt(shares) * by_score)[:, None]
        return gradient / len(means), (np.float64(slopes.T @ slopes) - means.T @ means) / len(means)

    def _terms(self, blend: Blend) -> tuple[Floats, Floats, Floats]:
        evidence = self.validation.evidence
        trusts = blend.trusts(evidence)[self.items]
        totals = self.overlap @ blend.history_weights(evidence).ravel()
        totals *= blend.history_scales(self.validation.preferences)[self.users]
        scores = blend.score(trusts, self.votes.T, blend.appeals(evidence)[self.items], totals)
        return scores, trusts, totals


def _softplus(scores: Floats) -> Floats:
    return np.maximum(scores, 0) + np.log1p(np.exp(-np.abs(scores))) + np.float32(1e-3)


def _penalty(validation: Validation, default: Blend) -> Floats:
    """The penalty's matrix: firm on how much each signal makes items differ, loose on the level."""

    def on(signals: Floats) -> Floats:
        mean = signals.mean(axis=0, dtype=float)
        return PENALTY * np.diag(signals.var(axis=0, dtype=float)) + LOOSE_PENALTY * np.outer(
            mean, mean
        )

    evidence = validation.evidence
    on_items = on(evidence.item_signals)
    on_donors = on(
        evidence.donor_signals.reshape(len(default.donor_weight), -1).T[::PENALTY_STRIDE]
    )
    blocks = (
        LOOSE_PENALTY * np.eye(3),
        TRUST_FIRMNESS * on_items,
        APPEAL_FIRMNESS * on_items,
        on_donors,
        LOOSE_PENALTY * np.eye(2),
    )
    return block_diag(*blocks) + 1e-6 * np.eye(len(default.flat))


def _descend(
    choices: list[Choices], blend: Blend, default: Blend, penalty: Floats, steps: int
) -> Blend:
    def loss(blend: Blend) -> float:
        away = blend.flat - default.flat
        return float(np.mean([c.losses(blend).mean() for c in choices]) + away @ penalty @ away)

    current = loss(blend)
    for _ in range(steps):
        gradients, hessians = zip(*(c.gradient_and_hessian(blend) for c in choices), strict=True)
        gradient = np.mean(gradients, axis=0) + 2 * penalty @ (blend.flat - default.flat)
        step = np.linalg.solve(np.mean(hessians, axis=0) + 2 * penalty, gradient)
        # Far from the optimum, curvature in the exponents is understated and a full step overflows.
        step /= max(np.abs(step).max() / LONGEST_STEP, abs(step[-1]) / LONGEST_DISCOUNT_STEP, 1)
        for length in (1, 0.4, 0.1):
            moved = blend.with_flat(blend.flat - length * step)
            if (lower := loss(moved)) < current:
                blend, current = moved, lower
                break
    return blend
