"""The visit itself. It is the same for every item, and tells the ranker which signals to trust."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.caching import derived
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.kernels import Offsets, OutMatrix, Vector, compiled
from indirect_rec.parts import part
from indirect_rec.ranker.contract import VISIT_SECONDS, RankSignal, Setting, Shortlists, Visits


@part("visit_signal")
@dataclass(frozen=True)
class VisitContext(RankSignal):
    name = "visit"

    span: float | None = None

    def start(self, setting: Setting, model: ModelView) -> VisitContext:
        return VisitContext(setting.span)

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        if self.span is None:
            return np.log1p(visits.histories.lengths)[None, :, None]
        lengths, in_visit, away = derived(visits, _described)
        delays = np.maximum(visits.now - visits.clock.latest, 0)
        values = [lengths, in_visit, in_visit > 0, np.minimum(away, self.span), delays]
        return np.log1p(np.array(values, np.float32))[:, :, None]


def absences(visits: Visits) -> Floats:
    """The ticks since each user's last like before this visit; infinite if there was none."""
    return derived(visits, _described)[2]


def _described(visits: Visits) -> Floats:
    described, histories = np.empty((3, len(visits)), np.float32), visits.histories
    _describe(histories.indptr, histories.data, VISIT_SECONDS / visits.clock.tempo, described)
    return described


@compiled
def _describe(indptr: Offsets, ago: Vector, visit_ticks: float, described: OutMatrix) -> None:
    for visit in range(len(indptr) - 1):
        in_visit, away = 0, np.inf
        for entry in range(indptr[visit], indptr[visit + 1]):
            if ago[entry] < visit_ticks:
                in_visit += 1
            else:
                away = min(away, ago[entry])
        described[0, visit] = indptr[visit + 1] - indptr[visit]
        described[1, visit], described[2, visit] = in_visit, away
