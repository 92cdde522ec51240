"""How related every item is to one item: by content, by the model's vectors and by events."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Mask, Places, Rows
from indirect_rec.caching import derived
from indirect_rec.catalogue.entries import CONTENT, EVENTS, FALLBACK, Segment
from indirect_rec.lists.numbered import NumberedCatalogue
from indirect_rec.lists.query import ListQuery
from indirect_rec.ranker.related import partners, trending
from indirect_rec.scoring.lookup import Item

# Chosen on a news log and a shop's, and confirmed on two others. Content and vectors do best in the
# shop, and what comes next on the news site; halving or doubling a weight changes little.
WEIGHTS = {"content": 0.2, "vectors": 0.2, "together": 0.2, "next": 0.4}


def relatedness(query: ListQuery, item: Item, by_behaviour: bool) -> tuple[Floats, int]:
    """A score for each place, minus infinity where there is none, and the source of them all."""
    catalogue, known = query.directory.items.catalogue, query.scorer.known
    # Nothing in an archive can be listed, so its content isn't compared.
    indexes = [
        known.index.exact,
        *(None if s.is_archive else s.index for s in catalogue.segments[1:]),
    ]
    scores = np.concatenate(
        [
            np.zeros(len(segment), np.float32) if index is None else index.cosines(item.features)[0]
            for segment, index in zip(catalogue.segments, indexes, strict=True)
        ]
    )
    source, own = CONTENT, slice(item.place, item.place + 1) if item.place >= 0 else slice(0)
    if by_behaviour:
        scores, source = _with_behaviour(scores, query, item)
    scores[own] = 0
    if scores.any() or item.features.dense.any():
        has_content = [segment.entries.features.has_content for segment in catalogue.segments]
        scores[~np.concatenate(has_content) & (scores == 0)] = -np.inf
    else:
        popularity = [segment.entries.scoring.popularity for segment in catalogue.segments]
        scores, source = np.concatenate(popularity, dtype=np.float32), FALLBACK
    scores[own] = -np.inf
    return scores, source


def _with_behaviour(cosines: Floats, query: ListQuery, item: Item) -> tuple[Floats, int]:
    items, ranker = query.directory.items, query.ranker
    catalogue, factors = items.catalogue, query.scorer.known.base.factors
    if not (factors or ranker):
        return cosines, CONTENT
    scores, source = np.float32(WEIGHTS["content"]) * cosines, CONTENT
    if factors and (scoring := items.scoring(item, query.now)).sources[0] != FALLBACK:
        # A new item's vector is its estimate, so its donors' behaviour counts until it has its own.
        vector = scoring.estimates.vectors[0, : factors.items.shape[1]]
        vector = vector * np.float32(WEIGHTS["vectors"] / max(float(np.linalg.norm(vector)), 1e-30))
        products = [_cosines(segment, vector) for segment in catalogue.segments]
        scores += np.maximum(np.concatenate(products), 0)
        source = CONTENT if scoring.sources[0] == CONTENT else EVENTS
    if ranker is None:
        return scores, source
    numbered = derived(catalogue, NumberedCatalogue.of, ranker.items)

    def live(numbers: Rows) -> tuple[Places, Mask]:
        return numbered.find(numbers, query.now, None, numbers[:0], False)

    if item.place >= 0:
        number = numbered.numbers(np.array([item.place])).item()
        for name, (numbers, strengths) in partners(ranker.tracker, number).items():
            places, is_live = live(numbers)
            scores[places[is_live]] += WEIGHTS[name] * strengths[is_live]
            source = EVENTS if is_live.any() else source
        scores[item.place] = 0
    if trend := trending(ranker.tracker):
        # A hit gains by how related it is, or the same few would end up beside every item.
        places, is_live = live(trend.numbers)
        places, best = places[is_live], scores[catalogue.live_places(query.now)].max(initial=0)
        scores[places] += trend.values[is_live] * np.sqrt(best * np.maximum(scores[places], 0))
    return scores, source


def _cosines(segment: Segment, direction: Floats) -> Floats:
    if segment.is_archive:
        return np.zeros(len(segment), np.float32)
    vectors = segment.entries.scoring.estimates.vectors[:, : len(direction)]
    return (vectors @ direction) * derived(segment, _inverse_lengths, len(direction))


def _inverse_lengths(segment: Segment, width: int) -> Floats:
    """Zero for an item like no other, whose vector is only the average one."""
    scoring = segment.entries.scoring
    vectors = scoring.estimates.vectors[:, :width]
    lengths = np.sqrt(np.vecdot(vectors, vectors))
    return (scoring.sources != FALLBACK) / np.maximum(lengths, np.float32(1e-30))
