"""The part of a shortlist that is the same for everyone, which is found once and kept."""

from __future__ import annotations

from typing import Any, NamedTuple
from weakref import ref

from indirect_rec.arrays import Keys, Mask, Rows
from indirect_rec.caching import derived
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.lists.eligibility import NO_KEYS, open_places, restrictions
from indirect_rec.lists.filters import Filter
from indirect_rec.lists.numbered import NumberedCatalogue
from indirect_rec.ranker.shortlist import open_favourites
from indirect_rec.ranker.tracker import Tracker

# Where no more items than this are eligible, all are ranked: a shortlist would be about as long.
ALL_RANKED = 256
# A shortlist takes up to a quarter of a signal's favourites, so a narrower filter leaves too few.
WIDE_SHARE = 0.3


class Common(NamedTuple):
    numbers: Rows
    is_complete: bool  # no other item is eligible


class Offer(NamedTuple):
    """What decides the common items, besides the signals."""

    catalogue: Catalogue
    numbered: NumberedCatalogue
    now: float
    where: Filter | None
    only_new: bool

    def common(self, tracker: Tracker, excluded: Keys) -> Common:
        if len(excluded):
            return self._find(tracker, excluded)
        return self._kept("common", tracker, lambda: self._find(tracker, NO_KEYS))

    def _find(self, tracker: Tracker, excluded: Keys) -> Common:
        catalogue, numbered, now, where, only_new = self
        rules = restrictions(catalogue, where, excluded)

        def is_open(items: Rows) -> Mask:
            return numbered.open_places(items, rules, now, only_new) >= 0

        n_passing = len(catalogue) if where is None else where.count(catalogue)
        # Enough of everyone's favourites may pass a wide filter to spare seeking its own.
        if not only_new and n_passing > max(ALL_RANKED, WIDE_SHARE * len(catalogue)):
            favourites = tracker.favourites(None)
            numbers = open_favourites(favourites, is_open)
            if where is None or len(numbers) >= sum(min(len(items), n) for items, n in favourites):
                return Common(numbers, False)
        among = self._kept(
            "eligible",
            catalogue,
            lambda: numbered.numbers(open_places(catalogue, now, where, NO_KEYS, only_new)),
        )
        if len(among) - len(excluded) <= ALL_RANKED:
            numbers = among[is_open(among)] if len(excluded) else among
            if len(numbers) <= ALL_RANKED:
                return Common(numbers, True)
        favourites = self._kept("favourites", tracker, lambda: tracker.favourites(among))
        return Common(open_favourites(favourites, is_open), False)

    def _kept(self, name: str, source: Any, find: Any) -> Any:
        """Keep a value until its source or the catalogue changes, or an item expires."""
        catalogue, _, now, where, only_new = self
        memo = (
            derived(catalogue, _memo) if where is None else where.select(catalogue.segments[0]).memo
        )
        if kept := memo.get((name, only_new)):
            held_source, held_catalogue, since, until, value = kept
            if held_source() is source and held_catalogue() is catalogue and since <= now < until:
                return value
        until, value = min(segment.next_expiry(now) for segment in catalogue.segments), find()
        memo[name, only_new] = ref(source), ref(catalogue), now, until, value
        return value


def _memo(_: Catalogue) -> dict[Any, Any]:
    return {}
