"""Events from tables and records."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Mask
from indirect_rec.data.events import Events, check_weights
from indirect_rec.data.ids import id_array
from indirect_rec.data.reading import frame_columns
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import EventError, examples

KINDS = ("click", "shown")


def read_events(events: Any, name: str, id_column: str, is_rating: bool) -> Events:
    """Read a table, a dict of columns, a record, or a list of records or (user, item) pairs."""
    columns = frame_columns(events) or _record_columns(events, name)
    item_column = id_column if id_column in columns else "item_id"
    if "user_id" not in columns or item_column not in columns:
        raise EventError(
            f"The {name} have the columns {examples(columns, 10)}. They need user_id and item_id, "
            "and may have weight, timestamp and kind."
        )
    users = id_array(columns["user_id"], f"the {name}' user_id")
    items = id_array(columns[item_column], f"the {name}' {item_column}")
    if len({len(values) for values in columns.values()}) > 1:
        raise EventError(f"The {name}' columns differ in length. Give one value per event in each.")
    blank = np.full(len(users), np.nan)
    weights = columns.get("weight", columns.get("rating") if is_rating else None)
    times = columns.get("timestamp")
    shown = _shown(columns.get("kind"), len(users))
    return Events(
        users,
        items,
        blank if weights is None else read_weights(weights, name, shown),
        blank if times is None else as_seconds(times, f"the {name}' timestamp", EventError),
        shown,
    )


def _record_columns(events: Any, name: str) -> dict[str, Any]:
    if isinstance(events, Mapping | pd.Series):
        if isinstance(events.get("user_id"), list | np.ndarray | pd.Series):
            size = len(events["user_id"])
            return {key: [v] * size if np.ndim(v) == 0 else v for key, v in events.items()}
        events = [events]
    try:
        records = [_as_record(event) for event in events]
    except (TypeError, ValueError):
        raise EventError(
            f"Can't read {name} from {events!r:.60}. Pass a sparse matrix, a table, or a list of "
            'records such as {"user_id": 1, "item_id": 2}.'
        ) from None
    keys = dict.fromkeys(key for record in records for key in record) or ("user_id", "item_id")
    return {key: [record.get(key) for record in records] for key in keys}


def _as_record(event: Any) -> dict[str, Any]:
    if not isinstance(event, tuple | list):
        return dict(event)
    names = getattr(event, "_fields", ())
    order = names if "user_id" in names else ("user_id", "item_id", "weight", "timestamp")
    return dict(zip(order, event, strict=False))


def read_weights(values: Any, name: str, shown: Any = np.False_) -> NDArray[np.float64]:
    if getattr(getattr(values, "dtype", None), "kind", "") in ("m", "M"):
        raise EventError(f"The {name}' weights are times. Give numbers, in the model's own unit.")
    try:
        weights = np.array(values, np.float64)
    except (TypeError, ValueError) as error:
        raise EventError(f"The {name}' weights must be numbers: {error}") from None
    # In records, an event may leave its weight out; in a column of numbers, a gap is a fault.
    stated = [value is not None for value in values] if isinstance(values, list) else True
    check_weights(weights[~shown & np.array(stated, bool)], name)
    return weights


def _shown(kinds: Any, n_events: int) -> Mask:
    if kinds is None:
        return np.zeros(n_events, bool)
    kinds = pd.Series(kinds, dtype=object).fillna("click")
    if unknown := set(kinds.unique()) - set(KINDS):
        raise EventError(f"Unknown kind of event: {examples(unknown)}. Use {examples(KINDS)}.")
    return np.array(kinds == "shown")
