"""Going between the catalogue's places, which a write can move, and the ranker's numbers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Keys, Mask, Places, Rows
from indirect_rec.caching import derived
from indirect_rec.catalogue.catalogue import LIVE, REPLACED, Catalogue
from indirect_rec.catalogue.entries import Segment
from indirect_rec.lists.filters import Filter
from indirect_rec.numerics.kernels import (
    Bytes,
    Flags,
    Indices,
    OutIndices,
    OutMask,
    Times,
    compiled,
)
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.numbering import Numbering

_EVERY_ROW = np.zeros(0, bool)


class _Numbers(NamedTuple):
    """Those of a segment's items. Empty for the first segment, where a row is its own number."""

    by_row: Rows
    ascending: Rows
    rows: Rows  # of the ascending numbers

    @classmethod
    def of(cls, segment: Segment, numbering: Numbering) -> _Numbers:
        numbers = numbering.numbers(segment.ids.ids)
        rows = numbers.argsort().astype(np.int32)
        return cls(numbers, numbers[rows], rows)


@dataclass(eq=False, repr=False)
class NumberedCatalogue:
    """It holds the catalogue's fields and not the catalogue, which keeps it in turn."""

    segments: tuple[Segment, ...]
    status: tuple[Rows, ...]
    starts: list[int]
    each: list[_Numbers]
    later: Rows  # the numbers of all places past the first segment, and then -1

    @classmethod
    def of(cls, catalogue: Catalogue, numbering: Numbering) -> NumberedCatalogue:
        nothing = np.zeros(0, np.int32)
        each = [_Numbers(nothing, nothing, nothing)]
        each += [derived(segment, _Numbers.of, numbering) for segment in catalogue.segments[1:]]
        later = np.concatenate([*(numbers.by_row for numbers in each), np.array([-1], np.int32)])
        return cls(catalogue.segments, catalogue.status, catalogue.starts, each, later)

    def numbers(self, places: Places | Keys) -> Rows:
        """The numbers of places or of keys, in the same shape. -1 stays as it is."""
        beyond = places - self.starts[1]
        numbers = np.where(beyond < 0, places, self.later.take(beyond, mode="clip"))
        return numbers.astype(np.int32, copy=False)

    def rows(self, keys: SparseRows) -> SparseRows:
        return SparseRows(keys.indptr, self.numbers(keys.indices), keys.data)

    def find(
        self, numbers: Rows, now: float, where: Filter | None, excluded: Keys, only_new: bool
    ) -> tuple[Places, Mask]:
        """Each item's place, or -1 if it is forgotten, and whether it is open to everyone."""
        places, is_open = np.full(len(numbers), -1, np.int32), np.zeros(len(numbers), bool)
        for segment, status, start, own in zip(
            self.segments, self.status, self.starts, self.each, strict=False
        ):
            allowed = _EVERY_ROW if where is None else where.select(segment).is_allowed
            facts = status, segment.entries.expires, allowed
            _find(numbers, own.ascending, own.rows, *facts, start, now, places, is_open)
        if len(excluded):
            is_open &= ~np.isin(numbers, self.numbers(excluded))
        if only_new:
            is_open &= numbers >= self.starts[1]
        return places, is_open


@compiled
def _find(
    numbers: Indices,
    ascending: Indices,
    rows: Indices,
    status: Bytes,
    expires: Times,
    allowed: Flags,
    start: int,
    now: float,
    places: OutIndices,
    is_open: OutMask,
) -> None:
    for asked in range(len(numbers)):
        row = numbers[asked]
        if start:
            found = np.searchsorted(ascending, row)
            row = rows[found] if found < len(rows) and ascending[found] == row else len(status)
        if row < len(status) and status[row] != REPLACED:
            places[asked] = start + row
            is_live = status[row] == LIVE and expires[row] > now
            is_open[asked] = is_live and (not len(allowed) or allowed[row])
