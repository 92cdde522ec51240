"""Changes to some fields of stored items, which keep the rest of each record."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Mask
from indirect_rec.catalogue.dates import PUBLISHED_AT, expiry_times, publication_times
from indirect_rec.data.names import name_key
from indirect_rec.data.table import Table, as_objects
from indirect_rec.data.times import TIME_COLUMNS
from indirect_rec.errors import IndirectRecWarning
from indirect_rec.model.term import term_values
from indirect_rec.numerics.rows import Columns
from indirect_rec.parts import part
from indirect_rec.serving import writes
from indirect_rec.serving.state import State


@part("edits")
@dataclass(eq=False, repr=False)
class Edits(Columns):
    """A row for each field of each item, so that two writers' edits of one item both hold."""

    ids: NDArray[Any]
    names: NDArray[Any]
    values: NDArray[Any]  # None clears the field

    def are_last(self) -> Mask:
        pairs = pd.DataFrame({"id": pd.factorize(self.ids)[0], "name": self.names})
        return ~pairs.duplicated(keep="last").to_numpy()


NO_EDITS = Edits(np.zeros(0, int), np.zeros(0, object), np.zeros(0, object))


def read_edits(
    state: State, items: Any, id_column: str | None, on_unknown: OnUnknown, now: float
) -> Edits:
    """In a record, None clears a field. A table's empty cell says nothing, and changes nothing."""
    items = list(items) if isinstance(items, Iterator) else items
    given = writes.read_with_ids(state, items, id_column)
    is_stored = state.items.places(given.ids, on_unknown) >= 0
    names = writes.stored_names(state, given.columns)
    writes.check_width(state, set(names.values()))
    _warn_of_typos(state, set(names.values()))
    pieces = [NO_EDITS]
    for name, cells in given.columns.items():
        table = Table(given.ids, {names[name]: cells})
        if names[name] in state.encoder.kinds:
            table = state.encoder.accepted(table)
        writes.check_times(state, table, now)
        values = as_objects(table.columns[names[name]])
        is_stated = ~pd.isna(values)
        if not is_stated.all():
            is_stated |= _are_none(items, id_column or state.options.id_column, name)
        rows = np.flatnonzero(is_stated & is_stored)
        pieces.append(Edits(given.ids[rows], np.full(len(rows), names[name], object), values[rows]))
    return Edits.stack(pieces)


def _warn_of_typos(state: State, names: set[str]) -> None:
    stored = {*state.catalogue.column_names, *state.encoder.kinds}
    for name in sorted(names - stored - {*TIME_COLUMNS}):
        if close := get_close_matches(name, stored, 1, 0.8):
            warnings.warn(
                f"The items have no column {name!r}, so it is added. Was {close[0]!r} meant?",
                IndirectRecWarning,
                stacklevel=4,
            )


def _are_none(items: Any, id_column: str, name: str) -> Any:
    if isinstance(items, Mapping):
        items = [items] if id_column in items else list(items.values())
    if not isinstance(items, list | tuple):
        return False
    return np.array([isinstance(each, Mapping) and each.get(name, 0) is None for each in items])


def update(state: State, edits: Edits, now: float) -> State:
    """Edits of items that aren't stored are skipped, and a removed item stays removed."""
    catalogue = state.catalogue
    if not len(edits := edits.take(np.flatnonzero(catalogue.places(edits.ids) >= 0))):
        return state
    rows, ids = pd.factorize(edits.ids)
    places, names = catalogue.places(ids), dict.fromkeys(edits.names.tolist())
    old = catalogue.gather(places, lambda entries: entries)
    columns = dict(old.records.columns)
    for name in names:
        own, cells = edits.names == name, as_objects(old.records.column(name)).copy()
        for spelling in [n for n in columns if n != name and n not in state.encoder.kinds]:
            if name_key(spelling) == name_key(name):  # An earlier record spelt it otherwise.
                cells = np.where(pd.isna(cells), as_objects(columns.pop(spelling)), cells)
        cells[rows[own]] = edits.values[own]
        columns[name] = cells
    records = Table(old.records.ids, columns)
    published, estimator = publication_times(records, old.published), state.items.estimator

    # The caller's own signals may read any field.
    is_content = bool(state.options.signals) or any(c.name in names for c in state.encoder.columns)
    if is_content:
        entries = estimator.entries(estimator.encoded(records), published, state.log)
    else:
        scoring = replace(old.scoring, term_values=term_values(state.terms, records, published))
        entries = replace(
            old,
            records=records,
            scoring=scoring,
            published=published,
            expires=expiry_times(records),
        )
    ranker = state.ranker
    if is_content or PUBLISHED_AT in names:
        ranker = ranker.with_items(entries, catalogue, now)
    catalogue = catalogue.with_entries(entries, catalogue.is_removed(places))
    return replace(state, catalogue=catalogue, ranker=ranker)
