"""What a site could serve without the wrapper. Each is told of events when the wrapper is."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Rows
from indirect_rec.base_model import checked_predictions
from indirect_rec.evaluation.metrics import EMPTY, top_lists
from indirect_rec.evaluation.replay.schedule import Schedule, Visits
from indirect_rec.evaluation.trial import SCORES_AT_ONCE
from indirect_rec.wrapping.training import Training

# In batches: from the latest few events to plain popularity.
HALF_LIVES = (1 / 27, 1 / 9, 1 / 3, 1.0, 3.0, 9.0, 27.0, 81.0, 243.0, np.inf)


def trending(schedule: Schedule, half_life: float, n: int) -> Rows:
    """For every visit, the unseen items with the most likes, as halved every `half_life` s."""
    line, visits = schedule.line, schedule.visits
    items, growth = line.events["item_id"].to_numpy(), np.log(2) / half_life
    # Logarithms of counts that grow with time rank as fading counts do, and can't underflow.
    heat, told = np.full(len(line.arrivals), -np.inf), 0
    lists = np.full((len(visits.users), n), EMPTY)
    for batch in np.unique(visits.batches).tolist():
        likes = told + np.flatnonzero(line.is_like[told : schedule.edges[batch]])
        np.logaddexp.at(heat, items[likes], growth * (line.times[likes] - schedule.starts[0]))
        told, rows = schedule.edges[batch], schedule.visits_in(batch)
        lists[rows] = _best_unseen(heat, visits, rows, n)
    return lists


def base_model_alone(model: Any, past: pd.DataFrame, visits: Visits, rows: Rows, n: int) -> Rows:
    """The model's own lists. A user whom it doesn't know gets its most liked items."""
    training = Training.read(model, past, None, None, "item_id")
    n_known = past["item_id"].max() + 1
    items = training.ids.items.rows(np.arange(n_known))
    has_row = np.flatnonzero(items >= 0)
    liked = past["item_id"][past["weight"] > 0] if "weight" in past else past["item_id"]
    lists = _best_unseen(np.bincount(liked, minlength=n_known), visits, rows, n)

    users = training.ids.users.rows(visits.users[rows].astype(np.int64))
    trained = np.flatnonzero((users >= 0) & training.trained_users[users])
    size = max(1, SCORES_AT_ONCE // n_known)
    for start in range(0, len(trained), size):
        some = trained[start : start + size]
        scores = np.full((len(some), n_known), -np.inf, np.float32)
        scores[:, has_row] = checked_predictions(training.model, users[some], items[has_row])
        lists[some] = top_lists(scores, n, visits.seen[rows[some]][:, :n_known])
    return lists


def _best_unseen(scores: Floats, visits: Visits, rows: Rows, n: int) -> Rows:
    """Lists from scores that are the same for everyone."""
    seen, lists = visits.seen[rows], np.full((len(rows), n), EMPTY)
    depth = min(n + seen.getnnz(axis=1).max(initial=0), len(scores))
    order = np.flatnonzero(np.isfinite(scores) & (scores >= np.partition(scores, -depth)[-depth]))
    order = order[np.argsort(-scores[order], kind="stable")]
    for row, start, stop in zip(lists, seen.indptr[:-1], seen.indptr[1:], strict=True):
        best = order[: n + stop - start]
        best = best[~np.isin(best, seen.indices[start:stop])][:n]
        row[: len(best)] = best
    return lists
