"""The visit itself. It is the same for every item, and tells the ranker which signals to trust."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import log
from indirect_rec.numerics.kernels import (
    OutCube,
    compiled,
    helper,
)
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.contract import (
    VISIT_SECONDS,
    CompiledSignal,
    Setting,
    Shortlists,
    Visits,
    history_of,
)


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
    def fill(self: VisitContext, visits: Visits, shortlists: Shortlists, inputs: OutCube) -> None:
        for visit in range(len(visits.now)):
            length, (in_visit, away) = len(history_of(visits, visit)[0]), absence(visits, visit)
            delay = max(visits.now[visit] - visits.clock.latest, 0.0)
            facts = (
                1.0 * length,
                1.0 * in_visit,
                1.0 * (in_visit > 0),
                min(away, self.longest),
                delay,
            )
            for which in range(len(inputs)):
                value, row = log(1 + facts[which]), inputs[which, visit]
                for column in range(len(row)):
                    row[column] = value


@helper
def absence(visits: Any, visit: Any) -> tuple[Any, Any]:
    """The number of likes in this visit, and the ticks since the last like before it, if any."""
    in_visit, away, visit_ticks = 0, np.inf, VISIT_SECONDS / visits.clock.tempo
    for ago in history_of(visits, visit)[1]:
        in_visit += ago < visit_ticks
        away = away if ago < visit_ticks else min(away, ago)
    return in_visit, away
