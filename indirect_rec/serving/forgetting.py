"""Erasing users from a state. Each table that held them is made anew, so that no copy stays."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy.sparse as sp
from numpy.typing import NDArray

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Mask
from indirect_rec.base_model import BaseModel, Factors, ItemSimilarities
from indirect_rec.data.forgotten import Forgotten
from indirect_rec.data.ids import IdMap
from indirect_rec.data.log import EventLog
from indirect_rec.errors import UnknownIdError, quoted
from indirect_rec.ranker.ranker import Ranker
from indirect_rec.serving import writes
from indirect_rec.serving.state import State

Who: TypeAlias = Callable[[NDArray[Any]], Mask]  # which of some user ids are to go


def check_users(state: State, ids: NDArray[Any], on_unknown: OnUnknown) -> None:
    """Someone who was only shown items is known here, and so is someone forgotten before."""
    strangers = ids[[not state.users.has(user) for user in ids.tolist()]]
    strangers = strangers[~state.forgotten.covers(strangers)]
    for run in state.log.runs if len(strangers) else ():
        strangers = strangers[IdMap(pd.unique(run.users[run.shown])).rows(strangers) < 0]
    for user in strangers.tolist():
        state.users.refuse_mistyped(user, "ids")
        if on_unknown != "skip":
            raise UnknownIdError(
                f"Unknown user {quoted(user)}.",
                'Check the id, or pass on_unknown="skip" for users who may have left no trace.',
                code="unknown_user",
            )


def forget(state: State, forgotten: Forgotten, who: Who | None = None) -> State:
    """`who` spares hashing every id, for a caller who has the ids in clear."""
    if not len(forgotten):
        return state
    every = Forgotten.stack([state.forgotten, forgotten.beyond(state.forgotten)])
    return erased(replace(state, forgotten=every), who or forgotten.covers)


def erased(state: State, who: Who) -> State:
    """A user's row in the model stays, emptied and under a placeholder, so no other row moves."""
    known, users, tail = state.known, state.model_ids.users, state.tail_audiences
    affected = [np.zeros(0, int)]  # the items whose estimates these users had a part in
    if (is_gone := who(users.ids)).any():
        users, histories = users.vacated(is_gone), known.histories
        base = replace(
            known.base,
            model=without_rows(known.base.model, is_gone),
            trained_users=known.base.trained_users & ~is_gone,
        )
        histories = histories and histories.where(~is_gone[histories.owners])
        known = replace(known, base=base, histories=histories)
        if tail is not None:
            affected.append(known.ids.ids[tail.owners[is_gone[tail.indices]]])
            tail = tail.where(~is_gone[tail.indices])

    runs, lineage, start, n_first = [], state.lineage, 0, 0
    for run in state.log.runs:
        is_theirs = who(run.users)
        affected.append(run.items[is_theirs & ~run.shown])
        runs.append(run.take(~is_theirs) if is_theirs.any() else run)
        if lineage.retrain:
            n_first += int((~is_theirs[: max(lineage.retrain.n_events - start, 0)]).sum())
        start += len(run)
    if lineage.retrain:
        lineage = replace(lineage, retrain=replace(lineage.retrain, n_events=n_first))

    ranker, profiles = state.ranker, state.profiles
    places = state.catalogue.places(pd.unique(np.concatenate(affected)))
    places = places[places >= 0]
    positions = state.catalogue.gather(places, lambda entries: entries.known)
    return writes.estimated_again(
        replace(
            state,
            model_ids=replace(state.model_ids, users=users),
            known=known,
            tail_audiences=tail,
            log=EventLog(tuple(run for run in runs if len(run))),
            lineage=lineage,
            profiles=profiles and profiles.without(who),
            ranker=ranker.without_users(users, who) if isinstance(ranker, Ranker) else ranker,
        ),
        places[state.items.estimator.is_estimated(positions)],
    )


def without_rows(model: BaseModel, is_gone: Mask) -> BaseModel:
    """Our copy of a model, with these users' rows emptied. A predict function isn't ours."""
    if isinstance(model, Factors):
        model = copy(model)
        model.users = np.where(is_gone[:, None], np.float32(0), model.users)
        model.user_bias = np.where(is_gone, np.float32(0), model.user_bias)
        model.trained_users = model.trained_users & ~is_gone
    elif isinstance(model, ItemSimilarities) and model.histories is not None:
        model = copy(model)
        model.histories = emptied(model.histories, is_gone)[0]
    return model


def emptied(matrix: Any, is_gone: Mask) -> tuple[sp.csr_matrix, Mask]:
    """A CSR matrix with these rows empty, and which of its entries that keeps."""
    lengths = np.diff(matrix.indptr)
    is_kept, indptr = np.repeat(~is_gone, lengths), np.r_[0, np.cumsum(lengths * ~is_gone)]
    arrays = matrix.data[is_kept], matrix.indices[is_kept], indptr
    return sp.csr_matrix(arrays, matrix.shape), is_kept
