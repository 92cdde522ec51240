"""Cornac: factor models by their vectors, EASE by its weights, and the rest by their scores."""

from __future__ import annotations

from contextlib import suppress
from copy import copy, deepcopy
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
# These fit ratings through a sigmoid, which `score(user)` leaves out. So does non-linear PMF.
LOGIT_MODELS = {"MCF", "SoRec", "VMF"}


def adapt(model: Any) -> BaseModel:
    """Read a Cornac model, with its raw ids. Scores are those of `model.rank(user)`."""
    lineage = {cls.__name__ for cls in type(model).__mro__}
    if "Recommender" not in lineage:
        raise unsupported(model)
    if lineage & {"NextItemRecommender", "NextBasketRecommender"}:
        raise unsupported(model, "it scores sequences, not users")
    if "BaseANN" in lineage:
        if not hasattr(model, "model"):
            raise unsupported(model, "a saved index has dropped its model, so wrap that model")
        return adapt(model.model)
    if not model.is_fitted:
        raise unfitted(model)

    base = _read(copy(model), lineage)
    # The id maps go on to cover ids that only the test set has.
    base.user_ids = sorted(model.uid_map, key=model.uid_map.get)[: model.num_users]
    base.item_ids = sorted(model.iid_map, key=model.iid_map.get)[: model.num_items]
    if lineage & RATING_MODELS and model.min_rating < model.max_rating:
        base.feedback = "ratings"
        if not _has_own_ranking(model):
            base.rating_range = float(model.min_rating), float(model.max_rating)
            is_non_linear = "PMF" in lineage and model.variant == "non_linear"
            base.scores_logits = is_non_linear or bool(lineage & LOGIT_MODELS)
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
    if "RecVAE" in lineage and model.recvae_model.training:  # Cornac 3.0 leaves its dropout on.
        model.recvae_model = deepcopy(model.recvae_model).eval()
    if _has_own_ranking(model):
        return Predictor(scores, model.num_users, model.num_items)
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


def _has_own_ranking(model: Any) -> bool:
    """EFM and other aspect models recommend by more than their predicted rating."""
    return sum("rank" in vars(cls) for cls in type(model).__mro__) > 1


def _predict(model: Any, users: Rows, items: Rows) -> Floats:
    score = (lambda user: model.rank(user)[1]) if _has_own_ranking(model) else model.score
    scores = [np.ravel(score(int(user)))[items] for user in users]
    return np.reshape(scores, (len(users), len(items)))
