"""The best entries of a matrix, and how good a ranked list is."""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import Matrix, compiled, helper
from indirect_rec.numerics.lanes import LANES, above, load, lowest_bit
from indirect_rec.numerics.selection import entry_of, pruned, row_of, score_of, sort_best


def top_n(
    scores: Floats, n: int, *, floor: float = -np.inf, padding: int = -1
) -> tuple[Rows, Floats]:
    """The columns and values of each row's `n` largest entries above `floor`, largest first.

    Ties go to the lower column. A row with too few ends in `padding`, with the value `floor`.

    >>> top_n(np.array([[0.5, 2.0, -np.inf]]), 3)[0].tolist()
    [[1, 0, -1]]
    """
    return _top_n(np.ascontiguousarray(scores, np.float32), n, float(floor), padding)


def discount(ranks: Any) -> Floats:
    """What a hit at each rank is worth to the DCG. Ranks count from 0, and may be fractional."""
    return 1 / np.log2(ranks + 2)


def ideal_dcg(n_relevant: Rows, n: int) -> Floats:
    """The DCG of a list of `n` that starts with all the relevant items, of which there is one or
    more.
    """
    return discount(np.arange(n)).cumsum()[np.minimum(n_relevant, n) - 1]


def ndcg_of_hits(hits: Floats, n_relevant: Rows) -> Floats:
    """Each list's NDCG, given which of its entries are relevant and how many items are."""
    return hits @ discount(np.arange(hits.shape[1])) / ideal_dcg(n_relevant, hits.shape[1])


@compiled
def _top_n(scores: Matrix, n: int, floor: float, padding: int) -> tuple[Rows, Floats]:
    columns, values = np.empty((len(scores), n), np.int32), np.empty((len(scores), n), np.float32)
    for row in range(len(scores) if n else 0):
        entries, size = best_entries(scores[row], n, np.float32(floor))
        size = sort_best(entries, size, n)
        for slot in range(n):
            columns[row, slot] = row_of(entries[slot]) if slot < size else padding
            values[row, slot] = score_of(entries[slot]) if slot < size else np.float32(floor)
    return columns, values


@helper
def best_entries(scores: Any, n: Any, floor: Any) -> tuple[Any, Any]:
    """A buffer, and how many entries it holds. Among them are the best `n` above the floor."""
    # Of the maxima of some groups, the n-th is a floor that few scores besides the best reach.
    n_groups = (3 * n // LANES + 1) * LANES
    entries, maxima = np.empty(n_groups + LANES, np.int64), np.empty(n_groups, np.float32)
    if len(scores) >= 2 * n_groups:
        for group in range(n_groups):
            maxima[group] = floor
        for first in range(0, len(scores), n_groups):
            some = scores[first : first + n_groups]
            for group in range(len(some)):
                maxima[group] = some[group] if some[group] > maxima[group] else maxima[group]
        for group in range(n_groups):
            entries[group] = entry_of(maxima[group], np.int64(group))
        just_below = pruned(entries, n_groups, n)
        just_below -= np.float32(1e-6) * abs(just_below) + np.float32(1e-30)
        floor = just_below if just_below > floor else floor
    size: Any = np.int64(0)
    for first in range(0, len(scores), LANES):
        is_whole = first + LANES <= len(scores)
        better = above(load(scores, first), floor) if is_whole else (1 << len(scores) - first) - 1
        while better:
            column, better = first + lowest_bit(better), better & (better - 1)
            entries[size] = entry_of(scores[column], column)
            size += scores[column] > floor
        if size >= n_groups:
            floor, size = pruned(entries, size, n), n
    return entries, size
