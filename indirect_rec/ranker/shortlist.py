"""Joining the sources of candidates into one shortlist for each visit."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from indirect_rec.arrays import Mask, Rows
from indirect_rec.numerics.kernels import IndexMatrix, Indices, Offsets, OutIndexMatrix, compiled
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
    return np.concatenate(pieces)


def shortlisted(common: Rows, own: list[Rows], blocked: SparseRows) -> Rows:
    """Each visit's distinct items that aren't blocked, ascending, and then -1."""
    joined = np.empty((len(blocked), len(common) + sum(each.shape[1] for each in own)), np.int32)
    joined[:, : len(common)] = common
    np.concatenate(own, axis=1, out=joined[:, len(common) :], casting="same_kind")
    joined.sort(axis=1)
    lists = np.full_like(joined, -1)
    return lists[:, : _keep_distinct(joined, blocked.indptr, blocked.indices, lists)]


@compiled
def _keep_distinct(
    joined: IndexMatrix, indptr: Offsets, blocked: Indices, lists: OutIndexMatrix
) -> int:
    widest, is_blocked = 0, np.zeros(joined.shape[1], np.bool_)
    for visit in range(len(joined)):
        is_blocked[:] = False
        for item in blocked[indptr[visit] : indptr[visit + 1]]:
            first = np.searchsorted(joined[visit], item)
            if first < joined.shape[1] and joined[visit, first] == item:
                is_blocked[first] = True
        size, previous = 0, -1
        for column in range(joined.shape[1]):
            if joined[visit, column] != previous and not is_blocked[column]:
                lists[visit, size] = joined[visit, column]
                size += 1
            previous = joined[visit, column]
        widest = max(widest, size)
    return widest
