"""Fitting a retrained model to a live catalogue's records."""

from __future__ import annotations

import secrets
from dataclasses import replace
from typing import Any

import numpy as np

from indirect_rec.data.times import as_seconds
from indirect_rec.errors import IdError, OptionError
from indirect_rec.serving.forgetting import emptied, without_rows
from indirect_rec.serving.lineage import Lineage, Retrain
from indirect_rec.serving.options import Options
from indirect_rec.serving.state import State
from indirect_rec.wrapping.fitting import fit
from indirect_rec.wrapping.training import Training


def refit(
    old: State,
    training: Training,
    options: Options,
    trained_until: Any,
    keep_settings: bool,
    now: float,
) -> State:
    """The state for a `Handover`, which brings in the events and the removals."""
    _check_ids_were_given(old, training)
    if trained_until is not None:
        trained_until = float(as_seconds([trained_until], "trained_until", OptionError)[0])
        if np.isnan(trained_until):
            raise OptionError("trained_until is missing (NaT or NaN). Give a time, or None.")

    places, _ = old.catalogue.current_places()
    state = fit(
        training,
        old.catalogue.gather(places, lambda entries: entries.records),
        options,
        now,
        excused=old.catalogue.were_forgotten(training.ids.items.ids),
        kept=old if keep_settings else None,
        earlier=old,
    )
    retrain = Retrain(
        secrets.randbits(62), float(now), trained_until, training.last_time, len(state.log)
    )
    return replace(state, lineage=Lineage(retrain=retrain), forgotten=old.forgotten)


def without_forgotten(training: Training, old: State) -> Training:
    """A user who has come back stays, if the new model learned only of what they did since."""
    users, matrix, times = training.ids.users, training.matrix, training.times
    since, beyond = old.forgotten.last_times(users.ids), training.beyond_the_model
    is_gone = since > -np.inf
    for row in np.flatnonzero(is_gone).tolist():
        if matrix is not None and times is not None and old.users.has(users.ids.item(row)):
            own = times[matrix.indptr[row] : matrix.indptr[row + 1]]
            own = np.r_[own, beyond.times[users.rows(beyond.users) == row]]
            is_gone[row] = not (len(own) and own.min() >= since[row])
    if not (is_gone := is_gone | users.is_vacant).any():
        return training
    if matrix is not None:
        matrix, is_kept = emptied(matrix, is_gone)
        times = None if times is None else times[is_kept]
    return replace(
        training,
        model=without_rows(training.model, is_gone),
        ids=replace(training.ids, users=users.vacated(is_gone)),
        matrix=matrix,
        times=times,
        beyond_the_model=beyond.take(~is_gone[users.rows(beyond.users)]),
    )


def _check_ids_were_given(old: State, training: Training) -> None:
    for side in ("user", "item"):
        were_rows, are_rows = (
            getattr(ids, f"{side}s_are_rows") for ids in (old.model_ids, training.ids)
        )
        if are_rows and not were_rows and getattr(training.ids, f"{side}s").ids.dtype != object:
            raise IdError(
                f"The old model's rows had ids, but no {side}_ids were given for this one. They "
                f"aren't inherited, as a retrain reorders rows: pass {side}_ids= in the new order."
            )
