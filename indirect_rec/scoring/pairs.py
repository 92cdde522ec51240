"""Scores for users who each have their own few items, read from the catalogue where it lies."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Places, Rows
from indirect_rec.catalogue.catalogue import Catalogue, located
from indirect_rec.model.estimates import UserSide, damp
from indirect_rec.model.user_batch import UserBatch
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.sparse import add_postings
from indirect_rec.scoring.scorer import Scorer

_damp = helper(damp)


def pair_scores(
    scorer: Scorer,
    users: UserBatch,
    side: UserSide,
    catalogue: Catalogue,
    places: Places,
    slots: Rows,
) -> Floats:
    """Each user's score, without terms, for the items at `places[slots[user]]`.

    It means nothing for a place of -1, or for a user who gets the fallback.
    """
    if not scorer.known.base.factors:
        scoring = catalogue.gather(places.clip(0), lambda entries: entries.scoring)
        return np.take_along_axis(scorer.scores(users, scoring), slots, 1)
    return _scores(catalogue, *side[:3], *users.preferences.arrays, places, slots)


@compiled
def _scores(
    catalogue: Catalogue,
    users: Matrix,
    history_scale: Vector,
    history_gain: Vector,
    liked_indptr: Offsets,
    liked: Indices,
    preferences: Vector,
    places: Indices,
    slots: IndexMatrix,
) -> Floats:
    segments, starts, n_columns = catalogue.segments, catalogue.starts, slots.shape[1]
    # The history term is summed by the slots of each segment's index, after one cell that stays 0.
    first = starts[1] if not len(segments[0].mips.slots) else 0
    totals = np.empty(1 + starts[len(segments)] - first, np.float32)
    scores, cells = np.empty(slots.shape, np.float32), np.empty(n_columns, np.int64)
    own = np.empty(n_columns, np.float32)
    for user in range(len(slots)):
        for column in range(n_columns):
            number, row = located(catalogue, max(places[np.uint32(slots[user, column])], 0))
            vector, index = (
                segments[number].entries.scoring.estimates.vectors[row],
                segments[number].mips,
            )
            product = np.float32(0)
            for axis in range(len(vector)):
                product += users[user, axis] * vector[axis]
            cells[column] = (
                1 + starts[number] - first + index.slots[row] if row < len(index.slots) else 0
            )
            scores[user, column], totals[np.uint64(cells[column])] = product, 0
        likes = slice(liked_indptr[user], liked_indptr[user + 1])
        for number in range(len(segments)):
            if len(segments[number].mips.slots):
                history, sums = segments[number].mips.history, totals[1 + starts[number] - first :]
                postings = history.columns
                add_postings(
                    liked[likes], preferences[likes], history.keys,
                    postings.indptr, postings.indices, postings.data, sums,
                )  # fmt: skip
        for column in range(n_columns):
            own[column] = totals[np.uint64(cells[column])]
        for column in range(n_columns):
            scores[user, column] += history_gain[user] * _damp(history_scale[user] * own[column])
    return scores
