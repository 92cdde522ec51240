"""The users most likely to want a given item."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.arguments import OnUnknown
from indirect_rec.arrays import Floats
from indirect_rec.catalogue.entries import SOURCES, ItemScoring
from indirect_rec.data.ids import IdMap, id_array
from indirect_rec.lists.results import Recommendations
from indirect_rec.lists.roster import NO_TIER, Roster, Tier, roster_of
from indirect_rec.model.estimates import damp
from indirect_rec.numerics.kernels import (
    Bytes,
    Matrix,
    OutLongMatrix,
    OutMatrix,
    OutVector,
    Vector,
    compiled,
    helper,
    replace_worst,
    sort_heap,
)
from indirect_rec.numerics.packed import add_product
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.scoring.lookup import Item
from indirect_rec.scoring.scorer import Scorer
from indirect_rec.users.directory import UserDirectory

_damp = helper(damp)
_NO_COLUMN = np.zeros(0, np.float32)


def audience(
    scorer: Scorer,
    directory: UserDirectory,
    item: Item,
    n: int,
    candidates: Any,
    exclude: Any,
    exclude_seen: bool,
    on_unknown: OnUnknown,
    now: float,
) -> Recommendations:
    """Rank users by score. Those of whom nothing is known are left out."""
    if candidates is None:
        roster = roster_of(directory)
    else:
        ids = directory.many(pd.unique(id_array(candidates, "candidates")), None, on_unknown).ids
        roster = Roster.of(directory, ids, IdMap(ids))
    holders = roster.holders
    if exclude is not None:
        excluded = id_array(exclude, "exclude")
        for user in excluded[directory.ids.rows(excluded) < 0].tolist():
            directory.refuse_mistyped(user, "exclude")
        numbers, holders = roster.users.numbers(excluded), holders.copy()
        holders[numbers[numbers >= 0]] = NO_TIER

    entries, row, seen = item.entries, item.row, -1
    scoring = directory.items.scoring(item, now) if entries is None else entries.scoring
    if entries is not None and exclude_seen:
        seen = roster.items.number(entries.records.ids.item(row))
    estimates, tiers = scoring.estimates, roster.tiers
    scores = np.empty((1, min(n, len(holders))), np.float32)
    keys = np.empty(scores.shape, np.int64)
    for number, tier in enumerate(tiers if scores.size else ()):
        column = _NO_COLUMN
        if scorer.terms or tier.is_limited or not scorer.known.base.factors:
            column = _scores(scorer, tier, scoring.take(np.array([row])), now)
        spare = np.empty(len(tier.lengths) + len(tier.fans.units), np.float32)
        _search(
            estimates.vectors, estimates.history, row, seen, column,
            tier, number, len(tiers), holders, spare, scores, keys,
        )  # fmt: skip
    best = [
        tiers[holders.item(key >> 32)].members.ids.item(key & 0xFFFFFFFF)
        for key in keys[0].tolist()
        if key >= 0
    ]
    sources, reasons = [SOURCES[scoring.sources.item(row)]] * len(best), ["rank"] * len(best)
    return Recommendations(best, scores[0, : len(best)], sources, reasons, "user_id")


def _scores(scorer: Scorer, tier: Tier, item: ItemScoring, now: float) -> Floats:
    """Every member's score, where it is more than products and the history term."""
    batch, size = tier.members.batch, scorer.users_at_once(1)

    def score(chunk: slice) -> Floats:
        return scorer.scores(batch.take(chunk), item, now)

    pieces = in_chunks(score, len(batch), size, "Scoring", threads=False)
    return np.concatenate(pieces, dtype=np.float32)[:, 0]


@compiled
def _search(
    items: Matrix,
    donors: SparseRows,
    item: int,
    item_number: int,
    column: Vector,
    tier: Tier,
    tier_number: int,
    n_tiers: int,
    holders: Bytes,
    spare: OutVector,
    best: OutMatrix,
    keys: OutLongMatrix,
) -> None:
    """Offer one tier's users to a heap, which the first tier starts and the last one sorts.

    A key is the user's number and then the row in the tier. Unless `column` has the scores, a
    product is skipped where it couldn't reach the heap even if the two vectors were parallel.
    """
    vectors, lengths, seen, n = tier.vectors, tier.lengths, tier.seen, best.shape[1]
    for slot in range(0 if tier_number else n):
        best[0, slot], keys[0, slot] = -np.inf, -1
    width, n_users = 0 if len(column) else vectors.shape[1], len(lengths)
    has_rest = donors.indptr[item] < donors.indptr[item + 1] or items.shape[1] > width
    for row in range(len(column)):
        spare[row] = column[row]
    if has_rest and width:  # All but the base model's product, for many users at a time
        for row in range(n_users):
            spare[row] = 0
        add_product(donors, item, np.float32(1), tier.fans, spare[n_users:], spare)
        for row in range(n_users):
            spare[row] = tier.history_gain[row] * _damp(tier.history_scale[row] * spare[row])
        for axis in range(items.shape[1] - width):
            along, own = items[item, width + axis], tier.own[axis]
            for row in range(n_users):
                spare[row] += along * own[row]
    reach = np.float32(0)
    for axis in range(width):
        reach += items[item, axis] * items[item, axis]
    reach = np.float32(1.0001) * np.sqrt(reach)
    for row in range(n_users):
        score: Any = spare[row] if has_rest else np.float32(0)
        if score + reach * lengths[row] < best[0, 0]:
            if has_rest:
                continue
            break
        for axis in range(width):
            score += vectors[row, axis] * items[item, axis]
        if score < best[0, 0] or holders[tier.numbers[row]] != tier_number:
            continue
        key: Any = (np.int64(tier.numbers[row]) << 32) + row
        is_out = not (score > best[0, 0] or key < keys[0, 0])
        for entry in range(np.uint64(seen.indptr[row]), np.uint64(seen.indptr[row + 1])):
            is_out |= seen.indices[entry] == item_number
        if not is_out:
            replace_worst(best, keys, 0, n, score, key)
    if tier_number == n_tiers - 1:
        sort_heap(best, keys, 0)
