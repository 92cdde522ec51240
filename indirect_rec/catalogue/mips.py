"""Exact maximum inner product search (MIPS): the items that score highest for a user.

Items are sorted by falling distance from their mean and cut into blocks. A block is skipped for a
user when even its farthest item, pointing the user's way, could not enter the user's list.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Keys, Mask, Positions, Rows
from indirect_rec.data.rating_scale import MARGIN, within
from indirect_rec.model.estimates import Limits, UserSide, damp
from indirect_rec.numerics.kernels import (
    Bytes,
    Flags,
    Indices,
    Matrix,
    Offsets,
    OutIndexMatrix,
    OutMatrix,
    Times,
    Vector,
    compiled,
    helper,
    replace_worst,
)
from indirect_rec.numerics.sparse import Postings, SparseRows, add_postings
from indirect_rec.parts import part

BLOCK = 64  # items; their vectors stay in the fastest cache while a tile of users passes
AXES_AT_ONCE, BLOCKS_AT_ONCE = 4, 256
TILE, MAX_TILE_CELLS = 32, 1 << 17
NO_LIMITS = Limits(0.0, 0.0, np.zeros(0, bool))

_damp, _within = helper(damp), helper(within)


class Eligibility(NamedTuple):
    """Which of a segment's items may be listed, and for whom."""

    status: Rows  # zero if live
    expires: Floats
    now: float
    known: Positions  # or -1
    only_new: bool
    start: int  # the segment's first place in the catalogue
    excluded: Keys  # ascending, for everyone
    blocked: SparseRows  # keys, ascending, per user
    is_estimated: Mask  # these keep to a rating model's limits


