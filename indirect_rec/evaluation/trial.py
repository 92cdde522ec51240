"""One split put to the test: whose lists are drawn up, how, and what they score."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.caching import lazy
from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.splits import Split
from indirect_rec.recommender import Recommender

# From user rows to their scores for every item; an item that can't be scored gets -inf.
ScoreFunction = Callable[[Rows], Floats]

SCORES_AT_ONCE = 4_000_000


class Trial:
    """Lists of `n` for the users with test events, or for a sample of `max_users` of them.

    Lists come in three kinds, `"new"`, `"known"` and `"mixed"`, and never hold a seen item.
    """

    def __init__(self, split: Split, n: int = 20, max_users: int = 5000, seed: int = 0) -> None:
        self.split, self.n, self.seed = split, n, seed
        tested = np.unique(split.test_events["user_id"])
        self.users = np.sort(np.random.default_rng(seed).permutation(tested)[:max_users])
        everything = np.arange(len(split.item_ids))
        self.candidates = {"new": split.new_rows, "known": split.known_rows, "mixed": everything}

    @lazy
    def truth(self) -> dict[str, Sparse]:
        return {kind: truth[self.users] for kind, truth in self.split.truth.items()}

    def served(self, rec: Recommender, kind: str, **options: Any) -> Rows:
        """Return the mixed lists that a recommender serves, or the others by its scores."""
        candidates = None if kind == "mixed" else self.candidates[kind]
        options.setdefault("ranking", None if kind == "mixed" else "score")
        if kind == "mixed" and self.split.passed.nnz:
            options["exclude"] = self.split.passed[self.users].tolil().rows.tolist()
        served = rec.recommend_many(self.users, self.n, candidates=candidates, **options).to_frame()
        lists = np.full((len(self.users), self.n), metrics.EMPTY)
        lists[self.users.searchsorted(served["user_id"]), served["rank"] - 1] = served["item_id"]
        return lists

    def ranked(self, scorer: ScoreFunction) -> dict[str, Rows]:
        """Return the lists of each kind that a scorer leads to."""
        pieces: dict[str, list[Rows]] = {kind: [] for kind in self.candidates}
        for users in self.batches():
            scores, seen = scorer(users), self.split.seen[users]
            for kind, rows in self.candidates.items():
                left_out = seen + self.split.passed[users] if kind == "mixed" else seen
                pieces[kind].append(self.best_of(rows, scores[:, rows], left_out))
        return {kind: np.concatenate(lists) for kind, lists in pieces.items()}

    def batches(self) -> list[Rows]:
        size = max(1, SCORES_AT_ONCE // len(self.split.item_ids))
        return [self.users[start : start + size] for start in range(0, len(self.users), size)]

    def best_of(self, rows: Rows, scores: Floats, exclude: Sparse) -> Rows:
        """Return lists of item rows, given scores for `rows` alone and exclusions for all items."""
        places = metrics.top_lists(scores, self.n, exclude[:, rows])
        return np.where(places == metrics.EMPTY, metrics.EMPTY, rows[places])

    def measure(self, kind: str, lists: Rows) -> dict[str, float]:
        """Return every figure of one kind of list."""
        return accuracy(lists, self.truth[kind]) | {
            "new_share": metrics.cold_items_precision(lists, self.split.is_new),
            "coverage": metrics.coverage(lists, len(self.candidates[kind])),
        }


def accuracy(lists: Rows, truth: Sparse) -> dict[str, float]:
    """Return the number of users judged, and each metric's mean with its bounds."""
    per_user = metrics.ranking_metrics(lists, truth)
    figures: dict[str, float] = {"users": len(per_user)}
    for name, values in per_user.items():
        mean, low, high = metrics.mean_interval(values)
        figures |= {name: mean, f"{name}_low": low, f"{name}_high": high}
    return figures
