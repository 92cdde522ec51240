"""How related every item is to one item: by content, by the model's vectors and by events."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Keys, Mask, Places, Rows
from indirect_rec.caching import derived
from indirect_rec.catalogue.catalogue import LIVE, Catalogue
from indirect_rec.catalogue.entries import CONTENT, EVENTS, FALLBACK, Segment
from indirect_rec.index.exact import ExactIndex
from indirect_rec.lists.query import ListQuery
from indirect_rec.lists.shared_users import chosen_with
from indirect_rec.model.known import Known
from indirect_rec.numerics.kernels import (
    Flags,
    Indices,
    Matrix,
    OutIndexMatrix,
    OutMatrix,
    OutVector,
    ShortMatrix,
    Times,
    Vector,
    compiled,
    helper,
    replace_worst,
    sort_heap,
)
from indirect_rec.numerics.lanes import (
    LANES,
    above,
    load,
    lowest_bit,
    plus_product,
    rectified,
    repeated,
    store,
)
from indirect_rec.numerics.packed import (
    LARGEST,
    PackedPostings,
    add_product,
    packed_directions,
    unpacked,
)
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.ranker.numbering import Numbering
from indirect_rec.ranker.related import UNKNOWN, Behaviour, add_partners
from indirect_rec.ranker.signals.leaders import KEPT
from indirect_rec.scoring.lookup import Item

# Chosen on a news site's log and a shop's, and confirmed on two others. The shop needs all four,
# and the news site gains most from what is read next.
CONTENT_WEIGHT, VECTOR_WEIGHT, PAIR_WEIGHTS = 0.2, 0.2, {"together": 0.2, "next": 0.4}

_NO_VECTORS, _NO_SCORES = np.zeros((0, 0), np.float32), np.zeros(0, np.float32)
_NO_PLACES: Places = np.zeros(0, np.int32)


def relatedness(query: ListQuery, item: Item, by_behaviour: bool) -> tuple[Floats, int]:
    """A score for each place, minus infinity where there is none, and the source of them all."""
    catalogue = query.directory.items.catalogue
    shelf, source, scores, _, _ = _related(query, item, by_behaviour, 1, _NO_PLACES)
    if source == FALLBACK:
        popularity = [segment.entries.scoring.popularity for segment in catalogue.segments]
        scores = np.concatenate(popularity, dtype=np.float32)
        scores[item.place : item.place + 1] = -np.inf
        return scores, source
    scores = scores[: len(catalogue)]
    return np.where((scores != 0) | shelf.has_content, scores, np.float32(-np.inf)), source


def most_related(
    query: ListQuery, item: Item, by_behaviour: bool, excluded: Keys
) -> tuple[list[Id], Floats, int]:
    """The ids and scores of the best live items, and their source; none if that is the fallback."""
    catalogue, closed = query.directory.items.catalogue, _NO_PLACES
    if len(excluded):
        closed = catalogue.places(
            catalogue.labels(excluded.astype(np.int64))[0]
        )  # of their entries
        closed = closed[catalogue.is_live(closed, query.now)].astype(np.int32)
    shelf, source, _, places, scores = _related(query, item, by_behaviour, query.n, closed)
    known, later, first = shelf.known_ids.item, shelf.later_ids.item, len(shelf.known_ids)
    ids = [known(p) if p < first else later(p - first) for p in places.tolist() if p >= 0]
    return ids, scores[: len(ids)], source


def _related(
    query: ListQuery, item: Item, by_behaviour: bool, n: int, closed: Places
) -> tuple[_Shelf, int, Floats, Places, Floats]:
    catalogue, known = query.directory.items.catalogue, query.scorer.known
    shelf, (place, features, row, entries, _) = derived(catalogue, _Shelf.of, known), item
    scores = np.zeros(len(shelf.expiries) + LANES + shelf.room, np.float32)
    behaviour, number, places, vectors, is_learned = UNKNOWN, 0, _NO_PLACES, _NO_VECTORS, False
    if by_behaviour and entries is not None:
        id_, source = entries.records.ids.item(row), entries.scoring.sources.item(row)
        if known.base.factors and source != FALLBACK:
            vectors, is_learned = entries.scoring.estimates.vectors, source != CONTENT
        if ranker := query.ranker:
            behaviour = derived(ranker.tracker, Behaviour.of, PAIR_WEIGHTS)
            number, places = ranker.items.number(id_), derived(catalogue, _places, ranker.items)
        else:
            paired, strengths = chosen_with(query.directory, id_)
            scores[paired] = sum(PAIR_WEIGHTS.values()) * strengths
            is_learned |= len(paired) > 0
    dense = _NO_SCORES
    if features.dense.size and features.dense[row].any():
        dense = np.zeros(len(shelf.expiries), np.float32)
        for part in shelf.parts:
            others = part.index.items.dense
            dense[part.start : part.start + len(others)] = others @ features.dense[row]
    n = min(n, len(shelf.expiries))
    best, values = np.empty((1, n), np.int32), np.empty((1, n), np.float32)
    source = _relate(
        shelf, features.sparse, vectors, row, place, dense, behaviour, number, places, is_learned,
        closed, query.now, scores, values, best,
    )  # fmt: skip
    return shelf, source, scores, best[0], values[0]


@struct(start=int, content=PackedPostings, directions=ShortMatrix)
@dataclass(eq=False, repr=False)
class _Part:
    start: int
    index: ExactIndex
    content: PackedPostings
    directions: Rows


@struct(parts=tuple[_Part, ...], expiries=Times, has_content=Flags)
@dataclass(eq=False, repr=False)
class _Shelf:
    """A catalogue as the kernel reads it."""

    parts: tuple[_Part, ...]  # its segments; but not archives, where nothing can be listed
    expiries: Floats  # by place; long past for an entry that was removed or replaced
    has_content: Mask
    known_ids: NDArray[Any]
    later_ids: NDArray[Any]
    room: int  # that the kernel needs for its work, beyond the scores

    @classmethod
    def of(cls, catalogue: Catalogue, known: Known) -> _Shelf:
        segments, factors, parts = catalogue.segments, known.base.factors, []
        for segment, start in zip(segments, catalogue.starts, strict=False):
            if not segment.is_archive:
                index = segment.index if start else known.index.exact
                axes = derived(segment, _directions, factors.items.shape[1] if factors else 0)
                parts.append(_Part(start, index, index.packed, axes))
        expiries = np.concatenate([segment.entries.expires for segment in segments])
        expiries[np.concatenate(catalogue.status) != LIVE] = -np.inf
        has_content = np.concatenate([each.entries.features.has_content for each in segments])
        known_ids, *others = (segment.ids.ids for segment in segments)
        later_ids = np.concatenate(others) if others else known_ids[:0]
        room = max(KEPT, *(len(part.content.units) for part in parts))
        return cls(tuple(parts), expiries, has_content, known_ids, later_ids, room)


def _directions(segment: Segment, width: int) -> Rows:
    """Zero for an item like no other, whose vector is only the average one."""
    scoring = segment.entries.scoring
    vectors, is_blank = scoring.estimates.vectors[:, :width], scoring.sources == FALLBACK
    return packed_directions(vectors * ~is_blank[:, None] if is_blank.any() else vectors)


def _places(catalogue: Catalogue, numbering: Numbering) -> Places:
    """By the ranker's number: the place of the item's entry, or -1 for one that has departed."""
    places = np.arange(numbering.size, dtype=np.int32)
    places[catalogue.starts[1] :] = -1
    later = zip(catalogue.segments[1:], catalogue.status[1:], catalogue.starts[1:], strict=False)
    for segment, status, start in later:
        rows = np.flatnonzero(status == LIVE)
        places[derived(segment, _numbers, numbering)[rows]] = start + rows
    return places


def _numbers(segment: Segment, numbering: Numbering) -> Rows:
    return numbering.numbers(segment.ids.ids)


@compiled
def _relate(
    shelf: _Shelf,
    terms: SparseRows,
    vectors: Matrix,
    row: int,
    own: int,
    dense: Vector,
    behaviour: Behaviour,
    number: int,
    places: Indices,
    is_learned: bool,
    closed: Indices,
    now: float,
    scores: OutVector,
    best: OutMatrix,
    listed: OutIndexMatrix,
) -> int:
    """Add up every item's score, list the best, and return their source."""
    expiries, size = shelf.expiries, len(shelf.expiries)
    by_events = add_partners(behaviour, number, places, expiries, now, scores) or is_learned
    weight, spare = np.float32(CONTENT_WEIGHT if by_events else 1), scores[size + LANES :]
    for place in range(len(dense)):
        scores[place] += weight * dense[place]
    for segment in range(len(shelf.parts)):
        part = shelf.parts[segment]
        add_product(terms, row, weight, part.content, spare, scores[part.start :])
        if by_events and len(vectors):
            _add_positive_cosines(vectors[row], part.directions, scores[part.start :])

    n, never, most = best.shape[1], np.float32(-np.inf), np.float32(0)
    for slot in range(n):
        best[0, slot], listed[0, slot] = never, -1
    first = 0
    while first < size and not len(dense) and (scores[first] == 0 or first == own):
        first += 1
    if first == size:
        return FALLBACK
    if own >= 0:
        scores[own] = never
    for place in closed:
        most, scores[place] = scores[place] if scores[place] > most else most, never
    # A hit gains by how related it is, or the same few would end up beside every item. The gain
    # also grows with the best score, so the hits are set aside until that is known.
    n_hits = len(behaviour.hits) if by_events else 0
    for hit in range(n_hits):
        place, spare[hit] = places[behaviour.hits[hit]], 0
        if place >= 0 and scores[place] > 0 and expiries[place] > now:
            spare[hit], scores[place] = scores[place], never
            most = spare[hit] if spare[hit] > most else most
    for first in range(0, size, LANES):
        better = above(load(scores, first), best[0, 0])
        while better:
            place, better = first + lowest_bit(better), better & (better - 1)
            score = scores[place]
            is_open = score > best[0, 0] and place < size and expiries[place] > now
            if is_open and (score != 0 or shelf.has_content[place]):
                replace_worst(best, listed, 0, n, score, place)
                most = score if score > most else most
    for hit in range(n_hits):
        if spare[hit] > 0:
            place = places[behaviour.hits[hit]]
            scores[place] = spare[hit] + behaviour.heat[hit] * np.sqrt(most * spare[hit])
            score = scores[place]
            if score > best[0, 0] or (score == best[0, 0] and place < listed[0, 0]):
                replace_worst(best, listed, 0, n, score, place)
    sort_heap(best, listed, 0)
    return EVENTS if by_events else CONTENT


@helper
def _add_positive_cosines(vector: Any, directions: Any, scores: Any) -> None:
    width, length = directions.shape[1] // LANES, np.float32(0)
    for axis in range(width):
        length += vector[axis] * vector[axis]
    scale = np.float32(VECTOR_WEIGHT / LARGEST / (np.sqrt(length) + 1e-30))
    for tile in range(len(directions)):
        products = repeated(np.float32(0))
        for axis in range(width):
            along = unpacked(directions, (tile * width + axis) * LANES)
            products = plus_product(products, vector[axis], along)
        at = tile * LANES
        store(scores, at, plus_product(load(scores, at), scale, rectified(products)))
