"""The known items that a new item's first users also chose, as donors for it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, UserRows
from indirect_rec.caching import derived
from indirect_rec.content.features import Features
from indirect_rec.data.feedback_scale import liking
from indirect_rec.model.known import Known
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    OutCube,
    OutIndexMatrix,
    OutIndices,
    OutMatrix,
    OutVector,
    Times,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.scratch import zero_floats, zero_integers
from indirect_rec.numerics.selection import entry_of, pruned, row_of, score_of, sort_best
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.numerics.statistics import standardised

MAX_USERS, MAX_CANDIDATES, DONORS = 256, 1024, 64
# Added to a donor's cosine, so that one with unrelated content can still be chosen. About this many
# users outvote the content.
CONTENT_FLOOR, OUTVOTING = 0.1, 20
# This power of a donor's support favours those that several of the users agree on.
AGREEMENT = 1.5
# Added to a user's and to a donor's count of events, so that a count of one or two, which is
# mostly chance, doesn't give a choice a huge weight.
USER_SMOOTHING, DONOR_SMOOTHING = 5, 2
# Without histories, a user is taken to have chosen what scores this many deviations above average.
CHOSEN_ABOVE = 0.5
ITEMS_AT_ONCE = 128  # Their candidates' cosines take a few megabytes.

_NOTHING, _liking = np.zeros(0, np.float32), helper(liking)


class Visitors(NamedTuple):
    """One item's users whom the base model hasn't met."""

    histories: SparseRows  # their likes of known items; no row is empty
    preferences: Floats  # how much each liked this item


NO_VISITORS = Visitors(SparseRows.empty(0), np.zeros(0, np.float32))


class WarmUpStrength(NamedTuple):
    """What these donors add to an item's prediction, and to its history term.

    The first is in units of the strategy's gain, and the second in those of an item's usual history
    weights. The defaults suit most public data.
    """

    votes: float = 0.45
    history: float = 0.6


def also_chosen(
    known: Known, items: Features, audiences: SparseRows, visitors: Sequence[Visitors] = ()
) -> SparseRows:
    """Each item's donors, weighted by how many of its users chose them and by their similarity.

    `audiences` holds each item's user rows, and how much each liked it.
    """
    visitors = visitors or [NO_VISITORS] * len(items)
    n_users = np.minimum(audiences.lengths, MAX_USERS) + [len(own.preferences) for own in visitors]
    floors = CONTENT_FLOOR + (n_users / OUTVOTING) ** 2
    if (histories := known.histories) is None:
        each = (items.take(slice(row, row + 1)) for row in range(len(items)))
        further = SparseRows.stack(
            [*map(partial(_without_histories, known), each, map(audiences.row, count()), visitors)]
        )
        histories, audiences, rarity = SparseRows.empty(0), SparseRows.empty(len(items)), _NOTHING
    else:
        further, rarity = _visitors_shares(visitors), derived(known, _rarity)
    scale, ranks = known.feedback, known.base.user_ranks

    def weighed(rows: slice) -> SparseRows:
        donors = np.empty((rows.stop - rows.start, min(MAX_CANDIDATES, len(known))), np.int32)
        support, sums = np.empty(donors.shape, np.float32), zero_floats(len(known))
        width = _contenders(
            histories, scale.is_rating, scale.typical, scale.step, ranks, rarity,
            audiences.take(rows), further.take(rows), floors[rows], sums,
            zero_integers(len(known)), donors, support,
        )  # fmt: skip
        cosines = items.take(rows).block_products(known.features, donors[:, :width])
        chosen, weights = (
            np.zeros((len(donors), DONORS), np.int32),
            np.zeros((len(donors), DONORS), np.float32),
        )
        _weigh(donors, support, cosines, floors[rows], chosen, weights)
        return SparseRows.from_padded(chosen, weights)

    return SparseRows.stack(in_chunks(weighed, len(items), ITEMS_AT_ONCE, "Finding donors"))


def _rarity(known: Known) -> Floats:
    """A choice says less when it is everyone's."""
    return (1 / np.cbrt(known.popularity + DONOR_SMOOTHING)).astype(np.float32)


@helper
def _share(preference: Any, n_choices: Any) -> Any:
    """A choice says less when it comes from someone who chooses much."""
    return preference / np.sqrt(n_choices + USER_SMOOTHING)


def _visitors_shares(visitors: Sequence[Visitors]) -> SparseRows:
    """For each item, the choices of all its visitors in one row."""
    if not (some := [own for own in visitors if len(own.preferences)]):
        return SparseRows.empty(len(visitors))
    histories = SparseRows.stack([own.histories for own in some])
    shares = _share(np.concatenate([own.preferences for own in some]), histories.lengths)
    ends = histories.indptr[offsets(np.array([len(own.preferences) for own in visitors]))]
    return SparseRows(ends, histories.indices, histories.scaled(shares).data)


