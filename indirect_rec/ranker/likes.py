"""The events that the ranker learns from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.data.events import Events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.log import EventLog
from indirect_rec.numerics.rows import Columns
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.clock import CLOCK_SKEW, LONGEST_SILENCE, LogClock

# A tick is the time that the log takes for this many events: about the least that shows a trend.
EVENTS_PER_TICK = 100
# With fewer distinct timestamps, as where they only date an export, the log counts as having none.
MIN_MOMENTS = 6
# Where most likes have no time, fewer dated ones than this teach less than all would without times.
MIN_DATED = 2000


@dataclass(eq=False, repr=False)
class Likes(Columns):
    """No pair repeats. A time that isn't known is NaN."""

    users: Rows
    items: Rows
    weights: Floats
    times: Floats

    @classmethod
    def of_histories(
        cls, histories: SparseRows, times: Floats | None, feedback: FeedbackScale
    ) -> Likes:
        times = np.full(len(histories.data), np.nan) if times is None else times
        likes = cls(histories.owners.astype(np.int32), histories.indices, histories.data, times)
        is_liked = feedback.preferences(likes.weights) > 0
        return likes if is_liked.all() else likes.take(np.flatnonzero(is_liked))

    def dated(self, now: float) -> Likes | None:
        """The likes in time order, with strays and gaps made good; None if too few have a time."""
        stated = self.times[~np.isnan(self.times)]
        if len(stated) < min(len(self) / 2, MIN_DATED):
            return None
        if len(np.unique(stated[:: len(stated) // 100_000 + 1])) < MIN_MOMENTS:
            return None
        # Where most of the log is ahead of the clock, it is the clock that is wrong.
        is_believed = stated <= now + CLOCK_SKEW
        stated = np.sort(stated[is_believed] if is_believed.mean() > 0.5 else stated)
        if stated[0] == stated[-1]:
            return None
        # A log that ended long ago can have strays that are still behind the clock.
        clock = clock_for(stated).advanced(stated)
        latest, reach = clock.times[-1], LONGEST_SILENCE * clock.tempo
        # The few likes just after the end may be real. Other strays, and undated likes, are put
        # well before the rest, so that they start no trend.
        is_kept = self.times <= min(latest + reach, max(latest, now + CLOCK_SKEW))
        times = np.where(is_kept, np.minimum(self.times, latest), 2 * stated[0] - latest)
        return Likes(self.users, self.items, self.weights, times).take(times.argsort(kind="stable"))

    def not_before(self, published: Floats) -> Likes:
        """Move undated likes up to their item's publication, which they can't have preceded."""
        times = np.maximum(self.times, published[self.items])
        if np.array_equal(times, self.times):
            return self
        return Likes(self.users, self.items, self.weights, times).take(times.argsort(kind="stable"))


def likes_among(events: Events, feedback: FeedbackScale) -> Events:
    """Impressions, dislikes and events that only count as seen make no trend."""
    return events.take(~events.shown & feedback.are_likes(events.weights))


def were_liked(events: Events, log: EventLog, feedback: FeedbackScale) -> Mask:
    """Which of these events are on an item that their user has liked in the log."""
    users, liked = events.users.tolist(), {}
    for user in set(users):
        items, weights = log.history_of(user)
        liked[user] = set(items[~(feedback.preferences(weights) <= 0)].tolist())
    return np.array([i in liked[u] for u, i in zip(users, events.items.tolist(), strict=True)])


def clock_for(times: Floats) -> LogClock:
    """A clock at the tempo of these ascending times, whatever a few outliers say."""
    first, last = np.quantile(times, [0.01, 0.99])
    gaps = np.diff(np.unique(times))
    # Where times are rounded, as to the day, nothing can be seen to change faster than that.
    tempo = max((last - first) / 0.98 / len(times) * EVENTS_PER_TICK, np.median(gaps))
    return LogClock.starting(float(tempo), times[0])
