"""Cells as moments in time, in seconds since 1970. No time zone means UTC."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from functools import lru_cache
from types import NoneType
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.data.cells import (
    AmbiguousCell,
    as_floats,
    as_list,
    dtype_kind,
    unread_rows,
)
from indirect_rec.data.names import name_key
from indirect_rec.errors import ContentError, IndirectRecError, quoted

# As seconds, this is past the year 9999; anything larger is in milli-, micro- or nanoseconds.
LATEST_SECONDS = 3e11
# As seconds, this is in 1973. A smaller number is a count or a duration, or on a made-up clock.
EARLIEST_REAL_SECONDS = 1e8
# Up to here, a number is a year, a spreadsheet's day or a month such as 202601, and no Unix time.
LARGEST_CALENDAR_NUMBER = 1e6
LONGEST_TIME = 64
# The columns of a record that the library itself reads as times.
TIME_COLUMNS = ("published_at", "expires_at")
TIME_KEYS = frozenset(map(name_key, TIME_COLUMNS))

_EPOCH = datetime(1970, 1, 1)
_NO_NUMBERS = (date, NoneType, bool, bytes, np.bool_, np.ndarray, np.datetime64, np.timedelta64)
_UNIX_TIME = re.compile(r"[+-]?\d+(\.\d*)?([eE][+-]?\d+)?")
_CLOCK = re.compile(
    r"(?i)(?:,? at |,? +|T)(\d\d?):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?([ap]m)?"
    r" ?(?:z|utc|gmt)?(?:([+-])(\d\d):?(\d\d)?)?"
)
_YEAR_FIRST = re.compile(r"(\d{4})[/.-](\d\d?)[/.-](\d\d?)")
_YEAR_LAST = re.compile(r"(\d\d?)[/.-](\d\d?)[/.-](\d{4})")
_SHORT_YEAR = re.compile(r"\d\d?/\d\d?/\d\d( .*)?")
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DAY, _MONTH = r"(?P<day>\d\d?)(st|nd|rd|th)?", rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*"
_DAY_MONTH, _MONTH_DAY = (
    re.compile(rf"(?i)([a-z]{{3,9}},? )?{first}[ ./-]+{second}[ .,/-]+(?P<year>\d{{4}})")
    for first, second in ((_DAY, _MONTH), (_MONTH, _DAY))
)


def as_seconds(cells: Any, name: str, error: type[IndirectRecError]) -> NDArray[np.float64]:
    """Read a column that has to hold times, with NaN for a missing one."""
    seconds = as_times(cells)
    unread = unread_rows(cells, seconds)
    if len(unread):
        cells = as_list(cells)
        try:
            day_first = is_day_first(cell for cell in cells if isinstance(cell, str))
        except AmbiguousCell as doubt:
            raise error(
                f"{doubt.cell!r} in {name} could be {doubt.readings}.",
                "Give datetimes, or ISO 8601 text such as 2024-01-31T09:00.",
                code=doubt.code,
            ) from None
        if day_first is not None:
            seconds = as_times(cells, day_first)
            unread = unread_rows(cells, seconds)
    if len(unread):
        cell = cells[unread[0]]
        what = "a duration, " * isinstance(cell, timedelta | np.timedelta64)
        raise error(
            f"{quoted(cell)} in {name} is {what}not a time. Give a datetime, Unix seconds, or "
            "ISO 8601 text such as 2024-01-31T09:00."
        )
    return seconds


def as_times(
    cells: Any, day_first: bool | None = None, formats: Sequence[str] = ()
) -> NDArray[np.float64]:
    """Read dates, Unix times and their spellings as text, with NaN for any other cell.

    `day_first` settles a cell such as `01/03/2026`. `formats` are tried before anything else.

    >>> as_times([86400, "2 Jan 1970", "02/01/1970", 19700102.5], day_first=True).tolist()
    [86400.0, 86400.0, 86400.0, 19700102.5]
    """
    if (kind := dtype_kind(cells)) == "M":
        moments = pd.to_datetime(pd.Series(cells), utc=True) - pd.Timestamp(0, tz=UTC).as_unit("s")
        return np.array(moments.dt.total_seconds(), np.float64)
    if kind in "iuf":
        return _from_numbers(as_floats(cells))
    cells = as_list(cells)
    seconds = _from_numbers(np.fromiter(map(_number, cells), np.float64, len(cells)))
    for row in np.flatnonzero(np.isnan(seconds)).tolist():
        seconds[row] = _moment(cells[row], day_first)
    for spelling in formats[::-1]:
        texts = pd.Series([cell if isinstance(cell, str) else None for cell in cells], dtype=object)
        spelt = as_times(pd.to_datetime(texts, format=spelling, errors="coerce", utc=True))
        seconds = np.where(np.isnan(spelt), seconds, spelt)
    return seconds


def is_date_text(text: str) -> bool:
    """Whether a text has the shape of a date, even of one that needs settling."""
    if len(text) > LONGEST_TIME or _UNIX_TIME.fullmatch(text := text.strip()):
        return False
    return bool(_SHORT_YEAR.fullmatch(text)) or any(
        not np.isnan(_moment(text, day_first)) for day_first in (True, False)
    )


def is_day_first(texts: Iterable[str]) -> bool | None:
    """The order that a column's cells show, or None if it makes no difference to any."""
    lead, doubt = 0, None
    for text in texts:
        if _SHORT_YEAR.fullmatch(text):
            doubt = doubt or (text, "several dates, as its year has two digits")
        elif found := _YEAR_LAST.match(text.strip()):
            first, second, year = map(int, found.groups())
            lead += (first > 12 >= second) - (second > 12 >= first)
            if first != second and max(first, second) <= 12:
                one, other = f"{year}-{second:02}-{first:02}", f"{year}-{first:02}-{second:02}"
                doubt = doubt or (text, f"{one} or {other}")
    if doubt and not lead:
        raise AmbiguousCell(*doubt, "ambiguous_date")
    return lead > 0 if lead else None


