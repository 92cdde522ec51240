"""Reading `where={...}`, a filter given as plain data."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Mapping, Set
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.arrays import Mask
from indirect_rec.caching import derived
from indirect_rec.content.encoder import Encoder
from indirect_rec.data.ids import id_array
from indirect_rec.data.names import name_key
from indirect_rec.data.plain import plain
from indirect_rec.data.table import Table
from indirect_rec.errors import OptionError, quoted
from indirect_rec.limits import MAX_NESTING, MAX_WHERE_VALUES
from indirect_rec.lists.candidates import Candidates
from indirect_rec.lists.conditions import Conditions, Test
from indirect_rec.lists.fields import Field
from indirect_rec.lists.filters import Both, Filter, Not
from indirect_rec.scoring.lookup import ItemLookup

# The filters that were used last are kept. Each may hold the vectors of the items that pass, and a
# few bytes for every item, of which this many weigh as much as a vector.
MIN_KEPT, MAX_KEPT, KEPT_VECTORS, ITEMS_PER_VECTOR = 16, 1024, 1 << 20, 64

_LISTS = (
    list,
    tuple,
    Set,
    range,
    np.ndarray,
    pd.Series,
    pd.Index,
    pd.api.extensions.ExtensionArray,
)
_VALUES = (str, int, float, date, Decimal, np.generic)


def read_where(where: Any, items: ItemLookup, option: str = "where") -> Filter | None:
    """None stands for every item. An equal dict gives the same filter, with what it has found."""
    if where is None or (type(where) is not dict and isinstance(where, Filter)):
        return where
    if not isinstance(where, dict | Mapping):
        raise OptionError(
            f'{option} is {quoted(where)}. Give a dict such as {{"price": {{"lt": 20}}}}, or a '
            "Filter."
        )
    where = _as_data(where, option, iter(range(MAX_WHERE_VALUES, -1, -1)))
    # The encoder lasts until a retrain, and settles how columns are read.
    kept, key = derived(items.estimator.encoder, _by_text), repr(where)
    with suppress(KeyError):
        kept.move_to_end(key)
        return kept[key][0]
    if (found := _all_of(where, items, option)) is not None:
        kept[key] = found, found.count(items.catalogue) + len(items.catalogue) // ITEMS_PER_VECTOR
        size = sum(size for _, size in list(kept.values()))
        with suppress(KeyError):  # Another thread may have emptied it.
            while len(kept) > MAX_KEPT or (len(kept) > MIN_KEPT and size > KEPT_VECTORS):
                size -= kept.popitem(last=False)[1][1]
    return found


def _by_text(_: Encoder) -> OrderedDict[str, tuple[Filter, int]]:
    return OrderedDict()


def _as_data(value: Any, option: str, room: Iterator[int], depth: int = 0) -> Any:
    """A copy made of dicts, lists and plain values, whose `repr` tells it from any other."""
    if not next(room, 0) or depth > MAX_NESTING:
        raise OptionError(
            f"{option} is past the limits: {MAX_WHERE_VALUES:,} values, and {MAX_NESTING} levels "
            "of nesting. For a long list of ids, use candidates."
        )
    kind = type(value)
    if kind is str or value is None or (kind in (int, float) and abs(value) < 1e300):
        return value
    if (kind is dict or isinstance(value, Mapping)) and all(isinstance(n, str) for n in value):
        return {str(name): _as_data(value[name], option, room, depth + 1) for name in sorted(value)}
    if isinstance(value, _VALUES) and value == value:
        return plain(value, option)
    if isinstance(value, _LISTS) and getattr(value, "shape", None) != ():
        return [_as_data(each, option, room, depth + 1) for each in value]
    raise OptionError(
        f"{option} holds {quoted(value)}. Use texts, numbers, dates, True, False, None for a "
        "missing value, and lists and dicts of these, with texts as keys."
    )


def _all_of(where: dict[str, Any], items: ItemLookup, option: str) -> Filter | None:
    joined = None
    for name, condition in where.items():
        if name == "not" and isinstance(condition, dict):
            inner = _all_of(condition, items, option)
            own: Filter = Candidates(np.zeros(0, int)) if inner is None else Not(inner)
        elif name_key(name) == name_key(items.id_column):
            own = _by_ids(condition, items, option)
        else:
            field = Field.named(name, items, option)
            own = _OnField(field, Conditions(field, items.catalogue, option).test(condition))
        joined = own if joined is None else _Plain(Both(joined, own))
    return joined


def _by_ids(condition: Any, items: ItemLookup, option: str) -> Filter:
    if isinstance(condition, dict) and list(condition) == ["not"]:
        return Not(_by_ids(condition["not"], items, option))
    ids = id_array(condition if isinstance(condition, list) else [condition], option)
    items.places(ids, "skip", option)
    return Candidates(ids)


@dataclass(eq=False)
class _OnField(Filter):
    field: Field
    test: Test

    def allowed(self, records: Table) -> Mask:
        cells = self.field.read(records)
        return self.test(cells)[cells.codes]


@dataclass(eq=False)
class _Plain(Filter):
    """Keeps only the final answer, and not that of each part."""

    parts: Filter

    def allowed(self, records: Table) -> Mask:
        return self.parts.allowed(records)
