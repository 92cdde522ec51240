"""Telling what kind of content a column holds."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

import numpy as np

from indirect_rec.content.columns import Cells, spelled
from indirect_rec.content.terms import normalise_text
from indirect_rec.data.table import Table, as_objects
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import ContentError, OptionError, examples

KINDS = ("text", "category", "tags", "number", "date", "vector", "embedding", "ignore")
NEVER_CONTENT = ("item_id", "user_id", "expires_at")
SAMPLE = 5000
# With fewer items than this, distinct values don't show that a column is an id.
MIN_TO_SPOT_IDS = 20

ID_NAME = re.compile(r"(^|[\W_])(?i:id|sku|uuid|key|code)$|[a-z]I[dD]$|^Unnamed: 0$|^index$")
_CODE = re.compile(r"(?=.*\d)[!-~]+")
_NUMBER = re.compile(r"[-+]?(0|[1-9]\d*)(\.\d+)?")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].*)?")


def column_kinds(table: Table, chosen: Mapping[str, Any] | None) -> dict[str, Any]:
    """The kind of every column, in name order: as chosen, or else as inferred."""
    chosen = {} if chosen is None else chosen
    for name, kind in chosen.items():
        if name not in table.columns and kind != "ignore":
            raise OptionError(
                f"columns names {name!r}, but the items have {examples(table.columns, 20)}. "
                "Use one of those."
            )
        if kind not in KINDS and not hasattr(kind, "fit"):
            raise OptionError(f"{kind!r} is no kind of column. Use one of {examples(KINDS, 9)}.")
    names = sorted(set(table.columns) - set(NEVER_CONTENT))
    return {name: chosen.get(name) or infer_kind(name, table.columns[name]) for name in names}


def infer_kind(name: str, cells: Cells) -> str:
    if cells.ndim == 2:
        return "vector"
    values = _present(cells[:SAMPLE])
    if len(set(map(spelled, values))) < 2:  # A sparse column may have values further on.
        values = _present(cells)
    if not values:
        return "ignore"
    if any(isinstance(value, list) for value in values):
        return _kind_of_lists(name, values)
    distinct = {normalise_text(spelled(value)).strip() for value in values}
    if len(distinct) == 1 and len(values) == len(cells) > 1:
        return "ignore"
    is_unique = len(distinct) == len(values) >= MIN_TO_SPOT_IDS
    if ID_NAME.search(name):
        return "ignore" if is_unique else "tags" if "|" in "".join(distinct) else "category"
    if all(isinstance(value, bool) for value in values):
        return "category"
    if all(map(_is_date, values)):
        return "date"
    if all(map(_is_number, values)):
        return "ignore" if is_unique and _counts_rows(cells) else "number"
    if is_unique and all(_CODE.fullmatch(text) and "|" not in text for text in distinct):
        return "ignore" if name != "text" else "text"
    return _kind_of_strings([spelled(value) for value in values], len(distinct), name)


def _present(cells: Cells) -> list[Any]:
    return [v for v in as_objects(cells) if v is not None and v != [] and str(v).strip()]


def _kind_of_lists(name: str, values: list[Any]) -> str:
    if not all(isinstance(value, list) for value in values):
        return "tags"
    entries = {type(entry) for value in values[:100] for entry in value}
    if not entries <= {int, float, bool, type(None)}:
        return "tags"
    same_length = len(set(map(len, values))) == 1
    are_ids = re.search(r"(?i)(ids|tags)$", name) or not same_length or len(values[0]) == 1
    return "tags" if entries == {int} and are_ids and name != "vector" else "vector"


def _kind_of_strings(texts: list[str], n_distinct: int, name: str) -> str:
    if name == "text":
        return "text"
    labels = [label.strip() for text in texts for label in text.split("|")]
    are_short = np.mean([len(label.split()) <= 3 and len(label) <= 40 for label in labels]) > 0.8
    if len(labels) > 1.02 * len(texts) and are_short and len(set(labels)) < 0.7 * len(labels) + 10:
        return "tags"
    # Words find what lists such as "action, drama" share; whole labels would not.
    are_lists = np.mean(["," in text or ";" in text for text in texts]) > 0.2
    is_title = re.search(r"(?i)title|name|description|headline", name)
    repeats = n_distinct <= (0.05 if is_title else 0.5) * len(texts)
    return "category" if are_short and repeats and not are_lists else "text"


def _counts_rows(cells: Cells) -> bool:
    """Whether distinct numbers rise in equal steps, as row numbers do."""
    steps = np.diff(np.sort([float(value) for value in _present(cells) if _is_number(value)]))
    return bool(np.isclose(steps, steps.min()).mean() > 0.7)


def _is_number(value: Any) -> bool:
    return (
        bool(_NUMBER.fullmatch(value.strip()))
        if isinstance(value, str)
        else type(value) in (int, float)
    )


def _is_date(value: Any) -> bool:
    if not isinstance(value, str) or not _ISO_DATE.fullmatch(value.strip()):
        return isinstance(value, date)
    try:
        as_seconds([value], "", ContentError)
    except ContentError:
        return False
    return True
