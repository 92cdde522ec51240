"""Columns packed into 16 bits, for the product of one query with every row of a matrix.

That product is bound by memory, and a column of whole numbers is added many rows at a time. Each
value is kept to within 0.002% of the largest in its column.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import (
    Offsets,
    OutMatrix,
    OutVector,
    ShortMatrix,
    Vector,
    compiled,
    first_at_least,
    helper,
)
from indirect_rec.numerics.lanes import LANES, _lanes, intrinsic
from indirect_rec.numerics.ranks import rank_of, ranks_of
from indirect_rec.numerics.sparse import Postings, SparseRows
from indirect_rec.numerics.structs import struct

LARGEST = np.iinfo(np.int16).max
# A posting costs about as much as 30 packed cells, so a column that one row in 16 holds gains.
# Among few rows, the fixed cost of a column outweighs that.
COMMON_SHARE, MIN_ROWS = 1 / 16, 256
MAX_CELLS = 1 << 26  # 128 MB
ROWS_AT_ONCE = 64 * LANES


def packed_directions(vectors: Floats) -> Rows:
    """Each vector at the length `LARGEST`, as tiles of `LANES` rows with one axis after another."""
    n_tiles, width = -(-len(vectors) // LANES), vectors.shape[1]
    packed = np.zeros((n_tiles, width, LANES), np.int16)
    for start in range(0, len(vectors), ROWS_AT_ONCE):
        some = vectors[start : start + ROWS_AT_ONCE]
        scales = LARGEST / np.maximum(np.sqrt(np.vecdot(some, some)), np.float32(1e-30))
        rows = np.arange(start, start + len(some))
        packed[rows // LANES, :, rows % LANES] = np.rint(some * scales[:, None])
    return packed.reshape(n_tiles, width * LANES)


@intrinsic
def unpacked(_: Any, packed: Any, start: Any) -> Any:
    """`lanes.load`, for packed values."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(packed)(context, builder, arguments[0]).data
        kind = ir.VectorType(ir.IntType(16), LANES).as_pointer()
        values = builder.load(builder.bitcast(builder.gep(data, [arguments[1]]), kind), align=2)
        return builder.sitofp(values, context.get_value_type(_lanes))

    return _lanes(packed, types.int64), code


@intrinsic
def prefetch(_: Any, array: Any, place: Any) -> Any:
    """Start to bring a cell into the cache. Any place is harmless."""

    def code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        cell = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cell.type, *[cgutils.int32_t] * 3])
        call = builder.module.declare_intrinsic("llvm.prefetch", [cell.type], kind)
        builder.call(call, [cell, *map(cgutils.int32_t, (0, 3, 1))])  # to read and keep, as data

    return types.void(array, types.int64), code


@struct(
    postings=Postings, ranks=Offsets, shortest=int, common=Offsets, units=Vector, packed=ShortMatrix
)
@dataclass(eq=False, repr=False)
class PackedPostings:
    """Postings whose commonest columns are packed as well."""

    postings: Postings
    ranks: Rows  # of the postings' keys, if they have any
    shortest: int  # of the lists that are packed
    common: Rows  # where those start, ascending
    units: Floats
    packed: Rows  # those columns by all the rows

    @classmethod
    def of(cls, postings: Postings) -> PackedPostings:
        columns, n_rows = postings.columns, postings.n_rows
        shortest, common = len(columns.data) + 1, np.zeros(0, int)
        if n_rows >= MIN_ROWS:
            lengths, shortest = columns.lengths, int(COMMON_SHARE * n_rows)
            longest = -np.sort(-lengths[lengths >= shortest])
            if len(longest) > (most := MAX_CELLS // n_rows):
                shortest = int(longest[most]) + 1
            common = np.flatnonzero(lengths >= shortest)
        units, packed = np.empty(len(common), np.float32), np.empty((len(common), n_rows), np.int16)
        for slot, column in enumerate(common.tolist()):
            totals = np.bincount(*columns.row(column), n_rows)
            units[slot] = unit = max(np.abs(totals).max(), 1e-30) / LARGEST
            packed[slot] = np.rint(totals / unit)
        ranks = ranks_of(postings.keys) if len(postings.keys) else np.zeros(0, np.int64)
        return cls(postings, ranks, shortest, columns.indptr[common], units, packed)

    def products(self, queries: SparseRows) -> Floats:
        """The dot product of each query with each row, as a dense array."""
        products = np.zeros((len(queries), self.packed.shape[1]), np.float32)
        _products(queries, self, np.empty_like(self.units), products)
        return products


@helper
def _add_columns(packed: Any, weights: Any, sums: Any) -> None:
    """Add each column that has a weight to `sums`."""
    # Four at once read and write the sums a quarter as often.
    none: Any = np.int64(0)
    a = b = c = d = held = none
    for column in range(len(packed)):
        if weights[column] != 0:
            a, b, c, d, held = column, a, b, c, held + 1
        if held == 4 or (held and column == len(packed) - 1):
            wa, wb = weights[a], weights[b] * np.float32(held > 1)
            wc, wd = weights[c] * np.float32(held > 2), weights[d] * np.float32(held > 3)
            for row in range(packed.shape[1]):
                sums[row] += (wa * np.float32(packed[a, row]) + wb * np.float32(packed[b, row])) + (
                    wc * np.float32(packed[c, row]) + wd * np.float32(packed[d, row])
                )
            held = 0


@helper
def _list_of(index: Any, column: Any) -> Any:
    """The place of a column's postings, or -1."""
    if len(index.ranks):
        return np.int64(rank_of(index.ranks, np.int64(column)))
    return np.int64(column) if column < len(index.postings.columns.indptr) - 1 else np.int64(-1)


@helper
def add_product(queries: Any, query: Any, scale: Any, index: Any, spare: Any, sums: Any) -> None:
    """Add a query's product with every row of a `PackedPostings` to `sums`.

    `spare` is room for a weight for each of the packed columns.
    """
    lists = index.postings.columns
    starts, rows, values = lists.indptr, lists.indices, lists.data
    first, last = queries.indptr[query], queries.indptr[query + 1]
    for slot in range(len(index.common)):
        spare[slot] = 0
    for entry in range(first, last):
        prefetch(starts, _list_of(index, queries.indices[entry]))
    for entry in range(first, last):  # Or each list would wait for memory in its turn.
        own = _list_of(index, queries.indices[entry])
        if own >= 0:
            prefetch(rows, starts[own])
            prefetch(values, starts[own])
    for entry in range(first, last):
        own = _list_of(index, queries.indices[entry])
        if own < 0:
            continue
        start, stop = np.uint64(starts[own]), np.uint64(starts[own + 1])
        weight = scale * queries.data[entry]
        if np.int64(stop - start) < index.shortest:
            for posting in range(start, stop):
                sums[np.uint32(rows[posting])] += weight * values[posting]
        else:
            slot = first_at_least(index.common, np.int64(start))
            spare[slot] += weight * index.units[slot]
    _add_columns(index.packed, spare, sums)


@compiled
def _products(
    queries: SparseRows, index: PackedPostings, spare: OutVector, products: OutMatrix
) -> None:
    for query in range(len(products)):
        add_product(queries, query, np.float32(1), index, spare, products[query])
