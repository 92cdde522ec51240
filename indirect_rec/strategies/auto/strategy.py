"""Fitting the default strategy: rehearse, tune, calibrate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.index.exact import ExactIndex
from indirect_rec.known import Known
from indirect_rec.numerics.parallel import with_progress
from indirect_rec.parts import part
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.calibration import Contest, by_agreement, by_contest
from indirect_rec.strategies.auto.estimator import AutoEstimator, Settings
from indirect_rec.strategies.auto.evidence import FEWEST_DONORS, MOST_BLOCKS
from indirect_rec.strategies.auto.folds import Fold, make_folds
from indirect_rec.strategies.auto.regression import Regression
from indirect_rec.strategies.auto.rehearsal import Rehearsal, donor_facts, regression_targets
from indirect_rec.strategies.auto.stand_in import stand_ins
from indirect_rec.strategies.auto.tuning import donors_needed, tune
from indirect_rec.strategies.contract import Estimator, Strategy


@part("auto")
@dataclass(frozen=True)
class Auto(Strategy):
    """Decorrelated donors' predictions, the user's own history and the item's likely appeal.

    With `tune=False` it uses the fixed settings that tiny catalogues get, and no calibration.
    """

    name = "auto"

    tune: bool = True

    @property
    def tunes_similarity(self) -> bool:
        return self.tune

    def fit(self, known: Known, seed: int, kept: Estimator | None = None) -> Estimator:
        rng = np.random.default_rng(seed)
        chosen = kept.chosen if isinstance(kept, AutoEstimator) and _suits(kept, known) else None
        folds = make_folds(known, rng) if self.tune and not chosen else []
        hidden = np.concatenate([np.zeros(0, int), *(fold.hidden for fold in folds)])
        is_absent = np.any(
            [np.zeros(len(known), bool), *(fold.is_absent for fold in folds)], axis=0
        )
        regression = Regression.of(known, hidden, is_absent)
        chosen = chosen or _choose(known, folds, regression, rng)

        centred = known.base.profiles - known.base.centre
        facts = donor_facts(centred, known.histories, known.times, np.ones(len(known), bool))
        coefficients = regression.solve(
            regression_targets(known, centred, facts, regression.landmarks)
        )
        order = np.argsort(regression.landmarks)
        landmarks = regression.landmarks[order]
        index = (
            ExactIndex.build(known.features.take(landmarks)) if len(order) < len(known) else None
        )
        return AutoEstimator(chosen, known.kernel, facts, landmarks, index, coefficients[order])


def _suits(kept: AutoEstimator, known: Known) -> bool:
    """Whether settings were tuned on the same kinds of input as there are now."""
    had_factors, had_history = kept.coefficients.shape[1] > 1, bool(kept.chosen.blend.history[0])
    same_inputs = (had_factors, had_history) == (
        bool(known.base.factors),
        known.histories is not None,
    )
    return same_inputs and kept.kernel is known.kernel


def _choose(
    known: Known, folds: list[Fold], regression: Regression, rng: np.random.Generator
) -> Settings:
    blocks = _main_blocks(known)
    blend = Blend.default(len(blocks), bool(known.base.factors))
    if known.histories is None:
        blend = blend.with_history_strength(0)
    if not folds:
        # Uncalibrated, the history term is kept too small to carry new items past known ones.
        blend = blend.with_history_strength(min(blend.history[0], 0.25))
        return Settings(blend, blocks, 2 * FEWEST_DONORS)

    rehearsals, rivals = [], []
    for fold in with_progress(folds, len(folds), "Rehearsing"):
        model, rival = stand_ins(known, fold, rng)
        rehearsals.append(Rehearsal.stage(known, fold, model, regression, blocks))
        rivals.append(rival)
    blend, validated_gain = tune(rehearsals, blend, rng)
    n_donors = donors_needed(rehearsals, blend)
    scores = [rehearsal.scores(blend, n_donors) for rehearsal in rehearsals]
    if known.histories is None:
        gain, offset = by_agreement(rehearsals, scores)
    else:
        staged = zip(rehearsals, rivals, scores, strict=True)
        gain, offset = by_contest(
            [Contest.hold(known, *each) for each in staged], float(scores[0].mean())
        )
    signals = np.vstack([rehearsal.evidence.item_signals for rehearsal in rehearsals])
    signal_range = np.stack([signals.min(axis=0), signals.max(axis=0)])
    return Settings(blend, blocks, n_donors, gain, offset, validated_gain, signal_range)


def _main_blocks(known: Known) -> Rows:
    """The blocks of content that weigh most; none if there is only one, which says nothing new."""
    if known.features.n_blocks == 1:
        return np.zeros(0, int)
    sample = known.donors[:200]
    shares = known.features.take(sample).block_products(known.features, sample[:, None])
    return np.sort(np.argsort(-shares.sum(axis=(0, 1)), kind="stable")[:MOST_BLOCKS])
