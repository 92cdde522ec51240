"""Sparse rows and their postings, light enough to build once per request."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp

from indirect_rec.arrays import Floats, Mask, Rows, Sparse
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    OutIndices,
    OutMatrix,
    OutOffsets,
    OutVector,
    Vector,
    compiled,
    first_at_least,
    helper,
)
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part

_NO_INDICES = np.zeros(0, np.int32)
_NO_VALUES = np.zeros(0, np.float32)


@part("sparse_rows")
@struct(indptr=Offsets, indices=Indices, data=Vector)
@dataclass(eq=False, repr=False)
class SparseRows:
    """The three arrays of a CSR matrix, without the checks that make SciPy's slow to build."""

    indptr: Rows  # int64
    indices: Rows  # int32
    data: Floats

    @classmethod
    def empty(cls, n_rows: int) -> SparseRows:
        return cls(np.zeros(n_rows + 1, np.int64), _NO_INDICES, _NO_VALUES)

    @classmethod
    def of(cls, matrix: Sparse) -> SparseRows:
        return cls(
            np.asarray(matrix.indptr, np.int64),
            np.asarray(matrix.indices, np.int32),
            np.asarray(matrix.data, np.float32),
        )

    @classmethod
    def from_padded(cls, columns: Rows, values: Floats) -> SparseRows:
        """Keep the non-zero entries of two arrays of one shape."""
        assert columns.shape == values.shape
        given = np.ascontiguousarray(columns, np.int32), np.ascontiguousarray(values, np.float32)
        return cls(*_without_zeros(*given))

    @classmethod
    def stack(cls, blocks: Sequence[SparseRows]) -> SparseRows:
        if len(blocks) == 1:
            return blocks[0]
        return cls(
            offsets(np.concatenate([block.lengths for block in blocks])),
            np.concatenate([block.indices for block in blocks]),
            np.concatenate([block.data for block in blocks]),
        )

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def arrays(self) -> tuple[Rows, Rows, Floats]:
        return self.indptr, self.indices, self.data

    @property
    def lengths(self) -> Rows:
        return self.indptr[1:] - self.indptr[:-1]

    @property
    def owners(self) -> Rows:
        """The row of each entry."""
        return np.arange(len(self)).repeat(self.lengths)

    def row(self, row: int) -> tuple[Rows, Floats]:
        start, stop = self.indptr[row : row + 2].tolist()
        return self.indices[start:stop], self.data[start:stop]

    def take(self, rows: Rows | slice) -> SparseRows:
        if isinstance(rows, slice):
            ends = self.indptr[rows.start : rows.stop + 1]
            entries = slice(ends[0], ends[-1])
            return SparseRows(ends - ends[0], self.indices[entries], self.data[entries])
        if len(rows) == 1:
            indices, data = self.row(rows.item() % len(self))
            return SparseRows(np.array([0, len(indices)]), indices, data)
        starts = self.indptr[:-1][rows]
        indptr = offsets(self.indptr[1:][rows] - starts)
        taken = SparseRows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
        _copy_rows(starts, self.indices, self.data, *taken.arrays)
        return taken

    def where(self, is_kept: Mask) -> SparseRows:
        """The same rows with only some of their entries."""
        return SparseRows(offsets(is_kept)[self.indptr], self.indices[is_kept], self.data[is_kept])

    def spread(self, is_filled: Mask) -> SparseRows:
        """These rows, in order, where `is_filled`, and empty ones elsewhere."""
        if len(is_filled) == len(self):
            return self
        return SparseRows(self.indptr[offsets(is_filled)], self.indices, self.data)

    def with_data(self, data: Floats) -> SparseRows:
        return SparseRows(self.indptr, self.indices, np.asarray(data, np.float32))

    def sums(self) -> Floats:
        sums = np.empty(len(self), np.float32)
        _add_up(self.indptr, np.ascontiguousarray(self.data, np.float32), sums)
        return sums

    def scaled(self, factors: Floats) -> SparseRows:
        """Each row times its own factor."""
        return self.with_data(self.data * np.repeat(factors, self.lengths))

    def __add__(self, other: SparseRows) -> SparseRows:
        width = 1 + max(self.indices.max(initial=0), other.indices.max(initial=0))
        return SparseRows.of(self.to_scipy(width) + other.to_scipy(width))

    def transposed(self, width: int) -> SparseRows:
        indptr = np.zeros(width + 2, np.int64)
        indices, data = np.empty_like(self.indices), np.empty_like(self.data)
        _transpose(*self.arrays, indptr, indices, data)
        return SparseRows(indptr[:-1], indices, data)

    def to_scipy(self, width: int) -> Sparse:
        """A view, to be read only: SciPy methods that sort or sum in place need a `.copy()`."""
        return sp.csr_matrix((self.data, self.indices, self.indptr), (len(self), width))

    def __matmul__(self, vectors: Floats) -> Floats:
        sums = np.zeros((len(self), vectors.shape[1]), np.float32)
        _add_weighted_vectors(*self.arrays, vectors, sums)
        return sums


