"""How many users have chosen an item: in the last moments, lately, and all along."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import exp, take_logs
from indirect_rec.numerics.kernels import (
    Doubles,
    Flags,
    Indices,
    OutDoubles,
    OutMatrix,
    OutVector,
    Times,
    Vector,
    compiled,
)
from indirect_rec.numerics.patched import Patched, cells, patched
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Arrivals, Choices, Setting
from indirect_rec.ranker.signals.leaders import NO_LEADERS, Leaders

# Half-lives run from half a tick to the whole log, in steps that are small enough to show a slope.
N_HALF_LIVES = 7
# Which of those counts put their leaders on the shortlist, and how many.
SOURCES = {0: 30, 2: 50, 4: 40}
UNTIMED_SOURCES = {0: 40}
# Added to a count before its logarithm, so that a count that has died away doesn't run on down.
FLOOR = 0.05
# The shortest few counts are also given as shares of all likes, which a busy hour doesn't raise.
N_SHARES = 4


@part("popularity_signal")
@struct(rates=Times, sums=patched(Doubles), totals=Times)
@dataclass(eq=False, repr=False)
class Popularity(CompiledSignal):
    """Holds the log of the sum of `exp(rate * tick)` over an item's events, for each rate.

    That decays by subtraction, so the passing of time changes nothing that is stored.
    """

    name = "popularity"

    rates: Floats = field(default_factory=lambda: np.zeros(1))
    sampled: float = 1.0
    sums: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 1))))
    leaders: tuple[Leaders, ...] = ()
    totals: Floats = field(default_factory=lambda: np.full(1, -np.inf))  # the same, of all items

    def start(self, setting: Setting, model: ModelView) -> Popularity:
        rates, sources = np.zeros(1), UNTIMED_SOURCES
        if setting.span is not None:
            rates, sources = np.log(2) / np.geomspace(0.5, setting.span, N_HALF_LIVES), SOURCES
        nothing = Patched.of(np.zeros((0, len(rates))))
        return Popularity(rates, setting.sampled, nothing, (NO_LEADERS,) * len(sources))

    def with_items(self, items: Arrivals) -> Popularity:
        numbers = items.numbers[items.is_first]
        never = np.full((len(numbers), len(self.rates)), -np.inf)
        return replace(self, sums=self.sums.with_rows(numbers, never))

    def with_events(self, choices: Choices) -> Popularity:
        counts, latest = np.zeros((len(choices.items), len(self.rates))), choices.clock.latest
        weights = choices.weights if len(self.rates) > 1 else np.ones(len(choices.ticks))
        _count(choices.slots, choices.is_fresh, weights, latest - choices.ticks, self.rates, counts)
        items = choices.items[choices.chosen]
        values = np.logaddexp(self.sums.take(items), self._logged(counts[choices.chosen], latest))
        pairs = zip(self.leaders, self._sources, strict=True)
        leaders = tuple(each.updated(items, values[:, column]) for each, column in pairs)
        sums, totals = self.sums.with_rows(items, values), self._logged(counts.sum(axis=0), latest)
        return replace(self, sums=sums, leaders=leaders, totals=np.logaddexp(self.totals, totals))

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        leaders, sources = self.leaders, self._sources
        if among is not None:
            values = self.sums.take(among)
            leaders = tuple(NO_LEADERS.updated(among, values[:, column]) for column in sources)
        return [(each.items, n) for each, n in zip(leaders, sources.values(), strict=True)]

    @property
    def n_inputs(self) -> int:
        return len(self.rates) + N_SHARES * (len(self.rates) > 1)

    @compiled
    def fill(
        self: Popularity,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        rates, latest = self.rates, visit.clock.latest
        for column in range(len(items)):
            sums = cells(self.sums, items[column])
            for which in range(len(rates)):
                inputs[which, column] = sums[which] - rates[which] * latest
        for which in range(len(rates)):
            counts = inputs[which, : len(items)]
            for column in range(len(counts)):
                counts[column] = exp(counts[column])
            if len(rates) + which < len(inputs):
                shares = inputs[len(rates) + which]
                scale = np.float32(1 / (exp(self.totals[which] - rates[which] * latest) + 1))
                for column in range(len(counts)):
                    shares[column] = np.sqrt(counts[column] * scale)
            take_logs(counts, FLOOR)

    @compiled
    def adjust(
        self: Popularity, visit: Visit, items: Indices, scores: Vector, ranks: OutVector
    ) -> None:
        """Without timestamps, every practice visit has a history. Someone of whom nothing is known
        gets each item's share of the likes as its chance.
        """
        for column in range(len(items) if len(self.rates) == 1 and not len(visit.history) else 0):
            if scores[column] == 0:
                likes = np.exp(cells(self.sums, items[column])[0])
                ranks[column] = np.log(likes + FLOOR) - self.totals[0]

    def _logged(self, counts: Floats, tick: float) -> Floats:
        return np.log(self.sampled * counts + 1e-300) + self.rates * tick

    @property
    def _sources(self) -> dict[int, int]:
        return SOURCES if len(self.rates) > 1 else UNTIMED_SOURCES


@compiled
def _count(
    slots: Indices, is_fresh: Flags, weights: Times, ago: Times, rates: Times, counts: OutDoubles
) -> None:
    for entry in range(len(slots)):
        for column in range(len(rates) if is_fresh[entry] else 0):
            exponent = rates[column] * ago[entry]
            if exponent < 30:  # Older events add nothing that the floor wouldn't hide.
                counts[slots[entry], column] += weights[entry] * np.exp(-exponent)
