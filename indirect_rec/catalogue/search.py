"""The items that score highest for each user, through every segment's index."""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.catalogue.entries import IS_ESTIMATED
from indirect_rec.catalogue.mips import BLOCK, Indexes, add_history
from indirect_rec.catalogue.restrictions import Restrictions, holds, open_key
from indirect_rec.data.rating_scale import MARGIN, within
from indirect_rec.model.estimates import Limits, UserSide, damp
from indirect_rec.numerics.kernels import Flags, Indices, Matrix, Offsets, Vector, compiled, helper
from indirect_rec.numerics.lanes import above, load, lowest_bit, plus_product, repeated, store
from indirect_rec.numerics.selection import entry_of, pruned, row_of, score_of, sort_best
from indirect_rec.numerics.sparse import SparseRows

TILE, MAX_TILE_CELLS = 32, 1 << 17
NO_LIMITS = Limits(0.0, 0.0, np.zeros(0, bool))
# Each user's blocked keys are hashed into this many words of bits, which spare most searches.
BLOCKED_WORDS = 64

_damp, _within = helper(damp), helper(within)


def search(
    catalogue: Catalogue,
    indexes: Indexes,
    rules: Restrictions,
    now: float,
    side: UserSide,
    preferences: SparseRows,
    blocked: SparseRows,
    sits_out: Mask,
    n: int,
    n_new: int,
) -> tuple[Rows, Floats]:
    """Each user's `n` best places and their scores, followed by the `n_new` best of new items.

    Both lists are in order, and end in -1 and minus infinity if they are short. `blocked` holds
    each user's keys, ascending.
    """
    return _search(
        catalogue, indexes, rules, now, side.vectors, side.history_scale, side.history_gain,
        preferences.indptr, preferences.indices, preferences.data, blocked.indptr, blocked.indices,
        sits_out, *(side.limits or NO_LIMITS), n, n_new,
    )  # fmt: skip


@helper
def _bounds(index: Any, vector: Any) -> tuple[Any, Any]:
    """The score of the mean item, and what a unit of distance from it can add at most."""
    centre, size, squares = np.float32(0), np.float32(0), np.float32(0)
    for axis in range(len(index.mean)):
        centre += vector[axis] * index.mean[axis]
        size += abs(vector[axis] * index.mean[axis])
        squares += (vector[axis] * index.deviation[axis]) ** 2
    # A little slack, so that rounding never prunes an item that belongs.
    return centre + 1e-5 * size, np.sqrt(squares) * 1.0001


