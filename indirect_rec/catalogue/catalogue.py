"""The live set of items: a few immutable segments, of which a write copies only the smallest.

The first segment holds the known items. Adding or editing appends a segment, and marks what it
replaces; small segments merge as they pile up. An entry's *place* counts through all segments.
Its *key* is its position if it is a known item, wherever its entry is, and otherwise its place.

Items that departed long ago are forgotten, unless a history needs them. Those move to *archives*:
segments that come second, that no search enters, and that merge only with each other.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Keys, Mask, Places, Rows
from indirect_rec.caching import lazy
from indirect_rec.catalogue.entries import SOURCES, Entries, Segment
from indirect_rec.catalogue.mips import Indexes
from indirect_rec.data.ids import id_hashes
from indirect_rec.numerics.kernels import Bytes, Offsets, OutIndices, OutOffsets, compiled, helper
from indirect_rec.numerics.rows import stacked, taken
from indirect_rec.numerics.structs import struct
from indirect_rec.numerics.tiers import first_to_merge
from indirect_rec.parts import part

LIVE, REMOVED, REPLACED = 0, 1, 2
# Clicks and histories can name an item for a while after it goes; this many are left in place.
RECENTLY_RETIRED = 1000
# Up to this many items, a Python loop beats the fixed cost of array calls.
FEW = 3


@part("catalogue")
@struct(segments=tuple[Segment, ...], status=tuple[Bytes, ...], starts=Offsets)
@dataclass(eq=False, repr=False)
class Catalogue:
    segments: tuple[Segment, ...]
    status: tuple[Rows, ...]
    forgotten: tuple[Rows, ...] = ()  # id hashes, which keep a retrain from bringing items back

    @classmethod
    def of(cls, known: Segment) -> Catalogue:
        return cls((known,), (np.zeros(len(known), np.uint8),))

    @lazy
    def starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.segments))]

    @lazy
    def _ends(self) -> Rows:
        return np.array(self.starts[1:])

    @lazy
    def indexes(self) -> Indexes:
        return Indexes(tuple(segment.mips for segment in self.segments))

    @lazy
    def by_popularity(self) -> Indexes:
        return Indexes(tuple(segment.by_popularity for segment in self.segments))

    def __len__(self) -> int:
        return self.starts[-1]

    def place(self, id_: Id) -> int:
        """Where the item's entry is, even if it is removed or expired; -1 if there is none."""
        for number in range(len(self.segments) - 1, -1, -1):
            row = self.segments[number].ids.row(id_)
            if row >= 0 and self.status[number].item(row) != REPLACED:
                return self.starts[number] + row
        return -1

    def places(self, ids: NDArray[Any]) -> Places:
        if len(ids) <= FEW:
            return np.array([self.place(id_) for id_ in ids.tolist()], np.int64)
        places = self._rows_by_segment(ids)
        _find(self, places, np.empty(len(ids), np.int32))
        return places[: len(ids)]

    def keys_of(self, ids: NDArray[Any]) -> tuple[Keys, bool]:
        """Each item's key or -1, and whether all have one."""
        keys = np.empty(len(ids), np.int32)
        return keys, _find(self, self._rows_by_segment(ids), keys)

    def _rows_by_segment(self, ids: NDArray[Any]) -> Rows:
        return np.concatenate([segment.ids.rows(ids) for segment in self.segments])

    def locate(self, place: int) -> tuple[int, int]:
        """The number of the segment that holds a place, and the row within it."""
        number = bisect_right(self.starts, place) - 1
        return number, place - self.starts[number]

    def gather(self, places: Places, column: Callable[[Entries], Any]) -> Any:
        """These places' rows of one column, or of a group of columns such as `entries.scoring`."""
        return self.pick(places, [column(segment.entries) for segment in self.segments])

    def keys(self, places: Places) -> Keys:
        keys = places.astype(np.int32, order="C")
        if len(self.segments) > 1:
            _to_keys(self, keys.ravel())
        return keys

    def labels(self, places: Places) -> tuple[NDArray[Any], Rows]:
        """These places' ids and sources."""
        sources = self.gather(places, lambda entries: entries.scoring.sources)
        return self.gather(places, lambda entries: entries.records.ids), sources

    def each_label(self, places: list[int]) -> tuple[list[Id], list[str]]:
        """The same for a short list, with the sources by name. It stops at a place of -1."""
        ids, sources, starts, readers = [], [], self.starts, self._label_readers
        for place in places:
            if place < 0:
                break
            start, id_at, source_at = readers[bisect_right(starts, place) - 1]
            ids.append(id_at(place - start))
            sources.append(SOURCES[source_at(place - start)])
        return ids, sources

    @lazy
    def _label_readers(self) -> list[tuple[int, Callable[[int], Id], Callable[[int], int]]]:
        return [
            (start, each.entries.records.ids.item, each.entries.scoring.sources.item)
            for start, each in zip(self.starts, self.segments, strict=False)
        ]

    def published(self, ids: NDArray[Any], otherwise: Floats | float) -> Floats:
        """When each item was published, or `otherwise` for one that isn't stored."""
        places = self.places(ids)
        stored = self.gather(places.clip(0), lambda entries: entries.published)
        return np.where(places >= 0, stored, otherwise)

    def is_removed(self, places: Places) -> Mask:
        return self.pick(places, list(self.status)) != LIVE

    def is_live(self, places: Places, now: float) -> Mask:
        return ~self.is_removed(places) & (self.gather(places, lambda e: e.expires) > now)

    def live_places(self, now: float) -> Places:
        return np.concatenate(
            [
                start + np.flatnonzero((status == LIVE) & (segment.entries.expires > now))
                for segment, status, start in zip(
                    self.segments, self.status, self.starts, strict=False
                )
                if not segment.is_archive
            ]
        )

    def were_forgotten(self, ids: NDArray[Any]) -> Mask:
        """Which of these items departed, and have no entry any more."""
        if not self.forgotten:
            return np.zeros(len(ids), bool)
        return np.isin(id_hashes(ids), np.concatenate(self.forgotten)) & (self.places(ids) < 0)

    @property
    def column_names(self) -> set[str]:
        return set().union(*(segment.entries.records.columns for segment in self.segments))

    def current_places(self) -> tuple[Places, Mask]:
        """The place of every item, live or not, and whether each was removed."""
        status = np.concatenate(self.status)
        places = np.flatnonzero(status != REPLACED)
        return places, status[places] == REMOVED

    def marked(self, places: Places, mark: int) -> Catalogue:
        status = list(self.status)
        for number, _, rows in self._by_segment(places):
            status[number] = status[number].copy()
            status[number][rows] = mark
        return replace(self, status=tuple(status))

    def with_entries(self, entries: Entries, removed: Mask) -> Catalogue:
        """Add entries, replacing those with the same ids."""
        if not len(entries):
            return self
        earlier = self.places(entries.records.ids)
        marked = self.marked(earlier[earlier >= 0], REPLACED)
        return marked._joined(entries, removed.astype(np.uint8), is_archive=False)

    def forgetting(self, ids: NDArray[Any]) -> Catalogue:
        """Note that these items, which have no entry or are about to lose it, have departed."""
        if not len(ids):
            return self
        hashes = [*self.forgotten, id_hashes(ids)]
        first = first_to_merge([len(run) for run in hashes])
        return replace(self, forgotten=(*hashes[:first], np.unique(np.concatenate(hashes[first:]))))

    def swept(self, were_clicked: Callable[[NDArray[Any]], Mask], now: float) -> Catalogue:
        """Clear the departed items out of each segment that they have come to dominate."""
        for number, segment in enumerate(self.segments):
            if not number or len(segment) <= RECENTLY_RETIRED or segment.is_archive:
                continue
            departed = np.count_nonzero(self.status[number]) + segment.n_expired(now)
            if departed > max(len(segment) // 2, 2 * RECENTLY_RETIRED):
                return self._without_retired(number, were_clicked, now).swept(were_clicked, now)
        return self

    @property
    def _first_active(self) -> int:
        return 1 + sum(segment.is_archive for segment in self.segments)

    def _without_retired(
        self, number: int, were_clicked: Callable[[NDArray[Any]], Mask], now: float
    ) -> Catalogue:
        entries, marks = self.segments[number].entries, self.status[number]
        is_kept = marks != REPLACED
        departed = np.flatnonzero(is_kept & ((marks == REMOVED) | (entries.expires <= now)))
        retired = departed[:-RECENTLY_RETIRED]
        is_kept[retired] = False
        ids = entries.records.ids[retired]
        is_needed = (entries.known[retired] >= 0) | were_clicked(ids)

        rest = self.forgetting(ids[~is_needed])._spliced(
            number, number + 1, entries, marks, is_kept
        )
        if not is_needed.any():
            return rest
        archived = entries.take(retired[is_needed])
        return rest._joined(archived, np.full(len(archived), REMOVED, np.uint8), is_archive=True)

    def _joined(self, entries: Entries, marks: Rows, *, is_archive: bool) -> Catalogue:
        """Put entries after the other segments of their kind, merging the smallest of those."""
        active = self._first_active
        start, stop = (1, active) if is_archive else (active, len(self.segments))
        first = start + first_to_merge([*map(len, self.segments[start:stop]), len(entries)])
        merged = Entries.stack([*(each.entries for each in self.segments[first:stop]), entries])
        marks = np.concatenate([*self.status[first:stop], marks])
        return self._spliced(first, stop, merged, marks, marks != REPLACED, is_archive)

    def _spliced(
        self,
        first: int,
        stop: int,
        entries: Entries,
        marks: Rows,
        is_kept: Mask,
        is_archive: bool = False,
    ) -> Catalogue:
        """Replace a range of segments by one that holds the kept entries, if there are any."""
        if not is_kept.all():
            entries = entries.take(np.flatnonzero(is_kept))
            entries = replace(entries, records=entries.records.without_empty_columns())
        segments, status = list(self.segments), list(self.status)
        segments[first:stop] = [Segment.of(entries, is_archive=is_archive)] if len(entries) else []
        status[first:stop] = [marks[is_kept]] if len(entries) else []
        return Catalogue(tuple(segments), tuple(status), self.forgotten)

    def _by_segment(self, places: Places) -> Iterator[tuple[int, Rows, Rows]]:
        """Each segment that holds any of the places, which of them, and their rows in it."""
        numbers = self._ends.searchsorted(places, "right")
        for number in range(len(self.segments)):
            if len(which := (numbers == number).nonzero()[0]):
                yield number, which, places[which] - self.starts[number]

    def pick(self, places: Places, columns: list[Any]) -> Any:
        """These places' rows, given a column for each segment."""
        if len(columns) == 1 or not len(places):
            return taken(columns[0], places)
        if len(places) == 1:
            number, row = self.locate(places[0])
            return taken(columns[number], np.array([row]))
        if places.max() < self.starts[1]:
            return taken(columns[0], places)
        groups = list(self._by_segment(places))
        pieces = [taken(columns[number], rows) for number, _, rows in groups]
        if len(pieces) == 1:
            return pieces[0]
        order = np.empty(len(places), np.int64)
        order[np.concatenate([which for _, which, _ in groups])] = np.arange(len(places))
        return taken(stacked(pieces), order)


@helper
def located(catalogue: Any, place: Any) -> tuple[Any, Any]:
    """`Catalogue.locate` for a kernel."""
    number = 0
    for later in range(1, len(catalogue.segments)):
        number += place >= catalogue.starts[later]
    return number, place - catalogue.starts[number]


@helper
def key_of(catalogue: Any, number: Any, row: Any) -> Any:
    known = catalogue.segments[number].entries.known[np.uint64(row)] if number else -1
    return np.int64(known) if known >= 0 else catalogue.starts[number] + row


@compiled
def _find(catalogue: Catalogue, rows: OutOffsets, keys: OutIndices) -> bool:
    """`rows` holds each id's row in the first segment or -1, then in the second, and so on.

    The first of those become places. It returns whether every id has one.
    """
    are_all_found = True
    for asked in range(len(keys)):
        place = key = -1
        for number in range(len(catalogue.segments)):
            row = rows[number * len(keys) + asked]
            if row >= 0 and catalogue.status[number][row] != REPLACED:
                place, key = catalogue.starts[number] + row, key_of(catalogue, number, row)
        rows[asked], keys[asked], are_all_found = place, key, are_all_found and place >= 0
    return are_all_found


@compiled
def _to_keys(catalogue: Catalogue, places: OutIndices) -> None:
    for asked in range(len(places)):
        places[asked] = key_of(catalogue, *located(catalogue, places[asked]))
