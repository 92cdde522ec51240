"""The loops that count pairs of items in histories, and read those counts for a visit."""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Offsets,
    OutCube,
    OutIndexMatrix,
    OutIndices,
    OutMatrix,
    OutOffsets,
    OutVector,
    Vector,
    compiled,
    helper,
    replace_worst,
)
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.contract import Choices, Shortlists, Visits
from indirect_rec.ranker.signals.fading import newest_weight

# An item keeps its strongest partners, which bounds the memory and the time of a list. A large
# catalogue keeps fewer for each, to stay within this many in all.
MAX_PARTNERS, MIN_PARTNERS, MAX_COUNTS = 192, 16, 1 << 24
# A like that has faded to this share of the latest can't change a list.
NEGLIGIBLE = 0.01


def count_pairs(
    choices: Choices, weights: Floats, back: int, ahead: int, earlier: SparseRows, n_items: int
) -> tuple[SparseRows, Floats]:
    """Add pairs to the `earlier` rows of `choices.items`, and say how much each row gained.

    A pair has the weight of its later entry. A row that gained nothing comes back empty.
    """
    histories, n_rows = choices.histories, len(choices.items)
    entries = np.arange(len(choices.slots) + 1)
    by_item = SparseRows(entries, choices.slots, weights.astype(np.float32)).transposed(n_rows)
    kept = int(np.clip(MAX_COUNTS // n_items, MIN_PARTNERS, MAX_PARTNERS))
    room = np.minimum(earlier.lengths + by_item.lengths * (back + ahead), kept).sum()
    indptr, added = np.zeros(n_rows + 1, np.int64), np.zeros(n_rows, np.float32)
    indices, data = np.empty(room, np.int32), np.empty(room, np.float32)
    _count(
        histories.indptr, histories.indices, histories.owners.astype(np.int32),
        weights.astype(np.float32), by_item.indptr, by_item.indices, back, ahead,
        *earlier.arrays, kept, np.zeros(n_items, np.float32), indptr, indices, data, added,
    )  # fmt: skip
    return SparseRows(indptr, indices[: indptr[-1]], data[: indptr[-1]]), added


def best_partners(
    visits: Visits, rows: SparseRows, scales: Floats, fade: float, n_items: int, n: int
) -> Rows:
    """For each visit, the `n` items that its history points to most, outside that history."""
    best, items = np.zeros((len(visits), n), np.float32), np.full((len(visits), n), -1, np.int32)
    history = visits.histories.indptr, visits.slots, visits.items
    _best(*history, *rows.arrays, scales, fade, np.zeros(n_items, np.float32), best, items)
    return items


def partner_shares(
    visits: Visits, rows: SparseRows, scales: Floats, fades: Floats, n_items: int, lists: Shortlists
) -> Floats:
    """Fades by visits by columns: the item's mean share among the partners of the history."""
    shares = np.empty((len(fades), *lists.slots.shape), np.float32)
    history, sums = (visits.histories.indptr, visits.slots), np.zeros(n_items, np.float32)
    _shares(*history, *rows.arrays, scales, fades, sums, lists.items, lists.slots, shares)
    return shares


@compiled
def _count(
    indptr: Offsets,
    items: Indices,
    owners: Indices,
    weights: Vector,
    entry_indptr: Offsets,
    entries: Indices,
    back: int,
    ahead: int,
    old_indptr: Offsets,
    old_partners: Indices,
    old_counts: Vector,
    kept: int,
    sums: OutVector,
    new_indptr: OutOffsets,
    partners: OutIndices,
    counts: OutVector,
    added: OutVector,
) -> None:
    touched, size = np.empty(len(sums) + 1, np.int32), 0
    best, chosen = np.empty((1, kept), np.float32), np.empty((1, kept), np.int32)
    for row in range(len(added)):
        n_touched, total = 0, np.float32(0)
        for entry in entries[entry_indptr[row] : entry_indptr[row + 1]]:
            first, last = indptr[owners[entry]], indptr[owners[entry] + 1] - 1
            for other in range(max(entry - back, first), min(entry + ahead, last) + 1):
                weight, partner = weights[max(entry, other)], np.uint32(items[other])
                if other != entry and weight > 0:
                    touched[n_touched] = partner
                    n_touched += sums[partner] == 0
                    sums[partner] += weight
                    total += weight
        if n_touched:
            for old in range(old_indptr[row], old_indptr[row + 1]):
                partner = np.uint32(old_partners[old])
                touched[n_touched] = partner
                n_touched += sums[partner] == 0 and old_counts[old] > 0
                sums[partner] += old_counts[old]
            width = min(n_touched, kept)
            best[0, :width], chosen[0, :width] = 0, -1
            for partner in touched[:n_touched]:
                if sums[partner] > best[0, 0]:
                    replace_worst(best, chosen, 0, width, sums[partner], partner)
                sums[partner] = 0
            for place in range(width):
                partners[size + place], counts[size + place] = chosen[0, place], best[0, place]
            size += width
        new_indptr[row + 1], added[row] = size, total


@helper
def _add_history(
    history: Any, indptr: Any, partners: Any, counts: Any, scales: Any, fade: Any, sums: Any
) -> Any:
    """Add the rows of a history, latest first, to `sums`, and return the part of it that counted."""
    weight = newest_weight(fade, len(history))
    least, used = NEGLIGIBLE * weight, 0
    while used < len(history) and weight >= least:
        row = history[len(history) - 1 - used]
        scale = weight * scales[row]
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            sums[np.uint32(partners[entry])] += scale * counts[entry]
        weight, used = weight * np.float32(fade), used + 1
    return history[len(history) - used :]


@compiled
def _best(
    history_indptr: Offsets,
    liked: Indices,
    liked_items: Indices,
    indptr: Offsets,
    partners: Indices,
    counts: Vector,
    scales: Vector,
    fade: float,
    sums: OutVector,
    best: OutMatrix,
    items: OutIndexMatrix,
) -> None:
    for visit in range(len(best)):
        history = liked[history_indptr[visit] : history_indptr[visit + 1]]
        used = _add_history(history, indptr, partners, counts, scales, fade, sums)
        for row in history:
            sums[liked_items[row]] = 0
        for row in used:
            for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                partner = np.uint32(partners[entry])
                if sums[partner] > best[visit, 0]:
                    replace_worst(best, items, visit, best.shape[1], sums[partner], partners[entry])
                sums[partner] = 0


@compiled
def _shares(
    history_indptr: Offsets,
    liked: Indices,
    indptr: Offsets,
    partners: Indices,
    counts: Vector,
    scales: Vector,
    fades: Vector,
    sums: OutVector,
    items: Indices,
    slots: IndexMatrix,
    shares: OutCube,
) -> None:
    """`sums` is cleared only where it is about to be read."""
    for visit in range(len(slots)):
        history = liked[history_indptr[visit] : history_indptr[visit + 1]]
        for which in range(len(fades)):
            for slot in slots[visit]:
                sums[items[slot]] = 0
            _add_history(history, indptr, partners, counts, scales, fades[which], sums)
            for column in range(slots.shape[1]):
                shares[which, visit, column] = sums[items[slots[visit, column]]]
