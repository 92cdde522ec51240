"""Fitting the default strategy: validate, tune, calibrate."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.errors import OptionError
from indirect_rec.index.exact import ExactIndex
from indirect_rec.model.also_chosen import WarmUpStrength
from indirect_rec.model.strategy import Estimator, Strategy
from indirect_rec.model.training_view import TrainingView
from indirect_rec.numerics.parallel import with_progress
from indirect_rec.parts import part
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.calibration import MixedLists, by_agreement, by_mixed_lists
from indirect_rec.strategies.auto.estimator import AutoEstimator, Settings
from indirect_rec.strategies.auto.evidence import ITEM_SIGNALS, MAX_BLOCKS, MIN_DONORS, Inputs
from indirect_rec.strategies.auto.facts import facts_and_targets
from indirect_rec.strategies.auto.first_events import warm_up_strength
from indirect_rec.strategies.auto.folds import Fold, make_folds
from indirect_rec.strategies.auto.proxy import proxy_models
from indirect_rec.strategies.auto.ratings import by_ratings, qualities, shifted_by_quality
from indirect_rec.strategies.auto.regression import MAX_LANDMARKS, Regression
from indirect_rec.strategies.auto.tuning import donors_needed, tune
from indirect_rec.strategies.auto.validation import Validation

# Without calibration, the history term is kept too small to carry new items past known ones.
UNCALIBRATED_HISTORY = 0.25


@part("auto")
@dataclass(frozen=True)
class Auto(Strategy):
    """The default strategy: similar known items, the user's own history and the item's appeal.

    Args:
        tune: Learn the columns' weights, the blend and the calibration at `wrap`. Without it,
            the fixed settings that tiny catalogues get are used, with no calibration.
    """

    name, takes_signals = "auto", True

    tune: bool = True

    @property
    def tunes_similarity(self) -> bool:
        return self.tune

    def fit(self, known: TrainingView, seed: int, kept: Estimator | None = None) -> Estimator:
        return self.fitted(known, np.random.default_rng(seed), kept, MAX_LANDMARKS)

    def fitted(
        self, known: TrainingView, rng: np.random.Generator, kept: Estimator | None, landmarks: int
    ) -> Estimator:
        chosen = kept.chosen if isinstance(kept, AutoEstimator) and _suits(kept, known) else None
        folds = make_folds(known, rng) if self.tune and not chosen else []
        hidden = np.concatenate([np.zeros(0, int), *(fold.hidden for fold in folds)])
        is_absent = np.any(
            [np.zeros(len(known), bool), *(fold.is_absent for fold in folds)], axis=0
        )
        regression = Regression.of(known, hidden, is_absent, landmarks)
        chosen = chosen or _choose(known, folds, regression, rng)

        centred = known.base.item_vectors - known.base.centre
        everything = np.ones(len(known), bool)
        facts, targets = facts_and_targets(
            known, centred, known.histories, known.times, everything, regression.landmarks
        )
        coefficients = regression.solve(targets)
        order = np.argsort(regression.landmarks)
        positions = regression.landmarks[order]
        index = (
            ExactIndex.build(known.features.take(positions)) if len(order) < len(known) else None
        )
        estimator = AutoEstimator(
            chosen, known.kernel, facts, positions, index, coefficients[order]
        )
        if chosen.quality_shift and known.histories is not None:
            targets = qualities(known, known.histories)[regression.landmarks]
            estimator.quality_coefficients = regression.solve(targets)[order]
        return estimator


def _suits(kept: AutoEstimator, known: TrainingView) -> bool:
    """Whether settings were tuned on the same kinds of input as there are now."""
    had_factors, had_history = (
        kept.coefficients.shape[1] > kept.facts.n_targets,
        bool(kept.chosen.blend.history[0]),
    )
    same_inputs = (had_factors, had_history) == (
        bool(known.base.factors),
        known.histories is not None,
    )
    return same_inputs and kept.chosen.own_signals == known.signals and kept.kernel is known.kernel


def _choose(
    known: TrainingView, folds: list[Fold], regression: Regression, rng: np.random.Generator
) -> Settings:
    blocks = _main_blocks(known)
    names = [signal.name for signal in known.signals]
    if taken := [name for name in names if name in ITEM_SIGNALS]:
        raise OptionError(f"There already is a signal named {taken[0]!r}. Give yours another name.")
    blend = Blend.default(len(blocks), bool(known.base.factors), names)
    inputs = Inputs(blend.item_signals, blend.donor_signals, blocks, known.signals)
    if known.histories is None:
        blend = blend.with_history_strength(0)
    if not folds:
        blend = blend.with_history_strength(min(blend.history[0], UNCALIBRATED_HISTORY))
        return Settings(blend, blocks, MIN_DONORS, own_signals=known.signals)

    validations, unbiased_models = [], []
    for fold in with_progress(folds, len(folds), "Validating"):
        model, unbiased = proxy_models(known, fold, rng)
        validations.append(Validation.of(known, fold, model, regression, inputs))
        unbiased_models.append(unbiased)
    blend, validated_gain = tune(validations, blend, rng)
    n_donors, scores = donors_needed(validations, blend)
    shift = None
    if known.histories is None:
        gain, offset = by_agreement(validations, scores, known.feedback.is_rating)
    elif known.feedback.scale:
        if known.feedback.scale.is_stated:
            shift, scores = shifted_by_quality(known, validations, scores, blend, regression)
        gain, offset, _ = by_ratings(known, validations, scores)
    else:
        staged = zip(validations, unbiased_models, scores, strict=True)
        gain, offset = by_mixed_lists(
            [MixedLists.of(known, *each) for each in staged], float(scores[0].mean())
        )
    warm_up = WarmUpStrength()
    if known.histories is not None:
        warm_up = warm_up_strength(known, validations, blend, n_donors, rng)
    signals = np.vstack([validation.evidence.item_signals for validation in validations])
    signal_range = np.stack([signals.min(axis=0), signals.max(axis=0)])
    return Settings(
        blend,
        blocks,
        n_donors,
        gain,
        offset,
        validated_gain,
        signal_range,
        known.signals,
        shift,
        tuple(warm_up),
    )


def _main_blocks(known: TrainingView) -> Rows:
    """The blocks of content that weigh most; none if there is only one, which says nothing new."""
    if known.features.n_blocks == 1:
        return np.zeros(0, int)
    sample = known.donors[:200]
    shares = known.features.take(sample).block_products(known.features, sample[:, None])
    return np.sort(np.argsort(-shares.sum(axis=(0, 1)), kind="stable")[:MAX_BLOCKS])
