"""The users most likely to want a given item."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats
from indirect_rec.catalogue.ids import IdMap, id_array
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.ranking.request import best_of
from indirect_rec.ranking.results import Recommendations
from indirect_rec.serving.lookup import Item, OnUnknown, refuse_user_twin, served_item
from indirect_rec.serving.scoring import scores, users_at_once
from indirect_rec.serving.state import State
from indirect_rec.visitors.users import Users, batch_of, many_users


def audience(
    state: State,
    item: Item,
    n: int,
    candidates: Any,
    exclude: Any,
    exclude_seen: bool,
    on_unknown: OnUnknown,
    now: float,
) -> Recommendations:
    """Rank users by score. Those of whom nothing is known are left out."""
    users = _everyone(state)
    if candidates is not None:
        users = many_users(state, pd.unique(id_array(candidates, "candidates")), None, on_unknown)
    if exclude is not None:
        excluded = id_array(exclude, "exclude")
        for user in excluded[state.model_ids.users.rows(excluded) < 0].tolist():
            refuse_user_twin(state, user, "exclude")
        is_kept = IdMap(excluded).rows(users.ids) < 0
        users = Users(users.ids[is_kept], users.rows[is_kept], None)
    served = served_item(state, item)
    key = state.catalogue.keys(np.array([item.place]))[0] if item.place >= 0 else -1

    def score(chunk: slice) -> Floats:
        batch = batch_of(state, users.take(chunk))
        column = scores(state, batch, served, now)[:, 0]
        column[batch.is_fallback] = -np.inf
        if exclude_seen:
            column[batch.seen.owners[batch.seen.indices == key]] = -np.inf
        return column

    size, threads = users_at_once(state, 1), bool(state.known.base.factors)
    column = np.concatenate(in_chunks(score, len(users.ids), size, "Scoring", threads=threads))
    seats = np.flatnonzero(column > -np.inf)
    best = best_of(seats, column[None, seats], min(n, len(seats)))
    sources = np.full(best.places.shape[1], served.sources[0])
    ids = users.ids[best.places[0]]
    return Recommendations.of(ids, best.scores[0], sources, best.reasons[0], "user_id")


def _everyone(state: State) -> Users:
    ids = state.model_ids.users.ids
    if state.log.runs:
        met = pd.unique(np.concatenate([run.clicks_by_user.ids.ids for run in state.log.runs]))
        ids = np.concatenate([ids, met[state.model_ids.users.rows(met) < 0]])
    rows = np.arange(len(ids))
    return Users(ids, np.where(rows < len(state.model_ids.users), rows, -1), None)
