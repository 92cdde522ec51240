"""A set of items to choose from, prepared once."""

from __future__ import annotations

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Rows
from indirect_rec.catalogue.entries import Segment
from indirect_rec.catalogue.ids import IdMap
from indirect_rec.ranking.layout import Layout


class Candidates:
    """Item ids for `candidates=`, made by `rec.candidates(ids)`.

    It follows the catalogue: items that are later edited, removed or added under these ids count
    as they then are. What it works out for a segment is kept for as long as the segment lives.
    """

    def __init__(self, ids: NDArray[Any]) -> None:
        self.ids = IdMap(ids)
        self._rows: WeakKeyDictionary[Segment, Rows] = WeakKeyDictionary()
        self._layouts: WeakKeyDictionary[Segment, dict[bool, Layout]] = WeakKeyDictionary()

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Candidates({len(self):,} items)"

    def __reduce__(self) -> tuple[Any, ...]:
        return Candidates, (self.ids.ids,)

    def rows(self, segment: Segment) -> Rows:
        """The segment's rows that are candidates."""
        if (rows := self._rows.get(segment)) is None:
            if len(segment) < len(self):
                rows = np.flatnonzero(self.ids.rows(segment.ids.ids) >= 0)
            else:
                rows = segment.ids.rows(self.ids.ids)
                rows = np.unique(rows[rows >= 0])
            self._rows[segment] = rows
        return rows

    def layout(self, segment: Segment, by_popularity: bool) -> Layout:
        layouts = self._layouts.setdefault(segment, {})
        if by_popularity not in layouts:
            layouts[by_popularity] = segment.entries.served.layout(
                by_popularity, self.rows(segment)
            )
        return layouts[by_popularity]