def with_order_settled(
    cells: NDArray[Any], day_first: bool | None = None, formats: Sequence[str] = ()
) -> NDArray[Any]:
    """Replace each text that can't be read alone by its time, as records are later read singly."""
    texts = [cell for cell in cells if isinstance(cell, str)] if cells.dtype == object else []
    if not texts or not np.isnan(as_times(texts)).any():
        return cells
    with suppress(AmbiguousCell):
        day_first = is_day_first(texts) if day_first is None else day_first
    seconds, settled = as_times(cells, day_first, formats), cells.copy()
    for row in np.flatnonzero(np.isnan(as_times(cells)) & ~np.isnan(seconds)):
        settled[row] = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds[row])
    return settled


def refuse_durations(
    cells: Any, name: str, moment: float, error: type[IndirectRecError] = ContentError
) -> None:
    """Refuse a number that, as Unix time, is nearer to 1970 than to a real `moment`.

    On a made-up clock any number will do. An item may have been published at any time, and 1 may
    always stand for long ago. So may 0, except as an expiry, where it as often means never.
    """
    if not moment > 5 * EARLIEST_REAL_SECONDS:
        return
    is_numeric = dtype_kind(cells) in "iuf"
    numbers = as_floats(cells) if is_numeric else np.fromiter(map(_number, cells), np.float64)
    least = LARGEST_CALENDAR_NUMBER if name == "published_at" else moment / 2
    long_ago = (1,) if name == "expires_at" else (0, 1)
    is_small = np.abs(_from_numbers(numbers)) < least
    if len(small := numbers[is_small & ~np.isin(numbers, long_ago)]):
        year = (_EPOCH + timedelta(seconds=min(small[0], 1e11))).year
        raise error(
            f"{small[0]:.15g} in {name} is, as Unix time, in {year}. Give a date or a datetime, "
            "or no value if there is none; for a duration, give the present time plus that."
        )


