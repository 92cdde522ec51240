"""The items that are most related to a given item, under the rules of any list."""

from __future__ import annotations

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Places
from indirect_rec.catalogue.entries import FALLBACK, SOURCES
from indirect_rec.errors import OptionError
from indirect_rec.lists.eligibility import check_seen_is_known, excluded_keys, open_places
from indirect_rec.lists.policies.max_showings import MaxShowings
from indirect_rec.lists.query import ListQuery
from indirect_rec.lists.relatedness import most_related, relatedness
from indirect_rec.lists.request import Lists, Request, best_of
from indirect_rec.lists.results import Recommendations
from indirect_rec.scoring.lookup import Item
from indirect_rec.users.directory import Users

# What a boost of 1 adds: about the gap between the first and the tenth of a list.
BOOST_UNIT = 0.1


@dataclass(eq=False, repr=False)
class _RelatedRequest(Request):
    related: Floats  # by place
    source: int

    def best(self, n: int, only_new: bool = False) -> Lists:
        return best_of(*self.eligible_scores(only_new), min(n, len(self.catalogue)))

    @property
    def unit(self) -> Floats:
        is_popularity = self.source == FALLBACK
        return np.array([(self.scorer.known.fallback_std or 1) if is_popularity else BOOST_UNIT])

    def _unblocked_scores(self, places: Places) -> Floats:
        return self.related[None, places]


def similar_items(
    query: ListQuery, item: Item, viewer: Users | None, exclude: Any, by_behaviour: bool
) -> Recommendations:
    """Rank by relatedness; or by popularity, as a fallback, when the item is like no other."""
    directory, catalogue = query.directory, query.directory.items.catalogue
    excluded = excluded_keys(directory.items, exclude)
    is_plain = viewer is None and not query.policies
    if is_plain and query.where is None and query.n:
        ids, scores, source = most_related(query, item, by_behaviour, excluded)
        if source != FALLBACK:
            return Recommendations(ids, scores, [SOURCES[source]] * len(ids), ["rank"] * len(ids))
    scores, source = relatedness(query, item, by_behaviour)
    if is_plain:
        places = open_places(catalogue, query.now, query.where, excluded)
        best = best_of(places, scores[None, places], min(query.n, len(places)))
    else:
        if viewer is None and any(isinstance(each, MaxShowings) for each in query.policies):
            raise OptionError("max_showings counts one user's showings. Say whose, with user=.")
        if viewer is None or not len(viewer.ids):
            viewer = directory.one(None, None, "error")
        if query.exclude_seen:
            check_seen_is_known(directory, viewer)
        plain = replace(query, ranker=None).request(viewer, excluded, None)
        shared = {field.name: getattr(plain, field.name) for field in fields(plain)}
        best = query.served(_RelatedRequest(**shared, related=scores, source=source))
    is_filled = best.places >= 0
    listed = catalogue.labels(best.places[is_filled])[0]
    sources = np.full(len(listed), source)
    return Recommendations.of(listed, best.scores[is_filled], sources, best.reasons[is_filled])
