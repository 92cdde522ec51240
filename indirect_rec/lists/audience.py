"""The users most likely to want a given item."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Floats
from indirect_rec.data.ids import IdMap, id_array
from indirect_rec.lists.request import best_of
from indirect_rec.lists.results import Recommendations
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.scoring.lookup import Item
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.users.batching import batch_of
from indirect_rec.users.directory import UserDirectory, Users


def audience(
    scorer: Scorer,
    directory: UserDirectory,
    item: Item,
    n: int,
    candidates: Any,
    exclude: Any,
    exclude_seen: bool,
    on_unknown: OnUnknown,
    now: float,
) -> Recommendations:
    """Rank users by score. Those of whom nothing is known are left out."""
    users = _everyone(directory)
    if candidates is not None:
        users = directory.many(pd.unique(id_array(candidates, "candidates")), None, on_unknown)
    if exclude is not None:
        excluded = id_array(exclude, "exclude")
        for user in excluded[directory.ids.rows(excluded) < 0].tolist():
            directory.refuse_mistyped(user, "exclude")
        is_kept = IdMap(excluded).rows(users.ids) < 0
        users = Users(users.ids[is_kept], users.rows[is_kept], None)
    scoring = directory.items.scoring(item, now)
    key = directory.items.catalogue.keys(np.array([item.place]))[0] if item.place >= 0 else -1

    def score(chunk: slice) -> Floats:
        batch = batch_of(directory, users.take(chunk))
        column = scorer.scores(batch, scoring, now)[:, 0]
        column[batch.is_fallback] = -np.inf
        if exclude_seen:
            column[batch.seen.owners[batch.seen.indices == key]] = -np.inf
        return column

    size, threads = scorer.users_at_once(1), bool(directory.known.base.factors)
    column = np.concatenate(in_chunks(score, len(users.ids), size, "Scoring", threads=threads))
    members = np.flatnonzero(column > -np.inf)
    best = best_of(members, column[None, members], min(n, len(members)))
    sources = np.full(best.places.shape[1], scoring.sources[0])
    ids = users.ids[best.places[0]]
    return Recommendations.of(ids, best.scores[0], sources, best.reasons[0], "user_id")


def _everyone(directory: UserDirectory) -> Users:
    ids, others = directory.ids.ids, [users.ids for users in directory.log.clickers]
    if directory.profiles:
        others.append(directory.profiles.table.ids)
    if others:
        met = pd.unique(np.concatenate(others))
        ids = np.concatenate([ids, met[directory.ids.rows(met) < 0]])
    rows = np.arange(len(ids))
    return Users(ids, np.where(rows < len(directory.ids), rows, -1), None)
