"""The loops that read counts of pairs for a visit: which items does its history point to?"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.elementary import exp, take_logs
from indirect_rec.numerics.kernels import (
    Doubles,
    Indices,
    Matrix,
    Offsets,
    OutCube,
    OutIndices,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.patched import Patched, cells, entries, patched
from indirect_rec.numerics.selection import entry_of, pruned, row_of
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.ranker.contract import Shortlists, Visits, history_of
from indirect_rec.ranker.signals.fading import newest_weight

# An item's counts are shares of their total plus this, so that one pair alone says little.
PRIOR_PAIRS = 2.0
# Added before a logarithm: a share that chance gives in a catalogue of ordinary size.
FLOOR = 1e-3
# A like that has faded to this share of the latest can't change a list.
NEGLIGIBLE = 0.01
_NEXT = np.uint64(1)  # An index that stays unsigned is not checked for its sign.


@struct(rate=float, fades=Vector, partners=patched(SparseRows), totals=patched(Doubles))
@dataclass(eq=False, repr=False)
class PartnerTables:
    rate: float
    fades: Floats  # one or two, the slowest first
    partners: Patched
    totals: Patched


@compiled
def reached(
    tables: PartnerTables, visits: Visits, n: int, sums: OutVector
) -> tuple[Rows, Rows, Rows, Floats]:
    """The `n` items outside each history that it points to most, and then all that it points to.

    Those are sparse rows, whose data are an item's mean share among the history's partners, for
    each fade. `sums` has two cells for each item.
    """
    fades, n_visits, room, size = tables.fades, len(visits.now), 1, np.uint64(0)
    for visit in range(n_visits):
        own = 0
        for item in history_of(visits, visit)[0]:
            own += len(entries(tables.partners, item)[0])
        room += min(own, len(sums) // 2)
    items, shares = np.empty(room, np.int32), np.empty((room, 2), np.float32)
    indptr, best = np.zeros(n_visits + 1, np.int64), np.full((n_visits, n), -1, np.int32)
    found = np.empty(3 * n, np.int64)
    for visit in range(n_visits):
        history, start = history_of(visits, visit)[0], size
        slow, fast = newest_weight(fades[0], len(history)), newest_weight(fades[-1], len(history))
        least_slow, least_fast = NEGLIGIBLE * slow, NEGLIGIBLE * fast
        for item in history[::-1]:
            if slow < least_slow:
                break
            (partners, counts), stamp = entries(tables.partners, item), cells(tables.totals, item)
            kept = exp(tables.rate * (stamp[0] - visits.clock.latest))
            scale = np.float32(kept / (kept * stamp[1] + PRIOR_PAIRS))
            first, second = slow * scale, fast * scale * np.float32(fast >= least_fast)
            for entry in range(len(partners)):
                cell, items[size] = np.uint64(2 * partners[entry]), partners[entry]
                before, added = sums[cell], first * counts[entry]
                size += np.uint64((before == 0) & (added > 0))
                sums[cell] = before + added
                sums[cell + _NEXT] += second * counts[entry] * np.float32(added > 0)
            slow, fast = slow * fades[0], fast * fades[-1]

        for item in history:  # Their sign marks them, for the moment.
            sums[2 * item] = -abs(sums[2 * item])
        n_found, floor = 0, np.float32(0)
        for entry in range(start, size):
            cell = np.uint64(2 * items[entry])
            share, shares[entry, 1] = sums[cell], sums[cell + _NEXT]
            shares[entry, 0], sums[cell], sums[cell + _NEXT] = abs(share), 0, 0
            if share > floor:
                found[n_found], n_found = entry_of(share, items[entry]), n_found + 1
                if n_found == len(found):
                    n_found, floor = n, pruned(found, n_found, n)
        for item in history:
            sums[2 * item] = 0
        if n_found > n:
            pruned(found, n_found, n)
        for place in range(min(n_found, n)):
            best[visit, place] = row_of(found[place])
        indptr[visit + 1] = size
    return best, indptr, items, shares


@compiled
def fill_shares(
    indptr: Offsets,
    items: Indices,
    shares: Matrix,
    shortlists: Shortlists,
    entry_of_item: OutIndices,
    inputs: OutCube,
) -> None:
    """The logarithm of each listed item's share, for each fade."""
    listed, slots = shortlists.items, shortlists.slots
    for visit in range(len(slots)):
        # An earlier visit's entries needn't be cleared, since they are all below this one's.
        for entry in range(np.uint64(indptr[visit]), np.uint64(indptr[visit + 1])):
            entry_of_item[np.uint32(items[entry])] = entry + _NEXT
        for column in range(slots.shape[1]):
            entry = entry_of_item[np.uint32(listed[np.uint32(slots[visit, column])])] - 1
            is_reached = entry >= indptr[visit]
            for which in range(len(inputs)):
                share = shares[np.uint64(entry * is_reached), which]
                inputs[which, visit, column] = share if is_reached else np.float32(0)
    for entry in range(np.uint64(indptr[len(slots)])):
        entry_of_item[np.uint32(items[entry])] = 0
    take_logs(inputs, FLOOR)
