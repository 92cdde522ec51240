"""The loops that count pairs of items in histories."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import (
    Flags,
    Indices,
    Offsets,
    OutVector,
    Times,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.contract import Choices

# An item keeps its strongest partners, which bounds the memory and the time of a list. A large
# catalogue keeps fewer for each, to stay within this many in all.
MAX_PARTNERS, MIN_PARTNERS, MAX_COUNTS = 192, 16, 1 << 24


class Pairs(NamedTuple):
    """Entries of histories, each paired with those from `back` before it to `ahead` after it."""

    histories: SparseRows  # their data are weights; a pair has that of its later entry
    owners: Rows
    starts: Rows  # for each item that has pairs, where its `entries` start
    entries: Rows
    back: int
    ahead: int


def pairs_to_count(choices: Choices, weights: Floats, back: int, ahead: int) -> tuple[Rows, Pairs]:
    """The items that have a pair with a fresh entry, and those pairs."""
    histories = choices.histories.with_data(weights)
    slots, owners, starts, entries = _group(
        histories.indptr, choices.slots, choices.is_fresh, len(choices.items), back, ahead
    )
    return choices.items[slots], Pairs(histories, owners, starts, entries, back, ahead)


def count_pairs(
    pairs: Pairs, earlier: SparseRows, kept: Floats, n_items: int
) -> tuple[SparseRows, Floats]:
    """Add pairs to the `kept` share of their items' `earlier` rows, and say what each gained."""
    most = min(max(MAX_COUNTS // n_items, MIN_PARTNERS), MAX_PARTNERS)
    sums = np.zeros(n_items, np.float32)
    histories, owners, starts, entries, back, ahead = pairs
    indptr, partners, counts, added = _count(
        *histories.arrays, owners, starts, entries, back, ahead, *earlier.arrays, kept, most, sums
    )
    return SparseRows(indptr, partners, counts), added


@compiled
def _group(
    indptr: Offsets, slots: Indices, is_fresh: Flags, n_slots: int, back: int, ahead: int
) -> tuple[Rows, Rows, Rows, Rows]:
    """A counting sort, by item, of the entries that are near a fresh one."""
    owners, counts = np.full(len(slots), -1, np.int32), np.zeros(n_slots, np.int64)
    for user in range(len(indptr) - 1):
        first, last = indptr[user], indptr[user + 1] - 1
        for entry in range(first, last + 1):
            has_later = entry < last and is_fresh[min(entry + ahead, last)]
            if has_later or (back > 0 and entry > first and is_fresh[entry]):
                owners[entry] = user
                counts[slots[entry]] += 1
    used, size = np.nonzero(counts)[0], 0
    starts = np.zeros(len(used) + 1, np.int64)
    for row, slot in enumerate(used):
        counts[slot], size = size, size + counts[slot]
        starts[row + 1] = size
    entries = np.empty(size, np.int32)
    for entry in range(len(slots)):
        if owners[entry] >= 0:
            entries[counts[slots[entry]]] = entry
            counts[slots[entry]] += 1
    return used, owners, starts, entries


@compiled
def _count(
    indptr: Offsets,
    items: Indices,
    weights: Vector,
    owners: Indices,
    starts: Offsets,
    entries: Indices,
    back: int,
    ahead: int,
    old_indptr: Offsets,
    old_partners: Indices,
    old_counts: Vector,
    kept: Times,
    most: int,
    sums: OutVector,
) -> tuple[Rows, Rows, Floats, Floats]:
    room = min(len(old_partners) + len(entries) * (back + ahead), most * len(kept))
    partners, counts = np.empty(room, np.int32), np.empty(room, np.float32)
    new_indptr, added = np.zeros(len(kept) + 1, np.int64), np.zeros(len(kept))
    touched, strengths, size = np.empty(len(sums) + 1, np.int32), np.empty_like(sums), 0
    for row in range(len(kept)):
        n_touched = 0
        for old in range(np.uint64(old_indptr[row]), np.uint64(old_indptr[row + 1])):
            count = np.float32(kept[row]) * old_counts[old]
            touched[n_touched], sums[np.uint32(old_partners[old])] = old_partners[old], count
            n_touched += count > 0
        for entry in entries[starts[row] : starts[row + 1]]:
            first, last = indptr[owners[entry]], indptr[owners[entry] + 1] - 1
            total = np.float32(0)
            for other in range(max(entry - back, first), min(entry + ahead, last) + 1):
                weight, partner = weights[np.uint64(max(entry, other))], np.uint32(items[other])
                if other != entry and weight > 0:
                    touched[n_touched] = partner
                    n_touched += sums[partner] == 0
                    sums[partner] += weight
                    total += weight
            added[row] += total
        for place in range(n_touched):
            strengths[place], sums[touched[place]] = sums[touched[place]], 0
        floor, stop = _nth_largest(strengths[:n_touched], most + 1), size + most
        for is_tie in (False, True):  # Those at the floor take what room is left.
            for place in range(n_touched):
                if size < stop and (
                    strengths[place] == floor if is_tie else strengths[place] > floor
                ):
                    partners[size], counts[size] = touched[place], strengths[place]
                    size += 1
        new_indptr[row + 1] = size
    return new_indptr, partners[:size], counts[:size], added


@helper
def _nth_largest(values: Any, n: int) -> Any:
    """Of positive values, or zero if there are fewer. It bisects their bits, with no branches."""
    bits, found = values.view(np.int32), np.zeros(1, np.int32)
    for place in range(30 if len(values) >= n else -1, -1, -1):
        trial, reached = np.int32(found[0] | 1 << place), np.int32(0)
        for entry in range(len(bits)):
            reached = np.int32(reached + (bits[entry] >= trial))
        found[0] = trial if reached >= n else found[0]
    return found.view(np.float32)[0]
