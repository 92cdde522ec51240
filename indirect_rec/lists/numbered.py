"""Going between the catalogue's places, which a write can move, and the ranker's numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Keys, Places, Rows
from indirect_rec.caching import derived
from indirect_rec.catalogue.catalogue import REPLACED, Catalogue, located
from indirect_rec.catalogue.entries import Segment
from indirect_rec.catalogue.restrictions import Restrictions, open_key
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    OutIndices,
    compiled,
    helper,
)
from indirect_rec.numerics.ranks import rank_of, ranks_of
from indirect_rec.numerics.scratch import zero_integers
from indirect_rec.numerics.selection import entry_of, row_of, score_of, sort_best
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.ranker.numbering import Numbering


@struct(by_row=Indices, ranks=Offsets, rows=Indices)
@dataclass(eq=False, repr=False)
class _Numbers:
    """Those of a segment's items."""

    by_row: Rows
    ranks: Rows
    rows: Rows  # by rank

    @classmethod
    def of(cls, segment: Segment, numbering: Numbering) -> _Numbers:
        numbers = numbering.numbers(segment.ids.ids)
        rows = numbers.argsort().astype(np.int32)
        return cls(numbers, ranks_of(numbers[rows]), rows)


@struct(catalogue=Catalogue, later=tuple[_Numbers, ...])
@dataclass(eq=False, repr=False)
class NumberedCatalogue:
    catalogue: Catalogue  # a copy, so that the catalogue can keep this without a cycle
    later: tuple[_Numbers, ...]  # In the first segment, a row is its own number.
    size: int  # all numbers are below it

    @classmethod
    def of(cls, catalogue: Catalogue, numbering: Numbering) -> NumberedCatalogue:
        later = tuple(derived(each, _Numbers.of, numbering) for each in catalogue.segments[1:])
        return cls(Catalogue(catalogue.segments, catalogue.status), later, numbering.size)

    def numbers(self, places: Places | Keys) -> Rows:
        """The numbers of places or of keys, in the same shape. -1 stays as it is."""
        places = places.astype(np.int32, copy=False)
        return _numbers(self, places.ravel()).reshape(places.shape) if self.later else places

    def rows(self, keys: SparseRows) -> SparseRows:
        return SparseRows(keys.indptr, self.numbers(keys.indices), keys.data)

    def find(
        self, numbers: Rows, rules: Restrictions, now: float, only_new: bool = False
    ) -> tuple[Rows, Rows, Places]:
        """For a matrix of numbers, padded with -1: the distinct ones, each entry's slot among
        those, and their places, which are -1 for items that aren't open.
        """
        return _find(self, numbers, rules, now, only_new, zero_integers(self.size))

    def best(
        self, numbers: Rows, slots: Rows, places: Places, scores: Floats, n: int
    ) -> tuple[Places, Floats]:
        """The places and scores of the `n` best open items in each row. Lower numbers win ties."""
        return _best(self, numbers, slots, places, scores, n)


@helper
def entry_for(numbered: Any, item: Any) -> tuple[Any, Any]:
    """The segment and the row of an item's current entry. The row is -1 if it is forgotten."""
    status = numbered.catalogue.status
    if item < len(status[0]) and status[0][np.uint64(item)] != REPLACED:
        return 0, np.int64(item)
    for number in range(1, len(status)):
        own = numbered.later[number - 1]
        rank = rank_of(own.ranks, item)
        if rank >= 0 and status[number][own.rows[rank]] != REPLACED:
            return number, np.int64(own.rows[rank])
    return 0, -1


@compiled
def _numbers(numbered: NumberedCatalogue, places: Indices) -> Rows:
    numbers = np.empty(len(places), np.int32)
    for asked, place in enumerate(places):
        number, row = located(numbered.catalogue, place)
        numbers[asked] = numbered.later[number - 1].by_row[row] if number else place
    return numbers


@compiled
def _find(
    numbered: NumberedCatalogue,
    numbers: IndexMatrix,
    rules: Restrictions,
    now: float,
    only_new: bool,
    slot_after: OutIndices,
) -> tuple[Rows, Rows, Places]:
    items, places = np.empty(numbers.size + 1, np.int32), np.empty(numbers.size, np.int32)
    slots, size, catalogue = np.empty(numbers.shape, np.int32), 0, numbered.catalogue
    for entry in range(numbers.size):
        item = items[size] = max(numbers.flat[entry], 0)
        is_first = slot_after[np.uint32(item)] == 0
        size += is_first
        slot_after[np.uint32(item)] |= size * is_first
        slots.flat[entry] = slot_after[np.uint32(item)] - 1
    first_key = catalogue.starts[1] * only_new
    for slot in range(size):
        (number, row), slot_after[items[slot]] = entry_for(numbered, items[slot]), 0
        is_open = row >= 0 and open_key(catalogue, rules, now, number, row) >= first_key
        places[slot] = catalogue.starts[number] + row if is_open else -1
    return items[:size], slots, places[:size]


@compiled
def _best(
    numbered: NumberedCatalogue,
    numbers: IndexMatrix,
    slots: IndexMatrix,
    places: Indices,
    scores: Matrix,
    n: int,
) -> tuple[Places, Floats]:
    chosen, found = np.full((len(slots), n), -1, np.int32), np.empty(slots.shape[1] + 1, np.int64)
    best = np.full((len(slots), n), -np.inf, np.float32)
    for visit in range(len(slots)):
        size = 0
        for column in range(slots.shape[1]):
            item, score = numbers[visit, column], scores[visit, column]
            found[size] = entry_of(score, max(item, 0))
            size += (item >= 0) & (places[np.uint32(slots[visit, column])] >= 0) & (score > -np.inf)
        for rank in range(sort_best(found, size, n)):
            number, row = entry_for(numbered, row_of(found[rank]))
            chosen[visit, rank] = numbered.catalogue.starts[number] + row
            best[visit, rank] = score_of(found[rank])
    return chosen, best
