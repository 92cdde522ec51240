"""The items whose content is most like a given item's."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Keys
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import CONTENT, FALLBACK
from indirect_rec.index.exact import ExactIndex
from indirect_rec.lists.eligibility import open_places
from indirect_rec.lists.filters import Filter
from indirect_rec.lists.request import best_of
from indirect_rec.lists.results import Recommendations
from indirect_rec.scoring.lookup import Item


def similar_items(
    catalogue: Catalogue,
    known_index: ExactIndex,
    item: Item,
    n: int,
    where: Filter | None,
    excluded: Keys,
    now: float,
) -> Recommendations:
    """Rank by cosine; or by popularity, as a fallback, when the item is like no other."""
    places = open_places(catalogue, now, where, excluded)
    places = places[places != item.place]
    # Nothing in an archive can be listed, so its content isn't compared.
    indexes = [known_index, *(None if s.is_archive else s.index for s in catalogue.segments[1:])]
    scores = np.concatenate(
        [
            np.zeros(len(segment), np.float32) if index is None else index.cosines(item.features)[0]
            for segment, index in zip(catalogue.segments, indexes, strict=True)
        ]
    )
    if (
        scores[: max(item.place, 0)].any()
        or scores[item.place + 1 :].any()
        or item.features.dense.any()
    ):
        source = CONTENT
        has_content = [segment.entries.features.has_content for segment in catalogue.segments]
        places = places[np.concatenate(has_content)[places]]
    else:
        source = FALLBACK
        scores = np.concatenate(
            [segment.entries.scoring.popularity for segment in catalogue.segments]
        )
    best = best_of(places, scores[None, places], min(n, len(places)))
    ids = catalogue.labels(best.places[0])[0]
    return Recommendations.of(ids, best.scores[0], np.full(len(ids), source), best.reasons[0])
