"""A ranker for other users: their histories are built anew, and the signals stay as they are."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Rows
from indirect_rec.data.events import Events
from indirect_rec.data.ids import IdMap
from indirect_rec.numerics.patched import Patched
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.ranker.clock import CLOCK_SKEW
from indirect_rec.ranker.histories import continued, latest
from indirect_rec.ranker.likes import Likes
from indirect_rec.ranker.numbering import Numbering
from indirect_rec.ranker.ranker import Ranker


def for_other_users(
    ranker: Ranker, ids: IdMap, likes: Likes, on_new_items: Events, observed: Events, now: float
) -> Ranker:
    """`likes` are by the rows of `ids`. As after `wrap`, the other two follow them in a history."""
    tracker, histories = ranker.tracker, ranker.tracker.histories
    observed, now = observed.take(~observed.shown), now + ranker.ahead
    users, observers = Numbering.of(ids).including(observed.users)

    def rows(owners: Rows, items: Rows, times: Floats) -> SparseRows:
        order, indptr = np.lexsort((times, owners)), offsets(np.bincount(owners, None, users.size))
        after = (times[order] - histories.origin).astype(np.float32)
        return SparseRows(indptr, items[order].astype(np.int32), after)

    times = np.zeros(len(likes))
    if tracker.is_timed:
        # As at `wrap`, strays and undated likes come before all others.
        times = np.where(likes.times <= now + CLOCK_SKEW, likes.times, tracker.clock.times[0])
    joined = rows(likes.users, likes.items, times)

    items = ranker.items.numbers(on_new_items.items)
    times = tracker.clock.believable(on_new_items.times, now)
    joined = continued(joined, rows(users.numbers(on_new_items.users), items, times))[0]

    # The stored histories have the observed likes in the order and at the times that counted.
    earlier = np.full(users.size, -1)
    earlier[observers] = ranker.users.numbers(observed.users)
    stored, width = histories.of(earlier), np.int64(ranker.items.size)
    pairs = pd.Index(stored.owners * width + stored.indices)
    stored = stored.where(pairs.isin(observers * width + ranker.items.numbers(observed.items)))
    joined = latest(continued(joined, stored)[0], histories.longest)

    tracker = replace(tracker, histories=replace(histories, rows=Patched.of(joined)))
    return replace(ranker, tracker=tracker, users=users)
