"""Lists in the ranker's order: shortlist eligible items, gather their signals and score them."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from indirect_rec.arrays import Floats, Places, Rows
from indirect_rec.caching import derived, lazy
from indirect_rec.catalogue.dates import publication_times
from indirect_rec.lists.eligibility import open_places
from indirect_rec.lists.numbered import NumberedCatalogue
from indirect_rec.lists.request import Lists, Request
from indirect_rec.numerics.ranking import top_n
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.ranker.contract import Shortlists, Visits, distinct
from indirect_rec.ranker.ranker import Ranker
from indirect_rec.ranker.shortlist import (
    BEST_BY_SCORE,
    BEST_NEW_BY_SCORE,
    open_favourites,
    shortlisted,
)
from indirect_rec.scoring.lookup import Item, ItemLookup
from indirect_rec.scoring.pairs import pair_scores

# Where no more items than this are eligible, all are ranked: a shortlist would be about as long.
ALL_RANKED = 256


@dataclass(eq=False, repr=False)
class RankedRequest(Request):
    ranker: Ranker
    user_numbers: Rows
    given: SparseRows | None  # the keys that each user likes in the call's own `history`

    def top(self, n: int, only_new: bool = False) -> Lists:
        n = min(n, len(self.catalogue))
        numbers = self._shortlists(n, only_new)
        if not numbers.size:
            return Lists.empty(len(numbers), n)
        items, slots = distinct(np.maximum(numbers, 0))
        places, is_open = self._numbered.find(items, self.now, self.where, self.excluded, only_new)
        scores = self._ranked(items, slots, places)
        scores[(numbers < 0) | ~is_open[slots]] = -np.inf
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
        return lists._replace(scores=np.where(is_filled, scores, -np.inf))

    def explained(self, item: Item, items: ItemLookup) -> tuple[float, dict[str, float]]:
        """One user's rank score for an item, and its parts. A record counts as added just now."""
        ranker, scoring = self.ranker, items.scoring(item, self.now)
        if item.records is None:
            numbers = self._numbered.numbers(np.array([item.place]))
        else:
            numbers, content = np.array([ranker.items.size], np.int32), items.content(item)
            published, donors = (
                publication_times(item.records, self.now),
                scoring.estimates.neighbours,
            )
            tracker = ranker.tracker.with_items(numbers, numbers >= 0, content, published, donors)
            ranker = replace(ranker, tracker=tracker)
        base = self.scorer.known.base
        standardised = self.users.standardised(base, self.scorer.scores(self.users, scoring))
        alone = Shortlists(numbers, np.zeros((1, 1), np.int32), standardised, numbers >= len(base))
        lifts = {name: lift.item() for name, lift in self._lifts(scoring.term_values).items()}
        score = ranker.scores(self.visits, alone).item() + sum(lifts.values())
        return score, ranker.parts(self.visits, alone) | lifts

    @lazy
    def visits(self) -> Visits:
        given = self.given and self._numbered.rows(self.given)
        now = np.full(len(self.user_numbers), self.now)
        return self.ranker.tracker.visits(self.user_numbers, given, now)

    def _lifts(self, term_values: Floats) -> dict[str, Floats]:
        """What the terms add, as users by items. One that shares a signal's name is left to it."""
        signals = [signal.name for signal in self.ranker.tracker.signals]
        shape = len(self.users), len(term_values)
        return {
            term.name: np.broadcast_to(term.lifts(values, self.users, self.now), shape)
            for term, values in zip(self.scorer.terms, term_values.T, strict=True)
            if term.name not in signals
        }

    @lazy
    def _numbered(self) -> NumberedCatalogue:
        return derived(self.catalogue, NumberedCatalogue.of, self.ranker.items)

    def _shortlists(self, n: int, only_new: bool) -> Rows:
        numbered, tracker = self._numbered, self.ranker.tracker
        blocked, among = numbered.rows(self.blocked), None
        if self.where is not None or only_new or len(self.catalogue) <= ALL_RANKED:
            places = open_places(self.catalogue, self.now, self.where, self.excluded, only_new)
            among = numbered.numbers(places)
            if len(among) <= ALL_RANKED:
                return shortlisted(among, [np.zeros((len(blocked), 0), np.int32)], blocked)
        common = open_favourites(
            tracker.favourites(among),
            lambda items: numbered.find(items, self.now, self.where, self.excluded, only_new)[1],
        )
        # The best by score fill the list, however few items the other sources find.
        by_score = [super().top(max(n, BEST_BY_SCORE), only_new)]
        if not only_new and len(self.catalogue.segments) > 1:
            by_score.append(super().top(BEST_NEW_BY_SCORE, only_new=True))
        own = [numbered.numbers(lists.places) for lists in by_score]
        return shortlisted(common, own + tracker.suggestions(self.visits), blocked)

    def _ranked(self, items: Rows, slots: Rows, places: Places) -> Floats:
        """Users by columns: the rank score of `items[slots]`, whose entries are at `places`."""
        base, places = self.scorer.known.base, np.maximum(places, 0)
        scores = pair_scores(self.scorer, self.users, self.catalogue, places, slots)
        shortlists = Shortlists(
            items, slots, self.users.standardised(base, scores), items >= len(base)
        )
        scores = self.ranker.scores(self.visits, shortlists)
        if self.scorer.terms:
            values = self.catalogue.gather(places, lambda entries: entries.scoring.term_values)
            for lift in self._lifts(values).values():
                scores += np.take_along_axis(lift, slots, 1)
        return scores
