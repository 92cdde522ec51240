"""Each user's latest likes, in order."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.numerics.kernels import Indices, Offsets, OutIndices, Times, compiled, helper
from indirect_rec.numerics.patched import Patched, entries, patched
from indirect_rec.numerics.scratch import zero_integers
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.clock import LogClock, tick_at
from indirect_rec.ranker.contract import Visits, distinct

_NOTHING = SparseRows.empty(0)


@part("recent_histories")
@struct(rows=patched(SparseRows), n_users=int, origin=float, longest=int)
@dataclass(eq=False, repr=False)
class RecentHistories:
    rows: Patched  # by user: item numbers, oldest first, and their times after `origin`
    origin: float  # keeps single-precision times exact to about a second
    longest: int

    @classmethod
    def empty(cls, n_users: int, origin: float, longest: int) -> RecentHistories:
        return cls(Patched.of(SparseRows.empty(n_users)), origin, longest)

    @property
    def n_users(self) -> int:
        return len(self.rows)

    def visits(
        self, users: Rows, given: SparseRows | None, now: Floats, clock: LogClock, n_items: int
    ) -> Visits:
        """`given` holds the items that each user has just chosen, of which no event has come.

        `now` is one time for everyone, or one for each.
        """
        given, held = _NOTHING if given is None else given, zero_integers(n_items)
        *histories, ticks = _visits(self, users, given.indptr, given.indices, now, clock, held)
        return Visits(SparseRows(*histories), ticks, clock)

    def of(self, users: Rows) -> SparseRows:
        """A user who has no row, such as -1, reads an empty one."""
        is_stored = (users >= 0) & (users < len(self.rows))
        return self.rows.take(users[is_stored]).spread(is_stored)

    def are_full(self, users: Rows) -> Mask:
        members, slots = distinct(users)
        return (self.of(members).lengths >= self.longest)[slots]

    def extended(
        self, users: Rows, items: Rows, times: Floats
    ) -> tuple[RecentHistories, SparseRows, Mask]:
        """Add events. Also return their users' longer histories, and which entries are fresh."""
        members, slots = distinct(users)
        order = np.lexsort((times, slots))
        later = SparseRows(
            offsets(np.bincount(slots)),
            items[order].astype(np.int32),
            (times[order] - self.origin).astype(np.float32),
        )
        histories, is_fresh = continued(self.of(members), later)
        rows = self.rows.with_rows(members, latest(histories, self.longest))
        return replace(self, rows=rows), histories, is_fresh


def continued(earlier: SparseRows, later: SparseRows) -> tuple[SparseRows, Mask]:
    """Each row followed by what it doesn't yet hold of the other, and which entries those are."""
    n_items = max(earlier.indices.max(initial=0), later.indices.max(initial=0)) + 1
    *joined, is_later = _continued(earlier, later, zero_integers(n_items))
    return SparseRows(*joined), is_later


def latest(histories: SparseRows, n: int) -> SparseRows:
    """The last `n` entries of each row."""
    if len(histories.indices) <= n or histories.lengths.max() <= n:
        return histories
    firsts = (histories.indptr[1:] - n).repeat(histories.lengths)
    return histories.where(np.arange(len(firsts)) >= firsts)


@helper
def _keep_first(items: Any, times: Any, start: Any, stop: Any, held: Any) -> Any:
    """Drop the repeats from a stretch of entries, and return where it ends now."""
    size = start
    for entry in range(start, stop):
        item = np.uint32(items[entry])
        items[size], times[size] = item, times[entry]
        size, held[item] = size + 1 - held[item], 1
    for entry in range(start, size):
        held[np.uint32(items[entry])] = 0
    return size


@compiled
def _continued(
    earlier: SparseRows, later: SparseRows, held: OutIndices
) -> tuple[Rows, Rows, Floats, Mask]:
    room, size = len(earlier.indices) + len(later.indices), 0
    items, times = np.empty(room, np.int32), np.empty(room, np.float32)
    indptr, is_later = np.zeros(len(earlier.indptr), np.int64), np.empty(room, np.bool_)
    for row in range(len(indptr) - 1):
        for which, piece in enumerate((earlier, later)):
            for entry in range(piece.indptr[row], piece.indptr[row + 1]):
                items[size], times[size] = piece.indices[entry], piece.data[entry]
                is_later[size], size = which, size + 1
        indptr[row + 1] = size = _keep_first(items, times, indptr[row], size, held)
    return indptr, items[:size], times[:size], is_later[:size]


@compiled
def _visits(
    histories: RecentHistories,
    users: Indices,
    given_indptr: Offsets,
    given: Indices,
    now: Times,
    clock: LogClock,
    held: OutIndices,
) -> tuple[Rows, Rows, Floats, Floats]:
    room, size = len(users) * histories.longest + len(given), 0
    items, ago = np.empty(room, np.int32), np.empty(room, np.float32)
    indptr, ticks = np.zeros(len(users) + 1, np.int64), np.empty(len(users))
    for visit in range(len(users)):
        own = given[given_indptr[visit] : given_indptr[visit + 1]] if len(given) else given
        ticks[visit] = tick_at(clock, now[min(visit, len(now) - 1)])
        size += recall(
            histories, users[visit], own, ticks[visit], clock, held, items[size:], ago[size:]
        )
        indptr[visit + 1] = size
    return indptr, items[:size], ago[:size], ticks


@helper
def recall(
    histories: Any, user: Any, given: Any, now: Any, clock: Any, held: Any, items: Any, ago: Any
) -> Any:
    """Write a user's latest likes, ending in those `given`, and return how many there are."""
    size = 0
    if 0 <= user < histories.n_users:
        stored, times = entries(histories.rows, user)
        for entry in range(max(len(stored) - histories.longest, 0), len(stored)):
            chosen = tick_at(clock, times[entry] + histories.origin)
            items[size], ago[size], size = stored[entry], max(now - chosen, 0.0), size + 1
    for item in given:
        items[size], ago[size], size = item, 0, size + 1
    size = _keep_first(items, ago, np.int64(0), size, held) if len(given) else size
    excess = max(size - histories.longest, 0)
    for entry in range(size - excess if excess else 0):
        items[entry], ago[entry] = items[entry + excess], ago[entry + excess]
    return size - excess
