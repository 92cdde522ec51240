"""How likely each user is to click each new item, and how sure that is.

    rate(user, item) = prior(user, item) * (1 + correction(item) . context(user))

The prior is `slope * appeal + intercept`, fitted to all new items' showings; with less confidence
in the content, it tends to their mean rate. The correction is a ridge regression of the item's own
clicks, in excess of the prior's. The context is the constant 1, which says how good the item is,
and for a contextual policy also the user's tastes, which say for whom.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from indirect_rec.arrays import Floats, Rows
from indirect_rec.catalogue.entries import Served
from indirect_rec.catalogue.ids import id_hashes
from indirect_rec.ranking.showings import Tally, appeals_and_contexts, content_estimates, once
from indirect_rec.serving.state import State
from indirect_rec.visitors.batch import UserBatch

# Until showings say otherwise, clicks are in proportion to appeal. These are imagined showings:
# their number, and the appeal and the click rate of each half of them.
FIRST_SHOWINGS, FIRST_APPEALS, FIRST_RATES = 20, (0.0, 2.0), (0.0, 0.1)
# The standard deviation of a correction: at no confidence, at full, and the share for a taste.
MOST_DOUBT, LEAST_DOUBT, TASTE_DOUBT = 1.0, 0.4, 0.5
# An item that no one has clicked keeps this share of its prior.
LEAST_LIFT = 0.01


class Belief(NamedTuple):
    """For one user: each new item's click rate, and the standard error of that estimate."""

    rates: Floats
    errors: Floats
    showings: float  # of all new items so far


@dataclass(eq=False, repr=False)
class Arms:
    """A state's new items, in an order that depends on their ids alone."""

    places: Rows
    estimates: Served
    tally: Tally

    @classmethod
    def of(cls, state: State) -> Arms:
        def gather() -> Arms:
            catalogue = state.catalogue
            places = catalogue.current_places()[0]
            places = places[catalogue.keys(places) >= len(state.known)]
            places = places[id_hashes(catalogue.labels(places)[0]).argsort(kind="stable")]
            return cls(places, content_estimates(state, places), Tally.of(state, places))

        return once(state, gather)

    def beliefs(self, state: State, users: UserBatch, contextual: bool) -> list[Belief]:
        corrections, inverses = self._contextual if contextual else self._plain
        appeals, contexts = appeals_and_contexts(state, users, self.estimates)
        contexts = contexts[:, : corrections.shape[1]]
        slopes, intercepts = self._priors.T
        priors = slopes * appeals + intercepts
        lifts = np.maximum(1 + contexts @ corrections.T, LEAST_LIFT)
        squares = (contexts[:, :, None] * contexts[:, None, :]).reshape(len(users), -1)
        errors = priors * np.sqrt(lifts * (squares @ inverses.reshape(len(inverses), -1).T))
        showings = FIRST_SHOWINGS + self.tally.appeals[:, 1, 1].sum()
        return [Belief(*own, showings) for own in zip(priors * lifts, errors, strict=True)]

    @cached_property
    def _priors(self) -> Floats:
        """Each item's slope and intercept, from least squares that keeps both at 0 or more."""
        imagined = np.column_stack([FIRST_APPEALS, [1, 1], FIRST_RATES])
        sums = self.tally.appeals.sum(axis=0) + FIRST_SHOWINGS / 2 * imagined.T @ imagined
        root = np.linalg.cholesky(sums[:2, :2])
        fitted = nnls(root.T, np.linalg.solve(root, sums[:2, 2]))[0]
        mean_rate = np.array([0, sums[1, 2] / sums[1, 1]])
        distrust = (1 - self.estimates.estimates.confidence[:, None]) ** 3
        return fitted + distrust * (mean_rate - fitted)

    @cached_property
    def _plain(self) -> tuple[Floats, Floats]:
        return self._regress(1)

    @cached_property
    def _contextual(self) -> tuple[Floats, Floats]:
        return self._regress(self.tally.clicks.shape[1])

    def _regress(self, width: int) -> tuple[Floats, Floats]:
        """Each item's correction and its covariance. At width 1 this is a Gamma-Poisson update."""
        doubts = np.interp(self.estimates.estimates.confidence, [0, 1], [MOST_DOUBT, LEAST_DOUBT])
        ridges = (
            np.diag(np.where(np.arange(width), TASTE_DOUBT**-2, 1)) / doubts[:, None, None] ** 2
        )
        expected = np.einsum("ip,ipjk->ijk", self._priors, self.tally.contexts[..., :width, :width])
        inverses = np.linalg.inv(expected + ridges)
        surprises = self.tally.clicks[:, :width] - expected[:, 0]
        return np.vecdot(inverses, surprises[:, None]), inverses
