"""The events since training."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Mask, Rows
from indirect_rec.caching import derived, lazy
from indirect_rec.data.events import Events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import IdMap
from indirect_rec.numerics.sparse import offsets
from indirect_rec.numerics.tiers import first_to_merge
from indirect_rec.parts import part

# A merged run is indexed and saved anew, and indexing holds the interpreter's lock. So no merge
# exceeds this many events, or, to keep the runs few, this share of a very long log.
LONGEST_MERGE, LARGEST_MERGED_SHARE = 1 << 16, 1 / 8


class _Histories(NamedTuple):
    """The rows of one run's clicks, by user and then by time."""

    users: IdMap
    groups: dict[Id, int]
    starts: Rows
    rows: Rows

    @classmethod
    def of(cls, run: Events) -> _Histories:
        rows = np.flatnonzero(~run.shown)
        codes, distinct = pd.factorize(run.users[rows])
        users, order = IdMap(distinct), np.lexsort((run.times[rows], codes))
        return cls(users, users.lookup, offsets(np.bincount(codes)), rows[order])


@part("event_log")
@dataclass(eq=False, repr=False)
class EventLog:
    """Immutable runs of events, in the order in which they came.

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
        sizes = [len(run) for run in runs]
        first = first_to_merge(sizes, max(LONGEST_MERGE, LARGEST_MERGED_SHARE * sum(sizes)))
        return EventLog((*runs[:first], Events.stack(runs[first:])))

    @lazy
    def clickers(self) -> list[IdMap]:
        """The users who clicked in each run. Asking for them indexes any run that is new."""
        return [index.users for _, index in self._indexed_runs]

    def has_user(self, user: Id) -> bool:
        for _, index in self._indexed_runs:  # noqa: SIM110 - any() takes twice as long
            if user in index.groups:
                return True
        return False

    def history_of(self, user: Id) -> tuple[NDArray[Any], Floats]:
        """The items that the user clicked and the weights, in time order."""
        found = []
        for run, (_, groups, starts, rows) in self._indexed_runs:
            if (group := groups.get(user)) is not None:
                found.append((run, rows[starts.item(group) : starts.item(group + 1)]))
        if not found:
            return np.zeros(0, int), np.zeros(0)
        if len(found) == 1:
            ((run, rows),) = found
            return run.items[rows], run.weights[rows]
        order = np.concatenate([run.times[rows] for run, rows in found]).argsort(kind="stable")
        items = np.concatenate([run.items[rows] for run, rows in found])
        return items[order], np.concatenate([run.weights[rows] for run, rows in found])[order]

    def were_clicked(self, items: NDArray[Any]) -> Mask:
        found = np.zeros(len(items), bool)
        for run in self.runs:
            found |= derived(run, _clicked_items).rows(items) >= 0
        return found

    @lazy
    def _indexed_runs(self) -> list[tuple[Events, _Histories]]:
        return [(run, derived(run, _Histories.of)) for run in self.runs]


def _clicked_items(run: Events) -> IdMap:
    return IdMap(pd.unique(run.items[~run.shown]))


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
