"""A large immutable table of which a write changes a few rows, without copying the rest."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt
from typing import Any

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import IndexMatrix, Indices, Offsets, Vector, compiled, helper
from indirect_rec.numerics.ranks import NO_RANKS, rank_of, ranks_of
from indirect_rec.numerics.rows import taken
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import Layout
from indirect_rec.parts import part

# A larger write counts as this many rows, so that a small one never has much to fold in after it.
LARGE_WRITE = 256
_NO_ROWS = np.zeros(0, np.int32)


@part("patched")
@dataclass(eq=False, repr=False)
class Patched:
    """`base` is `SparseRows` or a matrix of floats. `patch` holds the later values of `rows`.

    Every write copies the patch, and the patch is folded in when it outgrows a few times the
    geometric mean of the table and the write, which balances the two costs.
    """

    base: Any
    rows: Rows  # ascending
    patch: Any

    @classmethod
    def of(cls, base: Any) -> Patched:
        base = base if isinstance(base, SparseRows) else np.ascontiguousarray(base)
        return cls(base, _NO_ROWS, taken(base, _NO_ROWS))

    def __len__(self) -> int:
        return max(len(self.base), self.rows.item(-1) + 1 if len(self.rows) else 0)

    @lazy
    def ranks(self) -> Rows:
        return ranks_of(self.rows)

    @property
    def pieces(self) -> tuple[Any, Any]:
        return self.base, self.patch

    def take(self, rows: Rows) -> Any:
        return _picked(self.base, self.patch, self.ranks, np.ascontiguousarray(rows, np.int32))

    def with_rows(self, rows: Rows, values: Any) -> Patched:
        """Set distinct rows. Those past the end must continue the table without a gap."""
        if not len(rows):
            return self
        if not len(self):
            is_in_order = (rows[1:] > rows[:-1]).all()
            return Patched.of(values if is_in_order else taken(values, rows.argsort()))
        if not isinstance(values, SparseRows):
            values = np.ascontiguousarray(values, self.base.dtype)
        most = 4 * isqrt(len(self.base) * min(len(rows), LARGE_WRITE))
        rows, sources = _merged(self.rows, np.ascontiguousarray(rows, np.int32), rows.argsort())
        changed = Patched(self.base, rows, _picked(self.patch, values, NO_RANKS, sources))
        if len(rows) <= most:
            return changed
        return Patched.of(changed.take(np.arange(len(changed))))


def patched(piece: Any) -> Layout:
    """How kernels see a table whose base has this type."""
    return Layout(ranks=Offsets, pieces=tuple[piece, ...])


@helper
def cells(table: Any, row: Any) -> Any:
    """A row of a dense table. No bound is checked."""
    rank = rank_of(table.ranks, row)
    return table.pieces[np.int64(rank >= 0)][np.uint64(row if rank < 0 else rank)]


@helper
def entries(table: Any, row: Any) -> tuple[Any, Any]:
    """The indices and the data of a row of a sparse table. No bound is checked."""
    rank = rank_of(table.ranks, row)
    piece, own = table.pieces[np.int64(rank >= 0)], row if rank < 0 else rank
    span = slice(piece.indptr[np.uint64(own)], piece.indptr[np.uint64(own + 1)])
    return piece.indices[span], piece.data[span]


def _picked(first: Any, second: Any, in_second: Rows, rows: Rows) -> Any:
    """Rows of `first`, unless they have a rank `in_second` or are a complement, `~row`, of it."""
    if isinstance(first, SparseRows):
        assert isinstance(second, SparseRows)
        return SparseRows(*_pick_sparse(*first.arrays, *second.arrays, in_second, rows))
    words = first.view(np.int32), second.view(np.int32)  # One loop then serves any kind of float.
    return _pick_dense(*words, in_second, rows).view(first.dtype)


@helper
def _source(in_second: Any, row: int) -> int:
    rank = rank_of(in_second, row)
    return row if rank < 0 else ~rank


@compiled
def _merged(old: Indices, new: Indices, order: Offsets) -> tuple[Rows, Rows]:
    """All the rows, ascending, and where each one's value is."""
    rows, sources = np.empty((2, len(old) + len(new)), np.int32)
    size = passed = 0
    for given in order:
        while passed < len(old) and old[passed] <= new[given]:
            rows[size], sources[size] = old[passed], passed
            size, passed = size + (old[passed] != new[given]), passed + 1
        rows[size], sources[size] = new[given], ~given
        size += 1
    for rest in range(passed, len(old)):
        rows[size], sources[size] = old[rest], rest
        size += 1
    return rows[:size], sources[:size]


@compiled
def _pick_dense(first: IndexMatrix, second: IndexMatrix, in_second: Offsets, rows: Indices) -> Rows:
    picked = np.empty((len(rows), first.shape[1]), np.int32)
    for place in range(len(rows)):
        source = _source(in_second, rows[place])
        if source >= len(first):
            raise IndexError("A row is past the end of the table.")
        if source >= 0:
            for axis in range(picked.shape[1]):
                picked[place, axis] = first[source, axis]
        else:
            for axis in range(picked.shape[1]):
                picked[place, axis] = second[~source, axis]
    return picked


@compiled
def _pick_sparse(
    first_indptr: Offsets,
    first_indices: Indices,
    first_data: Vector,
    second_indptr: Offsets,
    second_indices: Indices,
    second_data: Vector,
    in_second: Offsets,
    rows: Indices,
) -> tuple[Rows, Rows, Any]:
    indptr, sources = np.zeros(len(rows) + 1, np.int64), np.empty(len(rows), np.int64)
    for place in range(len(rows)):
        source = sources[place] = _source(in_second, rows[place])
        if source >= len(first_indptr) - 1:
            raise IndexError("A row is past the end of the table.")
        if source >= 0:
            indptr[place + 1] = indptr[place] + first_indptr[source + 1] - first_indptr[source]
        else:
            indptr[place + 1] = indptr[place] + second_indptr[-source] - second_indptr[~source]
    indices, data = np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32)
    for place in range(len(rows)):
        source = sources[place]
        to, length = np.uint64(indptr[place]), np.uint64(indptr[place + 1] - indptr[place])
        if source >= 0:
            start = np.uint64(first_indptr[source])
            for step in range(length):
                indices[to + step] = first_indices[start + step]
                data[to + step] = first_data[start + step]
        else:
            start = np.uint64(second_indptr[~source])
            for step in range(length):
                indices[to + step] = second_indices[start + step]
                data[to + step] = second_data[start + step]
    return indptr, indices, data