def _without_histories(
    known: Known, item: Features, audience: tuple[UserRows, Floats], visitors: Visitors
) -> SparseRows:
    """For trained users, the items that the model scores well above the rest stand in."""
    users, preferences = audience
    if not len(users):
        return _visitors_shares([visitors])
    sample = known.base.user_ranks[users].argsort()[:MAX_USERS]
    nearest = known.index.search(item, 2 * DONORS).rows[0]
    donors = np.union1d(nearest, np.arange(min(len(known), 2 * MAX_CANDIDATES)))
    donors = np.union1d(donors, visitors.histories.indices)
    scores = standardised(known.base.predict(users[sample], donors))
    support = preferences[sample] @ (scores - CHOSEN_ABOVE).clip(0)
    # A visitor's like counts as much as a trained user's best guess does.
    likes = visitors.histories.scaled(visitors.preferences * (scores.max() - CHOSEN_ABOVE))
    support = support + np.bincount(donors.searchsorted(likes.indices), likes.data, len(donors))
    return SparseRows.from_padded(donors[None], support[None])


@compiled
def _contenders(
    histories: SparseRows,
    is_rating: bool,
    typical: float,
    step: float,
    user_ranks: Indices,
    rarity: Vector,
    audiences: SparseRows,
    further: SparseRows,
    floors: Times,
    sums: OutVector,
    is_met: OutIndices,
    donors: OutIndexMatrix,
    support: OutMatrix,
) -> int:
    """The candidates with most support, less those whom not even identical content would make
    donors. Each row ends in -1, and it returns the length of the longest.
    """
    room = len(further.indices)
    for row in audiences.indices:
        room = min(room + histories.indptr[row + 1] - histories.indptr[row], len(sums))
    met, found = np.empty(room + 1, np.int32), np.empty(room + 1, np.int64)
    users, widest = np.empty(len(audiences.indices), np.int64), 0
    for item in range(len(donors)):
        first, n_users = audiences.indptr[item], audiences.indptr[item + 1] - audiences.indptr[item]
        for place in range(n_users):
            users[place] = ~(user_ranks[audiences.indices[first + place]] << 32 | place)
        size = 0
        for user in users[: sort_best(users, n_users, MAX_USERS)]:
            member = first + (~user & 0xFFFFFFFF)
            start, stop = histories.indptr[
                audiences.indices[member] : audiences.indices[member] + 2
            ]
            share = np.float32(_share(audiences.data[member], stop - start))
            for entry in range(np.uint64(start), np.uint64(stop)):
                liked = _liking(
                    histories.data[entry], is_rating, np.float32(typical), np.float32(step)
                )
                met[size] = donor = np.uint32(histories.indices[entry])
                size, is_met[donor], sums[donor] = (
                    size + 1 - is_met[donor],
                    1,
                    sums[donor] + share * liked,
                )
        for entry in range(np.uint64(further.indptr[item]), np.uint64(further.indptr[item + 1])):
            met[size] = donor = np.uint32(further.indices[entry])
            size, is_met[donor], sums[donor] = (
                size + 1 - is_met[donor],
                1,
                sums[donor] + further.data[entry],
            )

        for place in range(size):
            sums[met[place]] *= rarity[met[place]] if len(rarity) else np.float32(1)
            found[place] = entry_of(abs(sums[met[place]]), met[place])
        most_gained = ((1.001 + floors[item]) / floors[item]) ** (2 / AGREEMENT)  # 1 may round up.
        least, n_kept = pruned(found, size, DONORS) / most_gained if size > DONORS else 0.0, 0
        for place in range(size):
            found[n_kept] = found[place]
            n_kept += score_of(found[place]) >= least
        if n_kept > donors.shape[1]:
            pruned(found, n_kept, donors.shape[1])
        for place in range(donors.shape[1]):
            donors[item, place] = row_of(found[place]) if place < n_kept else -1
        for place in range(min(n_kept, donors.shape[1])):
            support[item, place] = sums[donors[item, place]]
        for place in range(size):
            sums[met[place]], is_met[met[place]] = 0, 0
        widest = max(widest, min(n_kept, donors.shape[1]))
    return widest


@compiled
def _weigh(
    donors: IndexMatrix,
    support: Matrix,
    cosines: OutCube,
    floors: Times,
    chosen: OutIndexMatrix,
    weights: OutMatrix,
) -> None:
    """`cosines` is by block. The chosen weights' sizes add up to 1."""
    found = np.empty(cosines.shape[1], np.int64)
    for item in range(len(donors)):
        size, total = 0, 1e-30
        while size < len(found) and donors[item, size] >= 0:
            cosine, own = 0.0, support[item, size]
            for block in range(cosines.shape[2]):
                cosine += cosines[item, size, block]
            weight = abs(own) ** AGREEMENT * (max(cosine, 0.0) + floors[item]) ** 2
            found[size] = entry_of(weight, 2 * donors[item, size] + (own < 0))  # and its sign
            size += 1
        size = sort_best(found, size, DONORS)
        for place in range(size):
            total += score_of(found[place])
        for place in range(size):
            chosen[item, place], is_negative = divmod(row_of(found[place]), 2)
            weights[item, place] = score_of(found[place]) / total * (1 - 2 * is_negative)
