"""Which observed events a retrained model has learned, and so must not count again."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap, id_hashes
from indirect_rec.serving.lineage import Retrain
from indirect_rec.serving.state import State

# In seconds. A nightly retrain must not end an item's rest, and the log must not grow for ever.
IMPRESSIONS_KEPT = 7 * 86_400.0
# As `trained_until`: the model has learned exactly the events that the recommender holds.
WHOLE_LOG = object()


def marks(events: Events) -> NDArray[np.uint64]:
    """A hash of each event, by which to know it again without keeping its user's id."""
    mixed = pd.util.hash_array(events.times) + events.shown
    for ids in (events.users, events.items):
        codes, distinct = pd.factorize(ids)
        mixed = pd.util.hash_array(mixed ^ id_hashes(distinct)[codes])
    return mixed


def are_later(events: Events, earlier: NDArray[np.uint64]) -> Mask:
    """Which events these marks don't account for. Of equal events, the first are the earlier."""
    own, earlier = marks(events), np.sort(earlier)
    n_earlier = earlier.searchsorted(own, "right") - earlier.searchsorted(own, "left")
    return pd.Series(own).groupby(own).cumcount().to_numpy() >= n_earlier


def unlearned(events: Events, old: State, new: State) -> tuple[Events, Mask]:
    """The events of `old` that still count under the model of `new`, and which those are."""
    retrain = new.lineage.retrain
    if retrain is None or not len(events):
        return events, np.ones(len(events), bool)
    is_on_known = new.known.ids.rows(events.items) >= 0
    # Exploration is over for an item that the model has learned, but `max_showings` is not.
    latest = min(retrain.began, max((run.times.max() for run in old.log.runs), default=np.inf))
    is_kept = ~(events.shown & is_on_known & (events.times < latest - IMPRESSIONS_KEPT))
    if retrain.trained_until is not None:
        is_kept &= events.shown | (events.times > retrain.trained_until)
    elif new.known.histories is not None:
        trained = _with_trained_pairs(events, new, retrain.n_events)
        is_kept[trained] = ~_are_in_interactions(events.take(trained), old, new, retrain)
    else:
        may_be_learned = is_on_known & ~events.shown & (events.times <= retrain.began)
        events = replace(events, weights=np.where(may_be_learned, np.nan, events.weights))
    return events.take(is_kept), is_kept


def _with_trained_pairs(events: Events, state: State, n_first: int) -> Rows:
    """The clicks whose user and item are a pair in the interactions."""
    is_found = ~np.isnan(_trained_weights(events, state))
    if n_first:  # Interactions with items that the model didn't learn start the log.
        first = _first_events(state, n_first)
        rows = np.flatnonzero(IdMap(pd.unique(first.items)).rows(events.items) >= 0)
        own, theirs = np.split(_pairs(Events.stack([events.take(rows), first])), [len(rows)])
        is_found[rows] |= np.isin(own, theirs)
    return np.flatnonzero(is_found & ~events.shown)


def _are_in_interactions(clicks: Events, old: State, new: State, retrain: Retrain) -> Mask:
    """Interactions hold a total for each pair, so go by times, and by how that total moved."""
    pairs, weights = _pairs(clicks), _trained_weights(clicks, new)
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
    return ~is_later & ~(is_unmoved & would_move)


def _first_events(state: State, count: int) -> Events:
    starts = np.cumsum([0, *map(len, state.log.runs)])
    runs = takewhile(lambda each: each[0] < count, zip(starts, state.log.runs, strict=False))
    return Events.stack([run for _, run in runs]).take(np.arange(count))


def _pairs(events: Events) -> Rows:
    """A number for each event's user and item."""
    items, distinct = pd.factorize(events.items)
    return pd.factorize(events.users)[0] * len(distinct) + items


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
