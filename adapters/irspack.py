"""irspack: factor models by their vectors, item-item ones by their weights, the rest by scores."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from indirect_rec.adapting import mark_trained, unfitted, unsupported, verified
from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.base_model import BaseModel, Factors, FoldIn, ItemSimilarities, Predictor

SCORES_AT_ONCE = 2**22


def adapt(model: Any) -> BaseModel:
    """Read an irspack recommender. Its ids are the positions in its training matrix."""
    if not hasattr(model, "X_train_all"):
        raise unsupported(model)
    try:
        model.get_score(np.array([0]))
    except (RuntimeError, AttributeError) as error:
        raise unfitted(model, "learn") from error

    base = _read(model)
    interacted = model.X_train_all.copy() != 0
    mark_trained(base, interacted.getnnz(axis=1) > 0, interacted.getnnz(axis=0) > 0)
    return verified(base, partial(_predict, model))


def _read(model: Any) -> BaseModel:
    lineage = {cls.__name__ for cls in type(model).__mro__}
    if "BaseSimilarityRecommender" in lineage:
        return ItemSimilarities(_copied(model.W), _copied(model.X_train_all))
    if "NMFRecommender" in lineage:
        return Factors(model.W, model.H.T)
    if "BPRFMRecommender" in lineage:
        return Factors(*_embeddings(model), item_bias=model.fm.item_biases)
    if "TruncatedSVDRecommender" in lineage:
        return Factors(*_embeddings(model), fold_in=FoldIn("projection"))
    if "IALSRecommender" in lineage:
        return Factors(*_embeddings(model), fold_in=_ials_fold_in(model))
    return Predictor(partial(_predict, copy(model)), model.n_users, model.n_items)


def _copied(matrix: Any) -> Sparse | Floats:
    if sp.issparse(matrix):
        return sp.csr_matrix(matrix, dtype=np.float32, copy=True)
    return np.array(matrix, np.float32)


def _embeddings(model: Any) -> tuple[Floats, Floats]:
    return model.get_user_embedding(), model.get_item_embedding()


def _ials_fold_in(model: Any) -> FoldIn | None:
    if model.confidence_scaling.name != "none":
        return None  # FoldIn's confidence is linear in the weight.
    return FoldIn(
        "als",
        regularization=float(model.scaled_reg),
        offset=float(model.alpha0),
        unobserved=float(model.alpha0),
        ridge_floor=float(model.alpha0 * model.n_items),
        ridge_per_event=1.0,
        ridge_power=float(model.nu),
        discount=float(model.alpha0) if model.loss_type.name == "IALSPP" else 0.0,
    )


def _predict(model: Any, users: Rows, items: Rows) -> Floats:
    # irspack scores the whole catalogue, however few items are wanted.
    step = max(1, SCORES_AT_ONCE // model.n_items)
    scores = np.empty((len(users), len(items)), np.float32)
    for start in range(0, len(users), step):
        scores[start : start + step] = model.get_score(users[start : start + step])[:, items]
    return scores
