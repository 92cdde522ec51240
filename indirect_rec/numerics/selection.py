"""The best few of many scored rows, for use in kernels.

A score and its row are packed into one integer *entry*, so that the larger entry is the better, and
lower rows win ties. Entries pile up in a buffer that is pruned whenever it is full. Unlike a heap,
that takes almost no branches that a processor could mispredict.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.numerics.kernels import helper
from indirect_rec.numerics.lanes import bits_of, float_of

_LOW_BITS = (1 << 31) - 1
# Up to this many entries, an insertion sort is quicker than partitioning.
_FEW = 8


@helper
def entry_of(score: Any, row: Any) -> Any:
    bits = np.int64(bits_of(score))
    return (bits ^ (bits >> 31 & _LOW_BITS)) << 32 | _LOW_BITS - row


@helper
def score_of(entry: Any) -> Any:
    return float_of(entry >> 32 ^ (entry >> 63 & _LOW_BITS))


@helper
def row_of(entry: Any) -> Any:
    return _LOW_BITS - (entry & _LOW_BITS)


@helper
def pruned(entries: Any, size: Any, n: Any) -> Any:
    """Move the best `n` of the first `size` entries to the front, and return their least score."""
    low, high = np.int64(0), np.int64(size)
    while high - low > 1:
        middle = _partitioned(entries, low, high)
        if middle < n - 1:
            low = middle + 1
        else:
            low, high = (middle, middle) if middle == n - 1 else (low, middle)
    return score_of(entries[n - 1])


@helper
def sort_best(entries: Any, size: Any, n: Any) -> Any:
    """Put the best `n` of the first `size` entries in order, and return how many there are."""
    if size > n > 0:
        pruned(entries, size, n)
    size, low = min(size, n), np.int64(0)
    # Quicksort. The ends that are still to come shrink, on average, by half each time.
    ends, depth = np.empty(size // _FEW + 64, np.int64), 1
    ends[0] = size
    while depth:
        if ends[depth - 1] - low > _FEW and depth < len(ends):
            ends[depth] = _partitioned(entries, low, ends[depth - 1])
            depth += 1
            continue
        for last in range(low + 1, ends[depth - 1]):
            entry, place = entries[last], last
            while place > low and entries[place - 1] < entry:
                entries[place] = entries[place - 1]
                place -= 1
            entries[place] = entry
        low, depth = ends[depth - 1] + 1, depth - 1
    return size


@helper
def _partitioned(entries: Any, low: Any, high: Any) -> Any:
    """Put one entry in its final place, with the larger ones before it, and return that place."""
    # The place of the pivot is scattered, so that no ordinary order of entries is a worst case.
    last, chosen = (
        np.uint64(high - 1),
        np.uint64(low + (high - low) * (high * 40503 & 63 | 16) // 96),
    )
    pivot, larger = entries[chosen], np.uint64(low)
    entries[chosen] = entries[last]
    for place in range(np.uint64(low), last):
        entry = entries[place]
        entries[place], entries[larger] = entries[larger], entry
        larger += np.uint64(entry > pivot)
    entries[last], entries[larger] = entries[larger], pivot
    return np.int64(larger)
