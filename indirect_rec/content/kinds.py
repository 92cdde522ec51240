"""Telling what kind of content a column holds. Python and the command line both ask here."""

from __future__ import annotations

import re
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import date
from itertools import compress
from typing import Any

import numpy as np

from indirect_rec.content.columns import Cells
from indirect_rec.content.markup import without_markup
from indirect_rec.content.terms import normalise_text
from indirect_rec.data.cells import AmbiguousCell, is_blank
from indirect_rec.data.labels import holds_floats, spelled, unpacked
from indirect_rec.data.names import name_key, words_of
from indirect_rec.data.numbers import read_amount
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.table import Table, as_objects
from indirect_rec.data.times import as_times, is_date_text
from indirect_rec.errors import ContentError, IndirectRecWarning, OptionError, examples

KINDS = ("text", "category", "tags", "number", "date", "vector", "embedding", "ignore")
NEVER_CONTENT = ("item_id", "user_id", "expires_at")
SAMPLE = 5000
# With fewer items than this, distinct values don't show that a column is an id.
MIN_TO_SPOT_IDS = 20
# A column may hold this share of cells that are unlike the rest, besides one placeholder.
MAX_STRAYS = 0.1

ID_NAME = re.compile(
    r"(^|[\W_])(?i:id|sku|uuid|key|code)$|[a-z](I[dD]|Code|Key)$|^Unnamed: 0$|^index$"
)
# Numbers that name something, and so have no order.
_CODE_WORD = re.compile(
    r"zip|(zip|post|postal|bar)code|(isbn|ean|upc|gtin)\d*"
    r"|(category|brand|author|artist|seller|vendor|shop|store|group|parent|product|genre|[it]mdb)id"
)
_CODE = re.compile(r"(?=.*\d)[!-{}~]+")
_PADDED_OR_LONG = re.compile(r"0\d+|\d{16,}")
_ADDRESS = re.compile(
    r"(?i)([a-z][a-z0-9]*:)?//\S+|www\.\S+|data:\w+/\S+|[^\s@]+@[^\s@]+\.[a-z]+"
    r"|.{1,200}\.(jpe?g|png|gif|webp|svg|avif)(\?\S*)?"
)


def column_kinds(table: Table, chosen: Mapping[str, Any] | None) -> dict[str, Any]:
    """The kind of every column, in name order: as chosen, or else as inferred."""
    by_key = {name_key(name): name for name in table.columns}
    chosen = {
        name if name in table.columns else by_key.get(name_key(str(name)), name): kind
        for name, kind in ({} if chosen is None else chosen).items()
    }
    for name, kind in chosen.items():
        if name not in table.columns and kind != "ignore":
            raise OptionError(
                f"columns names {name!r}, but the items have {examples(table.columns, 20)}. "
                "Use one of those."
            )
        if kind not in KINDS and not isinstance(kind, Spelling) and not hasattr(kind, "fit"):
            raise OptionError(f"{kind!r} is no kind of column. Use one of {examples(KINDS, 9)}.")
    names = sorted(set(table.columns) - set(NEVER_CONTENT))
    return {name: _settled_kind(name, table.columns[name], chosen.get(name)) for name in names}


def column_kind(
    name: str,
    cells: Cells,
    chosen: Any = None,
    decimal: str | None = None,
    formats: tuple[str, ...] = (),
) -> Any:
    """A column's kind, which for numbers and dates is a `Spelling`.

    Raises `AmbiguousCell` unless the column, `decimal` or `formats` settles each cell's reading.
    """
    kind = chosen or _infer_kind(name, cells, formats)
    if kind not in ("number", "date"):
        return kind
    return Spelling(kind, decimal, formats=formats).shown_by(cells)


def _settled_kind(name: str, cells: Cells, chosen: Any) -> Any:
    """A column that nobody chose must not stop a retrain, so doubt about one is a warning."""
    try:
        kind = column_kind(name, cells, chosen)
    except AmbiguousCell as doubt:
        problem = f"{doubt.cell!r} in column {name!r} could be {doubt.readings}."
        if doubt.code == "ambiguous_number":
            _warn(f"{problem} The first is taken; to choose, convert the column to numbers.")
            return column_kind(name, cells, chosen, decimal=".")
        if chosen:
            raise ContentError(problem, "Convert the column to datetimes.", doubt.code) from None
        _warn(f"{problem} The column is read as labels; convert it to datetimes.")
        return "category"
    is_asked_for = chosen in ("number", "date")
    if isinstance(kind, Spelling) and not is_asked_for and not np.isfinite(kind.read(cells)).any():
        return "ignore"
    return kind


def _infer_kind(name: str, cells: Cells, formats: tuple[str, ...]) -> str:
    if cells.ndim == 2:
        return "vector"
    values = _present(cells[:SAMPLE])
    if len(set(map(spelled, values))) < 2:  # A sparse column may have values further on.
        values = _present(cells)
    if not values:
        return "ignore"
    if any(isinstance(value, list) for value in values) or _spell_lists(values):
        return _kind_of_lists(name, _present(np.fromiter(map(unpacked, values), object)))
    texts = [spelled(value).strip() for value in values]
    counts = Counter(map(normalise_text, texts))
    if len(counts) == 1 and len(values) == len(cells) > 1:
        return "ignore"
    is_unique = len(counts) == len(values) >= MIN_TO_SPOT_IDS
    if ID_NAME.search(name) or any(map(_CODE_WORD.fullmatch, words_of(name)[-1:])):
        return "ignore" if is_unique else "tags" if "|" in "".join(counts) else "category"
    if name == "text" and all(isinstance(value, str) for value in values):
        return "text"
    if all(isinstance(value, bool) for value in values):
        return "category"
    if _holds_ids(name) and any(re.search("[,;|]", text) for text in texts):
        return "tags"
    if kind := _kind_of_measures(name, values, formats):
        return "ignore" if kind == "number" and is_unique and _counts_rows(cells) else kind
    if _mostly(texts, _ADDRESS.fullmatch):
        return "ignore" if len(counts) > 0.5 * _n_besides_placeholder(counts) else "category"
    if _are_codes(counts):
        return "ignore"
    return _kind_of_strings(list(map(without_markup, texts)), len(counts), name)


