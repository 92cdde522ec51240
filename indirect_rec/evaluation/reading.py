"""`evaluate`'s interactions and items, in any form that `wrap` takes, as two DataFrames."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.data.event_columns import is_rating_name
from indirect_rec.data.event_reading import as_frame, columns_and_roles, events_of
from indirect_rec.data.events import is_matrix, matrix_events
from indirect_rec.data.ids import IdMap, ordered_ids
from indirect_rec.data.joining import with_model_ids
from indirect_rec.data.reading import read_table
from indirect_rec.errors import EventError, IdError
from indirect_rec.evaluation.likes import with_least_like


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
        events = as_frame(matrix_events(interactions, users, rows), are_ratings=False)
        table = with_model_ids(table, id_source, IdMap(rows), item_ids is None)
    elif id_source == "given":
        events = event_table(interactions, id_column)
    else:
        raise IdError(
            f"The items have no {id_column!r} column to join the interactions on. "
            "Name their id column with id_column=."
        )
    if not len(events):
        raise EventError("The interactions are empty. Pass the events to train and test on.")

    # An expiry date would retire a hidden item before its test.
    content = {
        name: pd.Series(list(cells) if cells.ndim == 2 else cells, dtype=object)
        for name, cells in table.columns.items()
        if name != "expires_at"
    }
    return events, pd.DataFrame(content | {"item_id": table.ids})


def event_table(interactions: Any, id_column: str = "item_id") -> pd.DataFrame:
    """The clicks as `user_id`, `item_id`, and any `weight`, `timestamp` and `least_like`."""
    columns, roles = columns_and_roles(interactions, "interactions", id_column, True)
    are_ratings = is_rating_name(roles.get("weight", ""))
    events = as_frame(events_of(columns, roles, "interactions", are_ratings), are_ratings)
    return with_least_like(events) if are_ratings and "weight" in events else events
