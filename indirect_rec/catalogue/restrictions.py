"""Which items a list may hold, whoever it is for."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Keys, Mask, Places
from indirect_rec.catalogue.catalogue import LIVE, Catalogue, key_of, located
from indirect_rec.numerics.kernels import Flags, Indices, Offsets, compiled, first_at_least, helper
from indirect_rec.numerics.structs import struct


@struct(allowed=tuple[Flags, ...], excluded=Indices)
@dataclass(eq=False, repr=False)
class Restrictions:
    allowed: tuple[Mask, ...]  # for each segment, the rows that pass a filter; empty without one
    excluded: Keys  # ascending


UNRESTRICTED = Restrictions((), np.zeros(0, np.int32))


@helper
def holds(ascending: Any, key: Any) -> Any:
    place = first_at_least(ascending, key)
    return place < len(ascending) and ascending[place] == key


@helper
def open_key(catalogue: Any, rules: Any, now: Any, number: Any, row: Any) -> Any:
    """The key of a segment's row, or -1 if the item has departed or the rules keep it out."""
    at, expires = np.uint64(row), catalogue.segments[number].entries.expires
    if catalogue.status[number][at] != LIVE or expires[at] <= now:
        return -1
    if len(rules.allowed) and not rules.allowed[number][at]:
        return -1
    key = key_of(catalogue, number, np.int64(row))
    return -1 if len(rules.excluded) and holds(rules.excluded, key) else key


@compiled
def those_open(
    catalogue: Catalogue, rules: Restrictions, now: float, places: Offsets, first_key: int
) -> Places:
    """Those of the places that are open, and whose keys are at least this."""
    kept, size = np.empty(len(places), np.int64), 0
    for place in places:
        kept[size] = place
        size += open_key(catalogue, rules, now, *located(catalogue, place)) >= first_key
    return kept[:size]