def _number(cell: Any) -> float:
    if isinstance(cell, str):
        return float(cell) if _UNIX_TIME.fullmatch(cell.strip()) else np.nan
    if isinstance(cell, _NO_NUMBERS):
        return np.nan
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return np.nan


def _from_numbers(numbers: NDArray[np.float64]) -> NDArray[np.float64]:
    """Unix times in any unit, and compact dates such as 20240131 and 20240131093000."""
    if not len(numbers) or 1e9 < numbers.min() <= numbers.max() < 1e11:
        return numbers
    seconds = numbers.copy()
    for _ in range(3):
        seconds[seconds > LATEST_SECONDS] /= 1000
    for spelling, scale in (("%Y%m%d", 1), ("%Y%m%d%H%M", 1e4), ("%Y%m%d%H%M%S", 1e6)):
        # As Unix times these would be in 1970 to 1976, or centuries from now.
        rows = np.flatnonzero((numbers > 1.9e7 * scale) & (numbers < 2.2e7 * scale))
        is_made_up = scale == 1 and ((numbers > 1) & (numbers < 1.9e7)).any()
        if len(rows) and not is_made_up and not (numbers[rows] % 1).any():
            texts = pd.Series(numbers[rows].astype(np.int64).astype(str))
            dates = pd.to_datetime(texts, format=spelling, errors="coerce", utc=True)
            if dates.notna().mean() > 0.5:  # By chance, one number in 27 spells a date.
                seconds[rows] = as_times(dates)
    return seconds


def _moment(cell: Any, day_first: bool | None) -> float:
    if isinstance(cell, str):
        try:
            cell = datetime.fromisoformat(cell := cell.strip())
        except ValueError:
            return _spelt_out(cell, day_first) if len(cell) <= LONGEST_TIME else np.nan
    if isinstance(cell, np.datetime64):
        cell = cell.astype("datetime64[us]").item()  # Past the year 9999, this is no date.
    if cell is pd.NaT or not isinstance(cell, date):
        return np.nan
    if not isinstance(cell, datetime):
        cell = datetime(cell.year, cell.month, cell.day)
    if cell.tzinfo:
        return cell.timestamp()
    return datetime.__sub__(cell, _EPOCH).total_seconds()  # pandas' own arithmetic is far slower.


def _spelt_out(text: str, day_first: bool | None) -> float:
    if not (clock := _CLOCK.search(text)):
        return _midnight(text, day_first)
    hour, minute, second, half, sign, zone_hours, zone_minutes = clock.groups("0")
    hours = int(hour) if half == "0" else int(hour) % 12 + 12 * (half.lower() == "pm")
    zone = (int(zone_hours) * 60 + int(zone_minutes)) * (-1 if sign == "-" else 1)
    day = _midnight(f"{text[: clock.start()]} {text[clock.end() :]}".strip(), day_first)
    return day + (hours * 60 + int(minute) - zone) * 60 + float(second) if hours < 25 else np.nan


@lru_cache(65_536)
def _midnight(text: str, day_first: bool | None) -> float:
    try:
        if found := _YEAR_FIRST.fullmatch(text):
            year, month, day = map(int, found.groups())
        elif found := _YEAR_LAST.fullmatch(text):
            month, day, year = map(int, found.groups())
            if day_first is None and day != month and max(day, month) <= 12:
                return np.nan
            if day_first or (day_first is None and month > 12):
                day, month = month, day
        elif found := _DAY_MONTH.fullmatch(text) or _MONTH_DAY.fullmatch(text):
            year, day = int(found["year"]), int(found["day"])
            month = _MONTHS.index(found["month"].lower()) + 1
        else:
            return np.nan
        return datetime(year, month, day, tzinfo=UTC).timestamp()
    except (ValueError, OverflowError):
        return np.nan
