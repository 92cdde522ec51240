"""When items are published and when they expire, as their records state it."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.data.table import Table
from indirect_rec.data.times import as_seconds, refuse_durations
from indirect_rec.errors import ContentError

PUBLISHED_AT = "published_at"


def expiry_times(records: Table) -> Floats:
    return stated_times(records, "expires_at", np.inf)


def check_expiry(records: Table, now: float) -> None:
    """For records as they arrive: a duration would be read as 1970, and expire at once."""
    if "expires_at" in records.columns:
        refuse_durations(records.columns["expires_at"], "expires_at", now)


def publication_times(records: Table, otherwise: Floats | float) -> Floats:
    try:
        return stated_times(records, PUBLISHED_AT, otherwise)
    except ContentError:  # No one asked for this column to be a time, so it may be anything.
        return np.full(len(records), otherwise)


def stated_times(records: Table, column: str, otherwise: Floats | float) -> Floats:
    """A column in seconds, with `otherwise` where a record has no value."""
    if column not in records.columns:
        return np.full(len(records), otherwise)
    seconds = as_seconds(records.columns[column], column, ContentError)
    return np.where(np.isnan(seconds), otherwise, seconds)
