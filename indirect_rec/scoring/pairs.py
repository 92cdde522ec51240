"""Scores for users who each have their own few items, read from the catalogue where it lies."""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Places, Rows
from indirect_rec.catalogue.catalogue import Catalogue, located
from indirect_rec.catalogue.mips import add_history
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
    return _score_each(catalogue, *side[:3], *users.preferences.arrays, places[slots])


@helper
def score_places(
    catalogue: Any,
    vector: Any,
    scale: Any,
    gain: Any,
    liked: Any,
    preferences: Any,
    places: Any,
    scores: Any,
) -> None:
    """One user's scores. `scale` and `gain` are those of the history term."""
    segments, starts = catalogue.segments, catalogue.starts
    # The history term is summed by the slots of each segment's index, after one cell that stays 0.
    first = starts[1] if not len(segments[0].mips.slots) else 0
    totals = np.empty(1 + starts[len(segments)] - first, np.float32)
    cells, own = np.empty(len(places), np.int64), np.empty(len(places), np.float32)
    for column in range(len(places)):
        number, row = located(catalogue, max(places[column], 0))
        item, slots = (
            segments[number].entries.scoring.estimates.vectors[row],
            segments[number].mips.slots,
        )
        product = np.float32(0)
        for axis in range(len(item)):
            product += vector[axis] * item[axis]
        cells[column] = 1 + starts[number] - first + slots[row] if row < len(slots) else 0
        scores[column], totals[np.uint64(cells[column])] = product, 0
    for number in range(len(segments)):
        if len(segments[number].mips.slots):
            add_history(
                segments[number].mips, liked, preferences, totals[1 + starts[number] - first :]
            )
    for column in range(len(places)):
        own[column] = totals[np.uint64(cells[column])]
    for column in range(len(places)):
        scores[column] += gain * _damp(scale * own[column])


@compiled
def _score_each(
    catalogue: Catalogue,
    users: Matrix,
    history_scale: Vector,
    history_gain: Vector,
    indptr: Offsets,
    liked: Indices,
    preferences: Vector,
    places: IndexMatrix,
) -> Floats:
    scores = np.empty(places.shape, np.float32)
    for user in range(len(places)):
        likes = slice(indptr[user], indptr[user + 1])
        score_places(
            catalogue, users[user], history_scale[user], history_gain[user],
            liked[likes], preferences[likes], places[user], scores[user],
        )  # fmt: skip
    return scores
