"""How likely each user is to click each new item, and how sure that is.

The prior comes from content: `a + b * appeal`, where the appeal rises with the user's standard
score for the item, and a and b are fitted to all new items' showings. Each item then corrects it
by a ridge regression of its own clicks on the context. That is the constant 1, which says how good
the item is; a contextual policy adds the user's taste, which says for whom.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import scipy.sparse as sp
from scipy.optimize import nnls

from indirect_rec.arrays import Floats, Rows
from indirect_rec.catalogue.entries import EVENTS, Segment, Served
from indirect_rec.catalogue.ids import id_hashes
from indirect_rec.estimating import from_content
from indirect_rec.feedback.events import Events
from indirect_rec.feedback.log import EventLog
from indirect_rec.scoring import score_scale, scores
from indirect_rec.state import State
from indirect_rec.visitors.batch import UserBatch
from indirect_rec.visitors.users import Users, batch_of

T = TypeVar("T")

TASTES, TASTE_ITEMS, TASTE_USERS = 8, 128, 1024
# A showing is the row [appeal, 1, tastes..., clicked]; these are its parts.
PRIOR, ONE, CLICKED, WIDTH = slice(0, 2), 1, -1, TASTES + 3
# Assumed until showings say otherwise, with the weight of this many of them.
FIRST_RATE, FIRST_SHOWINGS = 0.05, 20
# The deviation of an item's true rate from its prior, as a share of the mean rate.
DOUBT_WITHOUT_CONTENT, DOUBT_WITH_CONTENT = 1.0, 0.5
EVENTS_AT_ONCE = 1024

# What is derived from an immutable object lives as long as it does, so a write redoes little.
_DERIVED: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def _once(source: Any, derive: Callable[[], T]) -> T:
    if (found := _DERIVED.get(source)) is None:
        found = _DERIVED[source] = derive()
    return found


class Belief(NamedTuple):
    """For one user: each item's click rate, and the number of showings that estimate is worth."""

    rates: Floats
    showings: Floats
    noise: float  # the standard deviation of one showing's outcome
    total: float  # all showings of new items so far


@dataclass(eq=False, repr=False)
class Arms:
    """A state's new items, in an order that depends on their ids alone."""

    places: Rows
    priors: Served
    moments: Floats  # for each item, the sum over its showings of row * row'

    @classmethod
    def of(cls, state: State) -> Arms:
        return _once(state, lambda: cls._gather(state))

    @classmethod
    def _gather(cls, state: State) -> Arms:
        catalogue = state.catalogue
        places = catalogue.current_places()[0]
        places = places[catalogue.keys(places) >= len(state.known)]
        places = places[id_hashes(catalogue.labels(places)[0]).argsort(kind="stable")]
        arm_at, moments = np.full(len(catalogue) + 1, -1), np.zeros((len(places), WIDTH, WIDTH))
        arm_at[places] = np.arange(len(places))
        for run in state.log.runs:
            ids, sums = _tally(state, run)
            arms = arm_at[catalogue.places(ids)]
            moments[arms[arms >= 0]] += sums[arms >= 0]
        return cls(places, _from_content(state, places), moments)

    def beliefs(self, state: State, users: UserBatch, contextual: bool) -> list[Belief]:
        corrections, inverses = self._contextual if contextual else self._plain
        contexts = np.column_stack([np.ones(len(users)), _tastes(state, users)])
        contexts = contexts[:, : corrections.shape[1]]
        slope, intercept = self._link
        rates = intercept + slope * _appeals(state, users, self.priors) + contexts @ corrections.T
        squares = (contexts[:, :, None] * contexts[:, None, :]).reshape(len(users), -1)
        showings = 1 / (squares @ inverses.reshape(len(inverses), -1).T)
        noise, total = np.sqrt(self._rate * (1 - self._rate)), self._pooled[ONE, ONE]
        return [Belief(*own, noise, total) for own in zip(rates, showings, strict=True)]

    @cached_property
    def _pooled(self) -> Floats:
        """All showings, and some imagined ones in which clicks are in proportion to appeal."""
        imagined = np.zeros((2, WIDTH))
        imagined[:, PRIOR], imagined[:, CLICKED] = [[0, 1], [2, 1]], [0, 2 * FIRST_RATE]
        return self.moments.sum(axis=0) + FIRST_SHOWINGS / 2 * imagined.T @ imagined

    @cached_property
    def _rate(self) -> float:
        return float(self._pooled[ONE, CLICKED] / self._pooled[ONE, ONE])

    @cached_property
    def _link(self) -> Floats:
        """Least squares of clicks on appeal, with neither slope nor intercept below zero."""
        root = np.linalg.cholesky(self._pooled[PRIOR, PRIOR])
        return nnls(root.T, np.linalg.solve(root, self._pooled[PRIOR, CLICKED]))[0]

    @cached_property
    def _plain(self) -> tuple[Floats, Floats]:
        return self._regress(0)

    @cached_property
    def _contextual(self) -> tuple[Floats, Floats]:
        return self._regress(TASTES)

    def _regress(self, n_tastes: int) -> tuple[Floats, Floats]:
        """Each item's coefficients, and the inverse of its normal matrix."""
        confidence = self.priors.estimates.confidence
        doubt = np.interp(confidence, [0, 1], [DOUBT_WITHOUT_CONTENT, DOUBT_WITH_CONTENT])
        worth = np.maximum((1 - self._rate) / (self._rate * doubt**2), 1)  # in showings
        used = slice(ONE, ONE + 1 + n_tastes)
        rows = self.moments[:, used]
        inverses = np.linalg.inv(rows[:, :, used] + worth[:, None, None] * np.eye(1 + n_tastes))
        surprises = rows[:, :, CLICKED] - rows[:, :, PRIOR] @ self._link
        return np.vecdot(inverses, surprises[:, None]), inverses


