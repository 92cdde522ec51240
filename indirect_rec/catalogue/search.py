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
from indirect_rec.numerics.kernels import (
    Flags,
    Indices,
    Matrix,
    Offsets,
    OutIndexMatrix,
    OutMatrix,
    Vector,
    compiled,
    helper,
)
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
    shape = len(sits_out), n + n_new
    places, best = np.empty(shape, np.int32), np.empty(shape, np.float32)
    _search(
        catalogue, indexes, rules, now, side.vectors, side.history_scale, side.history_gain,
        preferences.indptr, preferences.indices, preferences.data, blocked.indptr, blocked.indices,
        sits_out, *(side.limits or NO_LIMITS), n, n_new, places, best,
    )  # fmt: skip
    return places, best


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
    places: OutIndexMatrix,
    best: OutMatrix,
) -> None:
    n_slots, n_axes, wanted, limits = 0, users.shape[1], (n, n_new), (lowest, highest)
    for number in range(len(indexes.each)):
        index = indexes.each[number]
        n_slots = max(n_slots, len(index.reach) * BLOCK * (len(index.slots) > 0))
        n_axes = max(n_axes, _width(index))
    tile = max(min(TILE, len(users), MAX_TILE_CELLS // max(n_slots, n, n_new, 1)), 1)
    vectors, totals = np.empty((tile, n_axes), np.float32), np.empty((tile, n_slots), np.float32)
    bounds, scores = np.empty((tile, 2), np.float32), np.empty(BLOCK, np.float32)
    # For each user's two lists: the entries so far, their number, and the score to beat.
    found = np.empty((tile, 2, 2 * max(n, n_new) + BLOCK + 1), np.int64)
    sizes, floors = np.empty((tile, 2), np.int64), np.empty((tile, 2), np.float32)
    bits = np.empty((tile, BLOCKED_WORDS), np.int64)
    # The limits raise a score below this, so a list that reaches lower rules out no item.
    raised = lowest + MARGIN * (highest - lowest) if lowest < highest else -np.inf

    for first in range(0, len(users), tile):
        count = min(tile, len(users) - first)
        for member, user in enumerate(range(first, first + count)):
            for axis in range(n_axes):
                vectors[member, axis] = users[user, axis] if axis < users.shape[1] else 0
            for which in range(2):
                sizes[member, which] = 0
                floors[member, which] = -np.inf if wanted[which] and not sits_out[user] else np.inf
            _hash(blocked[blocked_indptr[user] : blocked_indptr[user + 1]], bits[member])

        for number in range(0 if n else 1, len(indexes.each)):
            index = indexes.each[number]
            has_history = len(index.slots) > 0
            for member, user in enumerate(range(first, first + count)):
                bounds[member, 0], bounds[member, 1] = _bounds(index, vectors[member])
                if has_history:
                    own, row = slice(like_indptr[user], like_indptr[user + 1]), totals[member]
                    scale, gain = history_scale[user], history_gain[user]
                    _history_terms(index, liked[own], preferences[own], scale, gain, row)

            for block in range(len(index.reach)):
                is_open = has_history
                for member, user in enumerate(range(first, first + count)):
                    worst = min(floors[member, 0], floors[member, 1 if number else 0])
                    worst = worst if worst >= raised else np.float32(-np.inf)
                    most, at = bounds[member, 1] * index.reach[block], member * n_slots
                    sums = load(totals, at + block * BLOCK) if has_history else repeated(0)
                    if not above(sums, worst - (bounds[member, 0] + most)):
                        continue
                    is_open, sums = True, _plus_products(sums, vectors, member, index, block)
                    hopeful = above(sums, worst)
                    if hopeful:
                        store(scores, 0, sums)
                        _offer(
                            catalogue, rules, now, number, index.items[block * BLOCK :], scores,
                            hopeful, blocked[blocked_indptr[user] : blocked_indptr[user + 1]],
                            bits[member], limits, lowest < highest and on_every_item[user],
                            wanted, found[member], sizes[member], floors[member],
                        )  # fmt: skip
                if not is_open:
                    break

        for member, user in enumerate(range(first, first + count)):
            for which in range(2):
                entries = found[member, which]
                size = sort_best(entries, sizes[member, which], wanted[which])
                for rank in range(wanted[which]):
                    slot, is_filled = which * n + rank, rank < size
                    places[user, slot] = row_of(entries[rank]) if is_filled else -1
                    best[user, slot] = score_of(entries[rank]) if is_filled else -np.inf


@helper
def _width(index: Any) -> Any:
    return len(index.blocks) // max(len(index.reach), 1)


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


@helper
def _hash(keys: Any, bits: Any) -> None:
    for word in range(BLOCKED_WORDS):
        bits[word] = 0
    for key in keys:
        bits[key >> 6 & BLOCKED_WORDS - 1] |= 1 << (key & 63)


@helper
def _history_terms(
    index: Any, liked: Any, preferences: Any, scale: Any, gain: Any, terms: Any
) -> None:
    for slot in range(len(index.reach) * BLOCK):
        terms[slot] = 0
    add_history(index, liked, preferences, terms)
    for slot in range(len(index.reach) * BLOCK):
        terms[slot] = gain * _damp(scale * terms[slot])


@helper
def _plus_products(even: Any, vectors: Any, member: Any, index: Any, block: Any) -> Any:
    """Add one user's product with each item of a block. Two sums don't wait for each other."""
    odd, at = repeated(0), block * _width(index) * BLOCK
    for axis in range(0, _width(index), 2):
        even = plus_product(even, vectors[member, axis], load(index.blocks, at))
        odd = plus_product(odd, vectors[member, axis + 1], load(index.blocks, at + BLOCK))
        at += 2 * BLOCK
    return plus_product(even, 1, odd)


@helper
def _offer(
    catalogue: Any,
    rules: Any,
    now: Any,
    number: Any,
    items: Any,
    scores: Any,
    hopeful: Any,
    blocked: Any,
    bits: Any,
    limits: Any,
    limits_every_item: Any,
    wanted: Any,
    found: Any,
    sizes: Any,
    floors: Any,
) -> None:
    """Add to one user's lists those of a block's `hopeful` lanes that are eligible."""
    sources, start = catalogue.segments[number].entries.scoring.sources, catalogue.starts[number]
    while hopeful and lowest_bit(hopeful) < len(items):
        lane, hopeful = lowest_bit(hopeful), hopeful & hopeful - 1
        item, score = items[lane], scores[lane]
        key = open_key(catalogue, rules, now, number, item)
        may_be_blocked = bits[key >> 6 & BLOCKED_WORDS - 1] >> (key & 63) & 1
        if key < 0 or (may_be_blocked and holds(blocked, key)):
            continue
        if limits[0] < limits[1] and (limits_every_item or IS_ESTIMATED[sources[item]]):
            score = np.float32(_within(score, *limits))
        for which in range(2 if key >= catalogue.starts[1] else 1):
            found[which, sizes[which]] = entry_of(score, start + item)
            sizes[which] += score > floors[which]
    for which in range(2):
        if sizes[which] > 3 * wanted[which] // 2:
            floors[which] = pruned(found[which], sizes[which], wanted[which])
            sizes[which] = wanted[which]
