"""`evaluate`'s interactions and items, in any form that `wrap` takes, as two DataFrames."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.data.event_reading import read_events
from indirect_rec.data.events import is_matrix, matrix_events
from indirect_rec.data.ids import IdMap, ordered_ids
from indirect_rec.data.joining import with_model_ids
from indirect_rec.data.reading import read_table
from indirect_rec.errors import EventError, IdError


def as_tables(
    interactions: Any, items: Any, user_ids: Any, item_ids: Any, id_column: str
) -> tuple[pd.DataFrame, pd.DataFrame]:
    table, id_source = read_table(items, id_column)
    if is_matrix(interactions):
        users, rows = (
            np.arange(size) if ids is None else ordered_ids(ids, name)
            for ids, name, size in zip(
                (user_ids, item_ids), ("user_ids", "item_ids"), interactions.shape, strict=True
            )
        )
        events = matrix_events(interactions, users, rows)
        table = with_model_ids(table, id_source, IdMap(rows), item_ids is None)
    elif id_source == "given":
        events = read_events(interactions, "interactions", id_column, is_rating=True)
        events = events.take(~events.shown)
    else:
        raise IdError(
            f"The items have no {id_column!r} column to join the interactions on. "
            "Name their id column with id_column=."
        )
    if not len(events):
        raise EventError("The interactions are empty. Pass the events to train and test on.")

    columns = {"user_id": events.users, "item_id": events.items}
    if not np.isnan(events.weights).all():
        columns["weight"] = np.nan_to_num(events.weights, nan=1)
    if not np.isnan(events.times).all():
        columns["timestamp"] = np.nan_to_num(events.times, nan=np.nanmin(events.times))
    # An expiry date would retire a hidden item before its test.
    content = {
        name: pd.Series(list(cells) if cells.ndim == 2 else cells, dtype=object)
        for name, cells in table.columns.items()
        if name != "expires_at"
    }
    return pd.DataFrame(columns), pd.DataFrame(content | {"item_id": table.ids})
