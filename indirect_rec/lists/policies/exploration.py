"""Giving the last slots of a list to the new items that are most worth trying.

A policy holds parameters only. What has been shown and clicked is in the recommender's event log.
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from indirect_rec.arguments import by_name, real_number, whole_number
from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import derived
from indirect_rec.data.ids import id_hashes
from indirect_rec.lists.policies.click_rates import Arms, Posterior
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.request import EXPLORE, Lists, Request


@dataclass(frozen=True, kw_only=True)
class Exploration(Policy):
    """Fills the last slots of each list with the eligible new items of the highest priority.

    Draws depend on the seed, the user and the number of events observed, so a list stays as it is
    until the next `observe`. Anonymous users get fresh draws on every call, unless there is a seed.

    Args:
        slots: How many slots to fill.
        seed: The seed of the draws; by default, `wrap`'s.
    """

    name: ClassVar[str]
    contextual: ClassVar[bool] = False
    scores_every_item = True

    slots: int = 1
    seed: int | None = None

    def __post_init__(self) -> None:
        whole_number("slots", self.slots)
        if self.seed is not None:
            whole_number("seed", self.seed, 0, 2**63 - 1)

    @abstractmethod
    def priorities(self, posterior: Posterior, rng: np.random.Generator) -> Floats:
        """A number for each new item. The highest is tried first."""

    def apply(self, lists: Lists, request: Request) -> Lists:
        lists = lists.first(request.n)
        places, scores = request.eligible_scores(only_new=True)
        if not (len(places) and lists.places.size):
            return lists
        arms, kept = derived(request.directory, Arms.of), max(lists.places.shape[1] - self.slots, 0)
        by_place = arms.places.argsort()
        open_arms = by_place[arms.places[by_place].searchsorted(places)]
        posteriors = arms.posteriors(request.directory, request.users, self.contextual)
        explored = Lists(*(column.copy() for column in lists))
        for member, (posterior, rng) in enumerate(
            zip(posteriors, self._generators(request), strict=True)
        ):
            listed = lists.places[member]
            free = np.flatnonzero((scores[member] > -np.inf) & ~np.isin(places, listed[:kept]))
            free = free[open_arms[free].argsort()]  # Ties then fall by id, not by time of arrival.
            priorities = self.priorities(posterior, rng)[open_arms[free]]
            chosen, room = free[np.argsort(-priorities, kind="stable")], len(listed) - kept
            if request.cap:
                tally, head = request.cap.tally(request.catalogue), listed[:kept]
                n_listed = len(tally.admitted(head[head >= 0].tolist(), kept))
                chosen = chosen[tally.admitted(places[chosen].tolist(), n_listed + room)]
            chosen = chosen[:room]
            _insert(Lists(*(c[member] for c in explored)), places[chosen], scores[member, chosen])
        if request.cap:  # An entry that kept one of the last slots may now be one too many.
            explored = request.cap.filled(request, explored, request.n, explored.reasons == EXPLORE)
        rescored = request.rescored(explored).scores
        return explored._replace(
            scores=np.where(explored.reasons == EXPLORE, rescored, explored.scores)
        )

    def _generators(self, request: Request) -> list[np.random.Generator]:
        ids = request.user_ids
        moment = [request.seed if self.seed is None else self.seed, len(request.directory.log)]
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
    """Tries the new item with the highest estimated click rate, or now and then a random one.

    Args:
        epsilon: The probability of a random item.
    """

    name = "epsilon_greedy"
    epsilon: float = 0.05

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("epsilon", self.epsilon, 0, 1)

    def priorities(self, posterior: Posterior, rng: np.random.Generator) -> Floats:
        return rng.random(len(posterior.rates)) if rng.random() < self.epsilon else posterior.rates


@dataclass(frozen=True)
class Thompson(Exploration):
    """Tries the new item with the highest draw from its Beta distribution of click rates.

    Examples:
        >>> rec.recommend("reader-001", 3, explore=Thompson(slots=2)).reasons
        ['rank', 'explore', 'explore']
    """

    name = "thompson"

    def priorities(self, posterior: Posterior, rng: np.random.Generator) -> Floats:
        rates = posterior.rates.clip(1e-9, 0.999)
        worth = posterior.rates / posterior.errors**2  # in impressions
        return rng.beta(rates * worth, (1 - rates) * worth)


@dataclass(frozen=True)
class _Optimistic(Exploration):
    alpha: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        real_number("alpha", self.alpha, 0, 1000)


@dataclass(frozen=True)
class UCB1(_Optimistic):
    """Tries the highest click rate plus `alpha * sqrt(2 ln t)` standard errors, after t showings.

    It is a Bayesian UCB: the errors are the posterior's, and untried items don't come first.

    Args:
        alpha: The weight of uncertainty.
    """

    name = "ucb1"
    alpha: float = 0.3

    def priorities(self, posterior: Posterior, rng: np.random.Generator) -> Floats:
        return posterior.rates + self.alpha * posterior.errors * np.sqrt(
            2 * np.log(posterior.impressions)
        )


@dataclass(frozen=True)
class LinUCB(_Optimistic):
    """Tries the highest click rate among users of this taste, plus `alpha` standard errors.

    Args:
        alpha: The weight of uncertainty.
    """

    name, contextual = "linucb", True

    def priorities(self, posterior: Posterior, rng: np.random.Generator) -> Floats:
        return posterior.rates + self.alpha * posterior.errors


@dataclass(frozen=True)
class LinearThompson(_Optimistic):
    """Tries the highest normal draw around the click rate among users of this taste.

    Args:
        alpha: The width of the draw, in standard errors.
    """

    name, contextual = "linear_thompson", True
    alpha: float = 0.3

    def priorities(self, posterior: Posterior, rng: np.random.Generator) -> Floats:
        return rng.normal(posterior.rates, self.alpha * posterior.errors)


POLICIES: dict[str, type[Exploration]] = {
    kind.name: kind for kind in (EpsilonGreedy, UCB1, Thompson, LinUCB, LinearThompson)
}


def as_exploration(explore: Any) -> Exploration:
    return by_name("explore", explore, Exploration, POLICIES, "Thompson(slots=2)")
