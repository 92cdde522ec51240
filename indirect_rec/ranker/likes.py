"""The events that the ranker learns from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.data.events import Events
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.numerics.rows import Columns
from indirect_rec.ranker.clock import CLOCK_SKEW, LogClock

# A tick is the time that the log takes for this many events: about the least that shows a trend.
EVENTS_PER_TICK = 100
# With fewer distinct timestamps, as where they only date an export, the log counts as having none.
MIN_MOMENTS = 20
# At most this share of the timestamps is taken for strays, where they lie far ahead of the clock.
STRAY_SHARE = 0.001


@dataclass(eq=False, repr=False)
class Likes(Columns):
    """No pair repeats. A time that isn't known is NaN."""

    users: Rows
    items: Rows
    weights: Floats
    times: Floats

    def dated(self, now: float) -> Likes | None:
        """The likes in time order, with strays and gaps made good; None if too few have a time."""
        stated = self.times[~np.isnan(self.times)]
        if len(np.unique(stated[:: len(stated) // 100_000 + 1])) < MIN_MOMENTS:
            return None
        present = max(now, np.quantile(stated, 1 - STRAY_SHARE, method="lower"))
        latest = min(stated.max(where=stated <= present + CLOCK_SKEW, initial=-np.inf), present)
        # Undated likes are put well before the rest, so that they start no trend.
        times = np.nan_to_num(np.minimum(self.times, latest), nan=2 * stated.min() - latest)
        return Likes(self.users, self.items, self.weights, times).take(times.argsort(kind="stable"))


def likes_among(events: Events, feedback: FeedbackScale) -> Events:
    """Impressions, dislikes and events that only count as seen make no trend."""
    return events.take(~events.shown & (feedback.preferences(events.weights) > 0))


def clock_for(times: Floats) -> LogClock:
    """A clock at the tempo of these ascending times, whatever a few outliers say."""
    first, last = np.quantile(times, [0.01, 0.99])
    gaps = np.diff(np.unique(times))
    # Where times are rounded, as to the day, nothing can be seen to change faster than that.
    tempo = max((last - first) / 0.98 / len(times) * EVENTS_PER_TICK, np.median(gaps))
    return LogClock.starting(float(tempo), times[0])
