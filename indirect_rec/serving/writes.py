"""Changes to a live recommender. Each returns a new state, so one that fails changes nothing."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Mask
from indirect_rec.catalogue.catalogue import REMOVED
from indirect_rec.catalogue.entries import Entries
from indirect_rec.catalogue.joining import refuse_negative_rows
from indirect_rec.catalogue.reading import read_table
from indirect_rec.catalogue.table import Table
from indirect_rec.content.kinds import ID_NAME
from indirect_rec.errors import IdError
from indirect_rec.feedback.events import Events, is_matrix, matrix_events, read_events
from indirect_rec.ranking.publication import dated
from indirect_rec.serving.estimating import entries_for, is_rescored
from indirect_rec.serving.lookup import OnUnknown, item_places, refuse_twins, refuse_user_twin
from indirect_rec.serving.state import State


@dataclass(frozen=True)
class Observed:
    """What `observe` did with its events."""

    taken: int
    skipped: int  # on unknown items
    new_users: int
    items_updated: int


def read_new_items(state: State, items: Any, id_column: str | None) -> Table:
    table, source = read_table(items, id_column or state.options.id_column)
    unused = table.columns.keys() - {column.name for column in state.encoder.columns}
    named = sorted(filter(ID_NAME.search, unused))
    if source == "unnamed_index" and named and state.catalogue.places(table.ids).max() >= 0:
        raise IdError(
            f"The table's index would overwrite existing items, while {named[0]!r} looks like "
            "its ids. Name the id column with id_column=, or the index with rename_axis()."
        )
    fields = items.keys() & state.encoder.kinds.keys() if isinstance(items, Mapping) else None
    if fields and (id_column or state.options.id_column) not in items:
        raise IdError(
            f"This looks like one record, with the column {min(fields)!r}, but it has no id. "
            "Add an item_id, or pass {id: record}."
        )
    if source in ("default_index", "order"):
        raise IdError(
            "These items have no ids, and counting from 0 would overwrite the first items. Give "
            "them an item_id column, name the id column with id_column=, or pass {id: record}."
        )
    if state.model_ids.items_are_rows:
        refuse_negative_rows(table.ids)
    return table


def add(state: State, records: Table, now: float) -> State:
    if not len(records):
        return state
    refuse_twins(state, records.ids[state.catalogue.places(records.ids) < 0], "the items")
    entries = entries_for(state, records, state.encoder.encode(records))
    return _stored(state, entries, np.zeros(len(records), bool), now)


def remove(state: State, ids: NDArray[Any], on_unknown: OnUnknown) -> State:
    places = item_places(state, ids, on_unknown)
    return replace(state, catalogue=state.catalogue.marked(places[places >= 0], REMOVED))


def read_new_events(state: State, events: Any, now: float) -> Events:
    taste, ids = state.known.taste, state.model_ids
    if is_matrix(events):
        events = matrix_events(events, ids.users.ids, ids.items.ids)
    else:
        events = read_events(events, "events", state.options.id_column, taste.is_rating)
    return filled_in(state, events, now)


def filled_in(state: State, events: Events, now: float) -> Events:
    """Give the usual weight and the present time to events that state none."""
    weights = np.where(np.isnan(events.weights), state.known.taste.plain_like, events.weights)
    return replace(
        events, weights=weights, times=np.where(np.isnan(events.times), now, events.times)
    )


def observe(
    state: State, events: Events, on_unknown: OnUnknown, now: float
) -> tuple[State, Observed]:
    places = item_places(state, events.items, on_unknown)
    refuse_twins(state, events.items[places < 0], "the events")
    taken = events.take(places >= 0)
    clickers = pd.unique(taken.users[~taken.shown])
    strangers = clickers[state.model_ids.users.rows(clickers) < 0].tolist()
    new_users = [user for user in strangers if not state.log.has_user(user)]
    for user in new_users[:1000]:
        refuse_user_twin(state, user, "the events")

    state = replace(state, log=state.log.extended(taken))
    catalogue, clicked = state.catalogue, np.unique(places[(places >= 0) & ~events.shown])
    clicked = clicked[is_rescored(state, catalogue.gather(clicked, lambda entries: entries.known))]
    if len(clicked):
        records = catalogue.gather(clicked, lambda entries: entries.records)
        features = catalogue.gather(clicked, lambda entries: entries.features)
        state = _stored(
            state, entries_for(state, records, features), catalogue.is_removed(clicked), now
        )
    return state, Observed(len(taken), len(events) - len(taken), len(new_users), len(clicked))


def _stored(state: State, entries: Entries, removed: Mask, now: float) -> State:
    if state.age_term:
        entries = dated(state, entries, now)
    catalogue = state.catalogue.with_entries(entries, removed, state.log.has_item, now)
    return replace(state, catalogue=catalogue)
