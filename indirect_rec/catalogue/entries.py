"""Items as the catalogue stores them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Positions, Rows
from indirect_rec.caching import lazy
from indirect_rec.catalogue.mips import MipsIndex
from indirect_rec.content.features import Features
from indirect_rec.data.ids import IdMap
from indirect_rec.data.table import Table
from indirect_rec.index.exact import ExactIndex
from indirect_rec.model.content import Content
from indirect_rec.model.estimates import Estimates
from indirect_rec.numerics.kernels import Bytes, Indices, Matrix, Times
from indirect_rec.numerics.rows import Columns
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import Layout, struct
from indirect_rec.parts import Fields, part, renamed

SOURCES = ("base", "content", "events", "fallback", "freshness")
BASE, CONTENT, EVENTS, FALLBACK, FRESHNESS = range(len(SOURCES))
# By source: whether an item's scores are our estimates, and not the base model's.
IS_ESTIMATED = np.isin(np.arange(len(SOURCES)), (CONTENT, EVENTS, FALLBACK))
_NO_ROWS = np.zeros(0, int)


def _with_term_values(saved: Fields) -> Fields:
    """Version 1 had one possible term, whose values were all NaN if it was off."""
    values = (published := saved.pop("published"))[:, None]
    return saved | {"term_values": values[:, :0] if np.isnan(published).all() else values}


@part("served", 2, {1: _with_term_values})
@dataclass(eq=False, repr=False)
class ItemScoring(Columns):
    """What scoring needs to know of some items."""

    estimates: Estimates
    sources: Rows  # into SOURCES
    popularity: Floats  # the score for a user of whom nothing is known
    term_values: Floats  # items by terms; see `Term.read`

    def mips(self, by_popularity: bool = False, items: Rows | None = None) -> MipsIndex:
        if by_popularity:
            return MipsIndex.of(self.popularity[:, None], SparseRows.empty(0), items)
        return MipsIndex.of(self.estimates.vectors, self.estimates.history, items)


def _with_published(saved: Fields) -> Fields:
    """Version 1 dated its items only for the age term."""
    values = saved["served"].term_values
    published = values[:, 0].copy() if values.size else np.full(len(values), -np.inf)
    return renamed(served="scoring")(saved) | {"published": published}


@part("entries", 2, {1: _with_published})
@dataclass(eq=False, repr=False)
class Entries(Columns):
    """An item is `published` when its record says; else at its first training event, if it is
    known, or when it was first added. Minus infinity means long ago.
    """

    records: Table
    features: Features
    scoring: ItemScoring
    known: Positions  # or -1
    published: Floats  # in seconds
    expires: Floats  # in seconds; infinite for never

    @property
    def content(self) -> Content:
        return Content(self.records, self.features)


@part("segment", 2, {1: renamed(layout="mips")})
@struct(
    entries=Layout(
        known=Indices,
        expires=Times,
        scoring=Layout(sources=Bytes, estimates=Layout(vectors=Matrix, neighbours=SparseRows)),
    ),
    mips=MipsIndex,
)
@dataclass(eq=False, repr=False)
class Segment:
    """An immutable run of entries, with the means to search it."""

    entries: Entries
    ids: IdMap
    mips: MipsIndex

    @classmethod
    def of(cls, entries: Entries, ids: IdMap | None = None, *, is_archive: bool = False) -> Segment:
        ids = IdMap(entries.records.ids) if ids is None else ids
        return cls(entries, ids, entries.scoring.mips(items=_NO_ROWS if is_archive else None))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def is_archive(self) -> bool:
        """Whether it holds only removed items, and so has nothing to search."""
        return not len(self.mips.items)

    def n_expired(self, now: float) -> int:
        return int(self._expiries.searchsorted(now, "right"))

    def next_expiry(self, now: float) -> float:
        later = self._expiries[self.n_expired(now) :]
        return later.item(0) if len(later) else np.inf

    @lazy
    def _expiries(self) -> Floats:
        return np.sort(self.entries.expires)

    @lazy
    def by_popularity(self) -> MipsIndex:
        return self.entries.scoring.mips(True, _NO_ROWS if self.is_archive else None)

    @lazy
    def index(self) -> ExactIndex:
        return ExactIndex.build(self.entries.features)
