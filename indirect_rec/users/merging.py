"""Joining what some users chose in training with what they have met since."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Keys, Rows, UserRows
from indirect_rec.catalogue.catalogue import Catalogue, located
from indirect_rec.data.feedback_scale import FeedbackScale, liking
from indirect_rec.numerics.kernels import Indices, Matrix, Offsets, Times, Vector, compiled, helper
from indirect_rec.numerics.selection import sort_best
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.users.directory import History

_liking = helper(liking)
_NOTHING_STORED = SparseRows.empty(0)


class Further(NamedTuple):
    """One source of histories, with a row for each user, or with none at all."""

    indptr: Rows
    keys: Keys
    weights: Floats  # doubles

    @classmethod
    def of(cls, histories: Sequence[History | None]) -> Further:
        """From each user's history, where there is one."""
        if not (given := [each for each in histories if each is not None]):
            return NOTHING_FURTHER
        lengths = [0 if each is None else len(each.keys) for each in histories]
        columns = given[0] if len(given) == 1 else map(np.concatenate, zip(*given, strict=True))
        return cls(np.array([0, *accumulate(lengths)]), *columns)


NOTHING_FURTHER = Further(np.zeros(0, np.int64), np.zeros(0, np.int32), np.zeros(0))


class Merged(NamedTuple):
    seen: SparseRows  # keys, ascending, with their total weights; NaN is seen and nothing more
    firsts: Rows  # for each of those entries, how early in its history it first counted

    @classmethod
    def of(
        cls,
        stored: SparseRows | None,
        rows: UserRows,
        sources: tuple[Further, Further, Further],
        feedback: FeedbackScale,
    ) -> Merged:
        """Each user's row of `stored`, if any, followed by that user's row of each source."""
        stored, (first, second, third) = _NOTHING_STORED if stored is None else stored, sources
        *seen, firsts = _combined(stored, rows, *first, *second, *third, feedback.is_rating)
        return cls(SparseRows(*seen), firsts)

    def by_donor(self, catalogue: Catalogue, scale: FeedbackScale) -> tuple[SparseRows, SparseRows]:
        """The weights and the preferences, where a new item's neighbours stand in for it."""
        indptr, donors, weights, preferences = _by_donor(
            catalogue, *self.seen.arrays, scale.is_rating, scale.typical, scale.step
        )
        return SparseRows(indptr, donors, weights), SparseRows(indptr, donors, preferences)

    def in_order(
        self, catalogue: Catalogue, members: Rows, item_vectors: Floats
    ) -> tuple[SparseRows, Keys, Floats]:
        """These users' histories, oldest first, and the keys and vectors that those index."""
        *rows, keys, vectors = _in_order(
            catalogue, *self.seen.arrays, self.firsts, members, item_vectors
        )
        return SparseRows(*rows), keys, vectors


@compiled
def _combined(
    stored: SparseRows,
    rows: Offsets,
    first_indptr: Offsets,
    first_keys: Indices,
    first_weights: Times,
    second_indptr: Offsets,
    second_keys: Indices,
    second_weights: Times,
    third_indptr: Offsets,
    third_keys: Indices,
    third_weights: Times,
    is_rating: bool,
) -> tuple[Rows, Keys, Floats, Rows]:
    """Repeats add up, but of ratings the last counts."""
    sources = (
        (first_indptr, first_keys, first_weights),
        (second_indptr, second_keys, second_weights),
        (third_indptr, third_keys, third_weights),
    )
    room, size = len(first_keys) + len(second_keys) + len(third_keys), 0
    for row in rows:
        if 0 <= row < len(stored.indptr) - 1:
            room += stored.indptr[row + 1] - stored.indptr[row]
    indptr, keys = np.zeros(len(rows) + 1, np.int64), np.empty(room, np.int32)
    totals, firsts = np.empty(room, np.float32), np.empty(room, np.int32)
    # An entry is a key and then its place in the history, negated so that the smallest sorts first.
    entries, weights = np.empty(room, np.int64), np.empty(room)
    for user, row in enumerate(rows):
        length = 0
        if 0 <= row < len(stored.indptr) - 1:
            for entry in range(stored.indptr[row], stored.indptr[row + 1]):
                entries[length], weights[length] = (
                    ~(stored.indices[entry] << 32 | length),
                    stored.data[entry],
                )
                length += 1
        n_stored = length
        for starts, own_keys, own_weights in sources:
            for entry in range(starts[user], starts[user + 1]) if len(starts) else range(0):
                entries[length], weights[length] = (
                    ~(own_keys[entry] << 32 | length),
                    own_weights[entry],
                )
                length += own_keys[entry] >= 0
        if length > n_stored:
            sort_best(entries, length, length)
        total = 0.0
        for entry in entries[:length]:
            key, place = ~entry >> 32, ~entry & 0xFFFFFFFF
            if size == indptr[user] or keys[size - 1] != key:
                keys[size], total, size = key, np.nan, size + 1
            if np.isnan(total):
                total, firsts[size - 1] = weights[place], place
            elif not np.isnan(weights[place]):
                total = weights[place] if is_rating else total + weights[place]
            totals[size - 1] = total
        indptr[user + 1] = size
    return indptr, keys[:size], totals[:size], firsts[:size]


