"""The contract for choosing which items a list may hold, the same for every user."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from indirect_rec.arrays import Mask, Places, Rows
from indirect_rec.caching import lazy
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import Entries, Segment
from indirect_rec.catalogue.mips import MipsIndex
from indirect_rec.data.table import Table
from indirect_rec.errors import OptionError, quoted

# Up to this share of a segment gets an index of its own, which copies its vectors. A search for
# more than that is hardly slower in the segment's index.
OWN_INDEX_SHARE = 0.6


class Filter(ABC):
    """A test of stored records, to pass as `where=`. It applies before a list is cut to length.

    Its answers are kept until the records change, so make one and use it on many requests.
    """

    @abstractmethod
    def allowed(self, records: Table) -> Mask:
        """Say which records pass. The answer must depend on the record and its id alone.

        Args:
            records: Some items. `records.ids` and `records.column(name)` are arrays.

        Returns:
            A boolean array, one entry for each record.
        """

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_selections"}

    def select(self, segment: Segment) -> Selection:
        if (selection := self._selections.get(segment)) is None:
            selection = Selection(segment.entries, self._rows(segment))
            self._selections[segment] = selection
        return selection

    def passes(self, catalogue: Catalogue, places: Places) -> Mask:
        return catalogue.pick(places, [self.select(each).is_allowed for each in catalogue.segments])

    def count(self, catalogue: Catalogue) -> int:
        """The number of entries that pass, live or not."""
        return sum(len(self.select(segment).rows) for segment in catalogue.segments)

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

    entries: Entries
    rows: Rows
    memo: dict[Any, Any] = field(default_factory=dict)  # for a list to keep work with the filter

    @lazy
    def is_allowed(self) -> Mask:
        is_allowed = np.zeros(len(self.entries), bool)
        is_allowed[self.rows] = True
        return is_allowed

    def index(self, segment: Segment, by_popularity: bool) -> MipsIndex:
        """One that holds all of the rows, and maybe others."""
        if len(self.rows) > OWN_INDEX_SHARE * len(segment):
            return segment.by_popularity if by_popularity else segment.mips
        return self._by_popularity if by_popularity else self._mips

    def within(self, other: Selection) -> Selection:
        if (shared := self._shared.get(other)) is None:
            rows = self.rows[other.is_allowed[self.rows]]
            shared = self._shared[other] = Selection(self.entries, rows)
        return shared

    @lazy
    def others(self) -> Selection:
        return Selection(self.entries, np.flatnonzero(~self.is_allowed))

    @lazy
    def _mips(self) -> MipsIndex:
        return self.entries.scoring.mips(False, self.rows)

    @lazy
    def _by_popularity(self) -> MipsIndex:
        return self.entries.scoring.mips(True, self.rows)

    @lazy
    def _shared(self) -> WeakKeyDictionary[Selection, Selection]:
        return WeakKeyDictionary()


@dataclass(eq=False)
class Both(Filter):
    """Like `Not`, it keeps its answers with those of its parts, so it can be made for each call."""

    first: Filter
    second: Filter

    def allowed(self, records: Table) -> Mask:
        return self.first.allowed(records) & self.second.allowed(records)

    def select(self, segment: Segment) -> Selection:
        return self.first.select(segment).within(self.second.select(segment))


@dataclass(eq=False)
class Not(Filter):
    other: Filter

    def allowed(self, records: Table) -> Mask:
        return ~self.other.allowed(records)

    def select(self, segment: Segment) -> Selection:
        return self.other.select(segment).others
