"""Cornac: factor models by their vectors, EASE by its weights, and the rest by their scores."""

from __future__ import annotations

from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from indirect_rec.adapting import mark_trained, unfitted, unsupported, verified
from indirect_rec.arrays import Floats, Rows
from indirect_rec.base_model import BaseModel, Factors, ItemSimilarities, Predictor
from indirect_rec.errors import ModelError

RATING_MODELS = {
    *("BaselineOnly", "ConvMF", "EFM", "FM", "GCMC", "GlobalAvg", "HFT", "HRDR", "ItemKNN"),
    *("MCF", "MF", "NARRE", "NMF", "PMF", "SoRec", "UserKNN", "VMF"),
}


def adapt(model: Any) -> BaseModel:
    """Read a Cornac model, with its raw ids. Scores are those of `model.score(user)`."""
    lineage = {cls.__name__ for cls in type(model).__mro__}
    if "Recommender" not in lineage:
        raise unsupported(model)
    if lineage & {"NextItemRecommender", "NextBasketRecommender"}:
        raise unsupported(model, "it scores sequences, not users")
    if not model.is_fitted:
        raise unfitted(model)

    base = _read(copy(model), lineage)
    # The id maps go on to cover ids that only the test set has.
    base.user_ids = sorted(model.uid_map, key=model.uid_map.get)[: model.num_users]
    base.item_ids = sorted(model.iid_map, key=model.iid_map.get)[: model.num_items]
    if lineage & RATING_MODELS and model.min_rating < model.max_rating:
        base.feedback = "ratings"
    else:
        base.feedback = "implicit"
    if hasattr(model, "train_set"):  # A saved model has dropped it.
        users, items, _ = model.train_set.uir_tuple
        user_counts = np.bincount(users, minlength=model.num_users)
        mark_trained(base, user_counts > 0, np.bincount(items, minlength=model.num_items) > 0)
    return base


def _read(model: Any, lineage: set[str]) -> BaseModel:
    users, items = slice(model.num_users), slice(model.num_items)
    scores = partial(_predict, model)
    if "EASE" in lineage:
        histories = sp.csr_matrix(model.U, dtype=np.float32, copy=True)
        return verified(ItemSimilarities(np.array(model.B, np.float32), histories), scores)
    if lineage & {"MF", "NMF", "BPR"}:
        # Their vector getters mix the item bias in, and leave the other biases out.
        user_bias, mean = (None, 0) if "BPR" in lineage else (model.u_biases, model.global_mean)
        vectors = model.u_factors[users], model.i_factors[items]
        return verified(Factors(*vectors, user_bias, model.i_biases[items], mean), scores)
    # Many others offer vectors, but some then score by distance or through a sigmoid.
    with suppress(AttributeError, NotImplementedError, ModelError):
        vectors = model.get_user_vectors()[users], model.get_item_vectors()[items]
        return verified(Factors(*vectors), scores)
    return Predictor(scores, model.num_users, model.num_items)


def _predict(model: Any, users: Rows, items: Rows) -> Floats:
    scores = [np.ravel(model.score(int(user)))[items] for user in users]
    return np.reshape(scores, (len(users), len(items)))
