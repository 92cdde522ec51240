"""Cells as numbers, spelt as shops and spreadsheets do: `1,234.5`, `1.234,5`, `$12`, `15 kg`."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from indirect_rec.data.cells import AmbiguousCell, as_floats, as_list, dtype_kind

_CURRENCY = (
    r"[a-z]{0,2}\$|[£¥\u20a0-\u20c0]|usd|eur|gbp|jpy|cny|rmb|cad|aud|nzd|chf|sek|nok|dkk|pln|czk"
    r"|huf|ron|bgn|rub|uah|try|inr|pkr|idr|myr|sgd|hkd|twd|krw|thb|vnd|php|brl|mxn|ars|clp|cop"
    r"|zar|ngn|egp|aed|sar|ils|kr|rs|zł|kč|円|元|원"
)
# Any other suffix may be part of a label, as in 3D or 32B.
_MEASURE = (
    r"%|°[cf]?|[mk]?g|lbs?|oz|[mck]?m[23]?|in|ft|[mc]?l|[kmgt]b|k?w|mah|kcal|secs?|seconds"
    r"|mins?|minutes|hrs?|hours|days|years|pages|pcs"
)
_AMOUNT = re.compile(
    rf"([+-]?)(?:({_CURRENCY})\.? ?)?([+-]?)((?:[.,]?\d+(?:[.,' ]\d+)*[.,]?)(?:e[+-]?\d+)?)"
    rf"(?: ?({_CURRENCY}|{_MEASURE})\.?)?"
)
_SAME_UNIT = {"$": "usd", "us$": "usd", "€": "eur", "£": "gbp", "¥": "jpy", "lbs": "lb"}
# For each decimal mark, the digits that it can stand in. Lakhs are grouped in twos.
_DIGITS = {
    mark: re.compile(rf"(\d*|[1-9]\d{{0,2}}({gap}\d\d)*({gap}\d{{3}})+)([{mark}]\d*)?(e[+-]?\d+)?")
    for mark, gap in {".": "[, ']", ",": "[. ']"}.items()
}
LONGEST_NUMBER = 64
_NO_NUMBERS = (np.ndarray, np.datetime64, np.timedelta64, bytes)  # though `float` may take them


class Amount(NamedTuple):
    """A text's value if its decimal mark is a point, and if it is a comma; None if it can't be."""

    by_point: float | None
    by_comma: float | None
    unit: str | None


def as_numbers(
    cells: Any, decimal: str | None = None, unit: str | None = None
) -> NDArray[np.float64]:
    """Read a column as numbers, with NaN for any other cell.

    `decimal` is the mark that settles a cell such as `1,234`. A cell may name the column's `unit`,
    or any currency if the column has none.

    >>> as_numbers([2, "1.234,5", "$3.50", "2 kg", None]).tolist()
    [2.0, 1234.5, 3.5, nan, nan]
    """
    if dtype_kind(cells) in "iufb":
        return as_floats(cells)
    cells = as_list(cells)
    return np.fromiter((_number(cell, decimal, unit) for cell in cells), np.float64, len(cells))


def read_amount(text: str) -> Amount | None:
    if len(text) > LONGEST_NUMBER:
        return None
    text = unicodedata.normalize("NFKC", text).strip().replace("\u2212", "-").replace("\u2019", "'")
    if re.search(r"\d ?M$", text) or not (found := _AMOUNT.fullmatch(text.lower())):
        return None  # 5M is millions, and not metres.
    sign, before, inner_sign, digits, after = found.groups()
    by_point, by_comma = (
        float((sign or inner_sign) + re.sub(rf"[^\de+\-{mark}]", "", digits).replace(mark, "."))
        if pattern.fullmatch(digits)
        else None
        for mark, pattern in _DIGITS.items()
    )
    if by_point is None and by_comma is None:
        return None
    return Amount(by_point, by_comma, _SAME_UNIT.get(after or before, after or before))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that a column's cells show, or None if it makes no difference to any."""
    lead, doubt = 0, None
    for text in texts:
        if text.isdecimal() or not (amount := read_amount(text)):
            continue
        lead += (amount.by_comma is None) - (amount.by_point is None)
        if abs(lead) > 100:  # The rest won't overturn this.
            break
        if None not in amount[:2] and amount.by_point != amount.by_comma:
            doubt = doubt or (text, f"{amount.by_point:g} or {amount.by_comma:g}")
    if doubt and not lead:
        raise AmbiguousCell(*doubt, "ambiguous_number")
    return None if not lead else "." if lead > 0 else ","


def _number(cell: Any, decimal: str | None, unit: str | None) -> float:
    if type(cell) is float or cell is None:
        return np.nan if cell is None else cell
    if not isinstance(cell, str):
        try:
            return np.nan if isinstance(cell, _NO_NUMBERS) else float(cell)
        except (TypeError, ValueError, OverflowError):
            return np.nan
    if "_" not in cell and not (decimal == "," and "." in cell):
        try:
            return float(cell)
        except ValueError:
            pass
    if not (amount := read_amount(cell)):
        return np.nan
    by_point, by_comma, named = amount
    if named and named != unit and (unit or not re.fullmatch(_CURRENCY, named)):
        return np.nan
    if by_point is not None and by_comma is not None and by_point != by_comma:
        return by_comma if decimal == "," else by_point if decimal else np.nan
    return by_point or by_comma or 0.0
