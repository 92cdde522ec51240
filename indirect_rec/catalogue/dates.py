"""When items are published and when they expire, as their records state it."""

from __future__ import annotations

import warnings

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.data.cells import unread_rows
from indirect_rec.data.table import Table
from indirect_rec.data.times import as_seconds, as_times, refuse_durations, with_order_settled
from indirect_rec.errors import ContentError, IndirectRecWarning, quoted

PUBLISHED_AT = "published_at"


def expiry_times(records: Table) -> Floats:
    return stated_times(records, "expires_at", np.inf)


def check_expiry(records: Table, now: float) -> None:
    """For records as they arrive: a duration would be read as 1970, and expire at once."""
    if "expires_at" in records.columns:
        refuse_durations(records.columns["expires_at"], "expires_at", now)


def publication_times(records: Table, otherwise: Floats | float) -> Floats:
    """No one asked for this column to be a time, so a cell that is none is only warned of."""
    if (cells := records.columns.get(PUBLISHED_AT)) is None:
        return np.full(len(records), otherwise)
    seconds = as_times(cells)
    if len(unread_rows(cells, seconds)):
        seconds = as_times(with_order_settled(cells))
    if len(unread := unread_rows(cells, seconds)):
        warnings.warn(
            f"{quoted(cells[unread[0]])} in {PUBLISHED_AT} can't be read as one time, so "
            f"{len(unread):,} of {len(cells):,} items count as undated. Give datetimes, or ISO "
            "8601 text such as 2024-01-31T09:00.",
            IndirectRecWarning,
            stacklevel=2,
        )
    return np.where(np.isnan(seconds), otherwise, seconds)


def stated_times(records: Table, column: str, otherwise: Floats | float) -> Floats:
    """A column in seconds, with `otherwise` where a record has no value."""
    if column not in records.columns:
        return np.full(len(records), otherwise)
    seconds = as_seconds(records.columns[column], column, ContentError)
    return np.where(np.isnan(seconds), otherwise, seconds)
