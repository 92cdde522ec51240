"""An item's age, and whether it has had a chance to be chosen."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Offsets,
    OutCube,
    Times,
    Vector,
    compiled,
)
from indirect_rec.numerics.patched import Patched
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Arrivals, Choices, RankSignal, Setting, Shortlists, Visits
from indirect_rec.ranker.signals.leaders import NO_LEADERS, Leaders
from indirect_rec.ranker.signals.visit import absences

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
@dataclass(eq=False, repr=False)
class Age(RankSignal):
    name = "freshness"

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
        _, priors, likes = self.items.take(shortlists.items).T
        return shortlists.spread(priors * (1 - np.maximum(likes - 1, 0) / FOLLOWERS))

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        n, items = len(shortlists.items), np.concatenate([shortlists.items, visits.items])
        published, histories = visits.clock.at(self.items.take(items)[:, 0]), visits.histories
        values = np.empty((6, *shortlists.slots.shape), np.float32)
        _fill(
            published[:n], shortlists.slots, visits.now, visits.clock.latest, absences(visits),
            histories.indptr, histories.data, published[n:], visits.slots, self.oldest, values,
        )  # fmt: skip
        np.log(values[:4], out=values[:4])
        np.exp(values[4], out=values[4])
        return values


def _crowds(ticks: Floats) -> Floats:
    """For each tick, a decayed count of those up to it or of those from it on: the larger."""
    moments, which, counts = np.unique(ticks / CROWD_TICKS, return_inverse=True, return_counts=True)
    before = np.logaddexp.accumulate(np.log(counts) + moments) - moments
    after = np.logaddexp.accumulate((np.log(counts) - moments)[::-1])[::-1] + moments
    return np.exp(np.maximum(before, after))[which]


@compiled
def _fill(
    published: Times,
    slots: IndexMatrix,
    now: Times,
    latest: float,
    away: Vector,
    indptr: Offsets,
    ago: Vector,
    liked_published: Times,
    liked: Indices,
    oldest: float,
    values: OutCube,
) -> None:
    """The inputs, before the logarithm of the first four and the exponential of the fifth."""
    for visit in range(len(slots)):
        start, stop, total = np.uint64(indptr[visit]), np.uint64(indptr[visit + 1]), 0.0
        for entry in range(start, stop):
            age = now[visit] - ago[entry] - liked_published[liked[entry]]
            total += np.log(np.float32(1 + min(max(age, 0.0), oldest)))
        # How old this user's items typically were when chosen.
        values[3, visit] = np.exp(total / max(indptr[visit + 1] - indptr[visit], 1))
        for column in range(slots.shape[1]):
            tick = published[slots[visit, column]]
            age = np.float32(min(max(now[visit] - tick, 0.0), oldest))
            # Events come in batches, and an item newer than the latest batch has had no chance yet.
            exposure = min(max(latest - tick, 0.0), oldest)
            # Each like since the item came out was a time when the user passed it over.
            passed_over = np.int32(0)
            for entry in range(start, stop):
                passed_over += np.int32(ago[entry] < age)
            values[0, visit, column] = age + FLOOR
            values[1, visit, column] = exposure + FLOOR
            values[2, visit, column] = passed_over + 1
            values[4, visit, column] = -exposure / FLOOR
            values[5, visit, column] = age < away[visit]
