"""The score: the base model's for a known item, and the strategy's estimate for a new one.

A retrain swaps a young item's estimate for the model's own score, which is far lower while the item
has few events. So the ranker sees an estimate only until the item's first like, after which a
retrain can take it in, and then sees the score come back as the item matures. In between it goes by
the other signals. It is never told which items the model knows.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Rows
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
from indirect_rec.ranker.contract import Arrivals, Choices, Setting
from indirect_rec.ranker.signals.leaders import NO_LEADERS, Leaders
from indirect_rec.ranker.signals.tally import Tally, tallied

# An item is half mature once this share of all likes has come since its first. That is the middle
# of what new items have had in practice.
HALF_MATURE = 0.15
# Or once it has this many likes, by when its estimate is close to what a retrain would give it.
WELL_KNOWN = 300.0
# Without timestamps, this many young items are on every shortlist.
YOUNG = 50


@part("score_signal")
@struct(sampled=float, likes=Tally)
@dataclass(eq=False, repr=False)
class Score(CompiledSignal):
    """A log without timestamps doesn't show which items are young, so this remembers it through
    retrains, and keeps the most liked of them on the shortlist.
    """

    name, n_inputs = "score", 4

    is_timed: bool = True
    n_known: int = 0
    sampled: float = 1.0
    likes: Tally = field(default_factory=Tally)
    young: Leaders = NO_LEADERS

    def start(self, setting: Setting, model: ModelView) -> Score:
        return Score(setting.span is not None, len(model), setting.sampled)

    def with_items(self, items: Arrivals) -> Score:
        first = items.numbers[items.is_first]
        since = 0.0 if self.is_timed else np.where(first < self.n_known, np.inf, 0)
        return replace(self, likes=self.likes.with_items(first, 0, since))

    def with_events(self, choices: Choices) -> Score:
        likes = self.likes.with_events(choices, np.ones(len(choices.in_order)))
        return self._with_likes(likes, choices.items[choices.chosen])

    def following(self, earlier: Score, numbers: Rows) -> Score:
        if self.is_timed:
            return self
        items = np.flatnonzero(numbers >= 0)
        unobserved = max(self.likes.total - earlier.likes.total, 0)
        since = earlier.likes.of(numbers[items])[1] + unobserved
        likes = self.likes.with_items(items, self.likes.of(items)[0], since)
        return self._with_likes(likes, items)

    def _with_likes(self, likes: Tally, changed: Rows) -> Score:
        if self.is_timed:  # The newest and the trending items are on the shortlist anyway.
            return replace(self, likes=likes)
        own, since = likes.of(changed)
        if not (is_young := since < HALF_MATURE * likes.total).any():
            return replace(self, likes=likes)
        return replace(
            self, likes=likes, young=self.young.updated(changed[is_young], own[is_young])
        )

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        return [(self.young.items, YOUNG)]

    @compiled
    def fill(
        self: Score,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        mature, unchosen, young, liked = inputs[0], inputs[1], inputs[2], inputs[3]
        tallied(self.likes, items, liked, young)
        one, maturing = np.float32(1), np.float32(1 / (HALF_MATURE * self.likes.total))
        for column in range(len(items)):
            own = liked[column]
            grown = max(young[column] * maturing, own * np.float32(1 / WELL_KNOWN))
            # These two tell the ranker that a few likes are many for so young an item.
            young[column] = youth = one / (one + (grown * grown) * (grown * grown))
            liked[column] = youth * log(one + np.float32(self.sampled) * own)
            unchosen[column] = np.float32(own == 0)
        for column in range(len(items)):
            bent = _arcsinh(scores[column])  # A user's few best items lie far out.
            mature[column] = (one - young[column]) * bent
            unchosen[column] *= young[column] * bent


@helper
def _arcsinh(value: Any) -> Any:
    return np.copysign(log(abs(value) + np.sqrt(value * value + np.float32(1))), value)
