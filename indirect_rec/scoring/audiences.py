"""Who has met the items that we estimate, with each user counted once however often they click.

A hit's audience is a sample: the users whose ids hash lowest. They are the same users whatever
order and batches the events came in, and reading them costs no more as the audience grows.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Mask, Positions, Rows, UserRows
from indirect_rec.caching import derived
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap, id_hashes
from indirect_rec.data.log import Clicks, EventLog, combine_repeats
from indirect_rec.model.known import Known
from indirect_rec.numerics.rows import Columns
from indirect_rec.numerics.sparse import SparseRows, offsets

# More users than this change an estimate very little, and this many give the size of the whole
# audience to within about 1.5%.
MAX_AUDIENCE = 5000
# Up to this many clicks, reading them all is quicker than going through each run's index of pairs.
FEW_CLICKS = 1000
# A pair's key is its group's number followed by this many bits of its user's hash.
HASH_BITS = 40
HASHES = 1 << HASH_BITS


@dataclass(eq=False, repr=False)
class _Pairs(Columns):
    """Users in groups. Item i's visitors are group 2i, and its trained users group 2i + 1.

    They are sampled apart, so that no number of visitors can crowd out those who teach us more.
    """

    keys: Rows
    users: UserRows  # or -1
    weights: Floats
    times: Floats

    @property
    def groups(self) -> Rows:
        return self.keys >> HASH_BITS


class _RunIndex(NamedTuple):
    items: IdMap
    pairs: _Pairs  # distinct and ascending

    def below(self, groups: Rows, numbers: Rows, limits: Rows) -> _Pairs:
        """These groups' pairs whose hashes are under the limits, renumbered as asked."""
        keys, floors = self.pairs.keys, groups << HASH_BITS
        starts = keys.searchsorted(floors)
        lengths = keys.searchsorted(floors + limits) - starts
        found = self.pairs.take(
            (starts - offsets(lengths)[:-1]).repeat(lengths) + np.arange(lengths.sum())
        )
        found.keys += ((numbers - groups) << HASH_BITS).repeat(lengths)
        return found


