"""Which observed events a retrained model has learned, and so must not count again."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Mask
from indirect_rec.data.events import Events
from indirect_rec.serving.lineage import Retrain
from indirect_rec.serving.state import State


def unlearned(events: Events, old: State, new: State) -> tuple[Events, Mask]:
    """The events of `old` that still count under the model of `new`, and which those are."""
    retrain = new.lineage.retrain
    if retrain is None or not len(events):
        return events, np.ones(len(events), bool)
    is_on_known = new.known.ids.rows(events.items) >= 0
    # Impressions serve exploration, which is over for an item once the model has learned it.
    is_kept = ~(events.shown & is_on_known)
    if retrain.trained_until is not None:
        is_kept &= events.shown | (events.times > retrain.trained_until)
    elif new.known.histories is not None:
        is_kept[~events.shown] = ~_are_in_interactions(
            events.take(~events.shown), old, new, retrain
        )
    else:
        may_be_learned = is_on_known & (events.times <= retrain.began)
        events = replace(events, weights=np.where(may_be_learned, np.nan, events.weights))
    return events.take(is_kept), is_kept


def _are_in_interactions(clicks: Events, old: State, new: State, retrain: Retrain) -> Mask:
    """Interactions hold a total for each pair, so go by times, and by how that total moved."""
    if not len(clicks):
        return np.zeros(0, bool)
    pairs, is_in_log = _pairs(clicks, _first_events(new, retrain.n_events))
    weights = _trained_weights(clicks, new)
    is_unmoved = weights == _trained_weights(clicks, old)

    if retrain.last_interaction is None:
        is_later = clicks.times > retrain.began
    else:
        is_later = clicks.times > retrain.last_interaction
        # An undated event has the time of its arrival, which is after it happened. It is in the
        # interactions all the same if its pair moved, and no earlier event explains that.
        is_explained = np.isin(pairs, pairs[~is_later])
        is_later &= clicks.dated | is_unmoved | is_explained | (clicks.times > retrain.began)

    if new.known.feedback.is_rating:
        in_order = pd.Series(clicks.weights).iloc[clicks.times.argsort(kind="stable")]
        latest = in_order.groupby(pairs[in_order.index]).transform("last").sort_index().to_numpy()
        would_move = ~np.isnan(latest) & (latest.astype(np.float32) != weights)
    else:
        assert new.known.histories is not None
        # Where every pair has one weight, a repeat leaves no mark.
        counts_repeats = len(data := new.known.histories.data) and np.ptp(data) > 0
        would_move = (clicks.weights < 0) | bool(
            counts_repeats and retrain.last_interaction is None
        )
    return (is_in_log | ~np.isnan(weights)) & ~is_later & ~(is_unmoved & would_move)


def _first_events(state: State, count: int) -> Events:
    starts = np.cumsum([0, *map(len, state.log.runs)])
    runs = takewhile(lambda each: each[0] < count, zip(starts, state.log.runs, strict=False))
    return Events.stack([run for _, run in runs]).take(np.arange(count))


def _pairs(events: Events, others: Events) -> tuple[np.ndarray, Mask]:
    """A number for each event's user and item, and whether `others` have that pair too."""
    users = pd.factorize(np.concatenate([events.users, others.users]))[0]
    items = pd.factorize(np.concatenate([events.items, others.items]))[0]
    own, theirs = np.split(users * (items.max() + 1) + items, [len(events)])
    return own, np.isin(own, theirs)


def _trained_weights(events: Events, state: State) -> Floats:
    """The weight of each event's pair in the interactions with known items, or NaN."""
    weights, histories = np.full(len(events), np.nan, np.float32), state.known.histories
    users, items = state.model_ids.users.rows(events.users), state.known.ids.rows(events.items)
    if histories is None or not len(rows := np.flatnonzero((users >= 0) & (items >= 0))):
        return weights
    distinct, members = np.unique(users[rows], return_inverse=True)
    theirs, width = histories.take(distinct), len(state.known)
    cells = pd.Index(theirs.owners.astype(np.int64) * width + theirs.indices)
    weights[rows] = np.append(theirs.data, np.nan)[cells.get_indexer(members * width + items[rows])]
    return weights
