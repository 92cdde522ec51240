"""Events from tables and records. The command line's files are read through here too."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Mask
from indirect_rec.data.cells import (
    as_list,
    distinct_cells,
    dtype_kind,
    is_blank,
    unread_rows,
)
from indirect_rec.data.event_columns import ROLES, find_roles, is_rating_name, role_of
from indirect_rec.data.events import Events, check_weights
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import id_array
from indirect_rec.data.names import name_key
from indirect_rec.data.numbers import as_numbers
from indirect_rec.data.reading import column_name, frame_columns
from indirect_rec.data.refusals import find_refusals
from indirect_rec.data.times import EARLIEST_REAL_SECONDS, LATEST_SECONDS, as_seconds
from indirect_rec.errors import EventError, IndirectRecWarning, examples, quoted

KINDS = ("click", "shown")


def read_events(
    events: Any, name: str, id_column: str, is_rating: bool, aside: Collection[str] = ()
) -> Events:
    """Read a table, a dict of columns, a record, or a list of records or (user, item) pairs.

    `is_rating` says what the model was trained on. The columns set `aside` are not looked at.
    """
    columns, roles = columns_and_roles(events, name, id_column, is_rating, aside)
    read = events_of(columns, roles, name, is_rating)
    if (
        not is_rating
        and (weights := roles.get("weight", "weight")) != "weight"
        and is_rating_name(weights)
    ):
        warnings.warn(
            f"The model wasn't trained on ratings, so {weights!r} is read as weights, "
            "and a low rating is a weak like. If it was trained on these weights, name the "
            "column weight. Otherwise drop the column, and the events that are no likes.",
            IndirectRecWarning,
            stacklevel=2,
        )
    return read


def columns_and_roles(
    events: Any, name: str, id_column: str, prefers_ratings: bool, aside: Collection[str] = ()
) -> tuple[dict[str, Any], dict[str, str]]:
    """The events' columns by name, and the name of the column that plays each role."""
    columns = frame_columns(events) or _record_columns(events, name)
    if aside:
        columns = {key: cells for key, cells in columns.items() if key not in aside}
    if columns.keys() <= ROLES.keys() and id_column == "item_id":  # A live event needs no search.
        roles = dict(zip(columns, columns, strict=True))
    else:
        chosen = {"item_id": id_column} if id_column in columns else {}
        roles = find_roles(columns, chosen, prefers_ratings)
    if "user_id" not in roles or "item_id" not in roles:
        raise EventError(
            f"The {name} have the columns {examples(columns, 10)}. They need user_id and item_id, "
            "and may have weight, timestamp and kind."
        )
    return columns, roles


def events_of(
    columns: dict[str, Any],
    roles: dict[str, str],
    name: str,
    is_rating: bool,
    is_file: bool = False,
    declared: Collection[str] = (),
) -> Events:
    """`declared` roles were given their columns by the user, whatever those are called.

    A column that was only guessed from its name, and can't be read, is taken out of `roles`.
    """

    @contextmanager
    def guessing(role: str) -> Iterator[None]:
        try:
            yield
        except EventError as error:
            # A rating is no guess if ratings are wanted. For a file, an option turns a column off.
            if is_file or roles[role] == role or (is_rating and is_rating_name(roles[role])):
                raise
            message = f"The column {roles.pop(role)!r} isn't read as the {role}. {error}"
            warnings.warn(message, IndirectRecWarning, stacklevel=2)

    users = id_array(columns[roles["user_id"]], f"the {name}' user_id")
    items = id_array(columns[roles["item_id"]], f"the {name}' {roles['item_id']}")
    if any(len(cells) != len(users) for cells in columns.values()):
        raise EventError(f"The {name}' columns differ in length. Give one value per event in each.")
    weights = np.full(len(users), np.nan)
    times = weights.copy()
    kinds = roles.get("kind")
    typed = kinds if "kind" in declared else None
    shown = np.zeros(len(users), bool)
    if kinds and not typed:
        with guessing("kind"):
            shown = _shown(columns[kinds])
    if column := roles.get("weight"):
        with guessing("weight"):
            weights = read_weights(columns[column], name, shown, is_file or column != "weight")
    if column := roles.get("timestamp"):
        is_declared = "timestamp" in (name_key(column), *declared)
        with guessing("timestamp"):
            times = _times(columns[column], f"the {name}' {column}", is_declared)
    others = {key: c for key, c in columns.items() if key == typed or key not in roles.values()}
    if others:
        taken = (np.abs(weights) > 0) | ("kind" in roles and not typed)
        refusals = find_refusals(others, taken, typed)
        if is_rating:  # A rating speaks for itself, and there is none that means "no".
            shown |= (refusals.shown | refusals.against) & np.isnan(weights)
        else:
            shown |= refusals.shown
            weights[refusals.against & ~(weights < 0)] = 0
    return Events(users, items, weights, times, shown)


