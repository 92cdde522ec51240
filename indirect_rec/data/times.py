"""Moments in time, as seconds since 1970."""

from __future__ import annotations

from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.errors import IndirectRecError

# As seconds, this is the year 5138; anything larger is in milli-, micro- or nanoseconds.
_LATEST_SECONDS = 1e11


def as_seconds(values: Any, name: str, error: type[IndirectRecError]) -> NDArray[np.float64]:
    """Read dates, ISO 8601 texts or Unix times. No time zone means UTC; missing becomes NaN."""
    kind = getattr(getattr(values, "dtype", None), "kind", "O")
    if kind == "M":
        moments = pd.to_datetime(pd.Series(values), utc=True) - pd.Timestamp(0, tz=UTC).as_unit("s")
        return np.array(moments.dt.total_seconds(), np.float64)
    if kind in "iuf":
        seconds = np.array(pd.Series(values).to_numpy(np.float64, na_value=np.nan))
    else:
        seconds = np.array([_seconds(value, name, error) for value in values], np.float64)
    for _ in range(3):
        seconds[seconds > 3 * _LATEST_SECONDS] /= 1000
    return seconds


def _seconds(value: Any, name: str, error: type[IndirectRecError]) -> float:
    try:
        if isinstance(value, str):
            value = datetime.fromisoformat(value.strip()) if value.strip() else None
        if isinstance(value, np.datetime64):
            value = pd.Timestamp(value)
        if value is None or value is pd.NaT or value is pd.NA:
            return np.nan
        if isinstance(value, datetime):
            return (value if value.tzinfo else value.replace(tzinfo=UTC)).timestamp()
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC).timestamp()
        return float(value)
    except (TypeError, ValueError):
        raise error(
            f"{value!r:.60} in {name} is not a time. Give a datetime, Unix seconds, or ISO 8601 "
            "text such as 2024-01-31T09:00."
        ) from None
