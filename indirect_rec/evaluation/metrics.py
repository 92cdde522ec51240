"""Ranking metrics with binary relevance.

`lists` is a users-by-n array of item rows, best first, with `EMPTY` past the end of a short list.
`truth` is a users-by-items sparse matrix, in the same user order, whose non-zeros are the hits.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Mask, Rows, Sparse
from indirect_rec.numerics.ranking import ndcg_of_hits, top_n

EMPTY = -1


class Interval(NamedTuple):
    """An estimate with its 95% interval.

    Attributes:
        value: The estimate.
        low: The interval's lower end.
        high: Its upper end.
    """

    value: float
    low: float
    high: float


def top_lists(scores: Floats, n: int, exclude: Sparse | None = None) -> Rows:
    """Return each row's `n` best columns, leaving out the non-zeros of `exclude`.

    >>> top_lists(np.array([[0.1, 0.9, 0.5]]), 4)
    array([[ 1,  2,  0, -1]])
    """
    scores = np.array(scores, np.float32)
    if exclude is not None:
        scores[exclude.nonzero()] = -np.inf
    return top_n(scores, n, padding=EMPTY)[0].astype(int)


def find_hits(lists: Rows, truth: Sparse) -> Mask:
    """Mark the entries of `lists` that are in `truth`."""
    users = np.broadcast_to(np.arange(len(lists))[:, None], lists.shape)
    return (truth[users, np.maximum(lists, 0)].toarray() != 0) & (lists != EMPTY)


def ranking_metrics(lists: Rows, truth: Sparse) -> pd.DataFrame:
    """Return `ndcg`, `recall`, `precision` and `map` for each user with something to find.

    The definitions are trec_eval's `ndcg_cut`, `recall`, `P` and `map_cut`: recall and average
    precision divide by all of the user's relevant items, and precision by n.
    """
    n_relevant = (truth != 0).getnnz(axis=1)
    users = np.flatnonzero(n_relevant)
    hits, n_relevant = find_hits(lists, truth)[users], n_relevant[users]
    ranks = np.arange(1, lists.shape[1] + 1)
    return pd.DataFrame(
        {
            "ndcg": ndcg_of_hits(hits, n_relevant),
            "recall": hits.sum(axis=1) / n_relevant,
            "precision": hits.mean(axis=1),
            "map": (hits * hits.cumsum(axis=1) / ranks).sum(axis=1) / n_relevant,
        },
        index=users,
    )


def ndcg(lists: Rows, truth: Sparse) -> float:
    """Return the mean NDCG of the users with something to find."""
    return float(ranking_metrics(lists, truth)["ndcg"].mean())


def cold_items_precision(lists: Rows, is_new: Mask) -> float:
    """Return the share of list slots that go to new items, whether or not they are hits.

    The name is from Puthiya Parambath and Chawla (2020).
    """
    return float((is_new[lists] & (lists != EMPTY)).mean())


def coverage(lists: Rows, n_candidates: int) -> float:
    """Return the share of the candidates that reach at least one list."""
    return len(np.unique(lists[lists != EMPTY])) / n_candidates


def popularity_deciles(counts: Floats) -> Rows:
    """Deal items into ten groups of equal size, from 1 (fewest events) to 10 (most)."""
    return np.argsort(np.argsort(counts, kind="stable")) * 10 // len(counts) + 1


def recall_by_group(lists: Rows, truth: Sparse, groups: Rows) -> pd.Series:
    """Return, for each group of items, the share of its relevant pairs that the lists hold."""
    relevant = pd.Series(groups[truth.nonzero()[1]]).value_counts().sort_index()
    found = pd.Series(groups[lists[find_hits(lists, truth)]]).value_counts()
    return found.reindex(relevant.index, fill_value=0) / relevant


def mean_interval(values: Floats | pd.Series) -> Interval:
    """Return the mean of per-user values, with Student's t interval."""
    from scipy.special import stdtrit  # Serving doesn't need it, so it doesn't wait for it.

    mean, n = float(np.mean(values)), len(values)
    margin = float(stdtrit(n - 1, 0.975) * np.std(values, ddof=1) / np.sqrt(n)) if n > 1 else np.nan
    return Interval(mean, mean - margin, mean + margin)


def clustered_interval(values: Floats | pd.Series, users: Rows) -> Interval:
    """Return the mean of values of which a user may have several, with an interval over users."""
    codes = np.unique(users, return_inverse=True)[1]
    return _ratio_of_means(np.bincount(codes, values), np.bincount(codes))


def ratio_interval(values: Floats | pd.Series, baseline: Floats | pd.Series) -> Interval:
    """Return the ratio of two means over the same users, with its delta-method interval."""
    if not baseline.any():
        return Interval(np.nan, np.nan, np.nan)
    return _ratio_of_means(values, baseline)


def _ratio_of_means(values: Any, baseline: Any) -> Interval:
    ratio = values.mean() / baseline.mean()
    return mean_interval(ratio + (values - ratio * baseline) / baseline.mean())
