"""Records held as columns of plain values, so that they can be re-encoded and saved."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Mask, Rows
from indirect_rec.errors import ContentError
from indirect_rec.limits import MAX_CHARACTERS, MAX_VECTOR_WIDTH
from indirect_rec.parts import part


@part("table")
@dataclass(eq=False, repr=False)
class Table:
    """Ids and their columns.

    A column is a float64 array, a float32 matrix of vectors, or an object array of plain values.
    A missing value is NaN, a row of NaN, or None.
    """

    ids: NDArray[Any]
    columns: dict[str, NDArray[Any]]

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Rows | slice) -> Table:
        return Table(self.ids[rows], {name: cells[rows] for name, cells in self.columns.items()})

    def column(self, name: str) -> NDArray[Any]:
        cells = self.columns.get(name)
        return np.full(len(self), None) if cells is None else cells

    def only(self, *names: str) -> Table:
        return Table(self.ids, {name: self.columns[name] for name in names if name in self.columns})

    def records(self) -> list[dict[str, Any]]:
        """Each row as plain values, which the caller may change. Missing ones are left out."""
        columns = {name: as_objects(cells) for name, cells in self.columns.items()}
        return [
            {name: deepcopy(c[row]) for name, c in columns.items() if c[row] is not None}
            for row in range(len(self))
        ]

    def has_any(self, names: Iterable[str]) -> Mask:
        """Which records have a value in one of these columns."""
        found = np.zeros(len(self), bool)
        for name in self.columns.keys() & names:
            found |= [cell is not None for cell in as_objects(self.columns[name])]
        return found

    def without_empty_columns(self) -> Table:
        def is_empty(cells: NDArray[Any]) -> bool:
            return (
                all(cell is None for cell in cells)
                if cells.dtype == object
                else np.isnan(cells).all()
            )

        return Table(self.ids, {name: c for name, c in self.columns.items() if not is_empty(c)})

    @classmethod
    def stack(cls, tables: Sequence[Table]) -> Table:
        names = dict.fromkeys(name for table in tables for name in table.columns)
        columns = {name: _stack_column(name, tables) for name in names}
        return cls(np.concatenate([table.ids for table in tables]), columns)


def _stack_column(name: str, tables: Sequence[Table]) -> NDArray[Any]:
    given = [table.columns[name] for table in tables if name in table.columns]
    dtype, shape = given[0].dtype, given[0].shape[1:]
    if dtype.kind == "f" and all((c.dtype, c.shape[1:]) == (dtype, shape) for c in given):
        gaps = [np.broadcast_to(dtype.type(np.nan), (len(table), *shape)) for table in tables]
        return np.concatenate(
            [t.columns.get(name, gap) for t, gap in zip(tables, gaps, strict=True)]
        )
    return np.concatenate([as_objects(table.column(name)) for table in tables])


def as_objects(cells: NDArray[Any]) -> NDArray[Any]:
    """A column of any form as plain values."""
    if cells.dtype == object:
        return cells
    missing = np.isnan(cells if cells.ndim == 1 else cells[:, 0])
    objects = np.fromiter(cells.tolist(), object, len(cells))
    objects[missing] = None
    return objects


def column_of(values: Any, name: str) -> NDArray[Any]:
    """Copy a list, an array or a Series into a column."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return _vectors(values, name)
    if not isinstance(values, list):
        if values.dtype.kind == "f":
            return np.array(pd.Series(values).to_numpy(np.float64, na_value=np.nan))
        values = values.tolist()
    if values and all(map(_is_float_array, values)) and len(set(map(len, values))) == 1:
        return _vectors(np.array(values), name)
    plain = (v if type(v) is str and len(v) <= MAX_CHARACTERS else _plain(v, name) for v in values)
    return np.fromiter(plain, object, len(values))


def _is_float_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim == 1


def _vectors(matrix: NDArray[Any], name: str) -> NDArray[Any]:
    if matrix.dtype.kind not in "fiub":
        raise ContentError(f"The matrix {name!r} holds {matrix.dtype}. Give numbers, or a table.")
    _check_size(matrix.shape[1], MAX_VECTOR_WIDTH, "entries", name)
    return matrix.astype(np.float32) if matrix.shape[1] else np.full(len(matrix), None)


def _plain(value: Any, name: str) -> Any:
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _plain(pd.Series([value]).iloc[0], name)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        _check_size(len(value), MAX_CHARACTERS, "characters", name)
        return str.__str__(value)
    if isinstance(value, bool | int):
        return value if isinstance(value, bool) else int(value)
    if isinstance(value, float | Decimal):
        return None if value != value else float(value)
    if isinstance(value, pd.Timestamp):
        return value.to_pydatetime(warn=False)
    if isinstance(value, datetime | date):
        return value
    if isinstance(value, timedelta):
        if name == "expires_at":
            raise ContentError(f"expires_at is the duration {value}. Give a time: now plus that.")
        return value.total_seconds()
    if isinstance(value, Mapping):
        value = [f"{key}={inner}" for key, inner in value.items() if inner is not None]
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, list | tuple | np.ndarray | pd.Series):
        _check_size(len(value), MAX_VECTOR_WIDTH, "entries", name)
        return [_plain(inner, name) for inner in value]
    return _plain(str(value), name)


def _check_size(size: int, most: int, unit: str, name: str) -> None:
    if size > most:
        raise ContentError(
            f"A value in column {name!r} has {size:,} {unit}; the limit is {most:,}. "
            "Shorten it, or drop the column."
        )
