"""The events since training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Rows
from indirect_rec.data.events import Events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.numerics.tiers import first_to_merge
from indirect_rec.parts import part


@part("event_log")
@dataclass(eq=False, repr=False)
class EventLog:
    """Immutable runs of events, oldest and largest first.

    Every time is filled in. A weight of NaN marks an event that a retrained model has already
    learned from, and that now only counts as seen.
    """

    runs: tuple[Events, ...] = ()

    def __len__(self) -> int:
        return sum(map(len, self.runs))

    def extended(self, events: Events) -> EventLog:
        if not len(events):
            return self
        runs = (*self.runs, events)
        first = first_to_merge([len(run) for run in runs])
        return EventLog((*runs[:first], Events.stack(runs[first:])))

    def has_user(self, user: Id) -> bool:
        return any(user in run.clicks_by_user for run in self.runs)

    def has_item(self, item: Id) -> bool:
        return any(item in run.clicks_by_item for run in self.runs)

    def history_of(self, user: Id) -> tuple[NDArray[Any], Floats]:
        """The items that the user clicked and the weights, in time order."""
        found = [
            (run.items, run, run.clicks_by_user[user])
            for run in self.runs
            if user in run.clicks_by_user
        ]
        return _in_time_order(found)

    def audience_of(self, item: Id, most: int) -> tuple[NDArray[Any], Floats, int]:
        """The users and weights of the item's last clicks, in time order, and the number of all."""
        found, total = [], 0
        for run in reversed(self.runs):
            if item in run.clicks_by_item:
                rows = run.clicks_by_item[item]
                found.append((run.users, run, rows[max(len(rows) + total - most, 0) :]))
                total += len(rows)
        return *_in_time_order(found[::-1]), total


def _in_time_order(found: list[tuple[NDArray[Any], Events, Rows]]) -> tuple[NDArray[Any], Floats]:
    if not found:
        return np.zeros(0, int), np.zeros(0)
    pieces = [(ids[rows], run.weights[rows], run.times[rows]) for ids, run, rows in found]
    ids, weights, times = map(np.concatenate, zip(*pieces, strict=True))
    order = times.argsort(kind="stable")
    return ids[order], weights[order]


def combine_repeats(
    keys: np.ndarray, weights: np.ndarray, feedback: FeedbackScale
) -> tuple[np.ndarray, ...]:
    """Each distinct key, ascending, with its total weight and its first place in `keys`."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    starts = np.flatnonzero(np.r_[True, ordered[1:] != ordered[:-1]][: len(keys)])
    if feedback.is_rating or not len(keys):
        totals = weights[order[np.r_[starts[1:], len(keys)][: len(starts)] - 1]]
    else:
        totals = np.add.reduceat(weights[order], starts)
    return ordered[starts], totals, order[starts]
