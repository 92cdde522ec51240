"""A stored column as rules read it: as labels, numbers or times, whatever `wrap` made of it."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.caching import derived, lazy
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.content.columns import NumberColumn, TermColumn
from indirect_rec.content.terms import normalise_text
from indirect_rec.data.cells import AmbiguousCell, is_blank
from indirect_rec.data.labels import as_labels, unpacked
from indirect_rec.data.names import name_key
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.table import Table, as_objects
from indirect_rec.errors import OptionError, examples, quoted
from indirect_rec.scoring.lookup import ItemLookup

# Elsewhere a comma may be part of one label, as in "Acme, Inc.".
_LISTS_BY_NAME = re.compile(r"(tags|genres|categories|keywords|topics|labels|ids)$")


@dataclass(frozen=True)
class Field:
    name: str
    kind: str | None  # None for a column that came after `wrap`
    separator: str = "|"
    spelling: Spelling | None = None

    @classmethod
    def named(cls, name: Any, items: ItemLookup, option: str) -> Field:
        """The column that an option names, in any letter case."""
        encoder = items.estimator.encoder
        if name not in encoder.kinds:
            name = _stored_name(name, [*encoder.kinds, *items.catalogue.column_names], option)
        kind = encoder.kinds.get(name)
        if kind == "vector":
            raise OptionError(f"{option} names {name!r}, which holds vectors. Name another column.")
        column = next((each for each in encoder.columns if each.name == name), None)
        if isinstance(column, NumberColumn):
            return cls(name, kind, spelling=column.spelling)
        if isinstance(column, TermColumn) and kind == "tags":
            return cls(name, kind, column.separator)
        return cls(name, kind, "," if _LISTS_BY_NAME.search(name_key(name)) else "|")

    def read(self, records: Table) -> Cells:
        kept = derived(records, _by_field)
        if (cells := kept.get(self)) is None:
            cells = kept[self] = Cells.of(self._column(records), self.separator)
        return cells

    def share(self, catalogue: Catalogue, test: Callable[[Cells], Mask]) -> float:
        """The share of the stored values that pass a test; 1 if there are none to tell by."""
        passed = total = 0
        for cells in self._stored(catalogue):
            passed += cells.n_stated @ test(cells)
            total += cells.n_stated.sum()
        return passed / total if total else 1.0

    def spelt(self, kind: str, catalogue: Catalogue) -> Spelling:
        """How the column spells numbers or dates. Its oldest values settle that for all others."""
        if self.spelling and self.spelling.kind == kind:
            return self.spelling
        oldest = next((cells for cells in self._stored(catalogue) if cells.n_stated.any()), None)
        return Spelling(kind) if oldest is None else oldest.spelling(kind)

    def _stored(self, catalogue: Catalogue) -> Iterable[Cells]:
        return (self.read(segment.entries.records) for segment in catalogue.segments)

    def _column(self, records: Table) -> NDArray[Any]:
        key = name_key(self.name)
        cells = records.column(self.name)
        # Two writers may each have brought the column in, under spellings of their own.
        for other in [n for n in records.columns if n != self.name and name_key(n) == key]:
            cells = as_objects(cells)
            cells = np.where(pd.isna(cells), as_objects(records.columns[other]), cells)
        return as_objects(cells) if cells.ndim > 1 else cells


def _by_field(_: Table) -> dict[Field, Cells]:
    return {}


def _stored_name(name: Any, stored: list[str], option: str) -> str:
    by_key = {name_key(each): each for each in reversed(stored)}
    if isinstance(name, str) and name_key(name) in by_key:
        return by_key[name_key(name)]
    close = get_close_matches(name_key(name), by_key, 1) if isinstance(name, str) else []
    hint = f"Did you mean {by_key[close[0]]!r}?" if close else "Use one of those."
    raise OptionError(
        f"{option} names the column {quoted(name)}, but the items have "
        f"{examples(sorted(by_key.values()), 20)}. {hint}"
    )


@dataclass(eq=False, repr=False)
class Cells:
    """One table's column. Each answer is for its distinct `values`, and is worked out once."""

    codes: Rows  # each row's place in `values`
    values: NDArray[Any]  # the last is the missing value
    separator: str
    _measures: dict[Spelling, Floats] = field(default_factory=dict)
    _spellings: dict[str, Spelling] = field(default_factory=dict)

    @classmethod
    def of(cls, cells: NDArray[Any], separator: str) -> Cells:
        try:
            codes, values = pd.factorize(cells)
        except TypeError:  # Lists have no hash.
            codes, values = np.arange(len(cells)), cells
        missing = np.array([None if values.dtype == object else np.nan])
        return cls(codes % (len(values) + 1), np.concatenate([values, missing]), separator)

    @lazy
    def labels(self) -> list[tuple[str, ...]]:
        return [self._labels(value) for value in as_objects(self.values).tolist()]

    @lazy
    def is_missing(self) -> Mask:
        if self.values.dtype != object:
            return np.isnan(self.values)
        return np.array([not labels for labels in self.labels])

    @lazy
    def n_stated(self) -> Rows:
        """How many rows hold each value, or 0 for one such as "n/a", which shows no type."""
        is_stated = ~self.is_missing
        if self.values.dtype == object:
            is_stated &= [not (type(value) is str and is_blank(value)) for value in self.values]
        return np.bincount(self.codes, minlength=len(self.values)) * is_stated

    @lazy
    def is_text(self) -> Mask:
        return np.array(
            [
                any(type(entry) is str for entry in value)
                if type(value) is list
                else type(value) is str
                for value in self.values.tolist()
            ]
        )

    @lazy
    def has_number(self) -> Mask:
        """Whether a value, or one of its labels, is a number."""
        labels = list(self._by_label)
        numbers = Spelling("number", ".").read(labels)
        return self.having(np.array(labels, object)[~np.isnan(numbers)])

    def having(self, labels: Iterable[str]) -> Mask:
        found = np.zeros(len(self.values), bool)
        for label in labels:
            if (places := self._by_label.get(label)) is not None:
                found[places] = True
        return found

    def measures(self, spelling: Spelling) -> Floats:
        """The numbers or the times, with NaN for any other value."""
        if spelling not in self._measures:
            self._measures[spelling] = spelling.read(self.values)
        return self._measures[spelling]

    def spelling(self, kind: str) -> Spelling:
        if kind not in self._spellings:
            try:
                self._spellings[kind] = Spelling(kind).shown_by(self.values)
            except AmbiguousCell:  # As at `wrap`: a point is decimal, and such dates stay unread.
                self._spellings[kind] = Spelling(kind, ".")
        return self._spellings[kind]

    @lazy
    def _by_label(self) -> dict[str, Rows]:
        places: dict[str, list[int]] = {}
        for place, labels in enumerate(self.labels):
            for label in labels:
                places.setdefault(label, []).append(place)
        return {label: np.array(own) for label, own in places.items()}

    def _labels(self, value: Any) -> tuple[str, ...]:
        labels = as_labels(unpacked(value), self.separator)
        if type(value) is str and labels:  # A text that was split still equals its whole self.
            labels.append(value)
        return tuple(dict.fromkeys(map(as_label, labels)))


def as_label(text: str) -> str:
    return normalise_text(text.strip())
