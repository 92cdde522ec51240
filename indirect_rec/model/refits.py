"""Noticing that a model which we only hold by reference has been fitted again under us."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Positions, UserRows
from indirect_rec.errors import ModelError

# Scores may stray by this share of their spread, which allows for rounding and a few online
# updates. Reordered rows stray by about 1.4.
TOLERANCE = 0.25
# The users, and each one's number of items, that are checked while serving and before a save.
QUICK, THOROUGH = (4, 2), (16, 16)
# Checks are this many times their own duration apart, so they take 2% of a busy server's time.
# Any real training takes longer than that gap.
SPACING = 50


@dataclass(eq=False, repr=False)
class RefitWatch:
    predict: Callable[[UserRows, Positions], Floats]
    probes: UserRows
    recorded: Floats  # the probes' scores at `wrap`, by position

    def __post_init__(self) -> None:
        self._quick, self._due = self._sample(*QUICK), 0.0

    def check_if_due(self) -> None:
        if (start := time.perf_counter()) >= self._due:
            self._check(*self._quick)
            end = time.perf_counter()
            self._due = end + SPACING * (end - start)

    def check(self) -> None:
        self._check(*self._sample(*THOROUGH))

    def _sample(self, n_users: int, n_items: int) -> tuple[Positions, Floats]:
        """Some probes' best items among the first, which are a random sample, and their scores."""
        scores = self.recorded[: 64 * n_items, :n_users].T
        positions = np.unique(np.argsort(-scores, axis=1, kind="stable")[:, :n_items])
        return positions, scores[:, positions]

    def _check(self, positions: Positions, expected: Floats) -> None:
        users = self.probes[: len(expected)]
        found = self.predict(users, positions)
        if np.array_equal(found, expected) or not _differ(found, expected):
            return
        # Ask as `wrap` did, twice: scores may depend on what else is asked, or be random.
        everything = self.probes[: self.recorded.shape[1]], np.arange(len(self.recorded))
        scores = self.predict(*everything)
        if _differ(scores, self.recorded.T) and not _differ(self.predict(*everything), scores):
            raise ModelError(
                "The model no longer gives the scores that it gave when it was wrapped, so its "
                "rows may now stand for other users and items. Was it fitted again in place?",
                "Pass it to rewrap() with its ids, which keeps the items and the events.",
            )


def _differ(found: Floats, expected: Floats) -> bool:
    spread = (expected - expected.mean(axis=1, keepdims=True)).std() + 1e-4 * abs(expected).max()
    return bool(np.sqrt(np.square(found - expected).mean()) > TOLERANCE * spread)
