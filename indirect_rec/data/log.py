"""The events since training."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, fields
from itertools import takewhile
from operator import is_
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Mask, Rows
from indirect_rec.caching import derived, lazy
from indirect_rec.data.events import Events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import IdMap, id_array
from indirect_rec.data.run_sums import has_sums, inherit_sums
from indirect_rec.numerics.sparse import offsets
from indirect_rec.numerics.tiers import first_to_merge
from indirect_rec.parts import part

# A merged run is indexed and saved anew, and indexing holds the interpreter's lock. So no merge
# exceeds this many events, or, to keep the runs few, this share of a very long log.
LONGEST_MERGE, LARGEST_MERGED_SHARE = 1 << 16, 1 / 8
# Indexing a run of up to this many events takes about as long as one request.
SHORT_RUN = 256
NO_HISTORY = np.zeros(0, int), np.zeros(0)


class _Groups(NamedTuple):
    """The rows of one run's clicks or impressions, by user or by item, and then by time."""

    ids: IdMap
    numbers: dict[Id, int]
    starts: Rows
    rows: Rows

    @classmethod
    def of(cls, run: Events, column: NDArray[Any], shown: bool = False) -> _Groups:
        rows = (run.shown == shown).nonzero()[0]
        codes, distinct = pd.factorize(column[rows])
        # NumPy sorts 16-bit integers by radix, which is several times faster.
        keys = codes.astype(np.uint16) if len(distinct) <= 1 << 16 else codes
        ids, order = IdMap(distinct), np.lexsort((run.times[rows], keys))
        return cls(ids, ids.lookup, offsets(np.bincount(codes)), rows[order])


def _by_user(run: Events) -> _Groups:
    return _Groups.of(run, run.users)


def _by_item(run: Events) -> _Groups:
    return _Groups.of(run, run.items)


def _shown_by_user(run: Events) -> _Groups:
    return _Groups.of(run, run.users, shown=True)


class Clicks(NamedTuple):
    items: Rows  # into the items that were asked for
    users: NDArray[Any]
    weights: Floats
    times: Floats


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
        merged = Events.stack(runs[first:])
        inherit_sums(merged, runs[first:])
        return EventLog((*runs[:first], merged))

    def index_long_runs(self) -> None:
        """For whoever makes a log to call, so that no reader has to wait for it."""
        for run in self.runs:
            if len(run) > SHORT_RUN:
                derived(run, _by_user)

    def inherit_from(self, earlier: EventLog) -> None:
        """Take over the sums of a log that this one continues, although it was read anew."""
        shared = sum(map(is_, self.runs, earlier.runs))
        if shared == len(self.runs):
            return
        run, start, pieces = self.runs[shared], 0, []
        for piece in takewhile(has_sums, earlier.runs[shared:]):
            if not _holds(run, start, piece):
                break
            pieces.append(piece)
            start += len(piece)
        if pieces:
            inherit_sums(run, pieces)

    @lazy
    def clickers(self) -> list[IdMap]:
        """The users who clicked in each run."""
        return [index.ids for _, index in self._indexed_runs]

    def has_user(self, user: Id) -> bool:
        for _, index in self._indexed_runs:  # noqa: SIM110 - any() takes twice as long
            if user in index.numbers:
                return True
        return False

    def history_of(self, user: Id) -> tuple[NDArray[Any], Floats]:
        """The items that the user clicked and the weights, in time order."""
        found = []
        for run, (_, groups, starts, rows) in self._indexed_runs:
            if (group := groups.get(user)) is not None:
                found.append((run, rows[starts.item(group) : starts.item(group + 1)]))
        if not found:
            return NO_HISTORY
        if len(found) == 1:
            ((run, rows),) = found
            return run.items[rows], run.weights[rows]
        order = np.concatenate([run.times[rows] for run, rows in found]).argsort(kind="stable")
        items = np.concatenate([run.items[rows] for run, rows in found])
        return items[order], np.concatenate([run.weights[rows] for run, rows in found])[order]

    def shown_to(self, user: Id, least: int) -> NDArray[Any]:
        """The items that have at least this many impressions for the user."""
        counts: Counter[Id] = Counter()
        for run in self.runs:
            _, groups, starts, rows = derived(run, _shown_by_user)
            if (group := groups.get(user)) is not None:
                counts.update(run.items[rows[starts.item(group) : starts.item(group + 1)]].tolist())
        return id_array([item for item, count in counts.items() if count >= least], "the log")

    def n_clicks_on(self, items: NDArray[Any]) -> int:
        return sum(int(lengths.sum()) for _, _, _, lengths in self._spans(items))

    def clicks_on(self, items: NDArray[Any], first: int | None = None) -> Clicks:
        """Every click on these items, or only each item's `first` in each run."""
        pieces = [Clicks(*np.zeros((2, 0), int), *np.zeros((2, 0)))]
        for run, rows, starts, lengths in self._spans(items):
            lengths = lengths if first is None else np.minimum(lengths, first)
            indptr = offsets(lengths)
            own = rows[(starts - indptr[:-1]).repeat(lengths) + np.arange(indptr[-1])]
            owners = np.arange(len(items)).repeat(lengths)
            pieces.append(Clicks(owners, run.users[own], run.weights[own], run.times[own]))
        return Clicks(*map(np.concatenate, zip(*pieces, strict=True)))

    def _spans(self, items: NDArray[Any]) -> Iterator[tuple[Events, Rows, Rows, Rows]]:
        """The runs that hold any of the items, with where their clicks are among its rows."""
        for run in self.runs:
            ids, _, starts, rows = derived(run, _by_item)
            if (is_held := (groups := ids.rows(items)) >= 0).any():
                yield run, rows, starts[groups], (starts[groups + 1] - starts[groups]) * is_held

    def were_clicked(self, items: NDArray[Any]) -> Mask:
        found = np.zeros(len(items), bool)
        for run in self.runs:
            found |= derived(run, _by_item).ids.rows(items) >= 0
        return found

    @lazy
    def _indexed_runs(self) -> list[tuple[Events, _Groups]]:
        return [(run, derived(run, _by_user)) for run in self.runs]


def _holds(run: Events, start: int, piece: Events) -> bool:
    rows = slice(start, start + len(piece))
    return all(
        np.array_equal(getattr(run, f.name)[rows], getattr(piece, f.name), f.name == "weights")
        for f in fields(Events)
    )


def combine_repeats(
    keys: np.ndarray, weights: np.ndarray, feedback: FeedbackScale
) -> tuple[np.ndarray, ...]:
    """Each distinct key, ascending, with its total weight and its first place in `keys`."""
    order = keys.argsort(kind="stable")
    ordered = keys[order]
    is_first = np.ones(len(keys), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    starts = is_first.nonzero()[0]
    if feedback.is_rating or not len(keys):
        totals = weights[order[np.r_[starts[1:], len(keys)][: len(starts)] - 1]]
    else:
        totals = np.add.reduceat(weights[order], starts)
    return ordered[starts], totals, order[starts]
