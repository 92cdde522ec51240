"""What the first visitors of an item chose besides. The base model has no vectors for them."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Id, Mask, Positions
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
    _likes: dict[Id, tuple[Positions, Floats]] = field(default_factory=dict)

    def of(self, item: Id) -> Visitors:
        users, weights = self.log.first_clicks_on(item, FIRST_CLICKS)
        is_read = self._are_visitors(users) & ~np.isnan(weights)
        by_user = dict(zip(users[is_read].tolist(), weights[is_read], strict=True))
        likes = {user: own for user in by_user if len((own := self._likes_of(user))[0])}
        if not likes:
            return NO_VISITORS
        positions, liked = zip(*likes.values(), strict=True)
        histories = SparseRows(
            offsets(np.array(list(map(len, positions)))), *map(np.concatenate, (positions, liked))
        )
        weights = np.array([by_user[user] for user in likes])
        return Visitors(histories, self.known.feedback.preferences(weights).astype(np.float32))

    def items_to_revisit(self, events: Events) -> NDArray[Any]:
        """The items of the visitors whose histories these events, now in the log, have changed."""
        users = events.users[~events.shown & (self.known.ids.rows(events.items) >= 0)]
        visitors = set(users[self._are_visitors(users)].tolist())
        return np.concatenate([events.items[:0], *(self.log.history_of(u)[0] for u in visitors)])

    def _are_visitors(self, users: NDArray[Any]) -> Mask:
        rows = self.user_ids.rows(users)
        return (rows < 0) | ~self.known.base.trained_users[rows]

    def _likes_of(self, user: Id) -> tuple[Positions, Floats]:
        if user not in self._likes:
            (items, weights), feedback = self.log.history_of(user), self.known.feedback
            positions = self.known.ids.rows(items)
            kept = np.flatnonzero((positions >= 0) & ~np.isnan(weights))[-LATEST_CLICKS:]
            positions, weights, _ = combine_repeats(positions[kept], weights[kept], feedback)
            liked = feedback.preferences(weights)
            self._likes[user] = positions.astype(np.int32), liked.astype(np.float32)
        return self._likes[user]
