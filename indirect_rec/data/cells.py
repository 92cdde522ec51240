"""What the readers of numbers, times and labels have in common."""

from __future__ import annotations

import re
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Rows
from indirect_rec.errors import ContentError

_NO_VALUE = re.compile(
    r"(?i)|n/?a|nan|nat|null|none|-?inf(inity)?|[-\u2013\u2014]+|\\N|#[A-Z/0]+[!?]|#N/A"
)


class AmbiguousCell(ContentError):
    """A cell has two readings, and nothing else in its column says which is meant."""

    def __init__(self, cell: str, readings: str, code: str) -> None:
        super().__init__(f"{cell!r} could be {readings}.", code=code)
        self.cell, self.readings = cell, readings


def is_blank(cell: Any) -> bool:
    """Whether a cell among numbers or times says "no value", as `n/a` and `#REF!` do."""
    if isinstance(cell, str):
        return bool(_NO_VALUE.fullmatch(cell.strip()))
    if isinstance(cell, Decimal):
        return cell.is_nan()
    return pd.api.types.is_scalar(cell) and bool(pd.isna(cell))


def unread_rows(cells: Any, values: NDArray[np.float64]) -> Rows:
    """The rows of the cells that hold something, and yet were read as NaN."""
    rows = np.flatnonzero(np.isnan(values))
    if not len(rows):
        return rows
    cells = as_list(cells)
    return rows[[not is_blank(cells[row]) for row in rows.tolist()]]


def as_list(cells: Any) -> list[Any]:
    if isinstance(cells, list):
        return cells
    # NumPy's own `tolist` turns some times into integers.
    return (
        cells.tolist() if hasattr(cells, "tolist") and dtype_kind(cells) not in "mM" else [*cells]
    )


def distinct_cells(cells: Any) -> tuple[Rows, list[Any]]:
    """Each row's place in a list of cells, which is short where a long column repeats itself."""
    if len(cells) > 100 and getattr(cells, "ndim", 1) == 1:
        column = pd.Series(cells, dtype=object) if isinstance(cells, list) else cells
        # Cells of other types may not be hashable.
        if column.dtype != object or pd.api.types.infer_dtype(column) == "string":
            codes, distinct = pd.factorize(column, use_na_sentinel=False)
            return codes, as_list(distinct)
    return np.arange(len(cells)), as_list(cells)


def dtype_kind(cells: Any) -> str:
    """NumPy's letter for the type of a column's cells; those of a matrix are objects."""
    is_flat = getattr(cells, "ndim", 0) == 1
    return getattr(cells.dtype, "kind", "O") if is_flat else "O"


def as_floats(cells: Any) -> NDArray[np.float64]:
    """Copy a numeric array or Series."""
    if isinstance(cells, np.ndarray):
        return cells.astype(np.float64)
    return np.array(cells.to_numpy(np.float64, na_value=np.nan))
