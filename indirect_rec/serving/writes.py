"""Changes to a live recommender. Each returns a new state, so one that fails changes nothing."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Floats, Rows
from indirect_rec.catalogue.catalogue import REMOVED
from indirect_rec.catalogue.dates import PUBLISHED_AT, check_expiry, publication_times
from indirect_rec.content.gaps import warn_of_gaps
from indirect_rec.content.kinds import ID_NAME
from indirect_rec.data.event_reading import read_events
from indirect_rec.data.events import Events, is_matrix, matrix_events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.joining import refuse_negative_rows
from indirect_rec.data.names import name_key
from indirect_rec.data.reading import read_table
from indirect_rec.data.table import Table
from indirect_rec.data.times import EARLIEST_REAL_SECONDS, TIME_COLUMNS, refuse_durations
from indirect_rec.errors import ContentError, EventError, IdError, examples
from indirect_rec.limits import MAX_COLUMNS
from indirect_rec.scoring.item_estimator import ItemEstimator
from indirect_rec.serving.state import State


@dataclass(frozen=True)
class Observed:
    """What `observe` did with its events.

    Attributes:
        taken: The number of events that were stored.
        skipped: The number that were dropped, as their items are unknown.
        new_users: The number of users who were unknown until now.
        items_updated: The number of items that were estimated again.
    """

    taken: int
    skipped: int
    new_users: int
    items_updated: int


def read_new_items(state: State, items: Any, id_column: str | None) -> Table:
    table = state.encoder.accepted(read_with_ids(state, items, id_column))
    if not table.columns.keys() <= state.encoder.kinds.keys():
        names = stored_names(state, table.columns)
        if len(set(names.values())) == len(names):
            table = Table(table.ids, {names[name]: cells for name, cells in table.columns.items()})
    check_width(state, set(table.columns))
    warn_of_gaps(table, state.encoder, state.known.features)
    return table


def read_with_ids(state: State, items: Any, id_column: str | None) -> Table:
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


def stored_names(state: State, given: Iterable[str]) -> dict[str, str]:
    """`Stock` is `stock`, also where that column came after `wrap`. Other names stay as given."""
    kinds = state.encoder.kinds
    stored = [*sorted(state.catalogue.column_names), *TIME_COLUMNS, *kinds]
    by_key = {name_key(name): name for name in stored}
    return {n: n if n in kinds else by_key.setdefault(name_key(n), n) for n in given}


def check_times(state: State, records: Table, now: float) -> None:
    check_expiry(records, now)
    # Where the catalogue has the column as content, it may well hold years, or dates of long ago.
    if PUBLISHED_AT in records.columns and PUBLISHED_AT not in state.encoder.kinds:
        refuse_durations(records.columns[PUBLISHED_AT], PUBLISHED_AT, now)


def add(state: State, records: Table, now: float, published: Floats | None = None) -> State:
    """`published` dates the records that state no time. By default an edit keeps the date."""
    if not len(records):
        return state
    state.items.refuse_mistyped(records.ids[state.catalogue.places(records.ids) < 0], "the items")
    if published is None:
        published = state.catalogue.published(records.ids, now)
    estimator = state.items.estimator
    stated = publication_times(records, published)
    # An item is listed from its arrival, so a date that is still to come counts as none.
    published = np.where(stated > now + state.ranker.ahead, published, stated)
    entries = estimator.entries(estimator.encoded(records), published, state.log)
    catalogue = state.catalogue.with_entries(entries, np.zeros(len(records), bool))
    ranker = state.ranker.with_items(entries, state.catalogue, now)
    return replace(state, catalogue=catalogue, ranker=ranker)


def check_width(state: State, names: set[str]) -> None:
    """Stored records share their columns, so the limit holds for all of them together."""
    stored = state.catalogue.column_names
    if (new := names - stored) and len(stored) + len(new) > MAX_COLUMNS:
        raise ContentError(
            f"With {examples(sorted(new))}, the catalogue would have {len(stored) + len(new):,} "
            f"columns; the limit is {MAX_COLUMNS:,}.",
            'Put fields that few items have in one column of tags, such as ["colour=red"].',
        )


def remove(state: State, ids: NDArray[Any], on_unknown: OnUnknown) -> State:
    places = state.items.places(ids, on_unknown)
    return replace(state, catalogue=state.catalogue.marked(places[places >= 0], REMOVED))


def read_new_events(state: State, events: Any, now: float) -> Events:
    feedback, ids = state.known.feedback, state.model_ids
    if is_matrix(events):
        events = matrix_events(events, ids.users.ids, ids.items.ids)
    else:
        events = read_events(events, "events", state.options.id_column, feedback.is_rating)
    if len(small := events.times[np.abs(events.times) < EARLIEST_REAL_SECONDS]):
        # Small numbers are right if the training data, too, only counts its events off.
        trained = np.median(state.catalogue.segments[0].entries.published[:101])
        refuse_durations(small, "the events' timestamp", min(float(trained), now), EventError)
    return filled_in(feedback, events, now)


def filled_in(feedback: FeedbackScale, events: Events, now: float) -> Events:
    """Give the usual weight and the present time to events that state none."""
    weights = np.where(np.isnan(events.weights), feedback.plain_like, events.weights)
    return replace(
        events, weights=weights, times=np.where(np.isnan(events.times), now, events.times)
    )


def observe(
    state: State, events: Events, on_unknown: OnUnknown, now: float
) -> tuple[State, Observed]:
    places = state.items.places(events.items, on_unknown, "the events")
    taken = events if (is_taken := places >= 0).all() else events.take(is_taken)
    clickers = pd.unique(taken.users[~taken.shown])
    strangers = clickers[state.model_ids.users.rows(clickers) < 0].tolist()
    new_users = [user for user in strangers if not state.log.has_user(user)]
    for user in new_users[:1000]:
        state.users.refuse_mistyped(user, "the events")

    ranker = state.ranker.with_events(taken, state.log, state.known.feedback, now)
    estimator = state.items.estimator
    state = replace(state, log=state.log.extended(taken), ranker=ranker)
    catalogue = state.catalogue
    clicked: Rows = places[is_taken & ~events.shown]
    if state.updater.reads_visitors:
        revisited = catalogue.places(estimator.visitors(state.log).items_to_revisit(taken))
        clicked = np.concatenate([clicked, revisited[revisited >= 0]])
    clicked = np.unique(clicked)
    clicked = clicked[
        estimator.is_estimated(catalogue.gather(clicked, lambda entries: entries.known))
    ]
    counts = Observed(len(taken), len(events) - len(taken), len(new_users), len(clicked))
    return estimated_again(state, clicked, estimator), counts


def estimated_again(state: State, places: Rows, estimator: ItemEstimator | None = None) -> State:
    """Bring these items into line with their events in the log."""
    if not len(places):
        return state
    catalogue = state.catalogue
    content = catalogue.gather(places, lambda entries: entries.content)
    published = catalogue.gather(places, lambda entries: entries.published)
    entries = (estimator or state.items.estimator).entries(content, published, state.log)
    return replace(state, catalogue=catalogue.with_entries(entries, catalogue.is_removed(places)))


def swept(state: State, now: float) -> State:
    """Retire the items that departed long ago. Their events must all be in the log by now."""
    catalogue = state.catalogue.swept(state.log.were_clicked, now)
    return state if catalogue is state.catalogue else replace(state, catalogue=catalogue)
