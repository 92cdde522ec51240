"""Tables as a stream reads them: clicks oldest first, and records by id."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from indirect_rec.arrays import Id
from indirect_rec.data.event_columns import ROLES
from indirect_rec.data.event_reading import read_events
from indirect_rec.data.plain import column_of
from indirect_rec.data.reading import frame_columns, read_table
from indirect_rec.data.table import as_objects
from indirect_rec.errors import EventError, IdError, examples, quoted


class Click(NamedTuple):
    user: Id
    item: Id
    context: dict[str, Any]
    timestamp: float  # in seconds, or NaN


def read_stream(table: Any, context: Sequence[str] = ()) -> list[Click]:
    """Return the clicks in time order. Impressions, and weights of zero or less, are not clicks."""
    # A context may be called `time` or `count` without being the events' own.
    aside = [name for name in context if isinstance(name, str) and name not in ROLES]
    events, cells = read_events(table, "events", "item_id", False, aside), {}
    if len(context):
        columns = frame_columns(table) or frame_columns(pd.DataFrame(table)) or {}
        if isinstance(context, str) or not all(name in columns for name in context):
            raise EventError(
                f"context is {quoted(context)}, but the events have the columns "
                f"{examples(columns, 20)}. Give a list of these."
            )
        cells = {name: as_objects(column_of(columns[name], name)) for name in context}
    if (untimed := np.isnan(events.times)).any() and not untimed.all():
        raise EventError(
            f"Event {untimed.argmax()} has no timestamp, so its place in the stream is unknown. "
            "Give every event a time, or drop the column to take them in the order given."
        )
    order = events.times.argsort(kind="stable")
    order = order[~(events.shown | (events.weights <= 0))[order]]
    users, items, times = events.users.tolist(), events.items.tolist(), events.times.tolist()
    return [
        Click(users[at], items[at], {name: cells[name][at] for name in cells}, times[at])
        for at in order.tolist()
    ]


def records_by_id(records: Any, side: str) -> dict[Id, dict[str, Any]]:
    """Return each user's or item's record by its id."""
    table, source = read_table(records, f"{side}_id")
    if source != "given":
        raise IdError(f"These {side}s have no ids. Add a {side}_id column, or pass {{id: record}}.")
    cells = {name: as_objects(c) for name, c in table.columns.items() if name != "expires_at"}
    return {
        id_: {name: cells[name][row] for name in cells}
        for row, id_ in enumerate(table.ids.tolist())
    }
