"""The score: the base model's for a known item, and the strategy's estimate for a new one."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.view import ModelView
from indirect_rec.parts import part
from indirect_rec.ranker.contract import RankSignal, Setting, Shortlists, Visits


@part("score_signal")
@dataclass(frozen=True)
class Score(RankSignal):
    """With timestamps, the ranker isn't told which items are new, so that a retrain is no cliff.

    Without them it must be, since nothing else says why such an item has so few events.
    """

    name = "score"

    tells_new: bool = False

    def start(self, setting: Setting, model: ModelView) -> Score:
        return Score(setting.span is None)

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        scores = np.arcsinh(shortlists.scores)  # A user's few best items lie far out.
        if not self.tells_new:
            return scores[None]
        is_new = shortlists.spread(shortlists.is_new)
        return np.array([scores * ~is_new, scores * is_new, is_new])
