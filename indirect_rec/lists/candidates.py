"""A set of items to choose from, prepared once."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Mask, Rows
from indirect_rec.catalogue.entries import Segment
from indirect_rec.data.ids import IdMap
from indirect_rec.data.table import Table
from indirect_rec.lists.filters import Filter


class Candidates(Filter):
    """Item ids for `candidates=`, made by `rec.candidates(ids)`.

    It follows the catalogue: items that are later edited, removed or added under these ids count
    as they then are.
    """

    def __init__(self, ids: NDArray[Any]) -> None:
        self.ids = IdMap(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def __repr__(self) -> str:
        return f"Candidates({len(self):,} items)"

    def allowed(self, records: Table) -> Mask:
        return self.ids.rows(records.ids) >= 0

    def _rows(self, segment: Segment) -> Rows:
        if len(segment) < len(self):
            return super()._rows(segment)
        rows = segment.ids.rows(self.ids.ids)
        return np.unique(rows[rows >= 0])
