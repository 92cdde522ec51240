"""A large immutable table of which a write changes a few rows, without copying the rest."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.numerics.kernels import Indices, OutIndices, OutOffsets, compiled
from indirect_rec.numerics.rows import stacked, taken
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

# A table of this many numbers is copied whole in less time than reading through a patch costs.
ALWAYS_COPIED = 1 << 17

_NO_ROWS = np.zeros(0, np.int32)


@part("patched")
@dataclass(eq=False, repr=False)
class Patched:
    """`base` is an array or `SparseRows`. `patch` holds the later values of `rows`.

    Every write copies the patch, and the patch is folded in when it outgrows the square root of
    the table, which balances the two costs.
    """

    base: Any
    rows: Rows  # ascending
    patch: Any

    @classmethod
    def of(cls, base: Any) -> Patched:
        return cls(base, _NO_ROWS, taken(base, _NO_ROWS))

    def __len__(self) -> int:
        return max(len(self.base), self.rows.item(-1) + 1 if len(self.rows) else 0)

    def take(self, rows: Rows) -> Any:
        if not len(self.rows):
            return taken(self.base, rows)
        sources, order = np.empty(len(rows), np.int32), np.empty(len(rows), np.int64)
        split = _split(self.rows, np.ascontiguousarray(rows, np.int32), sources, order)
        if split == len(rows):
            return taken(self.base, rows)
        pieces = [taken(self.base, sources[:split]), taken(self.patch, sources[split:])]
        return taken(stacked(pieces), order)

    def with_rows(self, rows: Rows, values: Any) -> Patched:
        """Set distinct rows. Those past the end must continue the table without a gap."""
        if not len(rows):
            return self
        if not len(self) and (rows[1:] > rows[:-1]).all():
            return Patched.of(values)
        both = np.concatenate([rows, self.rows])
        rows, firsts = np.unique(both, return_index=True)
        size = max(len(self.base), rows.item(-1) + 1)
        cells = len(self.base.data) if isinstance(self.base, SparseRows) else self.base.size
        if cells > ALWAYS_COPIED and len(rows) <= 4 * isqrt(size):
            patch = taken(stacked([values, self.patch]), firsts)
            return Patched(self.base, rows.astype(np.int32), patch)
        order = np.arange(size)
        order[rows] = len(self.base) + firsts
        return Patched.of(taken(stacked([self.base, values, self.patch]), order))


@compiled
def _split(patched: Indices, rows: Indices, sources: OutIndices, order: OutOffsets) -> int:
    """List the rows to read from the base, and then those from the patch. Return where they meet."""
    front, back = 0, len(rows)
    for asked in range(len(rows)):
        found = np.searchsorted(patched, rows[asked])
        if found < len(patched) and patched[found] == rows[asked]:
            back -= 1
            sources[back], order[asked] = found, back
        else:
            sources[front], order[asked] = rows[asked], front
            front += 1
    return front
