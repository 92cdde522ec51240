"""Columns of text as numbers or dates. Cells that could mean two things are never guessed at."""

from __future__ import annotations

import warnings
from collections.abc import Sequence

import pandas as pd
from pandas.tseries.api import guess_datetime_format

from indirect_rec.cli.files import FileError

# For each decimal mark, what may stand between thousands.
GROUPING = {".": "[, ']", ",": "[. ']"}
NO_VALUE = r"(?i)n/?a|nan|null|none|-?inf(inity)?|-+|\\N|#[A-Z/0]+[!?]|#N/A"


def as_numbers(cells: pd.Series, decimal: str | None = None) -> pd.Series:
    """Read cells such as `12.5`, `1.234,5` or `$12`; any other cell becomes NaN."""
    cells = cells.str.normalize("NFKC").str.strip("$€£¥ ")
    readings = {}
    for mark, grouping in GROUPING.items():
        whole = rf"\d+|[1-9]\d{{0,2}}({grouping}\d{{3}})+"
        number = rf"[+-]?(({whole})([{mark}]\d*)?|[{mark}]\d+)([eE][+-]?\d+)?"
        plain = cells.where(cells.str.fullmatch(number, na=False))
        plain = plain.str.replace(grouping, "", regex=True).str.replace(mark, ".")
        readings[f"--decimal '{mark}'"] = plain.astype(float)
    return _settled(cells, readings, [f"--decimal '{decimal}'"])


def as_dates(cells: pd.Series, formats: Sequence[str] = ()) -> pd.Series:
    """Read cells as UTC times, spelt like the first few or by `formats`; the rest become NaT."""
    spellings = [*formats, *_spellings(cells.dropna().head(5))]
    options = [f"--date-format '{spelling}'" for spelling in spellings]
    readings = {
        option: pd.to_datetime(cells, format=spelling, errors="coerce", utc=True)
        for option, spelling in zip(options, spellings, strict=True)
    }
    return _settled(cells, readings, options[: len(formats)])


def without_blanks(cells: pd.Series) -> pd.Series:
    """Drop the cells that say "no value", which only a column of numbers or dates may do."""
    return cells[~cells.str.fullmatch(NO_VALUE, na=True)]


def _spellings(samples: pd.Series) -> list[str]:
    with warnings.catch_warnings(action="ignore"):  # pandas remarks on the order that it chose.
        guesses = {
            guess_datetime_format(sample, dayfirst=day_first) or ""
            for sample in samples
            for day_first in (False, True)
        }
    # Nobody writes year-day-month, and a text with no year or no day is hardly a date.
    return ["ISO8601"] + [
        guess
        for guess in sorted(guesses)
        if "%Y" in guess and "%d" in guess and not (guess.startswith("%Y") and "%d" in guess[:5])
    ]


def _settled(cells: pd.Series, readings: dict[str, pd.Series], given: Sequence[str]) -> pd.Series:
    """Return the reading that explains the most cells. A tie needs one of the `given` options."""
    most = max(reading.count() for reading in readings.values())
    tied = [option for option, reading in readings.items() if reading.count() == most]
    first, *others = [option for option in given if option in tied][:1] or tied
    for other in others:
        one, another = readings[first], readings[other]
        differs = one.notna() & another.notna() & (one != another)
        if differs.any():
            row = differs.idxmax()
            raise FileError(
                f"{cells[row]!r} in row {row} of column {cells.name!r} could be {one[row]} or "
                f"{another[row]}. Say which, with {first} or {other}."
            )
    return readings[first]
