"""Going between the catalogue's places, which a write can move, and the ranker's numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Keys, Places, Rows
from indirect_rec.caching import derived
from indirect_rec.catalogue.catalogue import REPLACED, Catalogue, located
from indirect_rec.catalogue.entries import Segment
from indirect_rec.catalogue.restrictions import Restrictions, open_key
from indirect_rec.numerics.kernels import (
    Indices,
    Offsets,
    OutIndices,
    compiled,
    helper,
)
from indirect_rec.numerics.ranks import rank_of, ranks_of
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


@struct(catalogue=Catalogue, later=tuple[_Numbers, ...], size=int)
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
        numbers = np.array(places, np.int32, order="C")
        _numbers(self, numbers.ravel(), numbers.ravel())
        return numbers

    def rows(self, keys: SparseRows) -> SparseRows:
        return SparseRows(keys.indptr, self.numbers(keys.indices), keys.data)

    def open_places(self, numbers: Rows, rules: Restrictions, now: float, only_new: bool) -> Places:
        """Each item's place, or -1 if it isn't open."""
        places = numbers.astype(np.int32)
        _open_places(self, rules, now, only_new, places)
        return places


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


@helper
def open_place(numbered: Any, rules: Any, now: Any, only_new: Any, item: Any) -> Any:
    """An item's place, or -1 if it isn't open."""
    catalogue, (number, row) = numbered.catalogue, entry_for(numbered, item)
    key = open_key(catalogue, rules, now, number, row) if row >= 0 else -1
    return catalogue.starts[number] + row if key >= catalogue.starts[1] * only_new else -1


@helper
def write_numbers(numbered: Any, places: Any, numbers: Any) -> Any:
    """`NumberedCatalogue.numbers` for a kernel. It returns the part of `numbers` that it set."""
    for asked in range(len(places)):
        number, row = located(numbered.catalogue, places[asked])
        numbers[asked] = numbered.later[number - 1].by_row[row] if number else row
    return numbers[: len(places)]


@compiled
def _numbers(numbered: NumberedCatalogue, places: Indices, numbers: OutIndices) -> None:
    write_numbers(numbered, places, numbers)


@compiled
def _open_places(
    numbered: NumberedCatalogue,
    rules: Restrictions,
    now: float,
    only_new: bool,
    numbers: OutIndices,
) -> None:
    for asked, item in enumerate(numbers):
        numbers[asked] = open_place(numbered, rules, now, only_new, item) if item >= 0 else -1
