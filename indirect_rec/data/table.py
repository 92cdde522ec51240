"""Records held as columns of plain values, so that they can be re-encoded and saved."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Mask, Rows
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
