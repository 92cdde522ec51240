"""Carrying a live catalogue and its events over to a retrained model."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Mask
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap, id_hashes
from indirect_rec.data.table import Table
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import IdError, OptionError
from indirect_rec.serving import writes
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
    _check_ids_were_given(old, training)
    if trained_until is not None:
        trained_until = as_seconds([trained_until], "trained_until", OptionError)[0]
        if np.isnan(trained_until):
            raise OptionError("trained_until is missing (NaT or NaN). Give a time, or None.")

    places, is_removed = old.catalogue.current_places()
    table: Table = old.catalogue.gather(places, lambda entries: entries.records)
    model_items, forgotten = training.ids.items.ids, old.catalogue.forgotten
    is_forgotten = np.isin(
        id_hashes(model_items), np.concatenate([np.zeros(0, np.uint64), *forgotten])
    )
    is_forgotten &= IdMap(table.ids).rows(model_items) < 0

    state = fit(
        training,
        table,
        options,
        now,
        excused=is_forgotten,
        kept=old if keep_settings else None,
        earlier=old.catalogue,
    )
    state = replace(state, catalogue=replace(state.catalogue, forgotten=forgotten))
    events = _unlearned_events(old, state, training, trained_until)
    state = writes.observe(state, events, "skip", now)[0]
    return writes.remove(
        state, np.concatenate([table.ids[is_removed], model_items[is_forgotten]]), "skip"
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


def _unlearned_events(old: State, new: State, training: Training, until: float | None) -> Events:
    events = Events.stack(old.log.runs)
    is_learned = new.known.ids.rows(events.items) >= 0
    # Impressions serve exploration, which is over for an item once the model has learned it.
    is_kept = ~(events.shown & is_learned)
    if until is not None:
        is_kept &= events.shown | (events.times > until)
    elif training.matrix is not None:
        is_kept &= events.shown | ~_is_in_training(events, training)
    else:
        events = replace(events, weights=np.where(is_learned, np.nan, events.weights))
    return events.take(is_kept)


def _is_in_training(events: Events, training: Training) -> Mask:
    assert training.matrix is not None
    users, items = training.ids.users.rows(events.users), training.ids.items.rows(events.items)
    entries, width = training.matrix.tocoo(), training.matrix.shape[1]
    is_found = np.isin(users * width + items, entries.row.astype(np.int64) * width + entries.col)
    beyond = training.beyond_the_model
    pairs = set(zip(beyond.users.tolist(), beyond.items.tolist(), strict=True))
    is_beyond = [
        pair in pairs for pair in zip(events.users.tolist(), events.items.tolist(), strict=True)
    ]
    return (is_found & (users >= 0) & (items >= 0)) | np.array(is_beyond, bool)