@part("postings")
@struct(keys=Indices, columns=SparseRows)
@dataclass(eq=False, repr=False)
class Postings:
    """Sparse rows turned on their side: for each column, the rows that hold it.

    A few rows among very many columns list the columns they use in `keys`, so that their size
    doesn't depend on the catalogue's. Otherwise `keys` is empty and a column is its own place.
    """

    keys: Rows
    columns: SparseRows
    n_rows: int

    @classmethod
    def of(cls, rows: SparseRows) -> Postings:
        keys, width = _NO_INDICES, int(rows.indices.max(initial=-1)) + 1
        if width > 16 * len(rows.indices) + 4096:
            keys, places = np.unique(rows.indices, return_inverse=True)
            rows, width = SparseRows(rows.indptr, places.astype(np.int32), rows.data), len(keys)
        return cls(keys, rows.transposed(width), len(rows))

    @property
    def arrays(self) -> tuple[Rows, Rows, Rows, Floats]:
        return self.keys, *self.columns.arrays

    def products(self, queries: SparseRows) -> Floats:
        """The dot product of each query with each row, as a dense array."""
        products = np.zeros((len(queries), self.n_rows), np.float32)
        _add_products(*queries.arrays, *self.arrays, products)
        return products


def offsets(lengths: Rows) -> Rows:
    """Where each row starts, and where the last one ends."""
    indptr = np.zeros(len(lengths) + 1, np.int64)
    np.add.accumulate(lengths, dtype=np.int64, out=indptr[1:])
    return indptr


@helper
def posting_span(keys: Any, starts: Any, column: int) -> tuple[Any, Any]:
    """Where a column's postings start and stop, unsigned so that loops skip the sign check."""
    place: Any = np.int64(column)
    if len(keys):
        place = first_at_least(keys, column)
        if place < len(keys) and keys[place] != column:
            place = len(keys)
    if place >= len(starts) - 1:
        return np.uint64(0), np.uint64(0)
    return np.uint64(starts[place]), np.uint64(starts[place + 1])


@helper
def add_postings(
    columns: Any, weights: Any, keys: Any, starts: Any, rows: Any, values: Any, sums: Any
) -> None:
    """Add one query's product with every row to `sums`."""
    for entry in range(len(columns)):
        start, stop = posting_span(keys, starts, columns[entry])
        weight = weights[entry]
        for posting in range(start, stop):
            sums[np.uint32(rows[posting])] += weight * values[posting]


@compiled
def _add_products(
    indptr: Offsets,
    indices: Indices,
    data: Vector,
    keys: Indices,
    starts: Offsets,
    rows: Indices,
    values: Vector,
    products: OutMatrix,
) -> None:
    for query in range(len(products)):
        own = slice(indptr[query], indptr[query + 1])
        add_postings(indices[own], data[own], keys, starts, rows, values, products[query])


@compiled
def _add_weighted_vectors(
    indptr: Offsets, indices: Indices, data: Vector, vectors: Matrix, sums: OutMatrix
) -> None:
    for row in range(len(sums)):
        for entry in range(indptr[row], indptr[row + 1]):
            source, total, weight = vectors[indices[entry]], sums[row], data[entry]
            for axis in range(len(total)):
                total[axis] += weight * source[axis]


@compiled
def _add_up(indptr: Offsets, data: Vector, sums: OutVector) -> None:
    for row in range(len(sums)):
        total = 0.0
        for entry in range(indptr[row], indptr[row + 1]):
            total += data[entry]
        sums[row] = total


@compiled
def _copy_rows(
    starts: Offsets,
    indices: Indices,
    data: Vector,
    indptr: Offsets,
    out_indices: OutIndices,
    out_data: OutVector,
) -> None:
    for row in range(len(starts)):
        source, target = np.uint64(starts[row]), np.uint64(indptr[row])
        for step in range(np.uint64(indptr[row + 1] - indptr[row])):
            out_indices[target + step] = indices[source + step]
            out_data[target + step] = data[source + step]


@compiled
def _transpose(
    indptr: Offsets,
    indices: Indices,
    data: Vector,
    starts: OutOffsets,
    out_indices: OutIndices,
    out_data: OutVector,
) -> None:
    """A counting sort. `starts` is shifted by one while it fills, and ends up in place."""
    for column in indices:
        starts[column + 2] += 1
    for column in range(2, len(starts)):
        starts[column] += starts[column - 1]
    for row in range(len(indptr) - 1):
        for entry in range(indptr[row], indptr[row + 1]):
            place = starts[indices[entry] + 1]
            out_indices[place], out_data[place] = row, data[entry]
            starts[indices[entry] + 1] = place + 1


@compiled
def _without_zeros(columns: IndexMatrix, values: Matrix) -> tuple[Rows, Rows, Floats]:
    indices, data = np.empty(values.size, np.int32), np.empty(values.size, np.float32)
    indptr, size = np.empty(len(values) + 1, np.int64), 0
    for row in range(len(values)):
        indptr[row] = size
        for entry in range(values.shape[1]):
            indices[size], data[size] = columns[row, entry], values[row, entry]
            size += values[row, entry] != 0
    indptr[len(values)] = size
    return indptr, indices[:size], data[:size]
