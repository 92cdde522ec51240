"""The ranker in service: what it learned, and the signals that it keeps up to date."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from indirect_rec.arrays import Floats, Mask
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import Entries
from indirect_rec.data.events import Events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.ids import IdMap
from indirect_rec.data.log import EventLog
from indirect_rec.numerics.patched import Patched
from indirect_rec.numerics.structs import Layout, struct
from indirect_rec.parts import part
from indirect_rec.ranker.clock import LogClock
from indirect_rec.ranker.compiled import CompiledSignals
from indirect_rec.ranker.contract import Setting, Shortlists, Visits
from indirect_rec.ranker.histories import RecentHistories
from indirect_rec.ranker.likes import likes_among, were_liked
from indirect_rec.ranker.network import Network
from indirect_rec.ranker.numbering import Numbering
from indirect_rec.ranker.tracker import Tracker

# Departed items are looked for once they could be half of the numbered ones, and this many.
MIN_SWEPT = 256
BASELINE = "baseline"  # the part of a rank score that no signal accounts for


@part("no_ranker")
@dataclass(frozen=True)
class NoRanker:
    """Lists follow the score."""

    reason: str
    ahead: ClassVar[float] = 0.0

    @property
    def report(self) -> dict[str, Any]:
        return {"reason": self.reason}

    def with_items(self, entries: Entries, catalogue: Catalogue, now: float) -> NoRanker:
        return self

    def with_events(
        self, events: Events, earlier: EventLog, feedback: FeedbackScale, now: float
    ) -> NoRanker:
        return self

    def latest_likes(self) -> Events:
        return Events.stack([])


@part("ranker_lesson")
@dataclass(eq=False, repr=False)
class Lesson:
    """What practice taught, which `rewrap` can keep."""

    network: Network
    setting: Setting
    tempo: float
    influence: dict[str, float]
    ndcg: float  # on held-out visits
    score_ndcg: float
    n_judged: int


@part("ranker")
@struct(
    lesson=Layout(network=Network),
    tracker=Layout(clock=LogClock, histories=RecentHistories, compiled=CompiledSignals),
    ahead=float,
)
@dataclass(eq=False, repr=False)
class Ranker:
    lesson: Lesson
    tracker: Tracker
    users: Numbering
    items: Numbering
    ahead: float = 0.0  # the seconds by which the log's times lead the clock, as local times may

    @property
    def report(self) -> dict[str, Any]:
        lesson = self.lesson
        return {
            "ndcg": lesson.ndcg,
            "score_ndcg": lesson.score_ndcg,
            "visits": lesson.n_judged,
            "signals": dict(sorted(lesson.influence.items(), key=lambda pair: -pair[1])),
            "tick_seconds": lesson.tempo if self.tracker.is_timed else None,
        }

    def with_items(self, entries: Entries, catalogue: Catalogue, now: float) -> Ranker:
        """`catalogue` is as it was before these entries."""
        items, ids = self.items, entries.records.ids
        if items.n_later > 2 * (len(catalogue) - len(items.trained)) + MIN_SWEPT:
            # The rows of forgotten items are used again, so that churn adds no size.
            items = items.without(catalogue.places(items.later_ids()) < 0)
        is_first, neighbours = catalogue.places(ids) < 0, entries.scoring.estimates.neighbours
        items, numbers = items.including(ids)
        published = self.in_log_time(entries.published, now)
        tracker = self.tracker.with_items(numbers, is_first, entries.content, published, neighbours)
        return replace(self, tracker=tracker, items=items)

    def with_events(
        self, events: Events, earlier: EventLog, feedback: FeedbackScale, now: float
    ) -> Ranker:
        likes = likes_among(events, feedback)
        if not len(likes):
            return self
        users, numbers = self.users.including(likes.users)
        # A history shows which likes are repeats, unless it has lost its oldest ones.
        if (is_full := self.tracker.histories.are_full(numbers)).any():
            is_kept = ~is_full
            is_kept[is_full] = ~were_liked(likes.take(is_full), earlier, feedback)
            likes, numbers = likes.take(is_kept), numbers[is_kept]
        times = self.tracker.clock.believable(
            likes.times + self.ahead * ~likes.dated, now + self.ahead
        )
        tracker = self.tracker.with_events(numbers, self.items.numbers(likes.items), times)
        return replace(self, tracker=tracker, users=users)

    def without_users(self, trained: IdMap, who: Callable[[Any], Mask]) -> Ranker:
        """Drop these users' ids and histories. The signals hold only sums over all users."""
        users, histories = self.users, self.tracker.histories
        ids = np.concatenate([users.trained.ids, *(run.ids for run, _ in users.later)])
        is_gone = np.zeros(users.size, bool)
        is_gone[users.numbers(ids[who(ids)])] = True
        if not is_gone.any():
            return self
        if users.later:
            users = users.without(who(users.later_ids()))
        rows = histories.of(np.arange(len(histories.rows)))
        histories = replace(histories, rows=Patched.of(rows.where(~is_gone[rows.owners])))
        tracker = replace(self.tracker, histories=histories)
        return replace(self, tracker=tracker, users=replace(users, trained=trained))

    def in_log_time(self, times: Floats, now: float) -> Floats:
        """These times, of which any that is `now` was read from the clock, and none is to come."""
        return np.minimum(times + self.ahead * (times == now), now + self.ahead)

    def latest_likes(self) -> Events:
        """Each user's latest likes, with their times if known, for a retrain to learn from."""
        histories = self.tracker.histories
        rows = histories.of(np.arange(self.users.size))
        users, items = self.users.ids()[rows.owners], self.items.ids()[rows.indices]
        times = rows.data + np.float64(histories.origin if self.tracker.is_timed else np.nan)
        return Events(users, items, times * np.nan, times, np.zeros(len(times), bool))

    def scores(self, visits: Visits, shortlists: Shortlists) -> Floats:
        scores = self.lesson.network.scores(self.tracker.inputs(visits, shortlists)[0])
        self.tracker.adjust(visits, shortlists, scores)
        return scores

    def parts(self, visit: Visits, item: Shortlists) -> dict[str, float]:
        """What each signal adds to one rank score, worked out apart from `scores`."""
        inputs, counts = self.tracker.inputs(visit, item)
        shares, rest = self.lesson.network.contributions(inputs.reshape(1, -1).astype(float))
        pieces = zip(self.tracker.signals, np.split(shares[0], np.cumsum(counts)[:-1]), strict=True)
        parts = {BASELINE: rest.item()} | {s.name: float(each.sum()) for s, each in pieces}
        total = np.full((1, 1), sum(parts.values()), np.float32)
        for name, change in self.tracker.adjust(visit, item, total).items():
            parts[name] += change.item()
        return parts
