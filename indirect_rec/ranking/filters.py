"""Reading `candidates` and `exclude`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.catalogue.ids import id_array
from indirect_rec.errors import OptionError
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.ranking.candidates import Candidates
from indirect_rec.serving.lookup import OnUnknown, item_places, refuse_twins
from indirect_rec.serving.state import State
from indirect_rec.visitors.users import Users

NO_KEYS = np.zeros(0, np.int32)


def read_candidates(state: State, candidates: Any, on_unknown: OnUnknown) -> Candidates | None:
    if candidates is None or isinstance(candidates, Candidates):
        return candidates
    ids = id_array(candidates, "candidates")
    item_places(state, ids, on_unknown)
    return Candidates(ids)


def excluded_keys(state: State, exclude: Any) -> Rows:
    if exclude is None:
        return NO_KEYS
    if isinstance(exclude, Mapping):
        raise OptionError(
            "exclude is a dict. Give a list of item ids, or to recommend_many a list per user."
        )
    ids = exclude.ids.ids if isinstance(exclude, Candidates) else id_array(exclude, "exclude")
    places = state.catalogue.places(ids)
    refuse_twins(state, ids[places < 0], "exclude")
    return np.unique(state.catalogue.keys(places[places >= 0]))


def with_keys(blocked: SparseRows, further: list[Rows]) -> SparseRows:
    """Each row's keys joined by more, still ascending."""
    joined = [np.union1d(blocked.row(seat)[0], keys) for seat, keys in enumerate(further)]
    keys = np.concatenate([NO_KEYS, *joined])
    return SparseRows(offsets(np.array([len(row) for row in joined], int)), keys, keys)


def check_seen_is_known(state: State, users: Users) -> None:
    """Without interactions or clicks, every user whom the model knows needs a history."""
    if state.known.histories is not None or any(
        len(run.clicks_by_user.rows) for run in state.log.runs
    ):
        return
    histories = users.histories or [None] * len(users.rows)
    if any(row >= 0 and given is None for row, given in zip(users.rows, histories, strict=True)):
        raise OptionError(
            "Nothing says which items users have already seen, so they would be recommended "
            "again. Pass the training data as wrap(..., interactions=...), or accept repeats "
            "with exclude_seen=False."
        )
