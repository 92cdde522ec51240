"""Whatever a record holds, as the plain values that a `Table` stores, or refused."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from indirect_rec.data.names import name_key
from indirect_rec.errors import ContentError
from indirect_rec.limits import (
    MAX_CHARACTERS,
    MAX_INTEGER_BITS,
    MAX_NESTING,
    MAX_SPARSE_CELLS,
    MAX_VECTOR_WIDTH,
)

_CONTAINERS = (list, tuple, set, frozenset, deque, np.ndarray, pd.Series, Mapping)


def column_of(values: Any, name: str) -> NDArray[Any]:
    """Copy a list, an array or a Series into a column."""
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return _vectors(values, name)
    if not isinstance(values, list):
        if values.dtype.kind == "f":
            return np.array(pd.Series(values).to_numpy(np.float64, na_value=np.nan))
        values = values.tolist()
    if values and all(map(_is_float_array, values)) and len(set(map(len, values))) == 1:
        return _vectors(np.array(values), name)
    cells = (v if type(v) is str and len(v) <= MAX_CHARACTERS else plain(v, name) for v in values)
    return np.fromiter(cells, object, len(values))


def _is_float_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.ndim == 1


def _vectors(matrix: NDArray[Any], name: str) -> NDArray[Any]:
    if matrix.dtype.kind not in "fiub":
        raise ContentError(f"The matrix {name!r} holds {matrix.dtype}. Give numbers, or a table.")
    _check_size(matrix.shape[1], MAX_VECTOR_WIDTH, "entries", name)
    return matrix.astype(np.float32) if matrix.shape[1] else np.full(len(matrix), None)


def plain(value: Any, name: str) -> Any:
    """A cell as None, a bool, a number, a text, a date or a list of these."""
    if type(value) is float and value == value:
        return value
    if type(value) is list and len(value) <= MAX_VECTOR_WIDTH and _are_plain(value):
        return value.copy()
    if isinstance(value, np.ndarray):
        _check_size(value.size, MAX_VECTOR_WIDTH, "entries", name)
        value = list(value) if value.dtype.kind in "mM" and value.ndim else value.tolist()
    if isinstance(value, _CONTAINERS):
        _check_nesting(value, name)
    return _plain(value, name)


def _are_plain(entries: list[Any]) -> bool:
    """Most lists are of tags or of floats, and need no closer look."""
    return all(
        (type(entry) is str and len(entry) <= MAX_CHARACTERS)
        or (type(entry) is float and entry == entry)
        for entry in entries
    )


def _plain(value: Any, name: str) -> Any:
    if value is None or value is pd.NA or value is pd.NaT:
        return None
    if isinstance(value, np.datetime64 | np.timedelta64):
        return _plain(pd.Series([value]).iloc[0], name)
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, str):
        _check_size(len(value), MAX_CHARACTERS, "characters", name)
        return str.__str__(value)
    if isinstance(value, bool | int):
        _check_size(value.bit_length(), MAX_INTEGER_BITS, "bits", name)
        return value if isinstance(value, bool) else int(value)
    if isinstance(value, float):
        return None if value != value else float(value)
    if isinstance(value, Decimal):
        return None if value.is_nan() else float(value)
    if isinstance(value, pd.Timestamp):
        if not date.min.year <= value.year <= date.max.year:
            raise ContentError(f"A date in column {name!r} is in the year {value.year}. Check it.")
        return value.to_pydatetime(warn=False)
    if isinstance(value, datetime | date):
        return value
    if isinstance(value, timedelta):
        if name_key(name) == "expiresat":
            raise ContentError(f"{name} is the duration {value}. Give a time: now plus that.")
        return value.total_seconds()
    if isinstance(value, Mapping):
        value = [f"{key}={inner}" for key, inner in value.items() if inner is not None]
    if isinstance(value, set | frozenset):
        value = sorted(value, key=str)
    if isinstance(value, np.ndarray):
        return plain(value, name)
    if isinstance(value, _CONTAINERS):
        return [_plain(inner, name) for inner in value]
    if sp.issparse(value):
        return plain(dense(value.reshape(1, -1), name)[0], name)
    return _plain(str(value), name)


def dense(matrix: Any, name: str) -> NDArray[Any]:
    """A sparse matrix of content as vectors, unless those would not fit in memory."""
    n_rows, width = matrix.shape[0], matrix.shape[-1]
    if width > MAX_VECTOR_WIDTH or n_rows * width > MAX_SPARSE_CELLS:
        raise ContentError(
            f"The sparse matrix {name!r} is {n_rows:,} by {width:,}. Vectors are stored dense, so "
            f"the limits are {MAX_VECTOR_WIDTH:,} columns and {MAX_SPARSE_CELLS:,} cells. Give "
            "the text or tags that it was made from, or reduce it with TruncatedSVD."
        )
    return matrix.astype(np.float32).toarray()


def _check_nesting(container: Any, name: str) -> None:
    """Go level by level, since a list may hold itself, or one list a million times."""
    level, n_entries = [container], 0
    for _ in range(MAX_NESTING):
        n_entries += sum(map(len, level))
        _check_size(n_entries, MAX_VECTOR_WIDTH, "entries", name)
        entries = [
            entry
            for each in level
            for entry in (chain(each, each.values()) if isinstance(each, Mapping) else each)
            if type(entry) is not str and type(entry) is not float
        ]
        bits = max((entry.bit_length() for entry in entries if isinstance(entry, int)), default=0)
        _check_size(bits, MAX_INTEGER_BITS, "bits", name)
        level = [
            e for e in entries if isinstance(e, _CONTAINERS) and getattr(e, "shape", None) != ()
        ]
        if not level:
            return
    raise ContentError(
        f"A value in column {name!r} is nested more than {MAX_NESTING} deep. Flatten it, or drop "
        "the column."
    )


def _check_size(size: int, most: int, unit: str, name: str) -> None:
    if size > most:
        raise ContentError(
            f"A value in column {name!r} has {size:,} {unit}; the limit is {most:,}. "
            "Shorten it, or drop the column."
        )
