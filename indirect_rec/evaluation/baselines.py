"""What a strategy has to beat."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import scipy.sparse as sp

from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.base_model import checked_predictions
from indirect_rec.content.encoder import Encoder
from indirect_rec.data.reading import read_table
from indirect_rec.evaluation.splits import Split
from indirect_rec.evaluation.trial import SCORES_AT_ONCE, ScoreFunction
from indirect_rec.wrapping.training import Training

BASE_ALONE, CONTENT = "base model alone", "content similarity"
RANDOM, TRENDING = "random", "trending"


def by_score(strategy: str) -> str:
    """The name of a strategy's lists without the ranker."""
    return f"{strategy}, by score"


def random_order(split: Split, seed: int) -> ScoreFunction:
    rng = np.random.default_rng(seed)
    return lambda users: rng.random((len(users), len(split.item_ids)), np.float32)


def base_model_alone(split: Split, model: Any) -> ScoreFunction:
    """The model's own scores, without the wrapper. It has none for new items."""
    training = Training.read(model, split.train_events, None, None, "item_id")
    items = training.ids.items.rows(split.known_rows)
    has_row = np.flatnonzero(items >= 0)

    def score(users: Rows) -> Floats:
        scores = np.full((len(users), len(split.item_ids)), -np.inf, np.float32)
        rows = training.ids.users.rows(users.astype(np.int64))
        scores[:, has_row] = checked_predictions(training.model, rows, items[has_row])
        return scores

    return score


def content_similarity(split: Split, columns: Mapping[str, Any] | None = None) -> ScoreFunction:
    """An item's summed cosine with the items that the user liked; no base model."""
    sparse, dense = plain_features(split, columns)
    likes = (split.matrix(split.train_events) > 0).astype(np.float32)
    size = max(1, SCORES_AT_ONCE // max(sparse.shape[1], 1))

    def score(users: Rows) -> Floats:
        scores = (likes[users] @ dense) @ dense.T
        profiles = likes[users] @ sparse
        for start in range(0, len(users), size):
            scores[start : start + size] += (sparse @ profiles[start : start + size].T.toarray()).T
        return scores

    return score


def plain_features(split: Split, columns: Mapping[str, Any] | None = None) -> tuple[Sparse, Floats]:
    """Return the sparse and dense halves of every item's features, with untuned weights."""
    table = read_table(split.items, "item_id")[0]
    features = Encoder.fit(table.take(split.known_rows), columns).encode(table)
    indptr, indices, data = features.sparse.arrays
    shape = len(features), features.sparse_edges[-1]
    return sp.csr_matrix((data, indices, indptr), shape), features.dense
