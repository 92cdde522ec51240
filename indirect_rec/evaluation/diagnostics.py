"""Closer looks at a strategy: its two curves, its recall by popularity, and its donors."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from indirect_rec.arrays import Rows
from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.labels import label_of
from indirect_rec.evaluation.result import Sample
from indirect_rec.evaluation.splits import PAIR
from indirect_rec.evaluation.trial import Trial, accuracy
from indirect_rec.recommender import Recommender

FLOORS = (0.1, 0.2, 0.3, 0.4, 0.5)
N_SAMPLES, DONORS_SHOWN = 6, 4


def share_curve(trial: Trial, rec: Recommender, mixed: Rows) -> dict[float, dict[str, float]]:
    """Measure the mixed list as served, and then with each floor of `new_share`."""
    floored = {floor: trial.served(rec, "mixed", new_share=floor) for floor in FLOORS}
    return {floor: trial.measure("mixed", lists) for floor, lists in {0: mixed, **floored}.items()}


def warm_up(trial: Trial, rec: Recommender, shots: Sequence[int]) -> dict[int, dict[str, float]]:
    """The k-shot protocol. `rec` observes each new item's first events, and so is changed.

    Every k ranks the same items against the same later events: those of the items with more than
    `max(shots)` events. Each has had exactly k, so the number says nothing of its popularity.
    """
    split = trial.split
    first = split.first_events(max(shots, default=0))
    pool, revealed = np.unique(first["item_id"]), split.matrix(first[PAIR])
    if len(pool) <= trial.n:  # Every list would hold the whole pool.
        return {}
    truth = (trial.truth["new"] - revealed[trial.users]).multiply(revealed.getnnz(axis=0) > 0)
    curve, observed = {}, 0
    for k in sorted({0, *shots}):
        if k:
            rec.observe(first[first["shot"].between(observed + 1, k)].drop(columns="shot"))
        lists = [
            trial.best_of(pool, rec.score_matrix(users, pool), revealed[users])
            for users in trial.batches()
        ]
        curve[k], observed = accuracy(np.concatenate(lists), truth.tocsr()), k
    return curve


def recall_by_popularity(trial: Trial, mixed: Rows) -> pd.Series:
    split = trial.split
    groups = np.zeros(len(split.item_ids), int)
    groups[split.known_rows] = metrics.popularity_deciles(split.train.getnnz(axis=0))
    recall = metrics.recall_by_group(mixed, trial.truth["mixed"], groups)
    return recall.reindex(range(11)).rename({0: "new"})


def samples(trial: Trial, rec: Recommender) -> list[Sample]:
    """Show the first few new items, which are in random order, with their nearest donors."""
    ids, shown = trial.split.item_ids, []
    for row in trial.split.new_rows[:N_SAMPLES].tolist():
        donors = rec.explain(rec.recommend_users(row, 1).ids[0], row).donors
        nearest = [
            {"item_id": ids[d.id], "label": label_of(rec, d.id), "similarity": d.similarity}
            for d in sorted(donors, key=lambda donor: -donor.similarity)[:DONORS_SHOWN]
        ]
        shown.append(Sample(ids[row], label_of(rec, row), nearest))
    return shown
