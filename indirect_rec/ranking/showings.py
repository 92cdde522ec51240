"""What exploration learns from: each showing's appeal, context and outcome, summed by item."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Rows
from indirect_rec.catalogue.entries import EVENTS, FALLBACK, Segment, Served
from indirect_rec.feedback.events import Events
from indirect_rec.feedback.log import EventLog
from indirect_rec.serving.estimating import from_content
from indirect_rec.serving.scoring import scores
from indirect_rec.serving.state import State
from indirect_rec.visitors.batch import UserBatch
from indirect_rec.visitors.users import Users, batch_of

T = TypeVar("T")

TASTES, TASTE_USERS, REFERENCE_ITEMS = 8, 1024, 128
# How sharply appeal bends from nothing to a straight line, around the user's average item.
BEND = 3
EVENTS_AT_ONCE = 1024

_DERIVED: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def once(source: Any, derive: Callable[[], T]) -> T:
    """Keep what is derived from an immutable object while that lives, so a write redoes little."""
    if (found := _DERIVED.get(source)) is None:
        found = _DERIVED[source] = derive()
    return found


class Tally(NamedTuple):
    """Sums over each item's showings, where x is the context and r is [appeal, 1, clicked]."""

    appeals: Floats  # r r'
    contexts: Floats  # appeal * x x', then x x'
    clicks: Floats  # clicked * x

    @classmethod
    def of(cls, state: State, places: Rows) -> Tally:
        """The whole log's sums for the new items at these places."""
        row_at, total = np.full(len(state.catalogue) + 1, -1), cls._zeros(len(places))
        row_at[places] = np.arange(len(places))
        for run in state.log.runs:
            ids, tally = once(run, partial(cls._of_run, state, run))
            rows = row_at[state.catalogue.places(ids)]
            for sums, own in zip(total, tally, strict=True):
                sums[rows[rows >= 0]] += own[rows >= 0]
        return total

    @classmethod
    def _zeros(cls, n_items: int) -> Tally:
        width = 1 + TASTES
        return cls(
            *(np.zeros((n_items, *shape)) for shape in ((3, 3), (2, width, width), (width,)))
        )

    @classmethod
    def _of_run(cls, state: State, run: Events) -> tuple[Any, Tally]:
        places = state.catalogue.places(run.items)
        rows = np.flatnonzero((places >= 0) & (state.known.ids.rows(run.items) < 0))
        codes, ids = pd.factorize(run.items[rows])
        total = cls._zeros(len(ids))
        for start in range(0, len(rows), EVENTS_AT_ONCE):
            chunk = slice(start, start + EVENTS_AT_ONCE)
            each = cls._of_each(state, run.take(rows[chunk]), places[rows[chunk]])
            for sums, own in zip(total, each, strict=True):
                np.add.at(sums, codes[chunk], own)
        return ids, total

    @classmethod
    def _of_each(cls, state: State, events: Events, places: Rows) -> Tally:
        distinct, columns = np.unique(places, return_inverse=True)
        users = _as_trained(state, events.users)
        appeals, x = appeals_and_contexts(state, users, content_estimates(state, distinct))
        clicked = ~events.shown & (state.known.taste.likes(events.weights) > 0)
        r = np.column_stack([appeals[range(len(x)), columns], np.ones(len(x)), clicked])
        squares = x[:, :, None] * x[:, None, :]
        return cls(
            r[:, :, None] * r[:, None, :],
            r[:, :2, None, None] * squares[:, None],
            clicked[:, None] * x,
        )


def content_estimates(state: State, places: Rows) -> Served:
    """These items' estimates without the warm-up, which would count their clicks a second time."""

    def restore(segment: Segment) -> Served:
        served, order = segment.entries.served, np.arange(len(segment))
        if not len(warmed := np.flatnonzero(served.sources == EVENTS)):
            return served
        order[warmed] = len(segment) + np.arange(len(warmed))
        priors = from_content(state, segment.entries.features.take(warmed))
        return Served.stack([served, priors]).take(order)

    by_entries = {s.entries: once(s, partial(restore, s)) for s in state.catalogue.segments}
    return state.catalogue.gather(places, by_entries.__getitem__)


def appeals_and_contexts(state: State, users: UserBatch, items: Served) -> tuple[Floats, Floats]:
    """Each user's appeal for each item, and each user's context: 1, then tastes.

    Appeal is near 0 for what the user would pass over, and grows in line with higher scores.
    """
    reference = once(state.known, partial(_Reference.of, state))
    profiles, means, deviations = _standardised(scores(state, users, reference.items))
    standard = ((scores(state, users, items) - means) / deviations).clip(-10, 10)
    standard[:, items.sources == FALLBACK] = 0
    tastes = (profiles - reference.centre) @ reference.axes * ~users.is_fallback[:, None]
    return np.logaddexp(0, BEND * standard), np.column_stack([np.ones(len(users)), tastes])


class _Reference(NamedTuple):
    """Some known items, estimated as if they were new, and the main ways users differ on them.

    Scores are measured against these, which cancels any gain or offset that new items are given.
    """

    items: Served
    centre: Floats
    axes: Floats  # scaled so that a user's tastes are of length 1 on average

    @classmethod
    def of(cls, state: State) -> _Reference:
        known = state.known
        items = from_content(state, known.features.take(known.donors[:REFERENCE_ITEMS]))
        ids = state.model_ids.users.ids[known.base.sampled_users[:TASTE_USERS]]
        profiles = _standardised(scores(state, _as_trained(state, ids), items))[0]
        centre, axes = profiles.mean(axis=0), np.zeros((TASTES, len(items)))
        _, sizes, directions = np.linalg.svd(profiles - centre, full_matrices=False)
        axes[: len(directions)] = directions[:TASTES]
        return cls(items, centre, axes.T / max(np.linalg.norm(sizes[:TASTES]) / len(ids) ** 0.5, 1))


def _standardised(scores: Floats) -> tuple[Floats, Floats, Floats]:
    means = scores.mean(axis=1, keepdims=True, dtype=np.float64)
    deviations = scores.std(axis=1, keepdims=True, dtype=np.float64) + 1e-30
    return (scores - means) / deviations, means, deviations


def _as_trained(state: State, ids: Any) -> UserBatch:
    """Users without their later clicks, each of which would raise the appeal it is judged by."""
    users = Users(ids, state.model_ids.users.rows(ids), None)
    return batch_of(replace(state, log=EventLog()), users)
