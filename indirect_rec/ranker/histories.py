"""Each user's latest likes, in order."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.numerics.kernels import (
    Indices,
    Offsets,
    OutIndices,
    OutMask,
    OutOffsets,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.patched import Patched
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.parts import part
from indirect_rec.ranker.contract import distinct


@part("recent_histories")
@dataclass(eq=False, repr=False)
class RecentHistories:
    rows: Patched  # by user: item numbers, oldest first, and their times after `origin`
    origin: float  # keeps single-precision times exact to about a second
    longest: int

    @classmethod
    def empty(cls, n_users: int, origin: float, longest: int) -> RecentHistories:
        return cls(Patched.of(SparseRows.empty(n_users)), origin, longest)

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
    size = len(earlier.indices) + len(later.indices)
    indptr, is_later = np.zeros_like(earlier.indptr), np.empty(size, bool)
    indices, data = np.empty(size, np.int32), np.empty(size, np.float32)
    _continue(*earlier.arrays, *later.arrays, indptr, indices, data, is_later)
    return SparseRows(indptr, indices[: indptr[-1]], data[: indptr[-1]]), is_later[: indptr[-1]]


def latest(histories: SparseRows, n: int) -> SparseRows:
    """The last `n` entries of each row."""
    if len(histories.indices) <= n or histories.lengths.max() <= n:
        return histories
    firsts = (histories.indptr[1:] - n).repeat(histories.lengths)
    return histories.where(np.arange(len(firsts)) >= firsts)


@compiled
def _continue(
    first_indptr: Offsets,
    first_items: Indices,
    first_times: Vector,
    later_indptr: Offsets,
    later_items: Indices,
    later_times: Vector,
    indptr: OutOffsets,
    items: OutIndices,
    times: OutVector,
    is_later: OutMask,
) -> None:
    size = 0
    for row in range(len(indptr) - 1):
        held = {np.int32(-1)}
        for entry in range(first_indptr[row], first_indptr[row + 1]):
            items[size], times[size], is_later[size] = first_items[entry], first_times[entry], False
            held.add(first_items[entry])
            size += 1
        for entry in range(later_indptr[row], later_indptr[row + 1]):
            if later_items[entry] not in held:
                items[size], times[size] = later_items[entry], later_times[entry]
                is_later[size] = True
                held.add(later_items[entry])
                size += 1
        indptr[row + 1] = size
