"""The contract for a signal whose work on a visit is compiled, as that of the library's own is.

While all signals are of this kind, a list is ranked without returning to Python.
"""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    OutCube,
    OutIndexMatrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Times,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.methods import Method, call, named_tuple
from indirect_rec.numerics.scratch import zero_floats
from indirect_rec.numerics.structs import Layout, struct
from indirect_rec.ranker.clock import LogClock
from indirect_rec.ranker.contract import RankSignal, Shortlists, Visits


@named_tuple
class Visit(NamedTuple):
    """One user at the moment of asking for a list."""

    history: OutIndices  # item numbers, oldest first
    ago: OutVector  # the ticks since each was chosen
    now: float
    clock: LogClock


class CompiledSignal(RankSignal):
    """It must be a `@struct`, and its three methods `@compiled`, with the types given here.

    `suggest` and `adjust` may stay None. They are the counterparts of `suggestions` and
    `adjustments`:

        suggest(self, visit: Visit, work: OutVector, items: OutIndices)
        adjust(self, visit: Visit, items: Indices, scores: Vector, ranks: OutVector)

    `work` is `n_cells` zeros of the signal's own. What `suggest` leaves there, `fill` finds, and
    `fill` must leave zeros again.
    """

    suggest: ClassVar[Any] = None
    adjust: ClassVar[Any] = None
    n_suggested: ClassVar[int] = 0

    @property
    def n_cells(self) -> int:
        return 0

    @property
    @abstractmethod
    def n_inputs(self) -> int: ...

    @abstractmethod
    def fill(
        self, visit: Visit, work: OutVector, items: Indices, scores: Vector, inputs: OutMatrix
    ) -> None:
        """Set the first `len(items)` entries in each row of `inputs`."""

    def suggestions(self, visits: Visits) -> Rows | None:
        if self.suggest is None:
            return None
        nothing = np.zeros((len(visits), 0), np.int32)
        return CompiledSignals((self,)).run(visits, nothing, nothing.view(np.float32))[0]

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        items = shortlists.items[shortlists.slots]
        return CompiledSignals((self,)).run(visits, items, shortlists.scores)[1]

    def adjustments(self, visits: Visits, shortlists: Shortlists, scores: Floats) -> Floats | None:
        if self.adjust is None:
            return None
        items, adjusted = shortlists.items[shortlists.slots], scores.copy()
        _adjust_each(CompiledSignals((self,)), *_arrays(visits), items, shortlists.scores, adjusted)
        return adjusted - scores


_SIGNAL = Layout(
    suggest=Method(Visit, OutVector, OutIndices),
    fill=Method(Visit, OutVector, Indices, Vector, OutMatrix),
    adjust=Method(Visit, Indices, Vector, OutVector),
    n_suggested=int,
    n_cells=int,
    n_inputs=int,
)


@struct(each=tuple[_SIGNAL, ...], n_suggested=int, n_inputs=int)  # type: ignore[valid-type]
@dataclass(eq=False, repr=False)
class CompiledSignals:
    each: Sequence[CompiledSignal]

    @property
    def n_suggested(self) -> int:
        return sum(signal.n_suggested for signal in self.each)

    @property
    def n_inputs(self) -> int:
        return sum(signal.n_inputs for signal in self.each)

    @lazy
    def n_cells(self) -> int:
        return sum(signal.n_cells for signal in self.each)

    def run(self, visits: Visits, items: Rows, scores: Floats) -> tuple[Rows, Floats]:
        """Each visit's suggestions, and for these items, inputs by visits by columns."""
        suggested = np.empty((len(items), self.n_suggested), np.int32)
        inputs = np.empty((len(items), self.n_inputs, items.shape[1]), np.float32)
        work = zero_floats(self.n_cells)
        _run_each(self, *_arrays(visits), work, items, scores, suggested, inputs)
        return suggested, inputs.swapaxes(0, 1)


def _arrays(visits: Visits) -> tuple[Rows, Rows, Floats, Floats, LogClock]:
    return *visits.histories.arrays, visits.now, visits.clock


@helper
def suggest(signals: Any, visit: Any, work: Any, items: Any) -> None:
    """Set all `n_suggested` of the items, to -1 where there are too few. `fill` must follow."""
    cell = item = 0
    for which in range(len(signals.each)):
        signal = signals.each[which]
        call(signal.suggest, (visit, work[cell:], items[item : item + signal.n_suggested]))
        cell, item = cell + signal.n_cells, item + signal.n_suggested


@helper
def fill(signals: Any, visit: Any, work: Any, items: Any, scores: Any, inputs: Any) -> None:
    cell = row = 0
    for which in range(len(signals.each)):
        signal = signals.each[which]
        call(signal.fill, (visit, work[cell:], items, scores, inputs[row : row + signal.n_inputs]))
        cell, row = cell + signal.n_cells, row + signal.n_inputs


@helper
def adjust(signals: Any, visit: Any, items: Any, scores: Any, ranks: Any) -> None:
    for which in range(len(signals.each)):
        call(signals.each[which].adjust, (visit, items, scores, ranks))


@compiled
def _run_each(
    signals: CompiledSignals,
    indptr: Offsets,
    liked: OutIndices,
    ago: OutVector,
    now: Times,
    clock: LogClock,
    work: OutVector,
    items: IndexMatrix,
    scores: Matrix,
    suggested: OutIndexMatrix,
    inputs: OutCube,
) -> None:
    for row in range(len(items)):
        span = slice(indptr[row], indptr[row + 1])
        visit = Visit(liked[span], ago[span], now[row], clock)
        suggest(signals, visit, work, suggested[row])
        fill(signals, visit, work, items[row], scores[row], inputs[row])


@compiled
def _adjust_each(
    signals: CompiledSignals,
    indptr: Offsets,
    liked: OutIndices,
    ago: OutVector,
    now: Times,
    clock: LogClock,
    items: IndexMatrix,
    scores: Matrix,
    ranks: OutMatrix,
) -> None:
    for row in range(len(items)):
        span = slice(indptr[row], indptr[row + 1])
        adjust(
            signals,
            Visit(liked[span], ago[span], now[row], clock),
            items[row],
            scores[row],
            ranks[row],
        )