def _tally(state: State, run: Events) -> tuple[Any, Floats]:
    """The ids of the new items in a run of the log, and each one's moments."""

    def tally() -> tuple[Any, Floats]:
        places = state.catalogue.places(run.items)
        rows = np.flatnonzero((places >= 0) & (state.known.ids.rows(run.items) < 0))
        codes, ids = pd.factorize(run.items[rows])
        sums = np.zeros((len(ids), WIDTH * WIDTH))
        for start in range(0, len(rows), EVENTS_AT_ONCE):
            chunk = slice(start, start + EVENTS_AT_ONCE)
            x = _showings(state, run.take(rows[chunk]), places[rows[chunk]])
            owners = sp.csr_matrix(
                (np.ones(len(x)), (codes[chunk], range(len(x)))), (len(ids), len(x))
            )
            sums += owners @ (x[:, :, None] * x[:, None, :]).reshape(len(x), -1)
        return ids, sums.reshape(-1, WIDTH, WIDTH)

    return _once(run, tally)


def _showings(state: State, events: Events, places: Rows) -> Floats:
    # Users are taken as they were trained, or a click would raise the prior it is judged against.
    rows = state.model_ids.users.rows(events.users)
    users = batch_of(replace(state, log=EventLog()), Users(events.users, rows, None))
    distinct, columns = np.unique(places, return_inverse=True)
    appeals = _appeals(state, users, _from_content(state, distinct))[range(len(places)), columns]
    clicked = ~events.shown & (state.known.taste.likes(events.weights) > 0)
    return np.column_stack([appeals, np.ones(len(places)), _tastes(state, users), clicked])


def _from_content(state: State, places: Rows) -> Served:
    """These items' estimates without the warm-up, which would count their clicks a second time."""

    def restore(segment: Segment) -> Served:
        served, order = segment.entries.served, np.arange(len(segment))
        if not len(warmed := np.flatnonzero(served.sources == EVENTS)):
            return served
        order[warmed] = len(segment) + np.arange(len(warmed))
        priors = from_content(state, segment.entries.features.take(warmed))
        return Served.stack([served, priors]).take(order)

    by_entries = {s.entries: _once(s, partial(restore, s)) for s in state.catalogue.segments}
    return state.catalogue.gather(places, by_entries.__getitem__)


def _appeals(state: State, users: UserBatch, items: Served) -> Floats:
    """Positive, near 0 for what the user would pass over, and linear in high standard scores."""
    anchors, spreads = score_scale(state, users)
    standard = (scores(state, users, items) - anchors[:, None]) / (spreads[:, None] + 1e-30)
    return np.logaddexp(0, standard.clip(-10, 10), dtype=np.float64)


def _tastes(state: State, users: UserBatch) -> Floats:
    """The main ways in which users' scores differ, of length 1 on average; zeros for a stranger."""

    def axes() -> tuple[Floats, Floats]:
        rows = state.known.base.sampled_users[:TASTE_USERS]
        sample = Users(state.model_ids.users.ids[rows], rows, None)
        profiles = _profiles(state, batch_of(replace(state, log=EventLog()), sample))
        _, sizes, directions = np.linalg.svd(profiles - profiles.mean(axis=0), full_matrices=False)
        kept = np.zeros((TASTES, profiles.shape[1]))
        kept[: len(directions)] = directions[:TASTES]
        length = np.linalg.norm(sizes[:TASTES]) / np.sqrt(len(rows))
        return profiles.mean(axis=0), kept.T / max(length, 1.0)

    centre, projection = _once(state.known, axes)
    return (_profiles(state, users) - centre) @ projection * ~users.is_fallback[:, None]


def _profiles(state: State, users: UserBatch) -> Floats:
    anchors, spreads = score_scale(state, users)
    predicted = users.predictions(state.known.base, np.arange(min(TASTE_ITEMS, len(state.known))))
    return (predicted.astype(np.float64) - anchors[:, None]) / (spreads[:, None] + 1e-30)
