"""Encoded content: one row of length one per item, so that a dot product is a cosine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Matrix,
    Offsets,
    OutMatrix,
    OutVector,
    compiled,
    first_at_least,
    helper,
)
from indirect_rec.numerics.packed import prefetch
from indirect_rec.numerics.scratch import zero_floats
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part

AHEAD = 3  # An item's terms are asked for from memory this many items before they are read.


@part("features")
@struct(sparse=SparseRows, dense=Matrix, sparse_edges=Offsets, dense_edges=Offsets)
@dataclass(eq=False, repr=False)
class Features:
    """A sparse half and a dense half, either of which may have no columns.

    Each half is a run of blocks, such as a title's words and then its n-grams. `sparse_edges` and
    `dense_edges` say where the blocks start and end. An item with no content is a row of zeros.
    """

    sparse: SparseRows
    dense: Floats
    sparse_edges: Rows
    dense_edges: Rows

    def __len__(self) -> int:
        return len(self.dense)

    @property
    def n_blocks(self) -> int:
        return len(self.sparse_edges) + len(self.dense_edges) - 2

    @lazy
    def has_content(self) -> Mask:
        return (self.sparse.lengths > 0) | self.dense.any(axis=1)

    def take(self, rows: Rows | slice) -> Features:
        return Features(
            self.sparse.take(rows), self.dense[rows], self.sparse_edges, self.dense_edges
        )

    @classmethod
    def stack(cls, pieces: Sequence[Features]) -> Features:
        if len(pieces) == 1:
            return pieces[0]
        sparse = SparseRows.stack([piece.sparse for piece in pieces])
        dense = np.concatenate([piece.dense for piece in pieces])
        return cls(sparse, dense, pieces[0].sparse_edges, pieces[0].dense_edges)

    def block_shares(self, rows: Rows) -> Floats:
        """Each block's share of these items' content; zero where an item lacks the block."""
        shares = np.empty((len(rows), self.n_blocks), np.float32)
        _block_shares(self, rows, shares)
        return shares

    def block_products(self, items: Features, rows: Rows) -> Floats:
        """Each block's share of the cosine of item i with `items[rows[i, j]]`, as (i, j, block).

        Sparse blocks come first. A negative row gives zeros.
        """
        products = np.zeros((rows.size, self.n_blocks), np.float32)
        spread = zero_floats(self.sparse_edges.item(-1))
        _block_products(self, items, np.ascontiguousarray(rows, np.int32), spread, products)
        return products.reshape(*rows.shape, self.n_blocks)


@helper
def fill_shares(items: Any, row: Any, shares: Any) -> None:
    sparse, edges, block = items.sparse, items.dense_edges, 0
    for each in range(len(shares)):
        shares[each] = 0
    for entry in range(sparse.indptr[row], sparse.indptr[row + 1]):
        while sparse.indices[entry] >= items.sparse_edges[block + 1]:
            block += 1
        shares[block] += sparse.data[entry] * sparse.data[entry]
    for block in range(len(edges) - 1):
        share = np.float32(0)
        for axis in range(np.uint64(edges[block]), np.uint64(edges[block + 1])):
            share += items.dense[row, axis] * items.dense[row, axis]
        shares[len(items.sparse_edges) - 1 + block] = share


@compiled
def _block_shares(items: Features, rows: Offsets, shares: OutMatrix) -> None:
    for place in range(len(rows)):
        fill_shares(items, rows[place], shares[place])


@compiled
def _block_products(
    queries: Features, items: Features, rows: IndexMatrix, spread: OutVector, products: OutMatrix
) -> None:
    own, others, edges = queries.sparse, items.sparse, items.sparse_edges
    indptr, terms, weights, axes = others.indptr, others.indices, others.data, items.dense_edges
    for query in range(len(rows)):
        for entry in range(own.indptr[query], own.indptr[query + 1]):
            spread[own.indices[entry]] = own.data[entry]
        for place in range(rows.shape[1]):
            prefetch(indptr, np.int64(rows[query, place]))
        for place in range(rows.shape[1]):
            item, pair = rows[query, place], query * rows.shape[1] + place
            later = rows[query, place + AHEAD] if place + AHEAD < rows.shape[1] else -1
            if later >= 0:
                for held in range(indptr[later], indptr[later + 1], 16):
                    prefetch(terms, held)
                    prefetch(weights, held)
            if item < 0:
                continue
            start = indptr[item]
            for block in range(len(edges) - 1):
                stop = start + first_at_least(terms[start : indptr[item + 1]], edges[block + 1])
                product = np.float32(0)
                for held in range(np.uint64(start), np.uint64(stop)):
                    product += spread[np.uint32(terms[held])] * weights[held]
                products[pair, block], start = product, stop
            for block in range(len(axes) - 1):
                product = np.float32(0)
                for axis in range(np.uint64(axes[block]), np.uint64(axes[block + 1])):
                    product += queries.dense[query, axis] * items.dense[item, axis]
                products[pair, len(edges) - 1 + block] = product
        for entry in range(own.indptr[query], own.indptr[query + 1]):
            spread[own.indices[entry]] = 0