@part("layout")
@dataclass(eq=False, repr=False)
class MipsIndex:
    items: Rows  # the item in each slot
    blocks: Floats  # each block is its items' vectors, one axis to a row
    mean: Floats
    deviation: Floats  # per axis: distances are measured in these, so no axis's unit matters
    reach: Floats  # each block's largest distance
    history: Postings  # donors to slots

    @classmethod
    def of(cls, vectors: Floats, history: SparseRows, items: Rows | None = None) -> MipsIndex:
        """Arrange all the items, or only these."""
        chosen = vectors if items is None else vectors[items]
        n_items, width = chosen.shape
        mean = chosen.sum(axis=0, dtype=np.float64) / max(n_items, 1)
        squares = chosen - mean.astype(np.float32)
        squares *= squares
        variance = squares.sum(axis=0) / max(n_items, 1)
        distances = np.sqrt(squares @ (1 / np.maximum(variance, 1e-30)))
        del squares
        order = np.argsort(-distances)
        slots = order if items is None else items[order]

        # The last block is filled up with repeats, which the search ignores.
        by_block = np.resize(order, (_round_up(n_items, BLOCK) // BLOCK, BLOCK))
        blocks = np.zeros((len(by_block), _round_up(width, AXES_AT_ONCE), BLOCK), np.float32)
        for start in range(0, len(blocks), BLOCKS_AT_ONCE):
            some = slice(start, start + BLOCKS_AT_ONCE)
            blocks[some, :width] = chosen[by_block[some]].transpose(0, 2, 1)
        return cls(
            slots.astype(np.int32),
            blocks.reshape(-1, BLOCK),
            mean.astype(np.float32),
            np.sqrt(variance),
            distances[order[::BLOCK]],
            Postings.of(history.take(slots) if len(history.data) else SparseRows.empty(0)),
        )

    def search(
        self,
        side: UserSide,
        preferences: SparseRows,
        eligible: Eligibility,
        best: Floats,
        places: Rows,
    ) -> None:
        """Offer these items to each user's heap of `best` scores and catalogue `places`."""
        _search(
            side.vectors, side.history_scale, side.history_gain,
            preferences.indptr, preferences.indices, preferences.data,
            self.items, self.blocks, self.mean, self.deviation, self.reach,
            *self.history.arrays,
            eligible.status, eligible.expires, eligible.now, eligible.known, eligible.only_new,
            eligible.start, eligible.excluded, eligible.blocked.indptr, eligible.blocked.indices,
            eligible.is_estimated, *(side.limits or NO_LIMITS), best, places,
        )  # fmt: skip


def _round_up(number: int, step: int) -> int:
    return -(-number // step) * step


@helper
def _holds(keys: Any, start: int, stop: int, key: int) -> bool:
    end = stop
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (middle + 1, stop) if keys[middle] < key else (start, middle)
    return start < end and keys[start] == key


@compiled
def _search(
    users: Matrix,
    history_scale: Vector,
    history_gain: Vector,
    like_indptr: Offsets,
    liked: Indices,
    preferences: Vector,
    items: Indices,
    blocks: Matrix,
    mean: Vector,
    deviation: Vector,
    reach: Vector,
    donors: Indices,
    donor_indptr: Offsets,
    slots: Indices,
    weights: Vector,
    status: Bytes,
    expires: Times,
    now: float,
    known: Indices,
    only_new: bool,
    start: int,
    excluded: Indices,
    blocked_indptr: Offsets,
    blocked: Indices,
    is_estimated: Flags,
    lowest: float,
    highest: float,
    on_every_item: Flags,
    best: OutMatrix,
    places: OutIndexMatrix,
) -> None:
    width, has_history = len(blocks) // max(len(reach), 1), len(slots) > 0
    n_slots = len(reach) * BLOCK if has_history else 0
    tile = max(min(TILE, len(users), MAX_TILE_CELLS // max(n_slots, 1)), 1)
    vectors, totals = np.zeros((tile, width), np.float32), np.empty((tile, n_slots), np.float32)
    at_mean, length = np.empty(tile, np.float32), np.empty(tile, np.float32)
    scores = np.empty(BLOCK, np.float32)
    # The limits raise a score below this, so a list that reaches lower rules out no item.
    floor = lowest + MARGIN * (highest - lowest) if lowest < highest else -np.inf
    for first in range(0, len(users), tile):
        count = min(tile, len(users) - first)
        for member in range(count):
            user, centre, size, squares = first + member, 0.0, 0.0, 0.0
            for axis in range(min(len(mean), width)):
                vectors[member, axis] = users[user, axis]
                centre += users[user, axis] * mean[axis]
                size += abs(users[user, axis] * mean[axis])
                squares += (users[user, axis] * deviation[axis]) ** 2
            # A little slack, so that rounding never prunes an item that belongs.
            at_mean[member], length[member] = centre + 1e-5 * size, np.sqrt(squares) * 1.0001
            if has_history:
                own = slice(like_indptr[user], like_indptr[user + 1])
                row, scale, gain = totals[member], history_scale[user], history_gain[user]
                row[:] = 0
                add_postings(
                    liked[own], preferences[own], donors, donor_indptr, slots, weights, row
                )
                for slot in range(n_slots):
                    row[slot] = gain * _damp(scale * row[slot])

        for block in range(len(reach)):
            is_open = has_history
            for member in range(count):
                user, offset = first + member, np.uint64(block * BLOCK)
                worst = best[user, 0] if best[user, 0] >= floor else np.float32(-np.inf)
                missing = worst - (at_mean[member] + length[member] * reach[block])
                if has_history:
                    hopeful = 0
                    for lane in range(BLOCK):
                        scores[lane] = totals[member, offset + np.uint64(lane)]
                        hopeful += scores[lane] > missing
                    if not hopeful:
                        continue
                elif missing >= 0:
                    continue
                else:
                    is_open = True
                    scores[:] = 0
                for axis in range(0, width, AXES_AT_ONCE):
                    a, b = vectors[member, axis], vectors[member, axis + 1]
                    c, d = vectors[member, axis + 2], vectors[member, axis + 3]
                    at = block * width + axis
                    for lane in range(BLOCK):
                        scores[lane] += (a * blocks[at, lane] + b * blocks[at + 1, lane]) + (
                            c * blocks[at + 2, lane] + d * blocks[at + 3, lane]
                        )
                hopeful = 0
                for lane in range(BLOCK):
                    hopeful += scores[lane] > worst
                for lane in range(min(BLOCK, len(items) - block * BLOCK) if hopeful else 0):
                    if scores[lane] <= worst:
                        continue
                    item = items[block * BLOCK + lane]
                    if lowest < highest and (on_every_item[user] or is_estimated[item]):
                        scores[lane] = _within(scores[lane], lowest, highest)
                    if scores[lane] <= best[user, 0]:
                        continue
                    key = known[item] if known[item] >= 0 else start + item
                    if not (
                        _holds(blocked, blocked_indptr[user], blocked_indptr[user + 1], key)
                        or status[item]
                        or expires[item] <= now
                        or (only_new and known[item] >= 0)
                        or _holds(excluded, 0, len(excluded), key)
                    ):
                        replace_worst(best, places, user, best.shape[1], scores[lane], start + item)
            if not is_open:
                break
