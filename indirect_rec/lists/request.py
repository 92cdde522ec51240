"""One batch of users with its filters, and the best eligible items for each."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Keys, Mask, Places, Rows
from indirect_rec.caching import lazy
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.mips import Indexes
from indirect_rec.catalogue.restrictions import Restrictions
from indirect_rec.catalogue.search import search
from indirect_rec.data.table import as_objects
from indirect_rec.lists.eligibility import open_places, restrictions
from indirect_rec.lists.filters import Filter
from indirect_rec.model.estimates import UserSide
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.ranking import top_n
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.users.directory import UserDirectory

REASONS = ("rank", "quota", "explore")
RANK, QUOTA, EXPLORE = range(len(REASONS))


class Lists(NamedTuple):
    """Users by slots. A short list ends in places of -1, with scores of minus infinity."""

    places: Rows  # in the catalogue
    scores: Floats
    reasons: Rows

    @classmethod
    def empty(cls, n_users: int, n: int) -> Lists:
        return best_of(np.zeros(0, np.int32), np.zeros((n_users, 0), np.float32), n)

    def first(self, n: int) -> Lists:
        return Lists(self.places[:, :n], self.scores[:, :n], self.reasons[:, :n])

    def take(self, slots: Rows) -> Lists:
        """Each user's entries in the order of that user's row of `slots`."""
        return Lists(*(np.take_along_axis(column, slots, 1) for column in self))

    def where(self, is_kept: Mask) -> Lists:
        """The entries that are kept, moved up."""
        is_kept = is_kept & (self.places >= 0)
        places, scores = np.where(is_kept, self.places, -1), np.where(is_kept, self.scores, -np.inf)
        return Lists(places, scores, self.reasons).take(np.argsort(~is_kept, axis=1, kind="stable"))

    def beside(self, other: Lists) -> Lists:
        return Lists(*map(np.hstack, zip(self, other, strict=True)))

    def in_order(self) -> Lists:
        return self.take(np.argsort(-self.scores, axis=1, kind="stable"))


class Lift(Protocol):
    """A policy that changes the scores themselves, so that every other policy ranks by it."""

    def top(self, request: Request, n: int, only_new: bool) -> Lists: ...

    def lifted(self, request: Request, lists: Lists) -> Lists: ...


class Tally(Protocol):
    """What one list holds so far, against a cap."""

    def admits(self, place: int) -> bool:
        """Count the item in, if it fits."""

    def admitted(self, places: list[int], n: int) -> list[int]:
        """Which of these it counts in, until it holds `n`."""


class Cap(Protocol):
    """A policy that limits which items may be listed together, and that the others keep to."""

    def tally(self, catalogue: Catalogue) -> Tally: ...

    def filled(
        self,
        request: Request,
        lists: Lists,
        n: int,
        has_priority: Mask | None = None,
        only_new: bool = False,
    ) -> Lists:
        """The first `n` entries that fit, with the next best items in place of those that don't."""


