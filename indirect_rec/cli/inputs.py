"""Files as the library's tables: which column holds the ids, and which rows are data."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.cli.cells import read_cells, settling, warn_of_small_times
from indirect_rec.cli.content import read_content
from indirect_rec.cli.errors import FileError
from indirect_rec.cli.files import read_file
from indirect_rec.cli.ids import as_id_texts, is_integer
from indirect_rec.cli.odd_rows import check_rows_are_data
from indirect_rec.data.cells import is_blank
from indirect_rec.data.event_columns import find_roles, is_rating_name, role_names
from indirect_rec.data.event_reading import as_frame, events_of
from indirect_rec.data.events import Events
from indirect_rec.data.names import name_key, snake_case
from indirect_rec.data.reading import ONE_ROW_EACH
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.times import TIME_COLUMNS
from indirect_rec.errors import ContentError, EventError, IndirectRecWarning, examples

OPTIONS = {
    "user_id": "--user-column",
    "item_id": "--item-column",
    "weight": "--weight-column",
    "timestamp": "--time-column",
    "kind": "--kind-column",
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reader:
    """Reads a command's files. Ids come back as text; `ids.py` types them."""

    encoding: str = "utf-8"
    separator: str | None = None
    escape: str | None = None
    decimal: str | None = None
    date_format: Sequence[str] = ()
    user_column: str | None = None
    item_column: str | None = None
    weight_column: str | None = None
    time_column: str | None = None
    kind_column: str | None = None

    def interactions(self, path: Path, *, for_training: bool = True) -> pd.DataFrame:
        """Return the clicks' `user_id` and `item_id`, and any `timestamp` and `weight` or `rating`.

        A column that the user names for a trained model holds that model's weights.
        """
        events, are_ratings = self._events(path, for_training or not self.weight_column)
        if events.shown.all():
            raise FileError(f"{path}: none of its rows is a click. Export the clicks too.")
        clicks = as_frame(events, are_ratings)
        return clicks.rename(columns={"weight": "rating"}) if are_ratings else clicks

    def events(self, path: Path, for_rating_model: bool) -> pd.DataFrame:
        """Return events for `observe`: impressions too, and with their gaps left open."""
        events, are_ratings = self._events(path, not self.weight_column)
        if are_ratings and not for_rating_model:
            raise FileError(
                f"{path} holds ratings, but the model wasn't trained on any. Keep only the likes "
                "and add --weight-column none, or name the column there if it holds its weights."
            )
        weights = np.where(np.isnan(events.weights), None, events.weights)  # type: ignore[call-overload]
        ids = {"user_id": events.users, "item_id": events.items}
        kinds = np.where(events.shown, "shown", "click")
        return pd.DataFrame(ids | {"weight": weights, "timestamp": events.times, "kind": kinds})

    def _events(self, path: Path, may_be_ratings: bool) -> tuple[Events, bool]:
        """The file's events, and whether their weights are ratings."""
        with _naming(path):
            table = self._read(path, _names("user_id", self.user_column))
            table, roles = self._event_roles(table)
            for role in ("user_id", "item_id"):
                table[roles[role]] = as_id_texts(table[roles[role]])
            table = _with_both_ids(table, roles["user_id"], roles["item_id"], path)
            for role in ("user_id", "item_id"):
                check_rows_are_data(table[roles[role]], table.drop(columns=roles[role]), path)
            columns = dict(table.items())
            for role, kind in {"weight": "number", "timestamp": "date"}.items():
                if role in roles:
                    columns[roles[role]] = self._measures(table[roles[role]], role, kind)
            are_ratings = may_be_ratings and is_rating_name(roles.get("weight", ""))
            named = [
                r for r, o in {"timestamp": self.time_column, "kind": self.kind_column}.items() if o
            ]
            events = events_of(columns, roles, "interactions", are_ratings, True, named)
        measures = {"weight": events.weights, "timestamp": events.times}
        unread = {role for role, values in measures.items() if np.isnan(values).all()}
        if "timestamp" not in unread:
            warn_of_small_times(table[roles["timestamp"]], events.times)
        used = ", ".join(f"{r} from {roles[r]!r}" for r in OPTIONS if r in roles.keys() - unread)
        if others := [name for name in table if name not in roles.values()]:
            used += f"; other columns: {examples(others, 20)}"
        log.info("%s: %s rows; %s", path, f"{len(table):,}", used)
        return events, are_ratings

    def items(
        self, path: Path, kinds: Mapping[str, str], *, is_later: bool = False
    ) -> tuple[pd.DataFrame, dict[str, Any]]:
        """Return `item_id` and the content, and the `columns` to wrap them with.

        A column in `kinds` takes its name from there. For a file that `is_later` than the wrap,
        `kinds` are the recommender's, and it has the last word on each cell.
        """
        with _naming(path):
            table, ids = self._with_ids(path, "item_id", self.item_column)
            table = table.drop(columns=ids.name)
            _check_rows_are_items(table, ids, path)
            spellings = {name_key(name): name for name in [*TIME_COLUMNS, *kinds]}
            items, columns = {"item_id": ids}, dict[str, Any](kinds)
            for found in table:
                name = spellings.get(name_key(found), snake_case(found))
                if name in items:
                    raise FileError(f"it has two columns that read as {name!r}. Rename one.")
                how = self.decimal, tuple(self.date_format), is_later
                items[name], spelling = read_content(table[found], name, kinds.get(name), *how)
                if spelling:
                    columns[name] = spelling
            if not is_later and (absent := [name for name in kinds if name not in items]):
                raise FileError(
                    f"it has no column {examples(absent)}. Give --column one of "
                    f"{examples(table.columns, 20)}."
                )
        return pd.DataFrame(items).reset_index(drop=True), columns

    def ids(self, path: Path, role: str) -> pd.Series:
        """Return the file's `user_id` or `item_id` column, in order."""
        name = self.user_column if role == "user_id" else self.item_column
        with _naming(path):
            return self._with_ids(path, role, name)[1]

    def _read(self, path: Path, id_names: Sequence[str]) -> pd.DataFrame:
        keys = {name_key(name) for name in id_names}
        how: dict[str, Any] = {
            name: getattr(self, name) for name in ("encoding", "separator", "escape")
        }
        table = read_file(path, keys, **how)
        if table.columns.has_duplicates:
            repeated = examples(table.columns[table.columns.duplicated()])
            raise FileError(f"it has more than one column named {repeated}. Rename the others.")
        return table

    def _with_ids(self, path: Path, role: str, name: str | None) -> tuple[pd.DataFrame, pd.Series]:
        """Read a file of users or of items, where the interactions' name or plain `id` will do."""
        table = self._read(path, [*_names(role, name), role, "id"])
        exact = _matching(table, [name or role]) or _matching(table, [role, "id"])
        ids = as_id_texts(table[exact[0] if exact else _column(table, role, name)])
        if ids.hasnans:
            raise FileError(
                f"row {ids.isna().idxmax()} has nothing in column {ids.name!r}. "
                "Give it an id, or delete the row if it holds totals, units or a note."
            )
        return table, ids

    def _event_roles(self, table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
        """The table without the columns that the user turned off, and each role's column."""
        given = (
            self.user_column,
            self.item_column,
            self.weight_column,
            self.time_column,
            self.kind_column,
        )
        chosen: dict[str, str | None] = {}
        for role, name in zip(OPTIONS, given, strict=True):
            if name == "none" and not role.endswith("_id"):
                chosen[role] = None
                table = table.drop(columns=_matching(table, role_names(role)))
            elif name or role.endswith("_id"):
                chosen[role] = _column(table, role, name)
        try:
            roles = find_roles(table.columns, chosen, prefers_ratings=True, is_file=True)
        except EventError as error:
            option = OPTIONS[str(error.code).removeprefix("which_")]
            raise FileError(f"{error.problem} Name the right one with {option}.") from None
        return table[list(roles.values())] if self.kind_column == "none" else table, roles

    def _measures(self, cells: pd.Series, role: str, kind: str) -> np.ndarray:
        with settling(cells):
            spelling = Spelling(kind, self.decimal, formats=tuple(self.date_format)).shown_by(cells)
        values, strays = read_cells(cells, spelling)
        if strays:
            wanted = "number" if role == "weight" else "time (--date-format says how it is spelt)"
            raise FileError(
                f"{strays}, which needs a {wanted}. Correct it, or go without the column: "
                f"{OPTIONS[role]} none."
            )
        return np.where(np.isinf(values), np.nan, values)


def _names(role: str, chosen: str | None = None) -> list[str]:
    return [chosen] if chosen else role_names(role)


def _matching(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [found for name in names for found in table if name_key(found) == name_key(name)]


def _column(table: pd.DataFrame, role: str, chosen: str | None) -> str:
    found = _matching(table, [chosen or role]) or _matching(table, _names(role, chosen))
    if len(found) == 1:
        return found[0]
    if found:
        fact = f"the columns {examples(found)} could each be the {role}"
    else:
        fact = f"it has no {chosen or role} column among {examples(table.columns, 8)}"
    raise FileError(f"{fact}. Name the right one with {OPTIONS[role]}, or add a header row.")


def _with_both_ids(table: pd.DataFrame, user: str, item: str, path: Path) -> pd.DataFrame:
    """Leave out rows such as a guest's order, which would otherwise all be one user's."""
    if _is_total(table[user].iloc[-1] or ""):  # A spreadsheet may have summed the item ids too.
        raise FileError(f"row {table.index[-1]} holds totals, not an event. Delete it.")
    lacks_id = _is_no_id(table[user]) | _is_no_id(table[item])
    if lacks_id.all():
        raise FileError(f"no row has both a {user!r} and an {item!r}. Export it again.")
    if lacks_id.any():
        warnings.warn(
            f"{path}: {lacks_id.sum():,} rows lack a {user!r} or an {item!r}, first row "
            f"{lacks_id.idxmax()}. They are left out.",
            IndirectRecWarning,
            stacklevel=2,
        )
    return table[~lacks_id]


def _is_no_id(ids: pd.Series) -> pd.Series:
    words = [id_ for id_ in ids.unique() if id_ and not is_integer(id_)]
    # Among names, `NA` may be one. Among numbers it isn't.
    if not all(is_blank(word) or word.lower() in ("guest", "anonymous") for word in words):
        words = ["\\N", "NULL", "null", "#N/A"]
    return ids.isna() | ids.isin(words)


def _check_rows_are_items(content: pd.DataFrame, ids: pd.Series, path: Path) -> None:
    if (repeats := ids.duplicated()).any():
        rows = ids.index[ids == ids[repeats].iloc[0]]
        raise FileError(
            f"the id {ids[rows[0]]!r} is in rows {rows[0]} and {rows[1]}, and {repeats.sum():,} "
            f"rows repeat an id in all. {ONE_ROW_EACH}"
        )
    if _is_total(ids.iloc[-1]):
        raise FileError(f"row {ids.index[-1]} holds totals, not an item. Delete it.")
    check_rows_are_data(ids, content, path)


def _is_total(id_: str) -> bool:
    return name_key(id_).rstrip(":") in ("total", "totals", "grandtotal", "sum")


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except (FileError, ContentError, EventError) as error:
        raise FileError(f"{path}: {error.problem}", error.remedy, error.code) from None
