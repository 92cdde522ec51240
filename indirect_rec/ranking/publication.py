"""When each item appeared, which the age term needs. Without that term, none of this runs."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import FRESHNESS, Entries
from indirect_rec.catalogue.table import Table
from indirect_rec.errors import ContentError, OptionError, examples
from indirect_rec.known import Known
from indirect_rec.ranking.freshness import Freshness, first_events
from indirect_rec.serving.state import State
from indirect_rec.times import as_seconds


def stated_times(records: Table, freshness: Freshness | None) -> Floats:
    """The times of publication that the records give; NaN where they give none."""
    if freshness is None or freshness.column not in records.columns:
        return np.full(len(records), np.nan)
    return as_seconds(records.columns[freshness.column], freshness.column, ContentError)


def with_age_term(state: State, known: Known, table: Table) -> State:
    """Date and relabel the known items of a first state. `known` still has its timestamps."""
    freshness, (segment,) = state.options.freshness, state.catalogue.segments
    assert freshness is not None
    if freshness.column not in (Freshness.column, *table.columns):
        raise OptionError(
            f"Freshness names the column {freshness.column!r}, but the items have "
            f"{examples(table.columns, 20)}. Name one of them."
        )
    published = _or_else(stated_times(segment.entries.records, freshness), first_events(known))
    if (term := freshness.fit(known, published, state.options.seed)) is None:
        return state
    sources = np.full(len(segment), FRESHNESS, np.uint8)
    segment = replace(
        segment, entries=_changed(segment.entries, published=published, sources=sources)
    )
    return replace(state, age_term=term, catalogue=Catalogue.of(segment))


def dated(state: State, entries: Entries, now: float) -> Entries:
    """Date entries that are about to be stored. An edit doesn't make an item young again."""
    stated = stated_times(entries.records, state.options.freshness)
    return _changed(entries, published=_or_else(stated, _stored_times(state, entries, now)))


def with_dates_of(old: State, state: State) -> State:
    """Keep through a `rewrap` the dates that no record states."""
    segments = []
    for segment in state.catalogue.segments:
        entries, own = segment.entries, segment.entries.served.published
        earlier = _stored_times(old, entries, np.nan)
        stated = stated_times(entries.records, state.options.freshness)
        published = _or_else(stated, np.where(np.isfinite(earlier), earlier, own))
        segments.append(replace(segment, entries=_changed(entries, published=published)))
    return replace(state, catalogue=replace(state.catalogue, segments=tuple(segments)))


def _stored_times(state: State, entries: Entries, otherwise: float) -> Floats:
    places = state.catalogue.places(entries.records.ids)
    times = state.catalogue.gather(places.clip(0), lambda stored: stored.served.published)
    return np.where(places >= 0, times, otherwise)


def _changed(entries: Entries, **columns: Floats) -> Entries:
    return replace(entries, served=replace(entries.served, **columns))  # type: ignore[arg-type]


def _or_else(times: Floats, others: Floats) -> Floats:
    return np.where(np.isnan(times), others, times)
