"""The contract for choosing which items a list may hold, the same for every user."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from indirect_rec.arrays import Mask, Rows
from indirect_rec.caching import lazy
from indirect_rec.catalogue.entries import ItemScoring, Segment
from indirect_rec.catalogue.mips import MipsIndex
from indirect_rec.data.table import Table
from indirect_rec.errors import OptionError, quoted


class Filter(ABC):
    """A test of stored records, to pass as `where=`. It applies before a list is cut to length.

    Its answers are kept until the records change, so make one and use it on many requests.
    """

    @abstractmethod
    def allowed(self, records: Table) -> Mask:
        """Which of these records pass. The answer must depend on the record and its id alone."""

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_selections"}

    def select(self, segment: Segment) -> Selection:
        if (selection := self._selections.get(segment)) is None:
            selection = Selection(segment.entries.scoring, self._rows(segment))
            self._selections[segment] = selection
        return selection

    def _rows(self, segment: Segment) -> Rows:
        allowed = np.asarray(self.allowed(segment.entries.records))
        if (allowed.dtype, allowed.shape) != (bool, (len(segment),)):
            raise OptionError(
                f"For {len(segment)} records, {type(self).__name__}.allowed gave "
                f"{quoted(allowed)}. Return True or False for each."
            )
        return np.flatnonzero(allowed)

    @lazy
    def _selections(self) -> WeakKeyDictionary[Segment, Selection]:
        return WeakKeyDictionary()


@dataclass(eq=False, repr=False)
class Selection:
    """The rows of one segment that pass a filter, with the means to search only those."""

    scoring: ItemScoring
    rows: Rows

    @lazy
    def is_allowed(self) -> Mask:
        return np.bincount(self.rows, minlength=len(self.scoring)) > 0

    @lazy
    def mips(self) -> MipsIndex:
        return self.scoring.mips(False, self.rows)

    @lazy
    def by_popularity(self) -> MipsIndex:
        return self.scoring.mips(True, self.rows)


@dataclass(eq=False)
class Both(Filter):
    first: Filter
    second: Filter

    def allowed(self, records: Table) -> Mask:
        return self.first.allowed(records) & self.second.allowed(records)

    def _rows(self, segment: Segment) -> Rows:
        return np.intersect1d(
            self.first.select(segment).rows, self.second.select(segment).rows, assume_unique=True
        )