@dataclass(eq=False, repr=False)
class Audiences:
    known: Known
    user_ids: IdMap  # of the base model's rows
    tail: SparseRows | None  # the training users of the known items that we estimate
    is_estimated: Callable[[Positions], Mask]

    def of(self, ids: NDArray[Any], positions: Positions, log: EventLog) -> tuple[SparseRows, Rows]:
        """Each item's trained users by liking, and the number of all users who liked it."""
        feedback, n_users, n_groups = self.known.feedback, len(self.user_ids), 2 * len(ids)
        clicks = (
            log.clicks_on(ids) if log.n_clicks_on(ids) <= min(FEW_CLICKS, MAX_AUDIENCE) else None
        )
        pairs, scales = self._sample(ids, log) if clicks is None else (self._pairs_of(clicks), 1.0)
        groups, users, weights = pairs.groups, pairs.users, pairs.weights
        is_visitor = groups % 2 == 0
        fans = np.bincount(groups[is_visitor & (feedback.preferences(weights) > 0)], None, n_groups)

        cells, weights = (groups // 2 * n_users + users)[~is_visitor], weights[~is_visitor]
        if self.tail is not None and len(in_tail := np.flatnonzero(positions >= 0)):
            trained = self.tail.take(positions[in_tail])
            cells = np.concatenate([in_tail[trained.owners] * n_users + trained.indices, cells])
            weights = np.concatenate([trained.data, weights])
            cells, weights, _ = combine_repeats(cells, weights, feedback)
        elif clicks is None:  # Sampled pairs are in the order of their hashes.
            cells, weights = cells[order := cells.argsort()], weights[order]
        (items, users), preferences = np.divmod(cells, n_users), feedback.preferences(weights)
        fans[1::2] = np.bincount(items[preferences > 0], None, len(ids))
        audiences = SparseRows(
            items.searchsorted(np.arange(len(ids) + 1)),
            users.astype(np.int32),
            preferences.astype(np.float32),
        )
        is_telling = (audiences.data != 0) & self.known.base.trained_users[users]
        return audiences.where(is_telling), (fans * scales).reshape(-1, 2).sum(axis=1).round()

    def _pairs_of(self, clicks: Clicks) -> _Pairs:
        """All of them. A user's row, or a number for a stranger, stands in for the hash."""
        items, ids, weights, times = clicks
        numbers = users = self.user_ids.rows(ids)
        if (is_stranger := users < 0).any():
            numbers = users.copy()
            numbers[is_stranger] = len(self.user_ids) + pd.factorize(ids[is_stranger])[0]
        groups = 2 * items + (~is_stranger & self.known.base.trained_users[users])
        keys = groups << HASH_BITS | numbers
        order = np.lexsort((times, keys))
        order = order[~np.isnan(weights[order])]
        keys, weights, firsts = combine_repeats(keys[order], weights[order], self.known.feedback)
        return _Pairs(keys, users[order[firsts]], weights, times[order[firsts]])

    def _sample(self, ids: NDArray[Any], log: EventLog) -> tuple[_Pairs, Floats]:
        """Each group's sampled pairs, and how many users each of those stands for."""
        sizes, scales, held = np.zeros(2 * len(ids), int), np.ones(2 * len(ids)), []
        for index in map(self._index, log.runs):
            own = (2 * index.items.rows(ids)[:, None] + (0, 1)).ravel()
            if len(numbers := np.flatnonzero(own >= 0)):
                held.append((index, groups := own[numbers], numbers))
                ends = index.pairs.keys.searchsorted(np.array([groups, groups + 1]) << HASH_BITS)
                sizes[numbers] += ends[1] - ends[0]
        if not held:
            return _Pairs(*np.zeros((2, 0), int), *np.zeros((2, 0))), scales

        # A user may be in several runs, so the first guess at how far to read can fall short.
        limits = (HASHES * np.minimum(1.25 * MAX_AUDIENCE / sizes.clip(1), 1)).astype(np.int64)
        while True:
            pieces = [index.below(own, numbers, limits[numbers]) for index, own, numbers in held]
            pairs = self._combined(_Pairs.stack(pieces)) if len(pieces) > 1 else pieces[0]
            counts = np.bincount(pairs.groups, None, len(sizes))
            if not (is_short := (counts <= MAX_AUDIENCE) & (limits < HASHES)).any():
                break
            limits[is_short] = np.minimum(2 * limits[is_short], HASHES)
        if (is_cut := counts > MAX_AUDIENCE).any():
            starts = offsets(counts)[:-1]
            scales[is_cut] = HASHES / (pairs.keys[starts[is_cut] + MAX_AUDIENCE] % HASHES)
            pairs = pairs.take(np.arange(len(pairs)) - starts[pairs.groups] < MAX_AUDIENCE)
        return pairs, scales

    def _index(self, run: Events) -> _RunIndex:
        indexes = derived(run, _by_model_users)
        if (index := indexes.get(self.user_ids)) is None:
            index = indexes[self.user_ids] = self._indexed(run)
        return index

    def _indexed(self, run: Events) -> _RunIndex:
        rows = np.flatnonzero(~run.shown & ~np.isnan(run.weights))
        items, item_ids = pd.factorize(run.items[rows])
        is_wanted = self.is_estimated(self.known.ids.rows(item_ids))[items]
        rows, items = rows[is_wanted], items[is_wanted]
        codes, user_ids = pd.factorize(run.users[rows])
        users = self.user_ids.rows(user_ids)[codes]
        groups = 2 * items + ((users >= 0) & self.known.base.trained_users[users])
        hashes = (id_hashes(user_ids) >> np.uint64(64 - HASH_BITS)).astype(np.int64)
        pairs = _Pairs(
            groups << HASH_BITS | hashes[codes], users, run.weights[rows], run.times[rows]
        )
        return _RunIndex(IdMap(item_ids), self._combined(pairs))

    def _combined(self, pairs: _Pairs) -> _Pairs:
        """One row for each pair, with its total weight and its last time."""
        pairs = pairs.take(np.lexsort((pairs.times, pairs.keys)))
        keys, weights, firsts = combine_repeats(pairs.keys, pairs.weights, self.known.feedback)
        return _Pairs(keys, pairs.users[firsts], weights, np.maximum.reduceat(pairs.times, firsts))


def _by_model_users(_: Events) -> WeakKeyDictionary[IdMap, _RunIndex]:
    """`with_users` shares a log among recommenders that have other users."""
    return WeakKeyDictionary()
