"""A file's column of content, read by the library's own rules before any work starts."""

from __future__ import annotations

import time
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.cli.cells import as_datetimes, read_cells, settling, warn_of_small_times
from indirect_rec.cli.errors import FileError
from indirect_rec.cli.ids import without_points
from indirect_rec.content.kinds import column_kind
from indirect_rec.data.cells import AmbiguousCell
from indirect_rec.data.plain import column_of
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.times import refuse_durations
from indirect_rec.errors import IndirectRecWarning


def read_content(
    cells: pd.Series,
    name: str,
    chosen: str | None,
    decimal: str | None,
    formats: tuple[str, ...],
    is_later: bool,
) -> tuple[pd.Series, Spelling | None]:
    """The cells, as numbers or dates if that is what they spell, and how they spell them."""
    plain = column_of(cells, name)
    if name == "expires_at":
        return _expiry_times(cells, formats), None
    if is_later and chosen is None and name != "published_at":
        return cells, None
    with settling(cells), warnings.catch_warnings(action="ignore"):  # `wrap` will give those.
        try:
            kind = column_kind(name, plain, chosen, decimal, formats)
        except AmbiguousCell:
            if is_later and chosen:
                return cells, None
            raise
    if kind == "category" and pd.api.types.infer_dtype(cells) == "string":
        labels = cells.dropna().unique().tolist()
        return cells.map(dict(zip(labels, without_points(labels), strict=True))), None
    if not isinstance(kind, Spelling):
        return cells, None
    values, strays = read_cells(cells, kind)
    if name == "published_at":
        warn_of_small_times(cells, Spelling("date").read(values))
    if strays:
        warnings.warn(
            f"Cells that are no {kind.kind} count as missing: {strays}. Correct them, or start "
            f"from --column '{cells.name}=text'.",
            IndirectRecWarning,
            stacklevel=2,
        )
    if is_later and kind.unit and not decimal:  # The recommender checks that the unit is its own.
        return cells.where(~np.isnan(values)), None
    read: Any = as_datetimes(values) if kind.kind == "date" else values
    return pd.Series(read, cells.index), replace(kind, has_strays=bool(strays))


def _expiry_times(cells: pd.Series, formats: tuple[str, ...]) -> pd.Series:
    dated = Spelling("date", formats=formats).read(cells) if formats else cells
    refuse_durations(dated, "expires_at", time.time())
    with settling(cells):
        seconds, strays = read_cells(cells, Spelling("date", formats=formats).shown_by(cells))
    if strays:
        raise FileError(f"{strays}, which needs a time. Correct it, or leave it empty for never.")
    return pd.Series(as_datetimes(seconds), cells.index)
