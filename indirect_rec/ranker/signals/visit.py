"""The visit itself. It is the same for every item, and tells the ranker which signals to trust."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import log
from indirect_rec.numerics.kernels import (
    Indices,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import VISIT_SECONDS, Setting


@part("visit_signal")
@struct(longest=float)
@dataclass(frozen=True)
class VisitContext(CompiledSignal):
    name = "visit"

    span: float | None = None

    def start(self, setting: Setting, model: ModelView) -> VisitContext:
        return VisitContext(setting.span)

    @property
    def n_inputs(self) -> int:
        return 1 if self.span is None else 5

    @property
    def longest(self) -> float:
        """The longest absence that the log could show."""
        return self.span or 0.0

    @compiled
    def fill(
        self: VisitContext,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        (in_visit, away), delay = absence(visit), max(visit.now - visit.clock.latest, 0.0)
        facts = (
            1.0 * len(visit.history),
            in_visit,
            min(in_visit, 1.0),
            min(away, self.longest),
            delay,
        )
        for which in range(len(inputs)):
            value, row = log(1 + facts[which]), inputs[which]
            for column in range(len(items)):
                row[column] = value


@helper
def absence(visit: Any) -> tuple[Any, Any]:
    """The number of likes in this visit, and the ticks since the last like before it, if any."""
    in_visit, away, visit_ticks = 0.0, np.inf, VISIT_SECONDS / visit.clock.tempo
    for ago in visit.ago:
        in_visit += ago < visit_ticks
        away = away if ago < visit_ticks else min(away, ago)
    return in_visit, away
