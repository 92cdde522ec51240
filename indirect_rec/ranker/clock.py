"""Time as the log keeps it: at the log's own tempo, and standing still through long silences."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import Doubles, Times, compiled, first_at_least, helper
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part

# The ranker practises on events that are up to this many ticks late, so it knows no longer silence.
LONGEST_SILENCE = 25.0
# After this many seconds, and this many ticks, events aren't just late: the log has ended.
ENDED_SECONDS, ENDED_TICKS = 30 * 86_400.0, 4 * LONGEST_SILENCE
# Two machines' clocks or time zones can differ by this much. A later timestamp is a mistake.
CLOCK_SKEW = 86_400.0
# A gap of this many ticks is a silence: it would usually hold a hundred events.
SHORTEST_SILENCE = 1.0
# A silence is over once this many events have come after it, and a long one once they are also this
# share of their batch. Fewer may be misdated, or be someone trying things out on an old log.
MIN_RESUMING, STRAY_SHARE = 20, 0.001
MAX_KNOTS = 4096
LONG_AGO = 1e11  # seconds


@part("log_clock")
@struct(tempo=float, latest=float, line=Doubles)
@dataclass(eq=False, repr=False)
class LogClock:
    """Turns seconds into *ticks* of `tempo` seconds each, by a line through some knots.

    The last knot is the latest event. A silence counts for `LONGEST_SILENCE` at most, and the first
    few events after a silence don't move the clock. Once the log has ended, the silence counts
    for nothing, so that years later it has the trends that it last had, and no item is stale.
    """

    tempo: float
    times: Floats
    ticks: Floats
    n_waiting: int = 0  # events after a silence, since the clock last moved

    @classmethod
    def starting(cls, tempo: float, time: float) -> LogClock:
        return cls(tempo, np.array([time], float), np.zeros(1))

    @property
    def latest(self) -> float:
        """The tick of the latest event."""
        return self.ticks.item(-1)

    def at(self, times: Any) -> Floats:
        times = np.asarray(times, float)
        return _ticks(self, times.ravel()).reshape(times.shape)

    def believable(self, times: Floats, now: float) -> Floats:
        """No event is from the future, and one dated far ahead must not move the clock."""
        is_stray = times > now + CLOCK_SKEW
        times = np.minimum(times, now)
        return np.where(is_stray, times.max(where=~is_stray, initial=self.times[-1]), times)

    def advanced(self, times: Floats) -> LogClock:
        moments = np.r_[self.times[-1], np.sort(times[times > self.times[-1]])]
        if len(moments) == 1:
            return self
        gaps, longest = np.diff(moments), LONGEST_SILENCE * self.tempo
        silent, n_waiting = np.flatnonzero(gaps > SHORTEST_SILENCE * self.tempo), 0
        if len(silent):
            n_after = len(gaps) - silent + self.n_waiting * (silent == 0)
            is_long = gaps[silent] > longest
            is_over = n_after >= np.maximum(MIN_RESUMING, is_long * STRAY_SHARE * len(times))
            if not is_over.all():
                end, n_waiting = silent[~is_over][0], int(n_after[~is_over][0])
                if not end:
                    return replace(self, n_waiting=n_waiting)
                moments, gaps = moments[: end + 1], gaps[:end]
            silent = np.flatnonzero(gaps > longest)
        counted = np.minimum(gaps, longest) * (gaps <= self._ended)
        ticks = self.latest + counted.cumsum() / self.tempo
        # The clock stops partway through a long silence, and starts again with the next event.
        stops = np.column_stack([moments[silent] + counted[silent], moments[silent + 1]]).ravel()
        kept = slice(-MAX_KNOTS, max(len(self.times) - 1, 1))
        return LogClock(
            self.tempo,
            np.r_[self.times[kept], stops, moments[-1]],
            np.r_[self.ticks[kept], ticks[silent].repeat(2), ticks[-1]],
            n_waiting,
        )

    @property
    def _ended(self) -> float:
        return max(ENDED_SECONDS, ENDED_TICKS * self.tempo)

    @lazy
    def line(self) -> Floats:
        """The times of the knots, their ticks, and the slope up to each, continued both ways."""
        return _line(self.times, self.ticks, self.tempo, self._ended)


@helper
def tick_at(clock: Any, time: Any) -> Any:
    line = clock.line
    time = min(max(time, line[0, 0]), line[0, line.shape[1] - 1])
    knot = np.uint64(first_at_least(line[0], time))
    return line[1, knot] - line[2, knot] * (line[0, knot] - time)


@compiled
def _ticks(clock: LogClock, times: Times) -> Floats:
    ticks = np.empty(len(times))
    for place in range(len(times)):
        ticks[place] = tick_at(clock, times[place])
    return ticks


@compiled
def _line(times: Times, ticks: Times, tempo: float, ended: float) -> Floats:
    line = np.zeros((3, len(times) + 4))
    line[0, 0], line[1, 0] = times[0] - LONG_AGO, ticks[0] - LONG_AGO / tempo
    waits = 0.0, LONGEST_SILENCE * tempo, ended, ended + 1
    counted = 0.0, LONGEST_SILENCE, LONGEST_SILENCE, 0.0
    for knot in range(1, line.shape[1]):
        own, past = min(knot, len(times)) - 1, max(knot - len(times), 0)
        line[0, knot], line[1, knot] = times[own] + waits[past], ticks[own] + counted[past]
        gap = line[0, knot] - line[0, knot - 1]
        line[2, knot] = (line[1, knot] - line[1, knot - 1]) / gap if gap > 0 else 0.0
    return line
