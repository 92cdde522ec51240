"""Joining the sources of candidates into one shortlist for each visit."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from indirect_rec.arrays import Mask, Rows
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Offsets,
    OutIndexMatrix,
    OutIndices,
    compiled,
    helper,
)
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
    """Each visit's distinct items that aren't blocked, ascending, and then -1."""
    joined = np.concatenate(own, axis=1, dtype=np.int32, casting="same_kind")
    lists = np.full((len(joined), len(common) + joined.shape[1] + 1), -1, np.int32)
    held = zero_integers(n_items)[:n_items]
    widest = _join_each(common, joined, blocked.indptr, blocked.indices, held, lists)
    return np.sort(lists[:, :widest].view(np.uint32)).view(np.int32)


@helper
def join(common: Any, own: Any, blocked: Any, is_held: Any, items: Any) -> Any:
    """Write one shortlist, and return its length. `is_held` has a zero for each item."""
    size = 0
    for item in blocked:
        is_held[item] = 1
    for place in range(len(common) + len(own)):
        item = common[place] if place < len(common) else own[place - len(common)]
        if 0 <= item < len(is_held):
            items[size] = item
            size, is_held[np.uint32(item)] = size + 1 - is_held[np.uint32(item)], 1
    for item in blocked:
        is_held[item] = 0
    for place in range(size):
        is_held[np.uint32(items[place])] = 0
    return size


@compiled
def _join_each(
    common: Indices,
    own: IndexMatrix,
    indptr: Offsets,
    blocked: Indices,
    is_held: OutIndices,
    lists: OutIndexMatrix,
) -> int:
    widest = 0
    for visit in range(len(own)):
        closed = blocked[indptr[visit] : indptr[visit + 1]]
        size = join(common, own[visit], closed, is_held, lists[visit])
        lists[visit, size], widest = -1, max(widest, size)
    return widest
