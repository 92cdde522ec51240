"""An item's age, and whether it has had a chance to be chosen."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.patched import Patched
from indirect_rec.parts import part
from indirect_rec.ranker.clock import LONGEST_SILENCE
from indirect_rec.ranker.contract import Arrivals, Choices, RankSignal, Setting, Shortlists, Visits
from indirect_rec.ranker.signals.leaders import leading
from indirect_rec.ranker.signals.visit import absences

NEWEST = 30
# In ticks. Added to an age before its logarithm; the events can't tell shorter times apart.
FLOOR = 0.2
# Items arrive in bursts, so only this many times the usual number counts as a crowd.
BURST = 3.0


@part("age_signal")
@dataclass(eq=False, repr=False)
class Age(RankSignal):
    name = "freshness"

    oldest: float = 0.0  # in ticks; the log can't show what becomes of an item after longer
    usual_crowd: float = 1.0
    crowd: float = 0.0  # a decayed count of arrivals, as of `crowd_tick`
    crowd_tick: float = -np.inf
    # For each item: when it was published, and its prior, which lasts until its first event.
    items: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 2))))
    newest: Rows = field(default_factory=lambda: np.zeros(0, np.int32))

    def start(self, setting: Setting, model: ModelView) -> Age | None:
        if setting.span is None:
            return None
        return Age(setting.span, BURST * max(setting.arrivals * LONGEST_SILENCE, 1))

    def with_items(self, items: Arrivals) -> Age:
        ticks = items.clock.at(items.published[items.is_first])
        latest = ticks.max(initial=max(self.crowd_tick, items.clock.latest))
        decays = np.exp((np.r_[self.crowd_tick, ticks] - latest) / LONGEST_SILENCE)
        crowd = float(decays[0] * self.crowd + decays[1:].sum())
        priors = np.full(len(items.numbers), -np.log(max(crowd / self.usual_crowd, 1)))
        priors[~items.is_first] = self.items.take(items.numbers[~items.is_first])[:, 1]
        changed = self._with_rows(items.numbers, np.column_stack([items.published, priors]))
        return replace(changed, crowd=crowd, crowd_tick=float(latest))

    def with_events(self, choices: Choices) -> Age:
        rows = self.items.take(choices.items)
        # An item that is chosen has been published, whatever its record says.
        published = rows[:, 0].copy()
        # An event from the very start of the log, or from before it, may just have no date.
        is_dated = choices.is_fresh & (choices.ticks > choices.clock.ticks[0] + FLOOR)
        np.minimum.at(published, choices.slots[is_dated], choices.times[is_dated])
        changed = np.flatnonzero((published < rows[:, 0]) | (rows[:, 1] < 0))
        rows = np.column_stack([published[changed], np.zeros(len(changed))])
        return self._with_rows(choices.items[changed], rows) if len(changed) else self

    def _with_rows(self, numbers: Rows, rows: Floats) -> Age:
        items, among = self.items.with_rows(numbers, rows), np.union1d(self.newest, numbers)
        return replace(self, items=items, newest=leading(among, items.take(among)[:, 0]))

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        newest = self.newest if among is None else leading(among, self.items.take(among)[:, 0])
        return [(newest, NEWEST)]

    def priors(self, visits: Visits, shortlists: Shortlists) -> Floats:
        """A bulk import shares the attention that the usual few new items would have had."""
        return shortlists.spread(self.items.take(shortlists.items)[:, 1])

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        published = shortlists.spread(visits.clock.at(self.items.take(shortlists.items)[:, 0]))
        values = np.empty((4, *published.shape), np.float32)
        values[0] = visits.now[:, None] - published
        # Events come in batches, and an item newer than the latest batch has had no chance yet.
        values[1] = visits.clock.latest - published
        values[2] = values[0] < absences(visits)[:, None]
        times = np.minimum(np.maximum(values[:2], 0), np.float32(self.oldest))
        values[3] = np.exp(-times[1] / np.float32(FLOOR))
        values[:2] = np.log(times + np.float32(FLOOR))
        return values
