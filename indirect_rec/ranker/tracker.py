"""The signals and the histories, kept up to date. Practice and service share this one route."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.errors import OptionError
from indirect_rec.model.content import Content
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.ranker.clock import LogClock
from indirect_rec.ranker.compiled import CompiledSignal, CompiledSignals
from indirect_rec.ranker.contract import (
    Arrivals,
    Choices,
    RankSignal,
    Setting,
    Shortlists,
    Visits,
)
from indirect_rec.ranker.histories import RecentHistories

# With timestamps, older likes have faded too far to matter. Without, all count alike.
LONGEST_TIMED_HISTORY, LONGEST_HISTORY = 100, 200


@part("tracker")
@dataclass(eq=False, repr=False)
class Tracker:
    clock: LogClock
    histories: RecentHistories
    signals: tuple[RankSignal, ...]
    is_timed: bool

    @classmethod
    def start(
        cls,
        signals: Sequence[RankSignal],
        setting: Setting,
        model: ModelView,
        clock: LogClock,
        histories_origin: float,
    ) -> Tracker:
        is_timed = setting.span is not None
        longest = LONGEST_TIMED_HISTORY if is_timed else LONGEST_HISTORY
        started = (signal.start(setting, model) for signal in signals)
        histories = RecentHistories.empty(len(model.trained_users), histories_origin, longest)
        return cls(clock, histories, tuple(s for s in started if s is not None), is_timed)

    def with_items(
        self,
        numbers: Rows,
        is_first: Rows,
        content: Content,
        published: Floats,
        neighbours: SparseRows,
    ) -> Tracker:
        if not len(numbers):
            return self
        items = Arrivals(numbers, is_first, content, published, neighbours, self.clock)
        return replace(self, signals=tuple(signal.with_items(items) for signal in self.signals))

    def with_events(self, users: Rows, items: Rows, times: Floats) -> Tracker:
        if not len(users):
            return self
        histories, longer, is_fresh = self.histories.extended(users, items, times)
        if not is_fresh.any():
            return replace(self, histories=histories)
        clock = self.clock.advanced(times) if self.is_timed else self.clock
        times = longer.data + np.float64(histories.origin)
        choices = Choices(longer, is_fresh, times, np.minimum(clock.at(times), clock.latest), clock)
        signals = tuple(signal.with_events(choices) for signal in self.signals)
        return Tracker(clock, histories, signals, self.is_timed)

    def visits(self, users: Rows, given: SparseRows | None, now: Floats, n_items: int) -> Visits:
        return self.histories.visits(users, given, now, self.clock, n_items)

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        return [each for signal in self.signals for each in signal.favourites(among)]

    @lazy
    def compiled(self) -> CompiledSignals | None:
        """The signals, if a kernel can run them all."""
        each = [signal for signal in self.signals if isinstance(signal, CompiledSignal)]
        return CompiledSignals(each) if len(each) == len(self.signals) else None

    def suggestions(self, visits: Visits) -> list[Rows]:
        return [each for s in self.signals if (each := s.suggestions(visits)) is not None]

    def inputs(self, visits: Visits, shortlists: Shortlists) -> tuple[Floats, list[int]]:
        """Inputs by visits by columns, and how many of the inputs each signal gave."""
        if signals := self.compiled:
            inputs = signals.run(visits, shortlists.items[shortlists.slots], shortlists.scores)[1]
            return inputs, [signal.n_inputs for signal in signals.each]
        values = [_checked_values(signal, visits, shortlists) for signal in self.signals]
        return np.concatenate(values, dtype=np.float32), [*map(len, values)]

    def adjust(self, visits: Visits, shortlists: Shortlists, scores: Floats) -> dict[str, Floats]:
        """Let each signal adjust the scores in turn, and return what each added."""
        added = {}
        for signal in self.signals:
            if (change := signal.adjustments(visits, shortlists, scores)) is not None:
                added[signal.name] = change
                scores += change
        return added


def _checked_values(signal: RankSignal, visits: Visits, shortlists: Shortlists) -> Floats:
    values, (n_visits, n_columns) = signal.values(visits, shortlists), shortlists.slots.shape
    shape = np.shape(values)
    if len(shape) != 3 or shape[1] not in (1, n_visits) or shape[2] not in (1, n_columns):
        raise OptionError(
            f"The signal {signal.name!r} gave values of shape {shape}. Return an array of inputs "
            "by visits by columns."
        )
    return np.broadcast_to(values, (shape[0], n_visits, n_columns))
