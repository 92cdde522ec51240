"""Lists in the ranker's order: shortlist eligible items, gather their signals and score them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any
from weakref import ref

import numpy as np

from indirect_rec.arrays import Floats, Mask, Places, Rows
from indirect_rec.caching import derived, lazy
from indirect_rec.catalogue.dates import publication_times
from indirect_rec.lists.eligibility import NO_KEYS, open_places
from indirect_rec.lists.filters import Filter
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
from indirect_rec.ranker.tracker import Tracker
from indirect_rec.scoring.lookup import Item, ItemLookup
from indirect_rec.scoring.pairs import pair_scores

# Where no more items than this are eligible, all are ranked: a shortlist would be about as long.
ALL_RANKED = 256
# A shortlist takes up to a quarter of a signal's favourites, so a narrower filter leaves too few.
WIDE_SHARE = 0.3


@dataclass(eq=False, repr=False)
class _Among:
    """The live items that pass a filter, and the signals' favourites among them."""

    numbers: Rows
    _latest: tuple[ref[Tracker], list[tuple[Rows, int]]] | None = None

    def favourites(self, tracker: Tracker) -> list[tuple[Rows, int]]:
        if (latest := self._latest) is None or latest[0]() is not tracker:
            latest = self._latest = ref(tracker), tracker.favourites(self.numbers)
        return latest[1]


@dataclass(eq=False, repr=False)
class RankedRequest(Request):
    ranker: Ranker
    user_numbers: Rows
    given: SparseRows | None  # the keys that each user likes in the call's own `history`

    def best(self, n: int, only_new: bool = False) -> Lists:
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
        alone = Shortlists(numbers, np.zeros((1, 1), np.int32), standardised, numbers >= len(base))
        lifts = {name: lift.item() for name, lift in self._lifts(scoring.term_values).items()}
        score = ranker.scores(self.visits, alone).item() + sum(lifts.values())
        return score, ranker.parts(self.visits, alone) | lifts

    @lazy
    def visits(self) -> Visits:
        given = self.given and self._numbered.rows(self.given)
        now = np.full(len(self.user_numbers), self.now + self.ranker.ahead)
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
        blocked, common = numbered.rows(self.blocked), None

        def is_open(items: Rows) -> Mask:
            return numbered.find(items, self.now, self.where, self.excluded, only_new)[1]

        if self.where is None and not only_new and len(self.catalogue) > ALL_RANKED:
            common = open_favourites(tracker.favourites(None), is_open)
        elif not only_new and self.where is not None and self._is_wide(self.where):
            favourites = tracker.favourites(None)
            common = open_favourites(favourites, is_open)
            if len(common) < sum(min(len(items), wanted) for items, wanted in favourites):
                common = None
        if common is None:
            among = self._among(only_new)
            if len(among.numbers) - len(self.excluded) <= ALL_RANKED:
                numbers = (
                    among.numbers[is_open(among.numbers)] if len(self.excluded) else among.numbers
                )
                if len(numbers) <= ALL_RANKED:
                    return shortlisted(numbers, [np.zeros((len(blocked), 0), np.int32)], blocked)
            common = open_favourites(among.favourites(tracker), is_open)
        # The best by score fill the list, however few items the other sources find.
        by_score = [super().best(max(n, BEST_BY_SCORE), only_new)]
        if not only_new and len(self.catalogue.segments) > 1:
            by_score.append(super().best(BEST_NEW_BY_SCORE, only_new=True))
        own = [numbered.numbers(lists.places) for lists in by_score]
        return shortlisted(common, own + tracker.suggestions(self.visits), blocked)

    def _is_wide(self, where: Filter) -> bool:
        """Whether enough of everyone's favourites may pass the filter to spare seeking its own."""
        return where.count(self.catalogue) > max(ALL_RANKED, WIDE_SHARE * len(self.catalogue))

    def _among(self, only_new: bool) -> _Among:
        """A filter keeps this until the catalogue changes, or one of its items expires."""
        catalogue, where = self.catalogue, self.where
        memo = {} if where is None else where.select(catalogue.segments[0]).memo
        name = "among the new" if only_new else "among all"
        moment = ref(catalogue), [segment.n_expired(self.now) for segment in catalogue.segments]
        if (kept := memo.get(name)) is None or kept[0] != moment:
            places = open_places(catalogue, self.now, where, NO_KEYS, only_new)
            kept = memo[name] = moment, _Among(self._numbered.numbers(places))
        return kept[1]

    def _ranked(self, items: Rows, slots: Rows, places: Places) -> Floats:
        """Users by columns: the rank score of `items[slots]`, whose entries are at `places`."""
        base, places = self.scorer.known.base, np.maximum(places, 0)
        scores = pair_scores(self.scorer, self.users, self.side, self.catalogue, places, slots)
        shortlists = Shortlists(
            items, slots, self.users.standardised(base, scores), items >= len(base)
        )
        scores = self.ranker.scores(self.visits, shortlists)
        if self.scorer.terms:
            values = self.catalogue.gather(places, lambda entries: entries.scoring.term_values)
            for lift in self._lifts(values).values():
                scores += np.take_along_axis(lift, slots, 1)
        return scores
