"""Joining the sources of candidates into one shortlist for each visit."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from indirect_rec.arrays import Mask, Rows
from indirect_rec.numerics.kernels import IndexMatrix, Indices, Offsets, OutIndices, compiled
from indirect_rec.numerics.scratch import zero_integers
from indirect_rec.numerics.sparse import SparseRows

# How many items the score alone puts on a shortlist: of all items, and of the new ones besides.
BEST_BY_SCORE, BEST_NEW_BY_SCORE = 70, 20


def open_favourites(favourites: list[tuple[Rows, int]], is_open: Callable[[Rows], Mask]) -> Rows:
    """The first few open items of each list."""
    pieces, start = [np.zeros(0, np.int32)], 0
    passes = is_open(np.concatenate(pieces + [items for items, _ in favourites]))
    for items, wanted in favourites:
        pieces.append(items[passes[start : start + len(items)]][:wanted])
        start += len(items)
    return np.concatenate(pieces, dtype=np.int32, casting="same_kind")


def shortlisted(common: Rows, own: list[Rows], blocked: SparseRows, n_items: int) -> Rows:
    """Each visit's distinct items that aren't blocked, and then -1."""
    joined = np.concatenate(own, axis=1, dtype=np.int32, casting="same_kind")
    return _joined(common, joined, blocked.indptr, blocked.indices, n_items, zero_integers(n_items))


@compiled
def _joined(
    common: Indices,
    own: IndexMatrix,
    indptr: Offsets,
    blocked: Indices,
    n_items: int,
    is_held: OutIndices,
) -> Rows:
    lists, widest = np.full((len(own), len(common) + own.shape[1] + 1), -1, np.int32), 0
    for visit in range(len(own)):
        closed, size = blocked[indptr[visit] : indptr[visit + 1]], 0
        for item in closed:
            is_held[item] = 1
        for source in (common, own[visit]):
            for item in source:
                if 0 <= item < n_items:
                    lists[visit, size] = item
                    size, is_held[np.uint32(item)] = size + 1 - is_held[np.uint32(item)], 1
        for item in closed:
            is_held[item] = 0
        for column in range(size):
            is_held[np.uint32(lists[visit, column])] = 0
        lists[visit, size], widest = -1, max(widest, size)
    narrowed = np.empty((len(own), widest), np.int32)
    for visit in range(len(own)):
        for column in range(widest):
            narrowed[visit, column] = lists[visit, column]
    return narrowed
