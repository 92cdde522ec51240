"""The share of all events that an item has won since its first one.

Counts alone flatter an item that came out at a busy hour, and hide one that came out at night.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import log
from indirect_rec.numerics.kernels import (
    Indices,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Arrivals, Choices, Setting
from indirect_rec.ranker.signals.tally import Tally, tallied

# A share is shrunk as if the item had also been passed over this many times.
PRIOR_EVENTS = 20


@part("attention_signal")
@struct(sampled=float, likes=Tally)
@dataclass(eq=False, repr=False)
class Attention(CompiledSignal):
    name, n_inputs = "attention", 2

    sampled: float = 1.0
    likes: Tally = field(default_factory=Tally)

    def start(self, setting: Setting, model: ModelView) -> Attention | None:
        return None if setting.span is None else Attention(setting.sampled)

    def with_items(self, items: Arrivals) -> Attention:
        return Attention(self.sampled, self.likes.with_items(items.numbers[items.is_first]))

    def with_events(self, choices: Choices) -> Attention:
        weights = choices.weights[choices.in_order]
        return Attention(self.sampled, self.likes.with_events(choices, weights))

    @compiled
    def fill(
        self: Attention,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        since, shares, sampled = inputs[0], inputs[1], np.float32(self.sampled)
        tallied(self.likes, items, shares, since)
        for column in range(len(items)):
            since[column] = log(sampled * since[column] + np.float32(PRIOR_EVENTS))
            shares[column] = log(sampled * shares[column] + np.float32(1)) - since[column]
