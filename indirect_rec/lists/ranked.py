"""Lists in the ranker's order: shortlist eligible items, gather their signals and score them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Places, Rows
from indirect_rec.caching import derived, lazy
from indirect_rec.catalogue.dates import publication_times
from indirect_rec.lists.common import Common, Offer
from indirect_rec.lists.numbered import NumberedCatalogue
from indirect_rec.lists.ranking_loop import rank_visits
from indirect_rec.lists.request import Lists, Request
from indirect_rec.numerics.ranking import top_n
from indirect_rec.numerics.scratch import zero_floats, zero_integers
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.contract import Shortlists, Visits, distinct
from indirect_rec.ranker.ranker import Ranker
from indirect_rec.ranker.shortlist import (
    BEST_BY_SCORE,
    BEST_NEW_BY_SCORE,
    shortlisted,
)
from indirect_rec.scoring.lookup import Item, ItemLookup
from indirect_rec.scoring.pairs import pair_scores

_NO_ROWS = SparseRows.empty(0)


@dataclass(eq=False, repr=False)
class RankedRequest(Request):
    ranker: Ranker
    user_numbers: Rows
    given: SparseRows | None  # the keys that each user likes in the call's own `history`

    def best(self, n: int, only_new: bool = False) -> Lists:
        ranker, catalogue, now, users = self.ranker, self.catalogue, self.now, self.users
        numbered, n = self._numbered, min(n, len(catalogue))
        offer = Offer(catalogue, numbered, now, self.where, only_new)
        common, base = offer.common(ranker.tracker, self.excluded), self.scorer.known.base
        by_score = (
            np.zeros((len(users), 0), np.int32)
            if common.is_complete
            else self._by_score(n, only_new)
        )
        if not (signals := ranker.tracker.compiled) or self.scorer.terms or not base.factors:
            return self._step_by_step(n, only_new, common, by_score)
        shape, given = (len(by_score), n), _NO_ROWS if self.given is None else self.given
        places, scores = np.empty(shape, np.int32), np.empty(shape, np.float32)
        rank_visits(
            ranker, numbered, self._restrictions(), now, only_new, *common, by_score,
            self.user_numbers, given.indptr, given.indices, self.blocked.indptr,
            self.blocked.indices, *self.side[:3], *users.preferences.arrays, base.typical_item,
            users.std, users.is_fallback, zero_integers(numbered.size),
            zero_floats(signals.n_cells), places, scores,
        )  # fmt: skip
        return Lists(places, scores, np.zeros(shape, np.uint8))

    def _step_by_step(self, n: int, only_new: bool, common: Common, by_score: Places) -> Lists:
        numbered, own = self._numbered, [self._numbered.numbers(by_score)]
        if not common.is_complete:
            own += self.ranker.tracker.suggestions(self.visits)
        numbers = shortlisted(common.numbers, own, numbered.rows(self.blocked), numbered.size)
        if not numbers.size:
            return Lists.empty(len(numbers), n)
        items, slots = distinct(np.maximum(numbers, 0))
        places = numbered.open_places(items, self._restrictions(), self.now, only_new)
        scores = self._ranked(items, slots, places)
        scores[(numbers < 0) | (places[slots] < 0)] = -np.inf
        columns, scores = top_n(scores, n)
        chosen = places[slots[np.arange(len(slots))[:, None], columns]]
        return Lists(np.where(columns < 0, -1, chosen), scores, np.zeros(scores.shape, np.uint8))

    def rescored(self, lists: Lists) -> Lists:
        is_filled = lists.places >= 0
        if not is_filled.any():
            return lists
        places = np.where(is_filled, lists.places, lists.places.max())
        items, slots = distinct(self._numbered.numbers(places))
        own_places = np.empty(len(items), np.int32)
        own_places[slots] = places
        scores = self._ranked(items, slots, own_places)
        return super().rescored(lists._replace(scores=np.where(is_filled, scores, -np.inf)))

    @property
    def unit(self) -> Floats:
        return np.ones(len(self.users), np.float32)

    def _rows(self, rows: Rows) -> dict[str, Any]:
        given = self.given and self.given.take(rows)
        return super()._rows(rows) | {"user_numbers": self.user_numbers[rows], "given": given}

    def explained(self, item: Item, items: ItemLookup) -> tuple[float, dict[str, float]]:
        """One user's rank score for an item, and its parts. A record counts as added just now."""
        ranker, scoring = self.ranker, items.scoring(item, self.now)
        if item.records is None:
            numbers = self._numbered.numbers(np.array([item.place]))
        else:
            numbers, content = np.array([ranker.items.size], np.int32), items.content(item)
            published = ranker.in_log_time(publication_times(item.records, self.now), self.now)
            donors = scoring.estimates.neighbours
            tracker = ranker.tracker.with_items(numbers, numbers >= 0, content, published, donors)
            ranker = replace(ranker, tracker=tracker)
        base = self.scorer.known.base
        standardised = self.users.standardised(base, self.scorer.scores(self.users, scoring))
        alone = Shortlists(numbers, np.zeros((1, 1), np.int32), standardised, len(base))
        lifts = {name: lift.item() for name, lift in self._lifts(scoring.term_values).items()}
        score = ranker.scores(self.visits, alone).item() + sum(lifts.values())
        return score, ranker.parts(self.visits, alone) | lifts

    @lazy
    def visits(self) -> Visits:
        given = self.given and self._numbered.rows(self.given)
        ranker, now = self.ranker, np.array([self.now + self.ranker.ahead], float)
        return ranker.tracker.visits(self.user_numbers, given, now, ranker.items.size)

    def _lifts(self, term_values: Floats) -> dict[str, Floats]:
        """What the terms add, as users by items. One that shares a signal's name is left to it."""
        signals = [signal.name for signal in self.ranker.tracker.signals]
        shape = len(self.users), len(term_values)
        return {
            term.name: np.broadcast_to(term.lifts(values, self.users, self.now), shape)
            for term, values in zip(self.scorer.terms, term_values.T, strict=True)
            if term.name not in signals
        }

    @property
    def _numbered(self) -> NumberedCatalogue:
        return derived(self.catalogue, NumberedCatalogue.of, self.ranker.items)

    def _by_score(self, n: int, only_new: bool) -> Places:
        """The best by score fill the list, however few items the other sources find."""
        n, n_new = max(n, BEST_BY_SCORE), BEST_NEW_BY_SCORE * (len(self.catalogue.segments) > 1)
        if only_new:
            n, n_new = 0, n
        if self.scorer.known.base.factors and not self.scorer.terms:
            return self._searched(n, n_new)[0]
        best, wanted = super().best, ((n, False), (n_new, True))
        return np.hstack([best(count, is_new).places for count, is_new in wanted if count])

    def _ranked(self, items: Rows, slots: Rows, places: Places) -> Floats:
        """Users by columns: the rank score of `items[slots]`, whose entries are at `places`."""
        base = self.scorer.known.base
        scores = pair_scores(self.scorer, self.users, self.side, self.catalogue, places, slots)
        shortlists = Shortlists(items, slots, self.users.standardised(base, scores), len(base))
        scores = self.ranker.scores(self.visits, shortlists)
        if self.scorer.terms:
            values = self.catalogue.gather(
                places.clip(0), lambda entries: entries.scoring.term_values
            )
            for lift in self._lifts(values).values():
                scores += np.take_along_axis(lift, slots, 1)
        return scores
