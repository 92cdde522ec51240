"""Items as the catalogue stores them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any, Self

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.catalogue.ids import IdMap
from indirect_rec.catalogue.table import Table
from indirect_rec.content.features import Features
from indirect_rec.index.exact import ExactIndex
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.ranking.layout import Layout
from indirect_rec.strategies.contract import Estimates

SOURCES = ("base", "content", "events", "fallback", "freshness")
BASE, CONTENT, EVENTS, FALLBACK, FRESHNESS = range(len(SOURCES))


class _Columns:
    """A dataclass whose fields each have one row per item."""

    def __len__(self) -> int:
        return len(self._columns()[0])

    def _columns(self) -> list[Any]:
        return [getattr(self, field.name) for field in fields(self)]  # type: ignore[arg-type]

    def take(self, rows: Rows) -> Self:
        columns = self._columns()
        return type(self)(
            *(c[rows] if isinstance(c, np.ndarray) else c.take(rows) for c in columns)
        )

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        columns = zip(*(piece._columns() for piece in pieces), strict=True)
        return cls(*(getattr(c[0], "stack", np.concatenate)(c) for c in columns))


@part("served")
@dataclass(eq=False, repr=False)
class Served(_Columns):
    """What scoring needs to know of some items."""

    estimates: Estimates
    sources: Rows  # into SOURCES
    popularity: Floats  # the score for a user of whom nothing is known
    published: Floats  # in seconds, for the age term; NaN is now

    def layout(self, by_popularity: bool = False, items: Rows | None = None) -> Layout:
        if by_popularity:
            return Layout.of(self.popularity[:, None], SparseRows.empty(0), items)
        return Layout.of(self.estimates.vectors, self.estimates.history, items)


@part("entries")
@dataclass(eq=False, repr=False)
class Entries(_Columns):
    records: Table
    features: Features
    served: Served
    known: Rows  # the position among the known items, or -1
    expires: Floats  # in seconds; infinite for never


@part("segment")
@dataclass(eq=False, repr=False)
class Segment:
    """An immutable run of entries, with the means to search it."""

    entries: Entries
    ids: IdMap
    layout: Layout

    @classmethod
    def of(cls, entries: Entries, ids: IdMap | None = None) -> Segment:
        ids = IdMap(entries.records.ids) if ids is None else ids
        return cls(entries, ids, entries.served.layout())

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def by_popularity(self) -> Layout:
        return self.entries.served.layout(by_popularity=True)

    @cached_property
    def index(self) -> ExactIndex:
        return ExactIndex.build(self.entries.features)
