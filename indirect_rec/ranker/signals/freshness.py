"""An item's age, and whether it has had a chance to be chosen."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import exp, log, take_logs
from indirect_rec.numerics.kernels import (
    Doubles,
    Indices,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.patched import Patched, cells, patched
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.clock import tick_at
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Arrivals, Choices, Setting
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

    @compiled
    def adjust(self: Age, visit: Visit, items: Indices, scores: Vector, ranks: OutVector) -> None:
        """A bulk import must not flood the lists, as if each item were the day's news."""
        for column in range(len(items)):
            row = cells(self.items, items[column])
            ranks[column] += row[1] * (1 - max(row[2] - 1, 0.0) * (1 / FOLLOWERS))

    @compiled
    def fill(
        self: Age, visit: Visit, work: OutVector, items: Indices, scores: Vector, inputs: OutMatrix
    ) -> None:
        (history, ago, now, clock), oldest, n, total = visit, self.oldest, len(items), 0.0
        ages, exposures, passed_over = inputs[0, :n], inputs[1, :n], inputs[2, :n]
        usual_age, is_unexposed, is_unmet = inputs[3], inputs[4], inputs[5]
        for entry in range(len(history)):
            age = now - ago[entry] - tick_at(clock, cells(self.items, history[entry])[0])
            total += log(1 + min(max(age, 0.0), oldest))
        for column in range(n):
            published = tick_at(clock, cells(self.items, items[column])[0])
            ages[column] = min(max(now - published, 0.0), oldest)
            # Events come in batches, and an item newer than the latest batch has had no chance yet.
            exposures[column] = min(max(clock.latest - published, 0.0), oldest)
        away = np.float32(absence(visit)[1])
        for column in range(n):
            passed_over[column], is_unmet[column] = 0, ages[column] < away
        for column in range(n):
            is_unexposed[column] = exp(exposures[column] * np.float32(-1 / FLOOR))
            usual_age[column] = total / max(len(history), 1)  # of this user's items when chosen
        for since in ago:  # Each like since an item came out was a time of passing it over.
            for column in range(n):
                passed_over[column] += np.float32(since < ages[column])
        take_logs(ages, FLOOR)
        take_logs(exposures, FLOOR)
        take_logs(passed_over, 1.0)


def _crowds(ticks: Floats) -> Floats:
    """For each tick, a decayed count of those up to it or of those from it on: the larger."""
    moments, which, counts = np.unique(ticks / CROWD_TICKS, return_inverse=True, return_counts=True)
    before = np.logaddexp.accumulate(np.log(counts) + moments) - moments
    after = np.logaddexp.accumulate((np.log(counts) - moments)[::-1])[::-1] + moments
    return np.exp(np.maximum(before, after))[which]
