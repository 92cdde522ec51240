"""An item's age, and whether it has had a chance to be chosen."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import exp, log, take_logs
from indirect_rec.numerics.kernels import (
    Doubles,
    OutCube,
    compiled,
)
from indirect_rec.numerics.patched import Patched, cells, patched
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.clock import tick_at
from indirect_rec.ranker.contract import (
    Arrivals,
    Choices,
    CompiledSignal,
    Setting,
    Shortlists,
    Visits,
    history_of,
    spread,
)
from indirect_rec.ranker.signals.leaders import NO_LEADERS, Leaders
from indirect_rec.ranker.signals.visit import absence

NEWEST = 30
# In ticks. Added to an age before its logarithm; the events can't tell shorter times apart.
FLOOR = 0.2
# Items that arrive within a few ticks are a crowd once they are this many times the usual number.
CROWD_TICKS, BURST = 3.0, 3.0
# At a crowding of 1, a crowd gets no more attention than the usual few would; at 0, each of its
# items gets as much as one of those. It rises from this to 1 as more of the log's likes go to young
# items, since a newcomer's lift is then so large that a crowd would fill the lists.
LEAST_CROWDING = 0.3
# An item has left its crowd once this many users have followed its first, who may be a crawler.
FOLLOWERS = 4.0


@part("age_signal")
@struct(oldest=float, items=patched(Doubles))
@dataclass(eq=False, repr=False)
class Age(CompiledSignal):
    name, n_inputs = "freshness", 6

    oldest: float = 0.0  # in ticks; the log can't show what becomes of an item after longer
    usual_crowd: float = 1.0
    crowding: float = 1.0
    crowd: float = 0.0  # a decayed count of arrivals, as of `crowd_tick`
    crowd_tick: float = -np.inf
    # For each item: when it was published, its crowd's prior, and its likes while those matter.
    items: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 3))))
    newest: Leaders = NO_LEADERS

    def start(self, setting: Setting, model: ModelView) -> Age | None:
        if setting.span is None:
            return None
        crowding = LEAST_CROWDING + (1 - LEAST_CROWDING) * setting.novelty
        return Age(setting.span, BURST * max(setting.arrivals * CROWD_TICKS, 1), crowding)

    def with_items(self, items: Arrivals) -> Age:
        ticks = items.clock.at(items.published[items.is_first])
        latest = ticks.max(initial=max(self.crowd_tick, items.clock.latest))
        decays = np.exp((np.r_[self.crowd_tick, ticks] - latest) / CROWD_TICKS)
        crowd = float(decays[0] * self.crowd + decays[1:].sum())
        # Each item's crowd is that of its own time, so that a retrain finds the same one again.
        around = _crowds(ticks) + self.crowd * np.exp(
            -np.abs(ticks - self.crowd_tick) / CROWD_TICKS
        )
        around *= ticks > items.clock.ticks[0] + FLOOR  # Those at the start were there before.
        rows = np.zeros((len(items.numbers), 3))
        rows[items.is_first, 1] = -self.crowding * np.log(np.maximum(around / self.usual_crowd, 1))
        rows[~items.is_first] = self.items.take(items.numbers[~items.is_first])
        # No edit can make an item younger once it has been chosen.
        rows[:, 0] = np.minimum(items.published, np.where(rows[:, 2], rows[:, 0], np.inf))
        changed = self._with_rows(items.numbers, rows)
        return replace(changed, crowd=crowd, crowd_tick=float(latest))

    def with_events(self, choices: Choices) -> Age:
        rows = self.items.take(choices.items)
        # An item that is chosen has been published, whatever its record says.
        published = rows[:, 0].copy()
        # An event from the very start of the log, or from before it, may just have no date.
        is_dated = choices.is_fresh & (choices.ticks > choices.clock.ticks[0] + FLOOR)
        np.minimum.at(published, choices.slots[is_dated], choices.times[is_dated])
        added = np.bincount(choices.slots, choices.is_fresh)
        likes = np.minimum(rows[:, 2] + added, 1 + FOLLOWERS)
        changed = np.flatnonzero((published < rows[:, 0]) | (likes > rows[:, 2]))
        rows = np.column_stack([published, rows[:, 1], likes])[changed]
        return self._with_rows(choices.items[changed], rows) if len(changed) else self

    def _with_rows(self, numbers: Rows, rows: Floats) -> Age:
        items, newest = (
            self.items.with_rows(numbers, rows),
            self.newest.updated(numbers, rows[:, 0]),
        )
        return replace(self, items=items, newest=newest)

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        if among is None:
            return [(self.newest.items, NEWEST)]
        return [(NO_LEADERS.updated(among, self.items.take(among)[:, 0]).items, NEWEST)]

    def adjustments(self, visits: Visits, shortlists: Shortlists, scores: Floats) -> Floats:
        """A bulk import must not flood the lists, as if each item were the day's news."""
        return _crowd_priors(self, shortlists)

    @compiled
    def fill(self: Age, visits: Visits, shortlists: Shortlists, inputs: OutCube) -> None:
        clock, oldest, slots = visits.clock, self.oldest, shortlists.slots
        published, values = (
            np.empty(len(shortlists.items)),
            np.empty((2, len(shortlists.items)), np.float32),
        )
        for slot, item in enumerate(shortlists.items):
            published[slot] = tick_at(clock, cells(self.items, item)[0])
        for slot in range(len(published)):
            # Events come in batches, and an item newer than the latest batch has had no chance yet.
            exposure = np.float32(min(max(clock.latest - published[slot], 0.0), oldest))
            values[0, slot], values[1, slot] = log(exposure + FLOOR), exp(exposure * (-1 / FLOOR))
        spread(values[:1], slots, inputs[1:])
        spread(values[1:], slots, inputs[4:])
        for visit in range(len(slots)):
            (liked, ago), now, total = history_of(visits, visit), visits.now[visit], 0.0
            for entry in range(len(liked)):
                age = now - ago[entry] - tick_at(clock, cells(self.items, liked[entry])[0])
                total += log(1 + min(max(age, 0.0), oldest))
            ages, passed_over = inputs[0, visit], inputs[2, visit]
            usual_age, is_unmet = inputs[3, visit], inputs[5, visit]
            away = np.float32(absence(visits, visit)[1])
            for column in range(len(ages)):
                ages[column] = min(
                    max(now - published[np.uint32(slots[visit, column])], 0.0), oldest
                )
            for column in range(len(ages)):
                # How old this user's items typically were when chosen.
                usual_age[column] = total / max(len(liked), 1)
                passed_over[column], is_unmet[column] = 0, ages[column] < away
            for since in ago:  # Each like since an item came out was a time of passing it over.
                for column in range(len(ages)):
                    passed_over[column] += np.float32(since < ages[column])
        take_logs(inputs[0], FLOOR)
        take_logs(inputs[2], 1)


def _crowds(ticks: Floats) -> Floats:
    """For each tick, a decayed count of those up to it or of those from it on: the larger."""
    moments, which, counts = np.unique(ticks / CROWD_TICKS, return_inverse=True, return_counts=True)
    before = np.logaddexp.accumulate(np.log(counts) + moments) - moments
    after = np.logaddexp.accumulate((np.log(counts) - moments)[::-1])[::-1] + moments
    return np.exp(np.maximum(before, after))[which]


@compiled
def _crowd_priors(age: Age, shortlists: Shortlists) -> Floats:
    priors, slots = np.empty((1, len(shortlists.items)), np.float32), shortlists.slots
    for slot, item in enumerate(shortlists.items):
        row = cells(age.items, item)
        priors[0, slot] = row[1] * (1 - max(row[2] - 1, 0.0) / FOLLOWERS)
    changes = np.empty((1, *slots.shape), np.float32)
    spread(priors, slots, changes)
    return changes[0]
