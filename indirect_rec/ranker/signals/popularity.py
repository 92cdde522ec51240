"""How many users have chosen an item: in the last moments, lately, and all along."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.patched import Patched
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Arrivals, Choices, RankSignal, Setting, Shortlists, Visits
from indirect_rec.ranker.signals.leaders import leading

# Half-lives run from half a tick to the whole log, in steps that are small enough to show a slope.
N_HALF_LIVES = 7
# Which of those counts put their leaders on the shortlist, and how many.
SOURCES = {0: 30, 2: 50, 4: 40}
UNTIMED_SOURCES = {0: 40}
# Added to a count before its logarithm, so that a count that has died away doesn't run on down.
FLOOR = 0.05


@part("popularity_signal")
@dataclass(eq=False, repr=False)
class Popularity(RankSignal):
    """Holds the log of the sum of `exp(rate * tick)` over an item's events, for each rate.

    That decays by subtraction, so the passing of time changes nothing that is stored.
    """

    name = "popularity"

    rates: Floats = field(default_factory=lambda: np.zeros(1))
    sampled: float = 1.0
    sums: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 1))))
    leaders: tuple[Rows, ...] = ()

    def start(self, setting: Setting, model: ModelView) -> Popularity:
        rates, sources = np.zeros(1), UNTIMED_SOURCES
        if setting.span is not None:
            rates, sources = np.log(2) / np.geomspace(0.5, setting.span, N_HALF_LIVES), SOURCES
        nothing = Patched.of(np.zeros((0, len(rates))))
        return Popularity(rates, setting.sampled, nothing, (np.zeros(0, np.int32),) * len(sources))

    def with_items(self, items: Arrivals) -> Popularity:
        numbers = items.numbers[items.is_first]
        never = np.full((len(numbers), len(self.rates)), -np.inf)
        return replace(self, sums=self.sums.with_rows(numbers, never))

    def with_events(self, choices: Choices) -> Popularity:
        slots, latest = choices.slots[choices.is_fresh], choices.clock.latest
        ago = choices.ticks[choices.is_fresh] - latest
        chosen = np.flatnonzero(np.bincount(slots))
        weights = choices.weights[choices.is_fresh] if self.rates.any() else 1
        counts = [np.bincount(slots, weights * np.exp(rate * ago))[chosen] for rate in self.rates]
        items = choices.items[chosen]
        with np.errstate(divide="ignore"):
            added = np.log(self.sampled * np.transpose(counts)) + self.rates * latest
        sums = self.sums.with_rows(items, np.logaddexp(self.sums.take(items), added))
        # Sums only grow, so a new leader must be among the items just chosen.
        leaders = self._leaders(sums, np.unique(np.concatenate([items, *self.leaders])))
        return replace(self, sums=sums, leaders=leaders)

    def favourites(self, among: Rows | None) -> list[tuple[Rows, int]]:
        leaders = self.leaders if among is None else self._leaders(self.sums, among)
        return list(zip(leaders, self._sources.values(), strict=True))

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        sums = self.sums.take(shortlists.items) - self.rates * visits.clock.latest
        return shortlists.spread(np.log(np.exp(sums.T.astype(np.float32)) + np.float32(FLOOR)))

    @property
    def _sources(self) -> dict[int, int]:
        return SOURCES if len(self.rates) > 1 else UNTIMED_SOURCES

    def _leaders(self, sums: Patched, among: Rows) -> tuple[Rows, ...]:
        values = sums.take(among)
        return tuple(leading(among, values[:, column]) for column in self._sources)
