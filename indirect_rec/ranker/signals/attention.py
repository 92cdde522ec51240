"""The share of all events that an item has won since its first one.

Counts alone flatter an item that came out at a busy hour, and hide one that came out at night.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.view import ModelView
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Arrivals, Choices, RankSignal, Setting, Shortlists, Visits
from indirect_rec.ranker.signals.tally import Tally

# A share is shrunk as if the item had also been passed over this many times.
PRIOR_EVENTS = 20


@part("attention_signal")
@dataclass(eq=False, repr=False)
class Attention(RankSignal):
    name = "attention"

    sampled: float = 1.0
    likes: Tally = field(default_factory=Tally)

    def start(self, setting: Setting, model: ModelView) -> Attention | None:
        return None if setting.span is None else Attention(setting.sampled)

    def with_items(self, items: Arrivals) -> Attention:
        return Attention(self.sampled, self.likes.with_items(items.numbers[items.is_first]))

    def with_events(self, choices: Choices) -> Attention:
        weights = choices.weights[choices.in_order]
        return Attention(self.sampled, self.likes.with_events(choices, weights))

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        own, since = self.likes.of(shortlists.items)
        since = np.log(self.sampled * since + PRIOR_EVENTS)
        return shortlists.spread(
            np.array([since, np.log(self.sampled * own + 1) - since], np.float32)
        )
