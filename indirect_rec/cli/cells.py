"""The library's reading of a file's cells, with the row numbers and options of the command line."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.cli.errors import FileError
from indirect_rec.data.cells import AmbiguousCell, distinct_cells, unread_rows
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.times import EARLIEST_REAL_SECONDS
from indirect_rec.errors import IndirectRecWarning, quoted

SETTLED_BY = {
    "ambiguous_number": "Say which, with --decimal '.' or --decimal ','.",
    "ambiguous_date": "Say which, with an option such as --date-format '%d/%m/%Y'.",
}


@contextmanager
def settling(cells: pd.Series) -> Iterator[None]:
    """Stop at a cell with two readings, and name its row and the option that settles it."""
    try:
        yield
    except AmbiguousCell as doubt:
        row = next(
            row for row, cell in cells.items() if isinstance(cell, str) and cell == doubt.cell
        )
        raise FileError(
            f"{doubt.cell!r} in row {row} of column {cells.name!r} could be {doubt.readings}. "
            + SETTLED_BY[str(doubt.code)]
        ) from None


def read_cells(cells: pd.Series, spelling: Spelling) -> tuple[NDArray[np.float64], str | None]:
    """The values, and a phrase for the cells that aren't of the column's kind, if any aren't."""
    if cells.dtype == object:
        codes, distinct = distinct_cells(cells)  # A log repeats its few ratings millions of times.
        values = spelling.read(distinct)[codes]
    else:
        values = spelling.read(cells)
    if not len(rows := unread_rows(cells, values)):
        return values, None
    more = f" (and {len(rows) - 1:,} more rows like it)" if len(rows) > 1 else ""
    cell = quoted(cells.iloc[rows[0]])
    return values, f"row {cells.index[rows[0]]} has {cell} in column {cells.name!r}{more}"


def as_datetimes(seconds: NDArray[np.float64]) -> Any:
    microseconds = pd.Series(np.round(seconds * 1e6)).where(np.abs(seconds) < 2.5e11)
    return microseconds.to_numpy().astype("datetime64[us]")


def warn_of_small_times(cells: pd.Series, seconds: NDArray[np.float64]) -> None:
    stated = seconds[~np.isnan(seconds)]
    is_number = pd.to_numeric(cells.dropna().head(1), errors="coerce").notna().all()
    if is_number and len(stated) and stated.min() >= 0 and stated.max() < EARLIEST_REAL_SECONDS:
        warnings.warn(
            f"Column {cells.name!r} holds small numbers such as {stated.max():.10g}, which count "
            "as seconds from 1970. If they are years or a spreadsheet's day numbers, save them as "
            "dates.",
            IndirectRecWarning,
            stacklevel=2,
        )
