"""The items whose content is most like a given item's."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Rows
from indirect_rec.catalogue.entries import CONTENT, FALLBACK
from indirect_rec.ranking.candidates import Candidates
from indirect_rec.ranking.request import best_of, open_places
from indirect_rec.ranking.results import Recommendations
from indirect_rec.serving.lookup import Item
from indirect_rec.serving.state import State


def similar_items(
    state: State, item: Item, n: int, candidates: Candidates | None, excluded: Rows, now: float
) -> Recommendations:
    """Rank by cosine; or by popularity, as a fallback, when the item is like no other."""
    catalogue = state.catalogue
    places = open_places(state, now, candidates, excluded)
    places = places[places != item.place]
    indexes = [state.known.index.exact, *(segment.index for segment in catalogue.segments[1:])]
    scores = np.concatenate([index.cosines(item.features)[0] for index in indexes])
    if (
        scores[: max(item.place, 0)].any()
        or scores[item.place + 1 :].any()
        or item.features.dense.any()
    ):
        source = CONTENT
        places = places[np.concatenate([index.items.has_content for index in indexes])[places]]
    else:
        source = FALLBACK
        scores = np.concatenate(
            [segment.entries.served.popularity for segment in catalogue.segments]
        )
    best = best_of(places, scores[None, places], min(n, len(places)))
    ids = catalogue.labels(best.places[0])[0]
    return Recommendations.of(ids, best.scores[0], np.full(len(ids), source), best.reasons[0])
