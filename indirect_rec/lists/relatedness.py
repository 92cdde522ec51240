"""How related every item is to one item: by content, by the model's vectors and by events."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Places
from indirect_rec.caching import derived
from indirect_rec.catalogue.entries import CONTENT, EVENTS, FALLBACK, Segment
from indirect_rec.lists.eligibility import NO_KEYS
from indirect_rec.lists.numbered import NumberedCatalogue
from indirect_rec.lists.query import ListQuery
from indirect_rec.lists.shared_users import chosen_with
from indirect_rec.ranker.related import Strengths, partners, trending
from indirect_rec.scoring.lookup import Item

# Chosen on a news site's log and a shop's, and confirmed on two others. The shop needs all four,
# and the news site gains most from what is read next.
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
    blend = _with_behaviour(scores, query, item.place) if by_behaviour and item.place >= 0 else None
    if blend is not None:
        scores, source = blend, EVENTS
    scores[own] = 0
    if scores.any() or item.features.dense.any():
        has_content = [segment.entries.features.has_content for segment in catalogue.segments]
        scores[~np.concatenate(has_content) & (scores == 0)] = -np.inf
    else:
        popularity = [segment.entries.scoring.popularity for segment in catalogue.segments]
        scores, source = np.concatenate(popularity, dtype=np.float32), FALLBACK
    scores[own] = -np.inf
    return scores, source


def _with_behaviour(cosines: Floats, query: ListQuery, place: int) -> Floats | None:
    """None if nothing is known of how users treat the item."""
    catalogue, ranker = query.directory.items.catalogue, query.ranker
    factors = query.scorer.known.base.factors

    def live(strengths: Strengths) -> tuple[Places, Floats]:
        assert ranker is not None
        numbered = derived(catalogue, NumberedCatalogue.of, ranker.items)
        places, is_live = numbered.find(strengths.numbers, query.now, None, NO_KEYS, False)
        return places[is_live], strengths.values[is_live]

    number, row = catalogue.locate(place)
    entries = catalogue.segments[number].entries
    item = entries.records.ids.item(row)
    if ranker:
        found = partners(ranker.tracker, ranker.items.number(item))
        paired = {name: live(each) for name, each in found.items()}
    else:
        paired = {"together": chosen_with(query.directory, item)}
    source = entries.scoring.sources[row]
    is_learned = factors and source not in (CONTENT, FALLBACK)
    if not (is_learned or any(len(places) for places, _ in paired.values())):
        return None

    scores = np.float32(WEIGHTS["content"]) * cosines
    if factors and source != FALLBACK:
        vector = entries.scoring.estimates.vectors[row, : factors.items.shape[1]]
        vector = vector * np.float32(WEIGHTS["vectors"] / max(float(np.linalg.norm(vector)), 1e-30))
        products = [_cosines(segment, vector) for segment in catalogue.segments]
        scores += np.maximum(np.concatenate(products), 0)
    for name, (places, strengths) in paired.items():
        # Where events have no order, there is no "next" to have a share.
        scores[places] += (WEIGHTS[name] + WEIGHTS["next"] * ("next" not in paired)) * strengths
    if ranker and (trend := derived(ranker.tracker, trending)):
        # A hit gains by how related it is, or the same few would end up beside every item.
        scores[place] = 0
        (places, heat), best = live(trend), scores[catalogue.live_places(query.now)].max(initial=0)
        scores[places] += heat * np.sqrt(best * np.maximum(scores[places], 0))
    return scores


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
