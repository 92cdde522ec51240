"""Rows of a file that are no data: totals, notes, rules of dashes and further headers."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import pandas as pd

from indirect_rec.cli.errors import FileError
from indirect_rec.data.cells import is_blank
from indirect_rec.data.event_columns import role_of
from indirect_rec.data.names import name_key
from indirect_rec.data.numbers import read_amount
from indirect_rec.data.times import is_date_text
from indirect_rec.errors import IndirectRecWarning, quoted

# Enough for a sum, a mean, both extremes and a count. More ids of one form are a family of ids.
MAX_ODD_ROWS = 5
# In a shorter table, it is no surprise that an id is the only one of its form.
MIN_ROWS_FOR_LONE = 10
SAMPLE = 200

# An id's form is which of these it has, so 85123A has the form of 85123, and POST another.
_TRAITS = [re.compile(trait) for trait in (r"\d", r"\w", r"\s", r"[^\w\s]", r"^[A-Z][a-z]")]
_LETTER = re.compile(r"[^\W\d_]")


def check_rows_are_data(ids: pd.Series, others: pd.DataFrame, path: Path) -> None:
    """Refuse a row whose id and `others` are both unlike the rest, or warn if it may be data."""
    forms = {id_: _form(id_) for id_ in ids.unique()}
    sizes = Counter(forms.values())
    rare = ids[ids.isin([id_ for id_, form in forms.items() if sizes[form] <= MAX_ODD_ROWS])]
    n_alike = rare.groupby(rare.map(forms)).transform("size")
    odd = rare[(n_alike <= MAX_ODD_ROWS) & (2 * n_alike < len(ids))]
    if len(odd) in (0, len(ids)):
        return
    ordinary = ids.index.difference(odd.index)
    sample = others.loc[ordinary[:: len(ids) // SAMPLE + 1]]
    is_lone = len(sizes) == 2 and len(odd) == 1 and len(ids) >= MIN_ROWS_FOR_LONE
    for row, id_ in odd.items():
        cells = others.loc[row]
        fault, is_at_end = _fault(cells, sample), not ordinary[0] < row < ordinary[-1]
        problem = f"row {row} has {quoted(id_)} in column {ids.name!r}, unlike the other ids"
        keys = [name_key(str(cell)) for cell in (id_, *cells)]
        if name_key(ids.name) in keys or keys[0] == "id" or role_of(id_) in ("user_id", "item_id"):
            raise FileError(f"{problem}. Delete it, if it is a second header.")
        if fault and is_at_end and cells.isna().all():
            raise FileError(f"row {row} is only {quoted(id_)}. Delete it, if it is a note.")
        if fault and is_at_end:
            raise FileError(
                f"{problem}, and {fault}. Delete it if it holds totals, a note or a second "
                "header, or else fill it in like the other rows."
            )
        if fault or is_lone:
            warnings.warn(
                f"{path}: {problem}. It is read as data; delete it if it is a note or a header.",
                IndirectRecWarning,
                stacklevel=2,
            )


def _form(id_: str) -> str:
    if id_.isdecimal():  # The usual case, at a tenth of the cost.
        return "11000"
    return "".join(["1" if trait.search(id_) else "0" for trait in _TRAITS])


def _fault(cells: pd.Series, sample: pd.DataFrame) -> str | None:
    """How a row's cells differ from those of ordinary rows."""
    filled = sample.columns[(~sample.map(is_blank)).mean() > 0.5]
    words, has_words = sample[filled].map(_is_words).mean(), cells.map(_is_words)
    if len(filled) and (cells.map(is_blank).all() or (words.max() > 0.5 and not has_words.any())):
        return "no content"
    if misplaced := [name for name in filled if has_words[name] and not words[name]]:
        return f"words among the numbers in {misplaced[0]!r}"
    return None


def _is_words(cell: Any) -> bool:
    if not isinstance(cell, str):
        return not pd.api.types.is_scalar(cell)  # Tags and vectors describe an item as words do.
    is_measure = is_blank(cell) or read_amount(cell) or is_date_text(cell)
    return bool(_LETTER.search(cell)) and not is_measure
