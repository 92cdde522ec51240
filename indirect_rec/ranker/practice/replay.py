"""Serving a plan's visits, noting each shortlist's inputs and which of its items were chosen."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.errors import OptionError
from indirect_rec.numerics.ranking import top_n
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.contract import Shortlists, distinct
from indirect_rec.ranker.practice.plan import Plan
from indirect_rec.ranker.practice.world import World
from indirect_rec.ranker.shortlist import (
    BEST_BY_SCORE,
    BEST_NEW_BY_SCORE,
    open_favourites,
    shortlisted,
)
from indirect_rec.ranker.signals.freshness import NEWEST
from indirect_rec.ranker.tracker import Tracker

VISITS_AT_ONCE = 512


class Served(NamedTuple):
    """Shortlisted items, visit by visit."""

    inputs: Floats  # items by inputs
    scores: Floats
    is_chosen: Mask
    lengths: Rows  # by visit
    counts: list[int]  # of each signal's inputs


class _Scored(NamedTuple):
    visits: range
    scores: Floats  # minus infinity for an item that is closed to the visit
    standardised: Floats
    best: Rows


def replay(plan: Plan, world: World, tracker: Tracker) -> Served:
    *arrays, counts = zip(*_served(plan, world, tracker), strict=True)
    inputs, scores, is_chosen, lengths = map(np.concatenate, arrays)
    return Served(inputs, scores, is_chosen, lengths, counts[0])


def _served(plan: Plan, world: World, tracker: Tracker) -> Iterator[Served]:
    n_items, done, scored = 0, 0, None
    for round_ in plan.rounds:
        arrived = np.arange(n_items, round_.n_items, dtype=np.int32)
        tracker = tracker.with_items(
            arrived,
            np.ones(len(arrived), bool),
            world.content.take(arrived),
            plan.published[arrived],
            world.scoring.estimates.neighbours.take(arrived),
        )
        events, n_items = plan.likes.take(round_.events), round_.n_items
        tracker = tracker.with_events(events.users, events.items, events.times)
        while done < round_.n_visits:
            if scored is None or done == scored.visits.stop:
                scored = _score(plan, world, range(done, len(plan.users))[:VISITS_AT_ONCE])
            stop = min(round_.n_visits, scored.visits.stop)
            yield _serve(plan, world, tracker, scored, slice(done, stop))
            done = stop


def _score(plan: Plan, world: World, visits: range) -> _Scored:
    rows, n_known = slice(visits.start, visits.stop), world.n_known
    scores, standardised = world.scores(plan.users[rows], plan.history.take(rows))
    blocked = plan.blocked.take(rows)
    scores[blocked.owners, blocked.indices] = -np.inf
    scores[:, n_known:][plan.published[n_known:] >= plan.moments[rows, None]] = -np.inf
    new = top_n(scores[:, n_known:], BEST_NEW_BY_SCORE, padding=-1 - n_known)[0] + n_known
    return _Scored(visits, scores, standardised, np.hstack([top_n(scores, BEST_BY_SCORE)[0], new]))


def _serve(plan: Plan, world: World, tracker: Tracker, scored: _Scored, rows: slice) -> Served:
    members = np.arange(rows.start, rows.stop)[:, None] - scored.visits.start
    users, n_items = plan.users[rows].astype(np.int32), len(world.scoring)
    visits = tracker.visits(users, plan.given.take(rows), plan.moments[rows], n_items)
    # The tracker already holds the items that are published during the window, and some after it.
    n_published = world.n_known + plan.published[world.n_known :].searchsorted(plan.moments[rows])
    common = open_favourites(tracker.favourites(None), lambda items: items < n_published.min())
    latest = n_published[:, None] - np.arange(1, NEWEST + 1)
    own = [scored.best[members[:, 0]], np.where(latest < n_published.min(), -1, latest)]
    own += tracker.suggestions(visits)
    numbers = shortlisted(common, own, SparseRows.empty(len(visits)), n_items)
    scores = scored.scores[members, numbers]
    is_open, numbers = (numbers >= 0) & (scores > -np.inf), numbers.clip(0)
    items, slots = distinct(numbers)
    standardised = scored.standardised[members, numbers]
    inputs, counts = tracker.inputs(visits, Shortlists(items, slots, standardised, world.n_known))
    if not np.isfinite(sums := inputs.sum(axis=(1, 2))).all():
        signal = tracker.signals[
            np.cumsum(counts).searchsorted(np.isfinite(sums).argmin(), "right")
        ]
        raise OptionError(f"The signal {signal.name!r} gave a value that isn't a finite number.")

    wanted, is_wanted = plan.wanted.take(rows), np.zeros((len(visits), n_items), bool)
    is_wanted[wanted.owners, wanted.indices] = True
    is_chosen = np.take_along_axis(is_wanted, numbers, 1)
    flat = inputs.reshape(len(inputs), -1).T[is_open.ravel()]
    return Served(flat, scores[is_open], is_chosen[is_open], is_open.sum(axis=1), counts)
