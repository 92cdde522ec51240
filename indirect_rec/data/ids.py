"""The user's own ids, and the map from them to rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from itertools import repeat
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Id, Mask, Rows
from indirect_rec.caching import lazy
from indirect_rec.errors import IdError, examples, quoted
from indirect_rec.limits import MAX_INTEGER_BITS, MAX_NESTING
from indirect_rec.parts import part

_ID_TYPES = (int, str, float, bytes, UUID, date, tuple)
# A row whose id was erased has this plus its number in place of one.
FIRST_PLACEHOLDER = 1 - 2**63


@part("id_map")
@dataclass(eq=False, repr=False)
class IdMap:
    """Distinct ids in row order: an int64 array where all are integers, else an object array."""

    ids: NDArray[Any]

    def __len__(self) -> int:
        return len(self.ids)

    @lazy
    def lookup(self) -> dict[Id, int]:
        return dict(zip(self.ids.tolist(), range(len(self.ids)), strict=True))

    @lazy
    def _by_number(self) -> Rows | None:
        """Rows by id plus one, where ids are small integers; it spares building the dict."""
        ids = self.ids
        if ids.dtype == object or not len(ids) or ids.min() < 0 or ids.max() > 8 * len(ids):
            return None
        rows = np.full(ids.max() + 3, -1)
        rows[ids + 1] = np.arange(len(ids))
        return rows

    @lazy
    def is_vacant(self) -> Mask:
        return np.asarray(self.ids == FIRST_PLACEHOLDER + np.arange(len(self)), bool)

    def vacated(self, is_gone: Mask) -> IdMap:
        return IdMap(np.where(is_gone, FIRST_PLACEHOLDER + np.arange(len(self)), self.ids))

    def row(self, id_: Id) -> int:
        """The id's row, or -1."""
        if (rows := self._by_number) is None:
            return self.lookup.get(id_, -1)
        return rows.item(id_ + 1) if type(id_) is int and 0 <= id_ < len(rows) - 1 else -1

    def rows(self, ids: NDArray[Any]) -> Rows:
        """Each id's row, or -1."""
        if (rows := self._by_number) is not None and ids.dtype != object:
            return rows.take(ids + 1, mode="clip")
        if len(ids) > 4 * len(self.ids) + 100:
            codes, distinct = pd.factorize(ids, use_na_sentinel=False)
            return np.fromiter(map(self.row, distinct.tolist()), np.int64, len(distinct))[codes]
        values = ids.tolist()
        found = map(self.lookup.get, values, repeat(-1)) if rows is None else map(self.row, values)
        return np.fromiter(found, np.int64, len(ids))


def one_id(value: Any, name: str, depth: int = 0) -> Id:
    """Return the value as a plain Python id."""
    if type(value) is str or (type(value) is int and value.bit_length() <= MAX_INTEGER_BITS):
        return value
    if depth > MAX_NESTING or (isinstance(value, int) and value.bit_length() > MAX_INTEGER_BITS):
        raise IdError(
            f"An id in {name} is past the limits: {MAX_INTEGER_BITS:,} bits for an integer, and "
            f"{MAX_NESTING} levels of tuples. Use a shorter one."
        )
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, tuple):
        return tuple(one_id(piece, name, depth + 1) for piece in value)
    if isinstance(value, bool) or not isinstance(value, _ID_TYPES) or value != value:
        raise IdError(
            f"{quoted(value)} in {name} is not an id. Use integers, strings, UUIDs or tuples of "
            "these, and leave none missing."
        )
    if isinstance(value, float) and value.is_integer():
        if abs(value) > 2**53:
            raise IdError(f"{value!r} in {name} has lost digits as a float. Read ids as integers.")
        return int(value)  # A column of integers turns to floats when a join leaves a gap in it.
    # A subclass, such as an enum or a database driver's UUID, couldn't be saved.
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, UUID) and type(value) is not UUID:
        return UUID(int=value.int)
    return int(value) if isinstance(value, int) else value


def id_array(values: Any, name: str) -> NDArray[Any]:
    """Copy a collection of ids into an array, keeping each id's type."""
    if isinstance(values, str | bytes | pd.DataFrame) or not isinstance(values, Iterable):
        raise IdError(f"{name} is {quoted(values)}. Pass a list of ids, even for a single one.")
    if hasattr(values, "__array__"):
        array = np.asarray(values)
        if array.ndim != 1:
            raise IdError(f"{name} has shape {array.shape}. Pass a flat list of ids.")
        if array.dtype.kind in "iu" and np.can_cast(array.dtype, np.int64):
            return array.astype(np.int64)
        values = array.tolist()
    ids = list(values)
    kinds = set(map(type, ids))
    if _fit_int64(ids, kinds):
        return np.array(ids, np.int64)
    if kinds != {str}:
        ids = [one_id(value, name) for value in ids]
        kinds = set(map(type, ids))
    return np.array(ids, np.int64) if _fit_int64(ids, kinds) else np.fromiter(ids, object, len(ids))


def _fit_int64(ids: list[Any], kinds: set[type]) -> bool:
    return kinds <= {int} and max(map(abs, ids), default=0) < 2**63


def distinct_ids(
    values: Any, name: str, remedy: str = "Keep one entry for each id."
) -> NDArray[Any]:
    ids = id_array(values, name)
    if len(ids) > 1 and len(pd.unique(ids)) < len(ids):
        repeated = pd.unique(ids[pd.Series(ids).duplicated().to_numpy()]).tolist()
        raise IdError(f"Duplicate ids in {name}: {examples(repeated)}. {remedy}")
    return ids


def ordered_ids(values: Any, name: str) -> NDArray[Any]:
    """Read ids that must be in the model's row order."""
    if isinstance(values, Mapping | set | frozenset):
        raise IdError(
            f"{name} is a {type(values).__name__}, which doesn't say the row order. Pass a list "
            "in row order; for a dict of id to row, that is sorted(ids, key=ids.get)."
        )
    return distinct_ids(values, name)


def id_hashes(ids: NDArray[Any]) -> NDArray[np.uint64]:
    """A hash of each id that is the same in every process, whatever array holds it."""
    if ids.dtype != object:
        return pd.util.hash_array(ids)
    is_number = np.array([type(id_) is int and abs(id_) < 2**63 for id_ in ids], bool)
    hashes = np.empty(len(ids), np.uint64)
    hashes[is_number] = pd.util.hash_array(ids[is_number].astype(np.int64))
    spelled = np.array([ascii(id_) for id_ in ids[~is_number]], object)
    hashes[~is_number] = pd.util.hash_array(spelled, categorize=False)
    return hashes


def type_hint(id_: Id, *id_maps: IdMap) -> str:
    """Point out an id that exists under another type, as 7 does for "7"."""
    is_digits = isinstance(id_, str) and id_.strip().isdecimal() and len(id_) < 100
    retyped = int(id_) if is_digits else str(id_)
    if retyped == id_ or all(id_map.row(retyped) < 0 for id_map in id_maps):
        return ""
    return f" There is {retyped!r}: ids keep their type, so pass it as {type(retyped).__name__}."


def json_id(id_: Id) -> Any:
    if isinstance(id_, tuple):
        return [json_id(piece) for piece in id_]
    return id_ if isinstance(id_, int | float | str) else str(id_)
