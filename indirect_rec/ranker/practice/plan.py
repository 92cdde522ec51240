"""Which events the ranker is told of, and in what order, and which it must then predict."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Mask, Positions, Rows
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.ranker.clock import LONGEST_SILENCE, LogClock
from indirect_rec.ranker.likes import Likes, clock_for
from indirect_rec.ranker.practice.world import numbered
from indirect_rec.strategies.auto.folds import HIDDEN_SHARE, MAX_HIDDEN

# Ten thousand visits taught no more than this.
MAX_VISITS = 6000
# The replay covers the end of the log: enough for many visits, yet recent enough to be typical.
REPLAYED_SHARE, MAX_REPLAYED = 0.4, 80_000
# A round costs some milliseconds. The shortest window, in ticks, is for events that come at once.
ROUNDS, SHORTEST_WINDOW = 150, 0.5
# Without timestamps, this share of a visitor's likes is held out.
HELD_OUT = 0.2
# This share of those visits comes after the hidden items' first events, which for any one item are
# up to this share of all its events. It teaches the ranker what a new item's first events mean.
LATE_VISITS, MAX_REVEALED = 0.25, 0.3


class Round(NamedTuple):
    """Items arrive, then events, and then the visits up to `n_visits` are served."""

    n_items: int
    events: Rows  # of the likes
    n_visits: int


@dataclass(eq=False, repr=False)
class Plan:
    likes: Likes  # of items by their numbers
    positions: Positions  # of each number
    published: Floats  # of each number; without timestamps, all are there from the start
    clock: LogClock
    arrivals: float  # see `Setting`
    novelty: float
    rounds: list[Round]  # the first one's events are the proxy's past
    users: Rows  # from here on, one row for each visit
    moments: Floats
    given: SparseRows  # chosen in this visit, of which no event has come yet
    history: SparseRows  # all that the recommender knows the user to have liked
    blocked: SparseRows
    wanted: SparseRows


def by_time(likes: Likes, published: Floats, rng: np.random.Generator) -> Plan | None:
    """Replay the end of the log. Each round serves the visits of a *window* of time, knowing only
    the events before it. Windows are of many lengths, as sites differ in how late events come in.
    """
    times = likes.times
    first = times.searchsorted(times[-min(int(REPLAYED_SHARE * len(times)) + 1, MAX_REPLAYED)])
    first = first or times.searchsorted(times[0], "right")
    if first == len(times) or times[first] == times[-1]:
        return None
    positions, items = numbered(likes.items, np.arange(len(times)) < first, published)
    likes, published = Likes(likes.users, items, likes.weights, times), published[positions]
    clock = LogClock.starting(clock_for(times[first:]).tempo, times[0])
    tick_of = clock.advanced(times).at
    ticks = tick_of(times)
    begins = np.unique(
        times.searchsorted(times[np.linspace(first, len(times) - 1, ROUNDS, dtype=int)])
    )
    lengths = np.geomspace(SHORTEST_WINDOW, LONGEST_SILENCE, len(begins))
    ends = ticks.searchsorted(ticks[begins] + rng.permutation(lengths))

    # A visit is what one user does in a window, and it asks for a list at one of its moments.
    visitors = [np.unique(likes.users[begin:end]) for begin, end in zip(begins, ends, strict=True)]
    quota = _equal_share(np.array([len(each) for each in visitors]), MAX_VISITS)
    visitors = [rng.permutation(each)[:quota] for each in visitors]
    users, counts = np.concatenate(visitors), [len(each) for each in visitors]
    order = likes.users.argsort(kind="stable")
    keys, when, chosen = likes.users[order] * len(order) + order, times[order], items[order]
    firsts, starts, stops = (
        keys.searchsorted(users * len(order) + np.repeat(edges, counts))
        for edges in (0 * begins, begins, ends)
    )
    moments = np.flatnonzero(
        np.r_[True, np.diff(when) != 0] | (np.diff(likes.users[order], prepend=-1) != 0)
    )
    splits = moments[rng.integers(moments.searchsorted(starts), moments.searchsorted(stops))]
    later, history = _slices(chosen, splits, stops), _slices(chosen, firsts, splits)

    n_known = items[:first].max() + 1
    n_items = n_known + published[n_known:].searchsorted(
        times[np.maximum.accumulate(ends) - 1], "right"
    )
    told = np.split(np.arange(begins[-1]), begins[:-1])
    arrivals = np.count_nonzero(published >= times[first]) / max(ticks[-1] - ticks[first], 1)
    is_young = ticks[first:] - tick_of(published)[items[first:]] < LONGEST_SILENCE
    return Plan(
        likes, positions, published, clock, float(arrivals), float(is_young.mean()),
        rounds=list(map(Round, n_items, told, np.cumsum(counts))),
        users=users,
        moments=when[splits],
        given=_slices(chosen, starts, splits),
        history=history,
        blocked=history,
        wanted=later.where(published[later.indices] < when[splits][later.owners]),
    )  # fmt: skip


def at_random(likes: Likes, n_positions: int, rng: np.random.Generator) -> Plan | None:
    """Hide some items, as if they were new, and hold out some of the likes of many users."""
    chosen = np.unique(likes.items)
    hidden = rng.permutation(chosen)[: min(int(HIDDEN_SHARE * len(chosen)), MAX_HIDDEN)]
    is_hidden, is_held = np.isin(likes.items, hidden), rng.random(len(likes)) < HELD_OUT
    candidates = np.intersect1d(likes.users[is_held], likes.users[~is_held & ~is_hidden])
    users = rng.permutation(candidates)[:MAX_VISITS]
    if not len(users):
        return None
    is_held &= np.isin(likes.users, users)
    is_past = ~is_held & ~is_hidden
    shares = MAX_REVEALED * rng.random(n_positions) ** 2
    is_revealed = is_hidden & ~is_held & (rng.random(len(likes)) < shares[likes.items])

    positions, items = numbered(likes.items, is_past, np.zeros(n_positions))
    likes = Likes(likes.users, items, likes.weights, np.zeros(len(likes)))
    everything = SparseRows(offsets(np.bincount(likes.users)), items, np.ones(len(items), "f4"))
    rounds = [
        Round(len(positions), np.flatnonzero(is_past), int((1 - LATE_VISITS) * len(users))),
        Round(len(positions), np.flatnonzero(is_revealed), len(users)),
    ]

    def rows(is_kept: Mask) -> SparseRows:
        return everything.where(is_kept).take(users)

    return Plan(
        likes, positions, np.full(len(positions), -np.inf), LogClock.starting(1.0, 0.0),
        0.0, 0.0, rounds, users, np.zeros(len(users)),
        given=SparseRows.empty(len(users)),
        history=rows(is_past),
        blocked=rows(~is_held),
        wanted=rows(is_held),
    )  # fmt: skip


def _equal_share(sizes: Rows, total: int) -> int:
    """The most that each may give, so that together they give no more than `total`."""
    return bisect_right(range(total), total, key=lambda most: np.minimum(sizes, most).sum()) - 1


def _slices(items: Rows, starts: Rows, stops: Rows) -> SparseRows:
    indptr = offsets(stops - starts)
    entries = np.arange(indptr[-1]) + (starts - indptr[:-1]).repeat(stops - starts)
    return SparseRows(indptr, items[entries], np.ones(len(entries), np.float32))
