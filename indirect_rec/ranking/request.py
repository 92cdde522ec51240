"""One batch of users with its filters, and the best eligible items for each."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.numerics.kernels import sort_heaps
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranking.candidates import Candidates
from indirect_rec.ranking.layout import Eligibility
from indirect_rec.serving.scoring import scores, user_side
from indirect_rec.serving.state import State
from indirect_rec.strategies.contract import UserSide
from indirect_rec.visitors.batch import UserBatch

REASONS = ("rank", "quota", "explore")
RANK, QUOTA, EXPLORE = range(len(REASONS))


class Lists(NamedTuple):
    """Users by slots. A short list ends in places of -1, with scores of minus infinity."""

    places: Rows
    scores: Floats
    reasons: Rows


class Policy(ABC):
    """Changes lists after filters and top-n. Whatever it adds must come from the request."""

    @abstractmethod
    def apply(self, lists: Lists, request: Request) -> Lists: ...


@dataclass(eq=False, repr=False)
class Request:
    state: State
    users: UserBatch
    user_ids: np.ndarray
    now: float
    candidates: Candidates | None
    excluded: Rows  # keys, ascending, for everyone
    blocked: SparseRows  # keys, ascending, for each user

    def top(self, n: int, only_new: bool = False) -> Lists:
        """Each user's `n` best eligible items."""
        n = min(n, len(self.state.catalogue))
        if not (n and self.state.known.base.factors):
            return best_of(*self.eligible_scores(only_new), n)
        if not (term := self.state.age_term):
            return self._pruned_top(n, only_new)
        # The search knows no ages: young items are scored one by one, and the two lists merged.
        catalogue = self.state.catalogue
        places = open_places(self.state, self.now, self.candidates, self.excluded, only_new)
        published = catalogue.gather(places, lambda entries: entries.served.published)
        young = places[term.is_young(self.now - published)]
        rest = replace(self, excluded=np.union1d(self.excluded, catalogue.keys(young)))
        pairs = zip(
            best_of(young, self._scores(young), n), rest._pruned_top(n, only_new), strict=True
        )
        both = Lists(*map(np.hstack, pairs))
        order = np.argsort(-both.scores, axis=1, kind="stable")[:, :n]
        return Lists(*(np.take_along_axis(column, order, 1) for column in both))

    def _pruned_top(self, n: int, only_new: bool) -> Lists:
        shape = len(self.user_ids), n
        best, places = np.empty(shape, np.float32), np.empty(shape, np.int32)
        best.fill(-np.inf)
        places.fill(-1)
        side, is_fallback = user_side(self.state, self.users), self.users.is_fallback
        if not np.count_nonzero(is_fallback):
            self._search(side, False, only_new, best, places)
        else:
            # Each user takes part in one of two searches, and sits out the other with a full heap.
            everyone_alike = side._replace(vectors=np.ones((len(best), 1), np.float32))
            best[is_fallback] = np.inf
            self._search(side, False, only_new, best, places)
            popular = np.where(is_fallback[:, None], -np.inf, np.full_like(best, np.inf))
            self._search(everyone_alike, True, only_new, popular, places)
            best[is_fallback] = popular[is_fallback]
        sort_heaps(best, places)
        return Lists(places, best, np.zeros(best.shape, np.uint8))

    def eligible_scores(self, only_new: bool = False) -> tuple[Rows, Floats]:
        """The places open to anyone, and each user's score for each: minus infinity if blocked."""
        places = open_places(self.state, self.now, self.candidates, self.excluded, only_new)
        return places, self._scores(places)

    def _scores(self, places: Rows) -> Floats:
        catalogue = self.state.catalogue
        served = catalogue.gather(places, lambda entries: entries.served)
        matrix = scores(self.state, self.users, served, self.now)
        column_of = np.full(len(catalogue), -1)
        column_of[catalogue.keys(places)] = np.arange(len(places))
        columns = column_of[self.blocked.indices]
        matrix[self.blocked.owners[columns >= 0], columns[columns >= 0]] = -np.inf
        return matrix

    def is_new(self, places: Rows) -> Mask:
        """Which of a list's places hold an item that the base model doesn't know."""
        known = self.state.catalogue.gather(places.ravel().clip(0), lambda entries: entries.known)
        return (known.reshape(places.shape) < 0) & (places >= 0)

    def _search(
        self, side: UserSide, by_popularity: bool, only_new: bool, best: Floats, places: Rows
    ) -> None:
        catalogue, blocked = self.state.catalogue, self.blocked.arrays[:2]
        for number in range(only_new, len(catalogue.segments)):
            segment, status = catalogue.segments[number], catalogue.status[number]
            if self.candidates is not None:
                layout = self.candidates.layout(segment, by_popularity)
            else:
                layout = segment.by_popularity if by_popularity else segment.layout
            entries, start = segment.entries, catalogue.starts[number]
            eligible = Eligibility(
                status,
                entries.expires,
                self.now,
                entries.known,
                only_new,
                start,
                self.excluded,
                *blocked,
            )
            layout.search(side, self.users.likes, eligible, best, places)


def open_places(
    state: State, now: float, candidates: Candidates | None, excluded: Rows, only_new: bool = False
) -> Rows:
    """The live items that pass the filters which are the same for every user."""
    catalogue = state.catalogue
    if candidates is None:
        places = catalogue.live_places(now)
    else:
        segments = zip(catalogue.segments, catalogue.starts, strict=False)
        places = np.concatenate([start + candidates.rows(segment) for segment, start in segments])
        places = places[catalogue.is_live(places, now)]
    if len(excluded) or only_new:
        keys = catalogue.keys(places)
        places = places[~np.isin(keys, excluded) & (keys >= only_new * len(state.known))]
    return places


def best_of(places: Rows, matrix: Floats, n: int) -> Lists:
    """The `n` best columns of each row, as lists of `places`."""
    kept = min(n, len(places))
    columns = np.tile(np.arange(kept), (len(matrix), 1))
    if 0 < kept < len(places):
        columns = np.sort(np.argpartition(matrix, -kept, axis=1)[:, -kept:], axis=1)
    order = np.argsort(-np.take_along_axis(matrix, columns, 1), axis=1, kind="stable")
    columns = np.take_along_axis(columns, order, 1)
    best = np.full((len(matrix), n), -np.inf, np.float32)
    chosen = np.full(best.shape, -1, np.int32)
    best[:, :kept], chosen[:, :kept] = np.take_along_axis(matrix, columns, 1), places[columns]
    return Lists(np.where(best > -np.inf, chosen, -1), best, np.zeros(best.shape, np.uint8))