@compiled
def _search(
    catalogue: Catalogue,
    indexes: Indexes,
    rules: Restrictions,
    now: float,
    users: Matrix,
    history_scale: Vector,
    history_gain: Vector,
    like_indptr: Offsets,
    liked: Indices,
    preferences: Vector,
    blocked_indptr: Offsets,
    blocked: Indices,
    sits_out: Flags,
    lowest: float,
    highest: float,
    on_every_item: Flags,
    n: int,
    n_new: int,
) -> tuple[Rows, Floats]:
    n_slots, n_axes, wanted, n_known = 0, users.shape[1], (n, n_new), catalogue.starts[1]
    for number in range(len(indexes.each)):
        index = indexes.each[number]
        n_slots = max(n_slots, len(index.reach) * BLOCK * (len(index.slots) > 0))
        n_axes = max(n_axes, len(index.blocks) // max(len(index.reach), 1))
    tile = max(min(TILE, len(users), MAX_TILE_CELLS // max(n_slots, n, n_new, 1)), 1)
    vectors, totals = np.zeros((tile, n_axes), np.float32), np.empty((tile, n_slots), np.float32)
    bounds, scores = np.empty((tile, 2), np.float32), np.empty(BLOCK, np.float32)
    # For each user's two lists: the entries so far, their number, and the score to beat.
    found = np.empty((tile, 2, 2 * max(n, n_new) + BLOCK + 1), np.int64)
    sizes, floors = np.empty((tile, 2), np.int64), np.empty((tile, 2), np.float32)
    bits = np.empty((tile, BLOCKED_WORDS), np.int64)
    places = np.full((len(users), n + n_new), -1, np.int32)
    best = np.full((len(users), n + n_new), -np.inf, np.float32)
    # The limits raise a score below this, so a list that reaches lower rules out no item.
    raised = lowest + MARGIN * (highest - lowest) if lowest < highest else -np.inf

    for first in range(0, len(users), tile):
        count = min(tile, len(users) - first)
        for member in range(count):
            user = first + member
            for axis in range(users.shape[1]):
                vectors[member, axis] = users[user, axis]
            for which in range(2):
                sizes[member, which] = 0
                floors[member, which] = -np.inf if wanted[which] and not sits_out[user] else np.inf
            for word in range(BLOCKED_WORDS):
                bits[member, word] = 0
            for key in blocked[blocked_indptr[user] : blocked_indptr[user + 1]]:
                bits[member, key >> 6 & BLOCKED_WORDS - 1] |= 1 << (key & 63)

        for number in range(0 if n else 1, len(indexes.each)):
            index, sources = (
                indexes.each[number],
                catalogue.segments[number].entries.scoring.sources,
            )
            width, has_history = len(index.blocks) // max(len(index.reach), 1), len(index.slots) > 0
            for member in range(count):
                bounds[member, 0], bounds[member, 1] = _bounds(index, vectors[member])
                if has_history:
                    user, row = first + member, totals[member, : len(index.reach) * BLOCK]
                    own = slice(like_indptr[user], like_indptr[user + 1])
                    for slot in range(len(row)):
                        row[slot] = 0
                    add_history(index, liked[own], preferences[own], row)
                    scale, gain = history_scale[user], history_gain[user]
                    for slot in range(len(row)):
                        row[slot] = gain * _damp(scale * row[slot])

            for block in range(len(index.reach)):
                is_open = has_history
                for member in range(count):
                    worst = min(floors[member, 0], floors[member, 1 if number else 0])
                    worst = worst if worst >= raised else np.float32(-np.inf)
                    even = (
                        load(totals, member * n_slots + block * BLOCK)
                        if has_history
                        else repeated(0)
                    )
                    if not above(
                        even, worst - (bounds[member, 0] + bounds[member, 1] * index.reach[block])
                    ):
                        continue
                    is_open, odd, at = True, repeated(0), block * width * BLOCK
                    for axis in range(0, width, 2):  # Two sums, so that neither waits for itself.
                        even = plus_product(even, vectors[member, axis], load(index.blocks, at))
                        odd = plus_product(
                            odd, vectors[member, axis + 1], load(index.blocks, at + BLOCK)
                        )
                        at += 2 * BLOCK
                    even = plus_product(even, 1, odd)
                    hopeful = above(even, worst)
                    if not hopeful:
                        continue
                    store(scores, 0, even)
                    user = first + member
                    while hopeful:
                        lane, hopeful = lowest_bit(hopeful), hopeful & hopeful - 1
                        if block * BLOCK + lane >= len(index.items):
                            break
                        item, score = index.items[block * BLOCK + lane], scores[lane]
                        key = open_key(catalogue, rules, now, number, item)
                        if key < 0 or (
                            bits[member, key >> 6 & BLOCKED_WORDS - 1] >> (key & 63) & 1
                            and holds(blocked[blocked_indptr[user] : blocked_indptr[user + 1]], key)
                        ):
                            continue
                        if lowest < highest and (
                            on_every_item[user] or IS_ESTIMATED[sources[item]]
                        ):
                            score = np.float32(_within(score, lowest, highest))
                        for which in range(1 + (key >= n_known)):
                            found[member, which, sizes[member, which]] = entry_of(
                                score, catalogue.starts[number] + item
                            )
                            sizes[member, which] += score > floors[member, which]
                    for which in range(2):
                        if sizes[member, which] > 3 * wanted[which] // 2:
                            floors[member, which] = pruned(
                                found[member, which], sizes[member, which], wanted[which]
                            )
                            sizes[member, which] = wanted[which]
                if not is_open:
                    break

        for member in range(count):
            for which in range(2):
                entries = found[member, which]
                for rank in range(sort_best(entries, sizes[member, which], wanted[which])):
                    places[first + member, which * n + rank] = row_of(entries[rank])
                    best[first + member, which * n + rank] = score_of(entries[rank])
    return places, best
