"""Files as the library's tables: which column is which, and what its cells are."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from indirect_rec.cli.cells import as_dates, as_numbers, without_blanks
from indirect_rec.cli.files import FileError, name_key, read_file
from indirect_rec.errors import IndirectRecWarning, examples

# Each role's option, and the names that it is found by without that option.
ROLES = {
    "user_id": ("--user-column", "user uid customer_id visitor_id reader_id member_id"),
    "item_id": ("--item-column", "item iid movie_id product_id article_id book_id track_id sku"),
    "weight": ("--weight-column", "rating quantity count plays"),
    "timestamp": ("--time-column", "time date datetime created_at event_time"),
}

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reader:
    """Reads a command's files. Ids come back as text; `ids.py` types them."""

    encoding: str = "utf-8"
    separator: str | None = None
    decimal: str | None = None
    date_format: Sequence[str] = ()
    user_column: str | None = None
    item_column: str | None = None
    weight_column: str | None = None
    time_column: str | None = None

    def interactions(self, path: Path) -> pd.DataFrame:
        """Return `user_id`, `item_id` and, where the file has them, `weight` and `timestamp`."""
        with _naming(path):
            table = self._read(path, _names("user_id", self.user_column))
            events = {
                "user_id": _ids(_column(table, "user_id", self.user_column)),
                "item_id": _ids(_column(table, "item_id", self.item_column)),
            }
            for role, name in {"weight": self.weight_column, "timestamp": self.time_column}.items():
                if name != "none" and (name or _matching(table, _names(role))):
                    events[role] = self._measures(_column(table, role, name), role)
        roles = ", ".join(f"{role} from {values.name!r}" for role, values in events.items())
        log.info("%s: %s rows; %s", path, f"{len(table):,}", roles)
        return pd.DataFrame(events).reset_index(drop=True)

    def items(
        self, path: Path, kinds: Mapping[str, str], *, may_lack: bool = False
    ) -> pd.DataFrame:
        """Return `item_id` and the content. A column in `kinds` takes its spelling from there."""
        with _naming(path):
            table, ids = self._with_ids(path, "item_id", self.item_column)
            if name_key(ids.iloc[-1]) in ("total", "totals", "grandtotal"):
                raise FileError(f"row {ids.index[-1]} holds totals, not an item. Delete it.")
            spellings = {name_key(name): name for name in [*kinds, "expires_at"]}
            items = {"item_id": ids}
            for found in table.columns.drop(ids.name):
                name = spellings.get(name_key(found), "_".join(found.lower().split()))
                if name in items:
                    raise FileError(f"it has two columns that read as {name!r}. Rename one.")
                items[name] = self._content(table[found], kinds.get(name))
            if not may_lack and (absent := [name for name in kinds if name not in items]):
                raise FileError(
                    f"it has no column {examples(absent)}. Give --column one of "
                    f"{examples(table.columns, 20)}."
                )
        return pd.DataFrame(items).reset_index(drop=True)

    def ids(self, path: Path, role: str) -> pd.Series:
        """Return the file's `user_id` or `item_id` column, in order."""
        name = self.user_column if role == "user_id" else self.item_column
        with _naming(path):
            return self._with_ids(path, role, name)[1]

    def _read(self, path: Path, id_names: Sequence[str]) -> pd.DataFrame:
        keys = {name_key(name) for name in id_names}
        table = read_file(path, keys, encoding=self.encoding, separator=self.separator)
        if table.columns.has_duplicates:
            repeated = examples(table.columns[table.columns.duplicated()])
            raise FileError(f"it has more than one column named {repeated}. Rename the others.")
        return table

    def _with_ids(self, path: Path, role: str, name: str | None) -> tuple[pd.DataFrame, pd.Series]:
        """Read a file of users or of items, where the interactions' name or plain `id` will do."""
        table = self._read(path, [*_names(role, name), role, "id"])
        exact = _matching(table, [name or role]) or _matching(table, [role, "id"])
        return table, _ids(table[exact[0]] if exact else _column(table, role, name))

    def _measures(self, cells: pd.Series, role: str) -> pd.Series:
        """Read weights or timestamps, of which every row needs one."""
        values = cells.infer_objects()
        is_time = pd.api.types.is_datetime64_any_dtype(values)
        if not (is_time or pd.api.types.is_numeric_dtype(values)):
            text = cells.dropna().astype(str)
            values = as_numbers(text, self.decimal)
            if role == "timestamp" and values.count() <= len(text) / 2:
                values = as_dates(text, self.date_format)
        values = values.reindex(cells.index).replace([np.inf, -np.inf], np.nan)
        if values.hasnans:
            row = values.isna().idxmax()
            found = "nothing" if pd.isna(cells[row]) else repr(cells[row])
            wanted = "number" if role == "weight" else "time (--date-format says how it is spelt)"
            raise FileError(
                f"row {row} has {found:.60} in column {cells.name!r}, which needs a {wanted}. "
                f"Correct the row, or go without the column: {ROLES[role][0]} none."
            )
        return values

    def _content(self, cells: pd.Series, kind: str | None) -> pd.Series:
        """Read text as numbers or dates, if that is its kind or what most of its cells are."""
        is_text = pd.api.types.infer_dtype(cells) == "string"
        if not is_text or kind not in (None, "number", "date"):
            return cells.infer_objects()
        filled = without_blanks(cells)
        if kind is None and filled.str.fullmatch(r"0\d+|\d{16,}").any():  # codes, such as 007
            return cells
        least = 0 if kind else len(filled) // 2 + 1
        values = as_numbers(filled, self.decimal)
        if kind == "date" or values.count() < least:
            values = as_dates(filled, self.date_format)
        if values.count() < least:
            return cells
        if values.hasnans:
            unread = filled[values.isna()]
            holds = "dates" if values.dtype.kind == "M" else "numbers"
            warnings.warn(
                f"Column {cells.name!r} holds {holds}, so other cells count as missing: "
                f"{len(unread):,}, first {unread.iloc[0]!r:.60} in row {unread.index[0]}. "
                f"Correct them, or start from --column '{cells.name}=text'.",
                IndirectRecWarning,
                stacklevel=2,
            )
        return values.reindex(cells.index)


def _names(role: str, chosen: str | None = None) -> list[str]:
    return [chosen] if chosen else [role, *ROLES[role][1].split()]


def _matching(table: pd.DataFrame, names: Sequence[str]) -> list[str]:
    return [found for name in names for found in table if name_key(found) == name_key(name)]


def _column(table: pd.DataFrame, role: str, chosen: str | None) -> pd.Series:
    found = _matching(table, [chosen or role]) or _matching(table, _names(role, chosen))
    if len(found) == 1:
        return table[found[0]]
    if found:
        fact = f"the columns {examples(found)} could each be the {role}"
    else:
        fact = f"it has no {chosen or role} column among {examples(table.columns, 8)}"
    raise FileError(f"{fact}. Name the right one with {ROLES[role][0]}.")


def _ids(cells: pd.Series) -> pd.Series:
    if cells.hasnans:
        raise FileError(
            f"row {cells.isna().idxmax()} has nothing in column {cells.name!r}. "
            "Give it an id, or delete the row if it holds totals, units or a note."
        )
    return cells.convert_dtypes().astype(str)  # 7.0 is the id 7


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except FileError as error:
        raise FileError(f"{path}: {error}") from None
