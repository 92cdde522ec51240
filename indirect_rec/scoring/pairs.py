"""Scores for users who each have their own few items, read from the catalogue where it lies."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Places, Rows
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.model.estimates import UserSide
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.scoring.scorer import Scorer, history_term


def pair_scores(
    scorer: Scorer,
    users: UserBatch,
    side: UserSide,
    catalogue: Catalogue,
    places: Places,
    slots: Rows,
) -> Floats:
    """Each user's score, without terms, for the items at `places[slots[user]]`.

    It means nothing for a user who gets the fallback.
    """
    if not scorer.known.base.factors:
        scoring = catalogue.gather(places, lambda entries: entries.scoring)
        return np.take_along_axis(scorer.scores(users, scoring), slots, 1)
    places = places[slots]
    products, totals = np.zeros((2, *slots.shape), np.float32)
    liked = *users.preferences.arrays, np.zeros(len(scorer.known), np.float32)
    for segment, start in zip(catalogue.segments, catalogue.starts, strict=False):
        estimates = segment.entries.scoring.estimates
        items = estimates.vectors, *estimates.history.arrays
        _multiply(side.vectors, *liked, *items, start, places, products, totals)
    return products + history_term(side, totals)


@compiled
def _multiply(
    users: Matrix,
    liked_indptr: Offsets,
    liked: Indices,
    preferences: Vector,
    spread: OutVector,
    vectors: Matrix,
    indptr: Offsets,
    donors: Indices,
    weights: Vector,
    start: int,
    places: IndexMatrix,
    products: OutMatrix,
    totals: OutMatrix,
) -> None:
    for user in range(len(places)):
        own = range(liked_indptr[user], liked_indptr[user + 1] if len(donors) else 0)
        for entry in own:
            spread[liked[entry]] += preferences[entry]
        for column in range(places.shape[1]):
            row, product, total = places[user, column] - start, np.float32(0), np.float32(0)
            if 0 <= row < len(vectors):
                for axis in range(vectors.shape[1]):
                    product += users[user, axis] * vectors[row, axis]
                for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
                    total += spread[np.uint32(donors[entry])] * weights[entry]
                products[user, column], totals[user, column] = product, total
        for entry in own:
            spread[liked[entry]] = 0
