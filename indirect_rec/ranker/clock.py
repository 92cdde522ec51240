"""Time as the log keeps it: at the log's own tempo, and standing still through long silences."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.caching import lazy
from indirect_rec.parts import part

# The ranker practises on events that are up to this many ticks late, so it knows no longer silence.
LONGEST_SILENCE = 25.0
# Two machines' clocks or time zones can differ by this much. A later timestamp is a mistake.
CLOCK_SKEW = 86_400.0
MAX_KNOTS = 4096
LONG_AGO = 1e11  # seconds


@part("log_clock")
@dataclass(eq=False, repr=False)
class LogClock:
    """Turns seconds into *ticks* of `tempo` seconds each, by a line through some knots.

    The last knot is the latest event. Silence counts for `LONGEST_SILENCE` at most, so a log that
    ended years ago, or a site that was down, still has the trends that it last had.
    """

    tempo: float
    times: Floats
    ticks: Floats

    @classmethod
    def starting(cls, tempo: float, time: float) -> LogClock:
        return cls(tempo, np.array([time], float), np.zeros(1))

    @property
    def latest(self) -> float:
        """The tick of the latest event."""
        return self.ticks.item(-1)

    def at(self, times: Any) -> Floats:
        return np.interp(times, *self._line)

    def believable(self, times: Floats, now: float) -> Floats:
        """No event is from the future, and one dated far ahead must not move the clock."""
        is_stray = times > now + CLOCK_SKEW
        times = np.minimum(times, now)
        return np.where(is_stray, times.max(where=~is_stray, initial=self.times[-1]), times)

    def advanced(self, times: Floats) -> LogClock:
        moments = np.r_[self.times[-1], np.unique(times[times > self.times[-1]])]
        if len(moments) == 1:
            return self
        gaps, longest = np.diff(moments), LONGEST_SILENCE * self.tempo
        ticks = self.latest + np.minimum(gaps, longest).cumsum() / self.tempo
        silent = np.flatnonzero(gaps > longest)
        # The clock stops partway through each silence, and starts again with the next event.
        stops = np.column_stack([moments[silent] + longest, moments[silent + 1]]).ravel()
        kept = slice(-MAX_KNOTS, max(len(self.times) - 1, 1))
        return LogClock(
            self.tempo,
            np.r_[self.times[kept], stops, moments[-1]],
            np.r_[self.ticks[kept], ticks[silent].repeat(2), ticks[-1]],
        )

    @lazy
    def _line(self) -> tuple[Floats, Floats]:
        times, ticks = self.times, self.ticks
        return (
            np.r_[times[0] - LONG_AGO, times, times[-1] + LONGEST_SILENCE * self.tempo],
            np.r_[ticks[0] - LONG_AGO / self.tempo, ticks, ticks[-1] + LONGEST_SILENCE],
        )
