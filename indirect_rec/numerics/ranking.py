"""The best entries of a matrix, and how good a ranked list is."""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import (
    Matrix,
    OutIndexMatrix,
    OutMatrix,
    compiled,
    helper,
    replace_worst,
    sort_heaps,
)

LEVELS = 1024  # of the histogram in `likely_floor`


def top_n(
    scores: Floats, n: int, *, floor: float = -np.inf, padding: int = -1
) -> tuple[Rows, Floats]:
    """The columns and values of each row's `n` largest entries above `floor`, largest first.

    Ties go to the lower column. A row with too few ends in `padding`, with the value `floor`.

    >>> top_n(np.array([[0.5, 2.0, -np.inf]]), 3)[0].tolist()
    [[1, 0, -1]]
    """
    columns = np.full((len(scores), n), padding, np.int32)
    values = np.full(columns.shape, floor, np.float32)
    if n:
        _select(np.ascontiguousarray(scores, np.float32), values, columns)
        sort_heaps(values, columns)
    return columns, values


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


@helper
def likely_floor(scores: Any, k: int, counts: Any) -> Any:
    """A score from 0 to 1 that at least k entries reach, or else zero; read off a histogram."""
    counts[:] = 0
    # In a long row a part holds enough entries; any k of them bound the k-th largest.
    for score in scores[: max(32 * k, len(scores) // 8)]:
        if score > 0:
            counts[np.uint32(min(score, np.float32(1)) * np.float32(LEVELS))] += 1
    level, reached = LEVELS + 1, 0
    while level > 0 and reached < k:
        level -= 1
        reached += counts[level]
    return np.float32(level / LEVELS)


@compiled
def _select(scores: Matrix, best: OutMatrix, columns: OutIndexMatrix) -> None:
    k, counts = best.shape[1], np.empty(LEVELS + 1, np.int32)
    for row in range(len(scores)):
        floor = likely_floor(scores[row], k, counts)
        floor = floor if floor > 0 else np.float32(-np.inf)
        for column in range(scores.shape[1]):
            score = scores[row, column]
            if score >= floor and score > best[row, 0]:
                replace_worst(best, columns, row, k, score, column)
