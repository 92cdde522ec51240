"""The ranker in service: what it learned, and the signals that it keeps up to date."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import Entries
from indirect_rec.data.events import Events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Setting, Shortlists, Visits
from indirect_rec.ranker.likes import likes_among
from indirect_rec.ranker.network import Network
from indirect_rec.ranker.numbering import Numbering
from indirect_rec.ranker.tracker import Tracker

# Departed items are looked for once they could be half of the numbered ones, and this many.
MIN_SWEPT = 256


@part("no_ranker")
@dataclass(frozen=True)
class NoRanker:
    """Lists follow the score."""

    reason: str

    @property
    def report(self) -> dict[str, Any]:
        return {"reason": self.reason}

    def with_items(self, entries: Entries, catalogue: Catalogue) -> NoRanker:
        return self

    def with_events(self, events: Events, feedback: FeedbackScale, now: float) -> NoRanker:
        return self

    def dated_likes(self) -> Events:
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
@dataclass(eq=False, repr=False)
class Ranker:
    lesson: Lesson
    tracker: Tracker
    users: Numbering
    items: Numbering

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

    def with_items(self, entries: Entries, catalogue: Catalogue) -> Ranker:
        items, ids = self.items, entries.records.ids
        if items.n_later > 2 * (len(catalogue) - len(items.trained)) + MIN_SWEPT:
            # The rows of forgotten items are used again, so that churn adds no size.
            items = items.without(catalogue.places(items.later_ids()) < 0)
        is_first, neighbours = items.numbers(ids) < 0, entries.scoring.estimates.neighbours
        items, numbers = items.including(ids)
        tracker = self.tracker.with_items(
            numbers, is_first, entries.content, entries.published, neighbours
        )
        return replace(self, tracker=tracker, items=items)

    def with_events(self, events: Events, feedback: FeedbackScale, now: float) -> Ranker:
        likes = likes_among(events, feedback)
        if not len(likes):
            return self
        users, numbers = self.users.including(likes.users)
        times = self.tracker.clock.believable(likes.times, now)
        tracker = self.tracker.with_events(numbers, self.items.numbers(likes.items), times)
        return replace(self, tracker=tracker, users=users)

    def dated_likes(self) -> Events:
        """Each user's latest likes, if their times are known, for a retrain to learn from."""
        histories = self.tracker.histories
        rows = histories.of(np.arange(self.users.size if self.tracker.is_timed else 0))
        users, items = self.users.ids()[rows.owners], self.items.ids()[rows.indices]
        times = rows.data + np.float64(histories.origin)
        return Events(users, items, times * np.nan, times, np.zeros(len(times), bool))

    def scores(self, visits: Visits, shortlists: Shortlists) -> Floats:
        scores = self.lesson.network.scores(self.tracker.inputs(visits, shortlists)[0])
        for prior in self.tracker.priors(visits, shortlists).values():
            scores += prior
        return scores

    def parts(self, visit: Visits, item: Shortlists) -> dict[str, float]:
        """What each signal adds to one rank score, worked out apart from `scores`."""
        inputs, counts = self.tracker.inputs(visit, item)
        shares, rest = self.lesson.network.contributions(inputs.reshape(1, -1).astype(float))
        pieces = zip(self.tracker.signals, np.split(shares[0], np.cumsum(counts)[:-1]), strict=True)
        parts = {"baseline": rest.item()} | {s.name: float(each.sum()) for s, each in pieces}
        for name, prior in self.tracker.priors(visit, item).items():
            parts[name] += prior.item()
        return parts