@helper
def _neighbours(catalogue: Any, key: Any, weight: Any) -> tuple[Any, Any]:
    """The donors that stand in for an item, and their shares. What was only seen has none."""
    number, row = located(catalogue, key)
    rows = catalogue.segments[number].entries.scoring.estimates.neighbours
    span = slice(rows.indptr[row], rows.indptr[row + (not np.isnan(weight))])
    return rows.indices[span], rows.data[span]


@compiled
def _by_donor(
    catalogue: Catalogue,
    indptr: Offsets,
    keys: Indices,
    totals: Vector,
    is_rating: bool,
    typical: float,
    step: float,
) -> tuple[Rows, Rows, Floats, Floats]:
    room = size = 0
    for entry in range(len(keys)):
        room += len(_neighbours(catalogue, keys[entry], totals[entry])[0])
    starts, donors = np.zeros(len(indptr), np.int64), np.empty(room, np.int32)
    weights, preferences = np.empty(room, np.float32), np.empty(room, np.float32)
    for user in range(len(indptr) - 1):
        for entry in range(indptr[user], indptr[user + 1]):
            own, shares = _neighbours(catalogue, keys[entry], totals[entry])
            liked = _liking(totals[entry], is_rating, np.float32(typical), np.float32(step))
            for place in range(len(own)):
                donors[size], weights[size] = own[place], totals[entry] * shares[place]
                preferences[size], size = liked * shares[place], size + 1
        starts[user + 1] = size
    return starts, donors, weights, preferences


@compiled
def _in_order(
    catalogue: Catalogue,
    indptr: Offsets,
    keys: Indices,
    totals: Vector,
    firsts: Indices,
    members: Offsets,
    item_vectors: Matrix,
) -> tuple[Rows, Rows, Floats, Keys, Floats]:
    starts, entries = np.zeros(len(members) + 1, np.int64), np.empty(len(keys), np.int64)
    for which, member in enumerate(members):
        own, length = entries[starts[which] :], 0
        for entry in range(indptr[member], indptr[member + 1]):
            own[length] = ~(firsts[entry] << 32 | entry)
            length += len(_neighbours(catalogue, keys[entry], totals[entry])[0]) > 0
        starts[which + 1] = starts[which] + sort_best(own, length, length)
    size = starts[len(members)]
    rows, ordered, weights = (
        np.empty(size, np.int32),
        np.empty(size, np.int32),
        np.empty(size, np.float32),
    )
    vectors = np.zeros((size, item_vectors.shape[1]), np.float32)
    for row in range(size):
        entry = ~entries[row] & 0xFFFFFFFF
        rows[row], ordered[row], weights[row] = row, keys[entry], totals[entry]
        donors, shares = _neighbours(catalogue, keys[entry], totals[entry])
        for place in range(len(donors)):
            donor, share = item_vectors[donors[place]], shares[place]
            for axis in range(len(donor)):
                vectors[row, axis] += share * donor[axis]
    return starts, rows, weights, ordered, vectors
