"""The base model that is trained when the user brings none."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from indirect_rec.arrays import Rows, Sparse
from indirect_rec.evaluation.likes import PAIR, is_liked
from indirect_rec.evaluation.metrics import ndcg, top_lists
from indirect_rec.evaluation.splits import HELD_OUT_SHARE, Split

ALPHAS = (2.0, 6.0, 18.0, 54.0)
MAX_VALIDATION_SCORES = 20_000_000


def train_als(
    matrix: Sparse,
    *,
    factors: int = 64,
    regularization: float = 30.0,
    alpha: float | None = None,
    seed: int = 0,
) -> Any:
    """Fit implicit's ALS to a users-by-items matrix, on the CPU and without a progress bar.

    Unless `alpha` is given, it is chosen on a held-out fifth of the matrix: sparse data needs
    several times more confidence in each event than dense data does.
    """
    from implicit.cpu.als import AlternatingLeastSquares

    def fit(weights: Sparse, alpha: float) -> Any:
        # implicit runs its own threads, and slows down badly when BLAS starts more.
        with threadpool_limits(1, "blas"):
            model = AlternatingLeastSquares(factors, regularization, alpha, random_state=seed)
            model.fit(weights, show_progress=False)
        return model

    matrix = sp.csr_matrix(matrix, dtype=np.float32, copy=True)
    if alpha is None:
        kept, held_out, users = _validation_split(matrix, np.random.default_rng(seed))

        def accuracy(candidate: float) -> float:
            trial = fit(kept, candidate)
            scores = trial.user_factors[users] @ trial.item_factors.T
            return ndcg(top_lists(scores, 20, kept[users]), held_out[users])

        alpha = max(ALPHAS, key=accuracy) if len(users) else ALPHAS[0]
    model = fit(matrix, alpha)
    # The exact solution for a user with no like is zero; the solver stops short, at noise.
    model.user_factors[(matrix > 0).getnnz(axis=1) == 0] = 0
    return model


def as_likes(events: pd.DataFrame, min_weight: float | None = None) -> pd.DataFrame:
    """Reduce events to the first of each pair, weighted about 1 if it is liked and -1 if not.

    Quantities, play counts and hours come in units that no fixed ALS settings suit, so a like
    counts from 0 to 2, and 1 at the median amount. Ratings only tell the sign.
    """
    liked, confidence = is_liked(events, min_weight), 1.0
    if "weight" in events and "least_like" not in events and min_weight is None and liked.any():
        amounts = events.groupby(PAIR, sort=False)["weight"].transform("sum").clip(lower=0)
        median = amounts[liked & ~events.duplicated(PAIR)].median()
        # A steeper curve, such as the logarithm, lets bulk orders drown the ordinary ones.
        confidence = 2 * np.sqrt(amounts) / (np.sqrt(amounts) + np.sqrt(median))
    likes = events.assign(weight=np.where(liked, confidence, -1.0))
    if "timestamp" in likes:
        likes = likes.sort_values("timestamp", kind="stable")
    return likes.drop(columns="least_like", errors="ignore").drop_duplicates(
        PAIR, ignore_index=True
    )


def in_likes(split: Split, min_weight: float | None = None) -> Split:
    """Return the split with all its events in the units of `as_likes`."""
    return replace(
        split,
        train_events=as_likes(split.train_events, min_weight),
        test_events=split.test_events.assign(weight=1.0),
    )


def _validation_split(matrix: Sparse, rng: np.random.Generator) -> tuple[Sparse, Sparse, Rows]:
    kept = matrix.copy()
    kept.data[rng.random(kept.nnz) < HELD_OUT_SHARE] = 0
    kept.eliminate_zeros()
    held_out = (matrix - kept) > 0
    users = rng.permutation(np.flatnonzero(held_out.getnnz(axis=1)))
    return kept, held_out, users[: max(100, MAX_VALIDATION_SCORES // matrix.shape[1])]
