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
        self._positions, self._expected = self._sample(*QUICK)
        self._due, self._was_refitted = 0.0, False

    def check_if_due(self) -> None:
        if (start := time.perf_counter()) < self._due:
            return
        scores = self.predict(self.probes[: len(self._expected)], self._positions)
        due = start + SPACING * (time.perf_counter() - start)
        if not np.array_equal(scores, self._expected) and _differ(scores, self._expected):
            self._confirm()
            self._expected = scores
        self._due = due

    def check(self) -> None:
        positions, expected = self._sample(*THOROUGH)
        if _differ(self.predict(self.probes[: len(expected)], positions), expected):
            self._confirm()

    def _sample(self, n_users: int, n_items: int) -> tuple[Positions, Floats]:
        """Some probes' best items among the first, which are a random sample, and their scores."""
        scores = self.recorded[: 64 * n_items, :n_users].T
        positions = np.unique(np.argsort(-scores, axis=1, kind="stable")[:, :n_items])
        return positions, scores[:, positions]

    def _confirm(self) -> None:
        """Raise if the model has changed. It asks as `wrap` did, since a score may depend on what
        else is asked for.
        """
        if not self._was_refitted:
            everything = self.probes[: self.recorded.shape[1]], np.arange(len(self.recorded))
            if not _differ(self.predict(*everything), self.recorded.T):
                return
        self._was_refitted, self._due = True, 0.0
        raise ModelError(
            "The model no longer gives the scores that it gave when it was wrapped, so its rows "
            "may now stand for other users and items. Was it fitted again in place?",
            "Pass it to rewrap() with its ids, which keeps the items and the events.",
        )


def _differ(found: Floats, expected: Floats) -> bool:
    spread = (expected - expected.mean(axis=1, keepdims=True)).std() + 1e-4 * abs(expected).max()
    return bool(np.sqrt(np.square(found - expected).mean()) > TOLERANCE * spread)
