"""Events, and the forms in which they can be given."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from indirect_rec.arrays import Mask, Rows
from indirect_rec.data.ids import id_array
from indirect_rec.data.reading import frame_columns
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import EventError, examples
from indirect_rec.parts import Fields, part

KINDS = ("click", "shown")
LARGEST_WEIGHT = 1e15


def _with_dated(saved: Fields) -> Fields:
    return saved | {"dated": np.zeros(len(saved["times"]), bool)}


@part("events", 2, {1: _with_dated})
@dataclass(eq=False, repr=False)
class Events:
    """Who met what, by id. A weight or a time that wasn't given is NaN."""

    users: NDArray[Any]
    items: NDArray[Any]
    weights: NDArray[np.float64]
    times: NDArray[np.float64]
    shown: Mask  # an impression without a click
    dated: Mask = None  # type: ignore[assignment]  # came with a time; it outlasts filling in

    def __post_init__(self) -> None:
        if self.dated is None:
            self.dated = ~np.isnan(self.times)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Rows | Mask) -> Events:
        return Events(*(getattr(self, name)[rows] for name in _COLUMNS))

    @classmethod
    def stack(cls, pieces: Sequence[Events]) -> Events:
        if len(pieces) == 1:
            return pieces[0]
        if not pieces:
            return cls(*(np.zeros(0, dtype) for dtype in (int, int, float, float, bool)))
        return cls(*(np.concatenate([getattr(p, name) for p in pieces]) for name in _COLUMNS))


_COLUMNS = [field.name for field in fields(Events)]


def is_matrix(events: Any) -> bool:
    return (sp.issparse(events) or isinstance(events, np.ndarray)) and events.ndim == 2


def read_matrix(matrix: Any, name: str) -> sp.csr_matrix:
    """A canonical copy of a users-by-items matrix."""
    try:
        copy = sp.csr_matrix(matrix, dtype=np.float32, copy=True)
    except (TypeError, ValueError):
        raise EventError(f"The {name} array must hold numbers. Pass ids as a table.") from None
    copy.sum_duplicates()
    copy.eliminate_zeros()
    _check_weights(copy.data, name)
    return copy


def check_shape(shape: tuple[int, int], n_users: int, n_items: int, name: str) -> None:
    if shape != (n_users, n_items):
        remedy = (
            "One of them is transposed: the model must be fitted on users by items, and the "
            "matrix given the same way round (.T)."
            if shape == (n_items, n_users)
            else "Give it in the model's row order, or give a table of user_id and item_id."
        )
        raise EventError(
            f"The {name} matrix is {shape[0]} by {shape[1]}, but the model has {n_users} users "
            f"and {n_items} items. {remedy}"
        )


def matrix_events(matrix: Any, user_ids: NDArray[Any], item_ids: NDArray[Any]) -> Events:
    entries = read_matrix(matrix, "events").tocoo()
    check_shape(entries.shape, len(user_ids), len(item_ids), "events")
    weights, never = entries.data.astype(float), np.zeros(entries.nnz, bool)
    return Events(user_ids[entries.row], item_ids[entries.col], weights, weights * np.nan, never)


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
    _check_weights(weights[~shown & np.array(stated, bool)], name)
    return weights


def _check_weights(weights: NDArray[Any], name: str) -> None:
    if len(bad := weights[~(np.abs(weights) <= LARGEST_WEIGHT)]):
        raise EventError(
            f"The {name} hold the weight {bad[0]}. Give finite weights, or drop those."
        )


def _shown(kinds: Any, n_events: int) -> Mask:
    if kinds is None:
        return np.zeros(n_events, bool)
    kinds = pd.Series(kinds, dtype=object).fillna("click")
    if unknown := set(kinds.unique()) - set(KINDS):
        raise EventError(f"Unknown kind of event: {examples(unknown)}. Use {examples(KINDS)}.")
    return np.array(kinds == "shown")
