"""Encoded content: one row of length one per item, so that a dot product is a cosine."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    OutMatrix,
    Vector,
    compiled,
)
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part


@part("features")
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
        shares, edges = np.zeros((len(rows), self.n_blocks), np.float32), self.sparse_edges
        _block_shares(*self.sparse.arrays, self.dense, edges, self.dense_edges, rows, shares)
        return shares

    def block_products(self, items: Features, rows: Rows) -> Floats:
        """Each block's share of the cosine of item i with `items[rows[i, j]]`, as (i, j, block).

        Sparse blocks come first. A negative row gives zeros.
        """
        products = np.zeros((rows.size, self.n_blocks), np.float32)
        _block_products(
            *self.sparse.arrays,
            self.dense,
            *items.sparse.arrays,
            items.dense,
            self.sparse_edges,
            self.dense_edges,
            np.ascontiguousarray(rows, np.int32),
            products,
        )
        return products.reshape(*rows.shape, self.n_blocks)


@compiled
def _block_shares(
    indptr: Offsets,
    indices: Indices,
    data: Vector,
    dense: Matrix,
    sparse_edges: Offsets,
    dense_edges: Offsets,
    rows: Offsets,
    shares: OutMatrix,
) -> None:
    for place, row in enumerate(rows):
        block = 0
        for entry in range(indptr[row], indptr[row + 1]):
            while indices[entry] >= sparse_edges[block + 1]:
                block += 1
            shares[place, block] += data[entry] ** 2
        for block in range(len(dense_edges) - 1):
            for axis in range(dense_edges[block], dense_edges[block + 1]):
                shares[place, len(sparse_edges) - 1 + block] += dense[row, axis] ** 2


@compiled
def _block_products(
    indptr: Offsets,
    indices: Indices,
    data: Vector,
    dense: Matrix,
    item_indptr: Offsets,
    item_indices: Indices,
    item_data: Vector,
    item_dense: Matrix,
    sparse_edges: Offsets,
    dense_edges: Offsets,
    rows: IndexMatrix,
    products: OutMatrix,
) -> None:
    size = 1024
    for query in range(len(rows)):
        while size < 32 * (indptr[query + 1] - indptr[query]):
            size *= 2
    # A hash table of the query's terms, kept nearly empty so that a miss is one look.
    terms, weights = np.full(size, -1, np.int32), np.zeros(size, np.float32)
    blocks, last = np.zeros(size, np.int32), np.uint32(size - 1)
    for query in range(len(rows)):
        terms[:], block = -1, 0
        for entry in range(indptr[query], indptr[query + 1]):
            while indices[entry] >= sparse_edges[block + 1]:
                block += 1
            slot = np.uint32(indices[entry]) & last
            while terms[slot] >= 0:
                slot = (slot + np.uint32(1)) & last
            terms[slot], weights[slot], blocks[slot] = indices[entry], data[entry], block
        for place in range(rows.shape[1]):
            item, pair = rows[query, place], query * rows.shape[1] + place
            if item < 0:
                continue
            for held in range(np.uint64(item_indptr[item]), np.uint64(item_indptr[item + 1])):
                slot = np.uint32(item_indices[held]) & last
                while terms[slot] >= 0:
                    if terms[slot] == item_indices[held]:
                        products[pair, blocks[slot]] += weights[slot] * item_data[held]
                        break
                    slot = (slot + np.uint32(1)) & last
            for block in range(len(dense_edges) - 1):
                product = np.float32(0)
                for axis in range(np.uint64(dense_edges[block]), np.uint64(dense_edges[block + 1])):
                    product += dense[query, axis] * item_dense[item, axis]
                products[pair, len(sparse_edges) - 1 + block] = product
