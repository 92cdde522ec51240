"""Each visit's ranked list from start to finish in one kernel, which holds no lock.

`RankedRequest` can also take the same steps one at a time, by the same functions, as it must for a
signal, a term or a base model that is written in Python.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.catalogue.restrictions import Restrictions
from indirect_rec.lists.numbered import NumberedCatalogue, entry_for, open_place, write_numbers
from indirect_rec.model.user_batch import standardise
from indirect_rec.numerics.kernels import (
    Flags,
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    OutIndexMatrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.lanes import LANES
from indirect_rec.numerics.selection import entry_of, row_of, score_of, sort_best
from indirect_rec.ranker.clock import tick_at
from indirect_rec.ranker.compiled import Visit, adjust, fill, suggest
from indirect_rec.ranker.histories import recall
from indirect_rec.ranker.network import forward
from indirect_rec.ranker.ranker import Ranker
from indirect_rec.ranker.shortlist import join
from indirect_rec.scoring.pairs import score_places

# A shortlist is padded to a multiple of this, so that no vectorised loop ends item by item.
PADDED_TO = 16


@compiled
def rank_visits(
    ranker: Ranker,
    numbered: NumberedCatalogue,
    rules: Restrictions,
    now: float,
    only_new: bool,
    common: Indices,
    is_complete: bool,
    by_score: IndexMatrix,
    user_numbers: Indices,
    given_indptr: Offsets,
    given: Indices,
    blocked_indptr: Offsets,
    blocked: Indices,
    vectors: Matrix,
    history_scale: Vector,
    history_gain: Vector,
    like_indptr: Offsets,
    liked: Indices,
    preferences: Vector,
    typical_item: Vector,
    std: Vector,
    is_fallback: Flags,
    held: OutIndices,
    work: OutVector,
    best_places: OutIndexMatrix,
    best_scores: OutMatrix,
) -> None:
    """`by_score` holds places, and `given` and `blocked` keys. `held` and `work` are zeros."""
    tracker: Any = ranker.tracker
    catalogue = numbered.catalogue
    signals, clock, longest = (
        tracker.compiled,
        tracker.clock,
        tracker.histories.longest + len(given),
    )
    history, ago = np.empty(longest, np.int32), np.empty(longest, np.float32)
    numbers = np.empty(max(len(given), len(blocked)), np.int32)
    own = np.empty(by_score.shape[1] + signals.n_suggested, np.int32)
    room = (len(common) + len(own)) // LANES * LANES + LANES
    items, places = np.empty(room, np.int32), np.empty(room, np.int32)
    scores, ranks = np.empty(room, np.float32), np.empty(room, np.float32)
    # Rows whose length is a power of two would compete for the same few lines of the cache.
    inputs = np.zeros((signals.n_inputs, room + PADDED_TO), np.float32)
    found, tick = np.empty(room, np.int64), tick_at(clock, now + ranker.ahead)

    for user in range(len(user_numbers)):
        keys = given[given_indptr[user] : given_indptr[user + 1]] if len(given) else given
        chosen = write_numbers(numbered, keys, numbers)
        length = recall(
            tracker.histories, user_numbers[user], chosen, tick, clock, held, history, ago
        )
        visit = Visit(history[:length], ago[:length], tick, clock)

        write_numbers(numbered, by_score[user], own)
        suggest(signals, visit, work, own[by_score.shape[1] :])
        keys = blocked[blocked_indptr[user] : blocked_indptr[user + 1]]
        closed, offered = (
            write_numbers(numbered, keys, numbers),
            own[: len(own) * (not is_complete)],
        )
        size = 0
        for item in items[: join(common, offered, closed, held[: numbered.size], items)]:
            items[size], places[size] = item, open_place(numbered, rules, now, only_new, item)
            size += places[size] >= 0
        padded = -(-size // PADDED_TO) * PADDED_TO
        for column in range(size, padded):
            items[column], places[column] = items[0], places[0]

        likes, listed = slice(like_indptr[user], like_indptr[user + 1]), items[:padded]
        score_places(
            catalogue, vectors[user], history_scale[user], history_gain[user],
            liked[likes], preferences[likes], places[:padded], scores,
        )  # fmt: skip
        standardise(vectors[user], typical_item, std[user], is_fallback[user], scores[:padded])
        fill(signals, visit, work, listed, scores, inputs)
        forward(ranker.lesson.network, inputs, size, ranks)
        adjust(signals, visit, listed, scores, ranks)

        for column in range(size):
            found[column] = entry_of(ranks[column], items[column])
        size = sort_best(found, size, best_places.shape[1])
        for rank in range(best_places.shape[1]):
            best_places[user, rank], best_scores[user, rank] = -1, -np.inf
        for rank in range(size):
            number, row = entry_for(numbered, row_of(found[rank]))
            best_places[user, rank] = catalogue.starts[number] + row
            best_scores[user, rank] = score_of(found[rank])
