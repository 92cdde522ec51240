"""The share of all events that an item has won since its first one.

Counts alone flatter an item that came out at a busy hour, and hide one that came out at night.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.patched import Patched
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Arrivals, Choices, RankSignal, Setting, Shortlists, Visits

# A share is shrunk as if the item had also been passed over this many times.
PRIOR_EVENTS = 20


@part("attention_signal")
@dataclass(eq=False, repr=False)
class Attention(RankSignal):
    name = "attention"

    sampled: float = 1.0
    n_events: int = 0
    # For each item: its events, and how many of all events came before its first.
    counts: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 2))))

    def start(self, setting: Setting, model: ModelView) -> Attention | None:
        return None if setting.span is None else Attention(setting.sampled)

    def with_items(self, items: Arrivals) -> Attention:
        first = items.numbers[items.is_first]
        return replace(
            self, counts=self.counts.with_rows(first, np.tile([0, np.inf], (len(first), 1)))
        )

    def with_events(self, choices: Choices) -> Attention:
        slots = choices.slots[choices.is_fresh][
            choices.times[choices.is_fresh].argsort(kind="stable")
        ]
        chosen, firsts, added = np.unique(slots, return_index=True, return_counts=True)
        own, before = self.counts.take(choices.items[chosen]).T
        rows = np.column_stack([own + added, np.minimum(before, self.n_events + firsts)])
        counts = self.counts.with_rows(choices.items[chosen], rows)
        return Attention(self.sampled, self.n_events + len(slots), counts)

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        own, before = self.counts.take(shortlists.items).T
        since = np.log(self.sampled * np.maximum(self.n_events - before, 0) + PRIOR_EVENTS)
        return shortlists.spread(
            np.array([since, np.log(self.sampled * own + 1) - since], np.float32)
        )