def as_frame(events: Events, are_ratings: bool) -> pd.DataFrame:
    """The clicks as a table with no gaps: the weight of a plain like, and the earliest time."""
    events = events.take(~events.shown)
    columns = {"user_id": events.users, "item_id": events.items}
    if not np.isnan(events.weights).all():
        columns["weight"] = with_plain_likes(events.weights, are_ratings)
    if not np.isnan(events.times).all():
        columns["timestamp"] = np.nan_to_num(events.times, nan=np.nanmin(events.times))
    return pd.DataFrame(columns)


def with_plain_likes(weights: NDArray[np.float64], are_ratings: bool) -> NDArray[np.float64]:
    """Give the events that state no weight that of a typical like among the others."""
    if not (is_gap := np.isnan(weights)).any():
        return weights
    like = 1.0 if is_gap.all() else FeedbackScale.fit(are_ratings, weights[~is_gap]).plain_like
    return np.where(is_gap, like, weights)


def read_weights(
    values: Any, name: str, shown: Any = np.False_, has_gaps: bool = False
) -> NDArray[np.float64]:
    """An event may leave its weight out. NaN is more often a sum gone wrong, unless `has_gaps`."""
    if dtype_kind(values) in "mM":
        raise EventError(f"The {name}' weights are times. Give numbers, in the model's own unit.")
    weights = as_numbers(values)
    is_stated = ~np.isnan(weights)
    if not is_stated.all():
        cells = as_list(values)
        if len(unread := unread_rows(cells, weights)):
            raise EventError(
                f"The {name}' weights must be numbers, unlike {quoted(cells[unread[0]])}."
            )
        if not has_gaps:
            is_stated |= [isinstance(cell, float | np.floating) for cell in cells]
    check_weights(weights[is_stated & ~shown], name)
    return weights


def _times(cells: Any, name: str, is_declared: bool) -> NDArray[np.float64]:
    times = as_seconds(cells, name, EventError)
    if len(huge := times[np.abs(times) > LATEST_SECONDS]):
        raise EventError(f"{huge[0]:g} in {name} is too large for a time. Give Unix seconds.")
    if is_declared or not len(small := times[np.abs(times) < EARLIEST_REAL_SECONDS]):
        return times
    if not np.isfinite(as_numbers(cells)).any():  # They are dates that happen to be about 1970.
        return times
    warnings.warn(
        f"Numbers such as {small[0]:g} in {name} look like durations or counts, so the column "
        "isn't read. If they are times or an order, name it timestamp.",
        IndirectRecWarning,
        stacklevel=2,
    )
    return times * np.nan


def _shown(kinds: Any) -> Mask:
    codes, cells = distinct_cells(kinds)
    is_shown = np.zeros(len(cells), bool)
    for place, cell in enumerate(cells):
        if isinstance(cell, str) and (kind := cell.strip().lower()) in KINDS:
            is_shown[place] = kind == "shown"
        elif not is_blank(cell):
            raise _unknown_kind(cell)
    return is_shown[codes]


def _unknown_kind(kind: Any) -> EventError:
    problem = f"Unknown kind of event: {quoted(kind)}."
    return EventError(problem, f"Use {examples(KINDS)}.", code="unknown_kind")


def _record_columns(events: Any, name: str) -> dict[str, Any]:
    if isinstance(events, Mapping | pd.Series):
        found = (key for key, _ in events.items() if role_of(column_name(key)) == "user_id")
        users = "user_id" if "user_id" in events else next(found, None)
        if _is_column(events.get(users)) and not isinstance(events[users], tuple):
            size = len(events[users])
            return {
                column_name(key): value if _is_column(value) else [value] * size
                for key, value in events.items()
            }
        events = [events]
    try:
        records = [_as_record(event) for event in events]
    except (TypeError, ValueError):
        raise EventError(
            f"Can't read {name} from {quoted(events)}. Pass a sparse matrix, a table, or a list of "
            'records such as {"user_id": 1, "item_id": 2}.'
        ) from None
    keys = dict.fromkeys(key for record in records for key in record) or ("user_id", "item_id")
    return {column_name(key): [record.get(key) for record in records] for key in keys}


def _is_column(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) > 0


def _as_record(event: Any) -> dict[str, Any]:
    if not isinstance(event, tuple | list):
        return dict(event)
    names = getattr(event, "_fields", ())
    order = names if "user_id" in names else ("user_id", "item_id", "weight", "timestamp")
    return dict(zip(order, event, strict=False))