def _present(cells: Cells) -> list[Any]:
    return [v for v in as_objects(cells) if v is not None and v != [] and str(v).strip()]


def _mostly(values: list[Any], is_such: Callable[[Any], Any]) -> bool:
    """Whether most values are such, and the rest are few or are one placeholder."""
    n_strays = 0
    for value, count in Counter(values).items():
        if not is_such(value):
            if n_strays and n_strays + count > MAX_STRAYS * len(values):
                return False
            n_strays += count
    return n_strays < len(values) / 2


def _spell_lists(values: list[Any]) -> bool:
    filled = [value for value in values[:200] if not is_blank(value)]
    return _mostly(filled, lambda value: isinstance(unpacked(value), list))


def _holds_ids(name: str) -> bool:
    return bool(re.search(r"(?i)(ids|tags)$", name))


def _kind_of_lists(name: str, values: list[Any]) -> str:
    lists = [value for value in values if isinstance(value, list)]
    entries = [entry for value in lists[:200] for entry in value if entry is not None]
    if not entries:
        return "ignore"
    if "Ellipsis" in entries and holds_floats(entries):
        _warn(f'The vectors in column {name!r} were saved cut short, with "...". It is ignored.')
        return "ignore"
    if texts := [entry for entry in entries if isinstance(entry, str)]:
        if _mostly(texts, _ADDRESS.fullmatch):
            return "ignore"
        # Sentences that never recur can only match by their words.
        in_sentences = sum(len(text) for text in set(texts) if _is_sentence(text))
        return "text" if in_sentences > 0.4 * sum(map(len, texts)) else "tags"
    are_all_lists = all(isinstance(value, list) or is_blank(value) for value in values)
    if not are_all_lists or not all(isinstance(entry, int | float) for entry in entries):
        return "tags"
    are_ids = _holds_ids(name) or len(set(map(len, lists))) > 1 or len(lists[0]) == 1
    return "tags" if are_ids and not holds_floats(entries) and name != "vector" else "vector"


def _is_sentence(text: str) -> bool:
    return len(text.split()) > 4 or (len(text) > 20 and not text.isascii() and " " not in text)


def _kind_of_measures(name: str, values: list[Any], formats: tuple[str, ...]) -> str | None:
    blanks = set(filter(is_blank, set(values)))
    values = [value for value in values if value not in blanks]
    spelt = set()
    if formats:
        texts = [value for value in values if isinstance(value, str) and not read_amount(value)]
        spelt = set(compress(texts, ~np.isnan(as_times(texts, formats=formats))))
    if _mostly(values, lambda value: _is_date(value) or value in spelt):
        return "date"
    if not _mostly(values, _is_number):
        return None
    counts = Counter(value for value in values if isinstance(value, str))
    if any(map(_PADDED_OR_LONG.fullmatch, counts)):
        return None
    units: Counter[str] = Counter()
    for text, count in counts.items():
        if (amount := read_amount(text)) and amount.unit:
            units[amount.unit] += count
    if units.total() - max(units.values(), default=0) > MAX_STRAYS * len(values):
        _warn(
            f"Column {name!r} mixes the units {examples(units)}, so it isn't read as numbers. "
            "Convert it to one unit."
        )
        return None
    return "number"


def _is_number(value: Any) -> bool:
    return bool(read_amount(value)) if isinstance(value, str) else type(value) in (int, float)


def _is_date(value: Any) -> bool:
    return is_date_text(value) if isinstance(value, str) else isinstance(value, date)


def _counts_rows(cells: Cells) -> bool:
    """Whether distinct numbers rise in equal steps, as row numbers do."""
    numbers = Spelling("number").read(cells)
    steps = np.diff(np.sort(numbers[np.isfinite(numbers)]))
    return len(steps) > 0 and bool(np.isclose(steps, steps.min()).mean() > 0.7)


def _n_besides_placeholder(counts: Counter[str]) -> int:
    return counts.total() - max(counts.values()) + 1


def _are_codes(counts: Counter[str]) -> bool:
    """Whether nearly every value is a serial of its own, such as X-7919."""
    is_distinct = len(counts) >= (1 - MAX_STRAYS) * _n_besides_placeholder(counts)
    return len(counts) >= MIN_TO_SPOT_IDS and is_distinct and _mostly([*counts], _CODE.fullmatch)


def _kind_of_strings(texts: list[str], n_distinct: int, name: str) -> str:
    labels = [label.strip() for text in texts for label in text.split("|")]
    are_short = np.mean([len(label.split()) <= 3 and len(label) <= 40 for label in labels]) > 0.8
    if len(labels) > 1.02 * len(texts) and are_short and len(set(labels)) < 0.7 * len(labels) + 10:
        return "tags"
    # Words find what lists such as "action, drama" share; whole labels would not.
    are_lists = np.mean(["," in text or ";" in text for text in texts]) > 0.2
    is_title = re.search(r"(?i)title|name|description|headline", name)
    repeats = n_distinct <= (0.05 if is_title else 0.5) * len(texts)
    return "category" if are_short and repeats and not are_lists else "text"


def _warn(message: str) -> None:
    warnings.warn(message, IndirectRecWarning, stacklevel=2)
