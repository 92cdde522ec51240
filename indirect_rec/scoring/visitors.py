"""What the first visitors of an item chose besides. The base model has no vectors for them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Mask
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap
from indirect_rec.data.log import EventLog, combine_repeats
from indirect_rec.model.also_chosen import NO_VISITORS, Visitors
from indirect_rec.model.known import Known
from indirect_rec.numerics.sparse import SparseRows, offsets

# An item's first clicks are read, and each visitor's latest. By then the ranker knows the item from
# its events, and reading more would slow every write.
FIRST_CLICKS, LATEST_CLICKS = 16, 50


@dataclass(eq=False, repr=False)
class VisitorReader:
    known: Known
    user_ids: IdMap  # of the base model's rows
    log: EventLog

    def of(self, items: NDArray[Any]) -> list[Visitors]:
        clicks, visitors = self.log.clicks_on(items, first=FIRST_CLICKS), [NO_VISITORS] * len(items)
        order = np.lexsort((clicks.times, clicks.items))
        owners = clicks.items[order]
        order = order[np.arange(len(order)) - owners.searchsorted(owners) < FIRST_CLICKS]
        order = order[self._are_visitors(clicks.users[order]) & ~np.isnan(clicks.weights[order])]
        if not len(order):
            return visitors
        codes, users = pd.factorize(clicks.users[order])
        likes = self._likes_of(users)
        # Of a visitor's clicks on one item, the last counts.
        pairs, last = np.unique((clicks.items[order] * len(users) + codes)[::-1], return_index=True)
        is_kept = likes.lengths[pairs % len(users)] > 0
        (owners, codes), weights = (
            np.divmod(pairs[is_kept], len(users)),
            clicks.weights[order[::-1][last[is_kept]]],
        )
        histories, preferences = (
            likes.take(codes),
            self.known.feedback.preferences(weights).astype(np.float32),
        )
        for item, span in enumerate(
            pairwise(owners.searchsorted(np.arange(len(items) + 1)).tolist())
        ):
            if span[0] < span[1]:
                visitors[item] = Visitors(histories.take(slice(*span)), preferences[slice(*span)])
        return visitors

    def items_to_revisit(self, events: Events) -> NDArray[Any]:
        """The items of the visitors whose histories these events, now in the log, have changed."""
        users = events.users[~events.shown & (self.known.ids.rows(events.items) >= 0)]
        visitors = set(users[self._are_visitors(users)].tolist())
        return np.concatenate([events.items[:0], *(self.log.history_of(u)[0] for u in visitors)])

    def _are_visitors(self, users: NDArray[Any]) -> Mask:
        return self.known.base.trained_rows[self.user_ids.rows(users)] < 0

    def _likes_of(self, users: NDArray[Any]) -> SparseRows:
        """Each user's latest clicks on known items, with repeats combined."""
        items, weights = zip(*map(self.log.history_of, users.tolist()), strict=True)
        owners = np.arange(len(users)).repeat([*map(len, items)])
        positions, weight = self.known.ids.rows(np.concatenate(items)), np.concatenate(weights)
        kept = np.flatnonzero((positions >= 0) & ~np.isnan(weight))
        kept = kept[
            owners[kept].searchsorted(owners[kept], "right") - np.arange(len(kept)) <= LATEST_CLICKS
        ]
        n_known, feedback = len(self.known), self.known.feedback
        pairs, totals, _ = combine_repeats(
            owners[kept] * n_known + positions[kept], weight[kept], feedback
        )
        indptr = offsets(np.bincount(pairs // n_known, None, len(users)))
        return SparseRows(
            indptr,
            (pairs % n_known).astype(np.int32),
            feedback.preferences(totals).astype(np.float32),
        )
