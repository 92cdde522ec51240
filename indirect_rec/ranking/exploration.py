"""Giving the last slots of a list to the new items that are most worth trying.

A policy holds parameters only. What has been shown and clicked is in the recommender's event log.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.catalogue.ids import id_hashes
from indirect_rec.errors import OptionError, examples
from indirect_rec.limits import real_number, whole_number
from indirect_rec.ranking.beliefs import Arms, Belief
from indirect_rec.ranking.request import EXPLORE, Lists, Policy, Request


@dataclass(frozen=True, kw_only=True)
class Exploration(Policy):
    """Fills the last `slots` of each list with the eligible new items of the highest `priorities`.

    Draws depend on the seed (by default `wrap`'s), the user and the number of events observed, so
    a list stays as it is until the next `observe`. Anonymous users get fresh draws on every call,
    unless the policy has a seed.
    """

    name: ClassVar[str]
    contextual: ClassVar[bool] = False

    slots: int = 1
    seed: int | None = None

    def __post_init__(self) -> None:
        whole_number("slots", self.slots)
        if self.seed is not None:
            whole_number("seed", self.seed, 0, 2**63 - 1)

    @abstractmethod
    def priorities(self, belief: Belief, rng: np.random.Generator) -> Floats:
        """A number for each new item. The highest is tried first."""

    def apply(self, lists: Lists, request: Request) -> Lists:
        places, scores = request.eligible_scores(only_new=True)
        if not (len(places) and lists.places.size):
            return lists
        arms, kept = Arms.of(request.state), max(lists.places.shape[1] - self.slots, 0)
        by_place = arms.places.argsort()
        open_arms = by_place[arms.places[by_place].searchsorted(places)]
        beliefs = arms.beliefs(request.state, request.users, self.contextual)
        explored = Lists(*(column.copy() for column in lists))
        for seat, (belief, rng) in enumerate(zip(beliefs, self._generators(request), strict=True)):
            listed = lists.places[seat]
            free = np.flatnonzero((scores[seat] > -np.inf) & ~np.isin(places, listed[:kept]))
            free = free[open_arms[free].argsort()]  # Ties then fall by id, not by time of arrival.
            priorities = self.priorities(belief, rng)[open_arms[free]]
            chosen = free[np.argsort(-priorities, kind="stable")[: len(listed) - kept]]
            _insert(Lists(*(c[seat] for c in explored)), places[chosen], scores[seat, chosen])
        return explored

    def _generators(self, request: Request) -> list[np.random.Generator]:
        state, ids = request.state, request.user_ids
        moment = [state.options.seed if self.seed is None else self.seed, len(state.log)]
        return [
            np.random.default_rng(None if user is None and self.seed is None else [*moment, key])
            for user, key in zip(ids.tolist(), id_hashes(ids).tolist(), strict=True)
        ]


def _insert(own: Lists, places: Rows, scores: Floats) -> None:
    """End one user's list with these entries, dropping the worst to make room."""
    others = np.flatnonzero((own.places >= 0) & ~np.isin(own.places, places))
    others = others[: len(own.places) - len(places)]
    for column, added in zip(own, (places, scores, np.full(len(places), EXPLORE)), strict=True):
        column[: len(others) + len(places)] = np.concatenate([column[others], added])


@dataclass(frozen=True)
class EpsilonGreedy(Exploration):
    """A random item with probability `epsilon`, otherwise the highest estimated click rate."""

    name = "epsilon_greedy"
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("epsilon", self.epsilon, 0, 1)

    def priorities(self, belief: Belief, rng: np.random.Generator) -> Floats:
        return rng.random(len(belief.rates)) if rng.random() < self.epsilon else belief.rates


@dataclass(frozen=True)
class Thompson(Exploration):
    """A draw from each item's Beta distribution of click rates."""

    name = "thompson"

    def priorities(self, belief: Belief, rng: np.random.Generator) -> Floats:
        rates = belief.rates.clip(1e-9, 0.999)
        worth = belief.rates / belief.errors**2  # in showings
        return rng.beta(rates * worth, (1 - rates) * worth)


@dataclass(frozen=True)
class _Optimistic(Exploration):
    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("alpha", self.alpha, 0, 1000)


@dataclass(frozen=True)
class UCB1(_Optimistic):
    """The click rate plus `alpha * sqrt(2 ln t)` standard errors, after t showings in all."""

    name = "ucb1"
    alpha: float = 0.3

    def priorities(self, belief: Belief, rng: np.random.Generator) -> Floats:
        return belief.rates + self.alpha * belief.errors * np.sqrt(2 * np.log(belief.showings))


@dataclass(frozen=True)
class LinUCB(_Optimistic):
    """The click rate among users of this taste, plus `alpha` standard errors."""

    name, contextual = "linucb", True

    def priorities(self, belief: Belief, rng: np.random.Generator) -> Floats:
        return belief.rates + self.alpha * belief.errors


@dataclass(frozen=True)
class LinearThompson(_Optimistic):
    """A normal draw around the click rate for this taste, `alpha` standard errors wide."""

    name, contextual = "linear_thompson", True
    alpha: float = 0.3

    def priorities(self, belief: Belief, rng: np.random.Generator) -> Floats:
        return rng.normal(belief.rates, self.alpha * belief.errors)


POLICIES: dict[str, type[Exploration]] = {
    kind.name: kind for kind in (EpsilonGreedy, UCB1, Thompson, LinUCB, LinearThompson)
}


def as_exploration(explore: Any) -> Exploration:
    if isinstance(explore, Exploration):
        return explore
    if not isinstance(explore, str) or explore not in POLICIES:
        raise OptionError(
            f"explore is {explore!r:.60}. Use one of {examples(POLICIES, 20)}, or an object such "
            "as Thompson(slots=2)."
        )
    return POLICIES[explore]()
