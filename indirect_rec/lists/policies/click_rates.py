"""How likely each user is to click each new item, and how sure that is.

    rate(user, item) = prior(user, item) * (1 + correction(item) . context(user))

The prior is `slope * affinity + intercept`, fitted to all new items' impressions; with less
confidence in the content, it tends to their mean rate. The correction is a ridge regression of the
item's own clicks, in excess of the prior's. The context is the constant 1, which says how good the
item is, and for a contextual policy also the user's tastes, which say for whom.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Places
from indirect_rec.caching import lazy
from indirect_rec.catalogue.entries import ItemScoring
from indirect_rec.data.ids import id_hashes
from indirect_rec.lists.policies.impressions import (
    ImpressionStats,
    affinities_and_contexts,
    content_estimates,
)
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.deferred import nnls
from indirect_rec.users.directory import UserDirectory

# Until impressions say otherwise, clicks are in proportion to affinity. These are imagined
# impressions: their number, and the affinity and click rate of each half of them.
PRIOR_IMPRESSIONS, PRIOR_AFFINITIES, PRIOR_RATES = 20, (0.0, 2.0), (0.0, 0.1)
# The standard deviation of a correction: at no confidence, at full, and the share for a taste.
MAX_PRIOR_STD, MIN_PRIOR_STD, TASTE_STD_SHARE = 1.0, 0.4, 0.5
# An item that no one has clicked keeps this share of its prior.
MIN_LIFT = 0.01
# Only a very low confidence should flatten the prior, so the shortfall is raised to this power.
DISTRUST_POWER = 3


class Posterior(NamedTuple):
    """For one user: each new item's click rate, and the standard error of that estimate."""

    rates: Floats
    errors: Floats
    impressions: float  # of all new items so far


@dataclass(eq=False, repr=False)
class Arms:
    """The new items, in an order that depends on their ids alone."""

    places: Places
    estimates: ItemScoring
    stats: ImpressionStats

    @classmethod
    def of(cls, directory: UserDirectory) -> Arms:
        catalogue = directory.items.catalogue
        places = catalogue.current_places()[0]
        places = places[catalogue.keys(places) >= len(directory.known)]
        places = places[id_hashes(catalogue.labels(places)[0]).argsort(kind="stable")]
        estimates = content_estimates(directory.items, places)
        return cls(places, estimates, ImpressionStats.of(directory, places))

    def posteriors(
        self, directory: UserDirectory, users: UserBatch, contextual: bool
    ) -> list[Posterior]:
        corrections, inverses = self._contextual if contextual else self._plain
        affinities, contexts = affinities_and_contexts(directory, users, self.estimates)
        contexts = contexts[:, : corrections.shape[1]]
        slopes, intercepts = self._priors.T
        priors = slopes * affinities + intercepts
        lifts = np.maximum(1 + contexts @ corrections.T, MIN_LIFT)
        squares = (contexts[:, :, None] * contexts[:, None, :]).reshape(len(users), -1)
        errors = priors * np.sqrt(lifts * (squares @ inverses.reshape(len(inverses), -1).T))
        impressions = PRIOR_IMPRESSIONS + self.stats.affinities[:, 1, 1].sum()
        return [Posterior(*own, impressions) for own in zip(priors * lifts, errors, strict=True)]

    @lazy
    def _priors(self) -> Floats:
        """Each item's slope and intercept, from least squares that keeps both at 0 or more."""
        imagined = np.column_stack([PRIOR_AFFINITIES, [1, 1], PRIOR_RATES])
        sums = self.stats.affinities.sum(axis=0) + PRIOR_IMPRESSIONS / 2 * imagined.T @ imagined
        root = np.linalg.cholesky(sums[:2, :2])
        fitted = nnls(root.T, np.linalg.solve(root, sums[:2, 2]))[0]
        mean_rate = np.array([0, sums[1, 2] / sums[1, 1]])
        distrust = (1 - self.estimates.estimates.confidence[:, None]) ** DISTRUST_POWER
        return fitted + distrust * (mean_rate - fitted)

    @lazy
    def _plain(self) -> tuple[Floats, Floats]:
        return self._regress(1)

    @lazy
    def _contextual(self) -> tuple[Floats, Floats]:
        return self._regress(self.stats.clicks.shape[1])

    def _regress(self, width: int) -> tuple[Floats, Floats]:
        """Each item's correction and its covariance. At width 1 this is a Gamma-Poisson update."""
        prior_stds = np.interp(
            self.estimates.estimates.confidence, [0, 1], [MAX_PRIOR_STD, MIN_PRIOR_STD]
        )
        ridges = (
            np.diag(np.where(np.arange(width), TASTE_STD_SHARE**-2, 1))
            / prior_stds[:, None, None] ** 2
        )
        expected = np.einsum("ip,ipjk->ijk", self._priors, self.stats.contexts[..., :width, :width])
        inverses = np.linalg.inv(expected + ridges)
        surprises = self.stats.clicks[:, :width] - expected[:, 0]
        return np.vecdot(inverses, surprises[:, None]), inverses
