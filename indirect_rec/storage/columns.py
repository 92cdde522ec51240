"""Lists of values as JSON, with their types kept.

A column is taken apart by type, not value by value, so a million ids or lists of tags cost a
few passes of built-in functions.

>>> encode(["a", 7, None], store=None)
['a', 7, None]
>>> encode([date(2024, 5, 1)], store=None)
{'type': 'date', 'values': ['2024-05-01']}
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import accumulate, chain, pairwise
from types import NoneType
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

# Both carry an object that has a record of its own: to its address, and back.
Store = Callable[[Any], Any]
Fetch = Callable[[Any], Any]

CONTAINERS: dict[str, type] = {"list": list, "tuple": tuple, "dict": dict}

_NATIVE = {NoneType, bool, int, float, str}
_AS_TEXT: dict[type, tuple[Callable[[Any], str], Callable[[str], Any]]] = {
    int: (hex, lambda text: int(text, 16)),  # Python limits the length of decimal digits
    bytes: (bytes.hex, bytes.fromhex),
    UUID: (str, UUID),
    Decimal: (str, Decimal),
    date: (date.isoformat, date.fromisoformat),
    datetime: (datetime.isoformat, datetime.fromisoformat),
    pd.Timestamp: (pd.Timestamp.isoformat, pd.Timestamp),
}
_FROM_TEXT = {kind.__name__: parse for kind, (_, parse) in _AS_TEXT.items()}

# Containers that are few or long get records, which later saves reuse. Many short ones, such as
# each item's tags, are cheaper in bulk.
_FEW, _LONG = 32, 1024


def encode(values: Sequence[Any], store: Store) -> Any:
    """Return the JSON form of these values, handing arrays, parts and the like to `store`."""
    kinds = set(map(type, values))
    if kinds <= _NATIVE and not (int in kinds and _has_wide_int(values)):
        return values
    if len(kinds) > 1:
        return _encode_mixed(values, store)
    (kind,) = kinds
    if kind in _AS_TEXT:
        return {"type": kind.__name__, "values": list(map(_AS_TEXT[kind][0], values))}
    if issubclass(kind, np.generic):
        return {"type": "numpy", "array": store(np.array(values))}
    if kind in CONTAINERS.values() and len(values) > max(_FEW, sum(map(len, values)) / _LONG):
        return encode_containers(values, store)
    return {"type": "records", "addresses": list(map(store, values))}


def encode_containers(containers: Sequence[Any], store: Store) -> dict[str, Any]:
    """Encode lists, tuples or dicts, all of one type, as their lengths and their joined entries."""
    kind = type(containers[0])
    column = {"type": kind.__name__, "lengths": list(map(len, containers))}
    if kind is dict:
        column["keys"] = encode(list(chain.from_iterable(containers)), store)
        containers = list(map(dict.values, containers))
    return {**column, "values": encode(list(chain.from_iterable(containers)), store)}


def decode(column: Any, fetch: Fetch) -> list[Any]:
    """Return the values that `encode` was given."""
    if isinstance(column, list):
        return column
    kind = column["type"]
    if kind == "mixed":
        groups = [iter(decode(group, fetch)) for group in column["groups"]]
        return [next(groups[group]) for group in column["order"]]
    if kind == "numpy":
        return list(fetch(column["array"]))
    if kind == "records":
        return list(map(fetch, column["addresses"]))
    if kind in CONTAINERS:
        entries = decode(column["values"], fetch)
        if kind == "dict":
            entries = list(zip(decode(column["keys"], fetch), entries, strict=True))
        bounds = pairwise(accumulate(column["lengths"], initial=0))
        return [CONTAINERS[kind](entries[start:end]) for start, end in bounds]
    return list(map(_FROM_TEXT[kind], column["values"]))


def _encode_mixed(values: Sequence[Any], store: Store) -> dict[str, Any]:
    numbers = {kind: number for number, kind in enumerate(dict.fromkeys(map(type, values)))}
    order = [numbers[type(value)] for value in values]
    groups = [encode([v for v in values if type(v) is kind], store) for kind in numbers]
    return {"type": "mixed", "order": order, "groups": groups}


def _has_wide_int(values: Sequence[Any]) -> bool:
    return any(type(value) is int and value.bit_length() > 64 for value in values)
