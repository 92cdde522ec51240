"""Reading `candidates`, `where` and `exclude`, and finding the items that they leave open."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Keys, Places
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.restrictions import UNRESTRICTED, Restrictions, those_open
from indirect_rec.data.ids import id_array
from indirect_rec.errors import OptionError
from indirect_rec.lists.candidates import Candidates
from indirect_rec.lists.filters import Both, Filter
from indirect_rec.lists.where import read_where
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.scoring.lookup import ItemLookup
from indirect_rec.users.directory import UserDirectory, Users

NO_KEYS: Keys = np.zeros(0, np.int32)


def read_filter(
    items: ItemLookup, candidates: Any, where: Any, on_unknown: OnUnknown
) -> Filter | None:
    where = None if where is None else read_where(where, items)
    if candidates is None:
        return where
    if not isinstance(candidates, Candidates):
        candidates = read_candidates(items, candidates, on_unknown)
    return candidates if where is None else Both(candidates, where)


def read_candidates(items: ItemLookup, candidates: Any, on_unknown: OnUnknown) -> Candidates:
    if isinstance(candidates, Mapping) and any(
        isinstance(value, list | set | Candidates) for value in candidates.values()
    ):
        raise OptionError(
            "candidates is a dict of lists. Give one list of item ids; only recommend_many takes a "
            "list per user."
        )
    ids = id_array(candidates, "candidates")
    items.places(ids, on_unknown)
    return Candidates(ids)


def restrictions(catalogue: Catalogue, where: Filter | None, excluded: Keys) -> Restrictions:
    if where is None:
        return Restrictions((), excluded) if len(excluded) else UNRESTRICTED
    allowed = tuple(where.select(segment).is_allowed for segment in catalogue.segments)
    return Restrictions(allowed, excluded)


def open_places(
    catalogue: Catalogue, now: float, where: Filter | None, excluded: Keys, only_new: bool = False
) -> Places:
    """The live items that pass the filters which are the same for every user."""
    first = catalogue.starts[only_new]
    if where is None:
        places = np.arange(first, len(catalogue))
    else:
        segments = list(zip(catalogue.segments, catalogue.starts, strict=False))[only_new:]
        pieces = [start + where.select(each).rows for each, start in segments]
        places = np.concatenate([np.zeros(0, int), *pieces])
    return those_open(catalogue, restrictions(catalogue, None, excluded), now, places, first)


def excluded_keys(items: ItemLookup, exclude: Any) -> Keys:
    if exclude is None:
        return NO_KEYS
    if isinstance(exclude, Mapping):
        raise OptionError(
            "exclude is a dict. Give a list of item ids, or to recommend_many a list per user."
        )
    ids = exclude.ids.ids if isinstance(exclude, Candidates) else id_array(exclude, "exclude")
    places = items.catalogue.places(ids)
    items.refuse_mistyped(ids[places < 0], "exclude")
    return np.unique(items.catalogue.keys(places[places >= 0])).astype(np.int32)


def with_keys(blocked: SparseRows, further: list[Keys]) -> SparseRows:
    """Each row's keys joined by more, still ascending."""
    joined = [np.union1d(blocked.row(member)[0], keys) for member, keys in enumerate(further)]
    keys = np.concatenate([NO_KEYS, *joined])
    return SparseRows(offsets(np.array([len(row) for row in joined], int)), keys, keys)


def check_seen_is_known(directory: UserDirectory, users: Users) -> None:
    """Without interactions, each user whom the model knows needs a history or clicks."""
    if directory.known.histories is not None:
        return
    histories = users.histories or [None] * len(users.rows)
    if any(
        row >= 0 and given is None and not directory.log.has_user(user)
        for user, row, given in zip(users.ids.tolist(), users.rows, histories, strict=True)
    ):
        raise OptionError(
            "Nothing says which items users have already seen, so they would be recommended again.",
            "Pass the training data as wrap(..., interactions=...), or accept repeats with "
            "exclude_seen=False.",
            code="seen_unknown",
        )
