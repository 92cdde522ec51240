"""The fitted default strategy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Positions, Rows
from indirect_rec.caching import lazy
from indirect_rec.content.weighting import SimilarityKernel
from indirect_rec.index.exact import ExactIndex, nearest
from indirect_rec.model.also_chosen import WarmUpStrength
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import Estimates, UserSide, borrow
from indirect_rec.model.item_signal import ItemSignal
from indirect_rec.model.known import Known
from indirect_rec.model.strategy import Breakdown, Estimator
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.parts import part
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.evidence import VOTES, Evidence, Inputs
from indirect_rec.strategies.auto.facts import DonorFacts
from indirect_rec.strategies.auto.ratings import QualityShift


@part("auto_settings", 2)
@dataclass(eq=False, repr=False)
class Settings:
    """What tuning chose, which `rewrap` can keep."""

    blend: Blend
    blocks: Rows
    n_donors: int
    gain: float = 1.0
    offset: float = 0.0
    validated_gain: float | None = None
    signal_range: Floats | None = None  # what tuning met; the blend is not trusted beyond it
    own_signals: tuple[ItemSignal, ...] = ()
    quality_shift: QualityShift | None = None  # for a rating model
    warm_up: tuple[float, ...] = tuple(WarmUpStrength())

    @lazy
    def inputs(self) -> Inputs:
        blend = self.blend
        return Inputs(blend.item_signals, blend.donor_signals, self.blocks, self.own_signals)


@part("auto_estimator")
@dataclass(eq=False, repr=False)
class AutoEstimator(Estimator):
    chosen: Settings
    kernel: SimilarityKernel
    facts: DonorFacts
    landmarks: Positions  # ascending
    landmark_index: ExactIndex | None  # None where every known item is a landmark
    coefficients: Floats
    quality_coefficients: Floats | None = None  # with `Settings.quality_shift`

    def estimate(self, known: Known, items: Content) -> Estimates:
        blend, gain = self.chosen.blend, self.chosen.gain
        evidence, similarity = self._evidence(known, items)
        trusts = gain * blend.trusts(evidence)[:, None]
        votes = evidence.donors_weighted(blend.prediction(trusts, (0, *evidence.vote_weights)))
        vectors, borrowed = borrow(known.base, votes, anchored=True)
        if evidence.regressed.size:
            vectors += blend.prediction(trusts, (evidence.regressed, 0, 0))
        appeals = gain * self._appeals(evidence, similarity) + self.chosen.offset
        history = None
        if blend.history[0]:
            history = evidence.donors_weighted(blend.history_weights(evidence))
        vectors = np.concatenate([vectors, appeals[:, None]], axis=1)
        return Estimates.of(vectors, evidence.nearest, borrowed=borrowed, history=history)

    def user_side(self, known: Known, users: UserBatch) -> UserSide:
        blend = self.chosen.blend
        strength = self.chosen.gain * blend.history.item(0)
        return UserSide(
            users.std[:, None], blend.history_scales(users.preferences), strength * users.std
        )

    def explain(self, known: Known, item: Content, user: UserBatch) -> Breakdown:
        base, blend, gain = known.base, self.chosen.blend, self.chosen.gain
        evidence, similarity = self._evidence(known, item)
        rows, trust = evidence.nearest.rows[0], gain * blend.trusts(evidence)[0]
        anchor, std = float(user.vectors[0] @ base.typical_item), float(user.std[0])
        deviations = user.predictions(base, rows)[0] - anchor
        contributions = blend.prediction(trust, (0, *evidence.vote_weights[:, 0] * deviations))
        parts = {"anchor": anchor, "donors": float(contributions.sum())}
        if evidence.regressed.size:
            regressed = np.zeros(len(known))
            regressed[self.landmarks] = similarity[0] * (
                self.coefficients[:, : evidence.regressed.shape[1]] @ user.vectors[0]
            )
            regressed = blend.prediction(trust, (regressed, 0, 0))
            own = regressed[rows] * (evidence.nearest.similarity[0] > 0)
            contributions += own
            parts["donors"] += float(own.sum())
            parts["distant_donors"] = float(regressed.sum() - own.sum())
        parts["appeal"] = std * gain * float(self._appeals(evidence, similarity)[0])
        parts["calibration"] = std * self.chosen.offset
        return Breakdown(parts, evidence.nearest, contributions)

    @property
    def gain(self) -> float:
        return self.chosen.gain

    @property
    def warm_up(self) -> WarmUpStrength:
        return WarmUpStrength(*self.chosen.warm_up)

    @property
    def settings(self) -> dict[str, Any]:
        chosen, blend = self.chosen, self.chosen.blend
        shares = dict(zip(VOTES, blend.votes.tolist(), strict=True))
        return {
            "sharpness": self.kernel.sharpness,
            "ridge": self.kernel.ridge,
            "donors": chosen.n_donors,
            "blend": shares | {"history": float(blend.history[0])},
            "calibration": {"gain": chosen.gain, "offset": chosen.offset},
            "warm_up": self.warm_up._asdict(),
            "validated_gain": chosen.validated_gain,
        }

    def _appeals(self, evidence: Evidence, similarity: Floats) -> Floats:
        appeals, shift = self.chosen.blend.appeals(evidence), self.chosen.quality_shift
        if shift is None or self.quality_coefficients is None:
            return appeals
        return appeals + shift(appeals, (similarity @ self.quality_coefficients)[:, 0])

    def _evidence(self, known: Known, items: Content) -> tuple[Evidence, Floats]:
        features = items.features
        cosines = (self.landmark_index or known.index.exact).cosines(features)
        if self.landmark_index is None and known.index is known.index.exact:
            donors = nearest(cosines, self.chosen.n_donors)
        else:
            donors = known.index.search(features, self.chosen.n_donors)
        similarity = self.kernel(cosines)
        predicted = similarity @ self.coefficients
        evidence = Evidence.gather(
            items, known.features, self.facts, donors, predicted, self.chosen.inputs
        )
        if self.chosen.signal_range is not None:
            least, most = self.chosen.signal_range
            evidence.item_signals = np.minimum(np.maximum(evidence.item_signals, least), most)
        return evidence, similarity