@dataclass(eq=False, repr=False)
class Request:
    n: int
    now: float
    seed: int
    catalogue: Catalogue
    scorer: Scorer
    directory: UserDirectory
    users: UserBatch
    user_ids: NDArray[Any]
    where: Filter | None
    excluded: Keys  # ascending, for everyone
    blocked: SparseRows  # keys, ascending, for each user
    _: KW_ONLY
    lift: Lift | None = None
    cap: Cap | None = None

    def but(self, **changes: Any) -> Self:
        """The same users with other rules. Unlike `replace`, it keeps what has been worked out."""
        changed = object.__new__(type(self))
        vars(changed).update(vars(self), **changes)
        return changed

    def alone(self, member: int) -> Self:
        """The request of one of the users."""
        return self if len(self.users) == 1 else replace(self, **self._rows(np.array([member])))

    def _rows(self, rows: Rows) -> dict[str, Any]:
        users, blocked = self.users.take(rows), self.blocked.take(rows)
        return {"users": users, "user_ids": self.user_ids[rows], "blocked": blocked}

    @property
    def unit(self) -> Floats:
        """What a lift of 1 adds to each user's scores."""
        stds = np.where(self.users.is_fallback, self.scorer.known.fallback_std, self.users.std)
        return np.where(stds > 0, stds, 1)

    @lazy
    def side(self) -> UserSide:
        return self.scorer.user_side(self.users)

    def top(self, n: int, only_new: bool = False) -> Lists:
        """Each user's `n` best eligible items."""
        return self.lift.top(self, n, only_new) if self.lift else self.best(n, only_new)

    def best(self, n: int, only_new: bool = False) -> Lists:
        """The same, without the lift."""
        n = min(n, len(self.catalogue))
        if not (n and self.scorer.known.base.factors):
            return best_of(*self.eligible_scores(only_new), n)
        if not self.scorer.terms:
            return self._pruned_top(n, only_new)
        # The search knows no terms: items that have one are scored apart, and the lists merged.
        places = open_places(self.catalogue, self.now, self.where, self.excluded, only_new)
        values = self.catalogue.gather(places, lambda entries: entries.scoring.term_values)
        lifted = places[self.scorer.has_active_term(values, self.now)]
        excluded = np.union1d(self.excluded, self.catalogue.keys(lifted)).astype(np.int32)
        rest = replace(self, excluded=excluded)
        both = best_of(lifted, self._scores(lifted), n).beside(rest._pruned_top(n, only_new))
        return both.in_order().first(n)

    def rescored(self, lists: Lists) -> Lists:
        """Give entries that came from `eligible_scores` the scores that `top` would give them."""
        return self.lift.lifted(self, lists) if self.lift else lists

    def column(self, name: str, places: Places) -> NDArray[Any]:
        """A stored field of the items at these places, in the same shape; None where missing."""
        cells = self.catalogue.gather(places.ravel().clip(0), lambda e: e.records.only(name))
        return np.where(
            places >= 0, as_objects(cells.column(name)).reshape(places.shape), np.array(None)
        )

    def _pruned_top(self, n: int, only_new: bool) -> Lists:
        places, scores = self._searched(0, n) if only_new else self._searched(n, 0)
        return Lists(places, scores, np.zeros(scores.shape, np.uint8))

    def _searched(self, n: int, n_new: int) -> tuple[Places, Floats]:
        """The best `n` items by the score without terms, followed by the best `n_new` new ones."""
        is_fallback = self.users.is_fallback
        if not np.count_nonzero(is_fallback):
            return self._search(False, self.side, is_fallback, n, n_new)
        everyone_alike = self.side._replace(vectors=np.ones((len(is_fallback), 1), np.float32))
        places, scores = self._search(True, everyone_alike, ~is_fallback, n, n_new)
        if not is_fallback.all():
            own_places, own_scores = self._search(False, self.side, is_fallback, n, n_new)
            places, scores = np.maximum(places, own_places), np.maximum(scores, own_scores)
        return places, scores

    def eligible_scores(self, only_new: bool = False) -> tuple[Places, Floats]:
        """The places open to anyone, and each user's score for each: minus infinity if blocked."""
        places = open_places(self.catalogue, self.now, self.where, self.excluded, only_new)
        return places, self._scores(places)

    def _unblocked_scores(self, places: Places) -> Floats:
        scoring = self.catalogue.gather(places, lambda entries: entries.scoring)
        return self.scorer.scores(self.users, scoring, self.now)

    def _scores(self, places: Places) -> Floats:
        catalogue, matrix = self.catalogue, self._unblocked_scores(places)
        column_of = np.full(len(catalogue), -1)
        column_of[catalogue.keys(places)] = np.arange(len(places))
        columns = column_of[self.blocked.indices]
        matrix[self.blocked.owners[columns >= 0], columns[columns >= 0]] = -np.inf
        return matrix

    def is_new(self, places: Places) -> Mask:
        """Which of a list's places hold an item that the base model doesn't know."""
        known = self.catalogue.gather(places.ravel().clip(0), lambda entries: entries.known)
        return (known.reshape(places.shape) < 0) & (places >= 0)

    def _search(
        self, by_popularity: bool, side: UserSide, sits_out: Mask, n: int, n_new: int
    ) -> tuple[Places, Floats]:
        catalogue, where, liked = self.catalogue, self.where, self.users.preferences
        if where is None:
            indexes = catalogue.by_popularity if by_popularity else catalogue.indexes
        else:
            each = (where.select(s).index(s, by_popularity) for s in catalogue.segments)
            indexes = Indexes(tuple(each))
        rules, blocked = self._restrictions(), self.blocked
        return search(catalogue, indexes, rules, self.now, side, liked, blocked, sits_out, n, n_new)

    def _restrictions(self) -> Restrictions:
        return restrictions(self.catalogue, self.where, self.excluded)


def best_of(places: Places, matrix: Floats, n: int) -> Lists:
    """The `n` best columns of each row, as lists of `places`."""
    columns, scores = top_n(matrix, n)
    chosen = np.append(places, -1).astype(np.int32)[columns]
    return Lists(chosen, scores, np.zeros(scores.shape, np.uint8))
