"""Cells as labels and as lists, also where a list was saved as text."""

from __future__ import annotations

import ast
import json
import re
from typing import Any

import numpy as np

from indirect_rec.data.plain import plain

_FLOAT = r"[+-]?\d+\.\d*(?:[eE][+-]?\d+)?"
# Three or more, since two such numbers may as well be a range or a place.
_BARE_VECTOR = re.compile(rf"{_FLOAT}(?:(?:[,;|] ?| +){_FLOAT}){{2,}}")
_ENTRY = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|[^\s,]+""")


def spelled(value: Any) -> str:
    """A plain value as text. 7 and 7.0 are spelled alike."""
    if type(value) is str:
        return value
    if isinstance(value, list):
        return " ".join(map(spelled, value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def as_labels(cell: Any, separator: str = "|") -> list[str]:
    """The distinct labels of a list, or of a text that joins them by `|` or by `separator`.

    >>> as_labels("war, drama|war", ","), as_labels([7.0, None, "a|b"])
    (['war', 'drama'], ['7', 'a|b'])
    """
    if type(cell) is str:
        if separator not in cell and "|" not in cell:
            return [label] if (label := cell.strip()) else []
        labels = cell.replace(separator, "|").split("|")
    elif isinstance(cell, list):
        labels = [spelled(entry) for entry in cell]
    else:
        labels = [spelled(cell)]
    return list(filter(None, dict.fromkeys(map(str.strip, labels))))


def holds_floats(entries: Any) -> bool:
    """Tell a vector from a list of labels, which may be whole numbers."""
    return any(isinstance(entry, float | np.floating) for entry in entries)


def unpacked(cell: Any) -> Any:
    """The list that a text spells, as JSON, Python, NumPy or SQL write it. Others pass through.

    >>> [unpacked(text) for text in ["['a', 'b']", "[0.5 1. ]", "{a,b}", "a, b"]]
    [['a', 'b'], [0.5, 1.0], ['a', 'b'], 'a, b']
    """
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if _BARE_VECTOR.fullmatch(text):
        return [float(number) for number in re.findall(_FLOAT, text)]
    if text[:1] + text[-1:] not in ("[]", "{}"):
        return cell
    for parse in (json.loads, _as_python):
        try:
            return plain(parse(text), "")
        except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            pass
    return [entry.strip(' "') for entry in text[1:-1].split(",")]


def _as_python(text: str) -> list[Any]:
    entries = _ENTRY.findall(inside := text[1:-1])
    # NumPy leaves the commas out, and Python would join two texts into one.
    return ast.literal_eval(f"[{inside if ',' in _ENTRY.sub('', inside) else ','.join(entries)}]")
