"""Surprise: SVD, SVD++ and NMF by their factors, and the rest by their predictions."""

from __future__ import annotations

from copy import copy
from functools import partial
from typing import Any

import numpy as np

from indirect_rec.adapting import mark_trained, unfitted, unsupported, verified
from indirect_rec.arrays import Floats, Rows
from indirect_rec.base_model import BaseModel, Factors, Predictor


def adapt(model: Any) -> BaseModel:
    """Read a Surprise algorithm, with its raw ids. Scores are not clipped to the rating scale."""
    if not hasattr(model, "estimate"):
        raise unsupported(model)
    if not hasattr(model, "trainset"):
        raise unfitted(model)
    # A trainset fills caches as it is read, so shallow copies take those writes.
    model = copy(model)
    trainset = model.trainset = copy(model.trainset)

    base: BaseModel
    predict = partial(_predict, model)
    if hasattr(model, "qi"):
        base = verified(_factors(model), predict)
    else:
        base = Predictor(predict, trainset.n_users, trainset.n_items, feedback="ratings")
    base.user_ids = [trainset.to_raw_uid(user) for user in trainset.all_users()]
    base.item_ids = [trainset.to_raw_iid(item) for item in trainset.all_items()]
    base.rating_range = float(trainset.rating_scale[0]), float(trainset.rating_scale[1])
    mark_trained(base)
    return base


def _factors(model: Any) -> Factors:
    users = model.pu + _rated_items_term(model) if hasattr(model, "yj") else model.pu
    if not getattr(model, "biased", True):
        return Factors(users, model.qi, feedback="ratings")
    mean = model.trainset.global_mean
    return Factors(users, model.qi, model.bu, model.bi, mean, feedback="ratings")


def _rated_items_term(model: Any) -> Floats:
    """Return what SVD++ adds to each user's vector for the items that the user rated."""
    trainset = model.trainset
    rated = ([item for item, _ in trainset.ur[user]] for user in trainset.all_users())
    return np.array([model.yj[items].sum(axis=0) / np.sqrt(len(items)) for items in rated])


def _predict(model: Any, users: Rows, items: Rows) -> Floats:
    item_ids = [model.trainset.to_raw_iid(item) for item in items]
    scores = np.empty((len(users), len(items)))
    for row, user_id in enumerate(map(model.trainset.to_raw_uid, users)):
        scores[row] = [model.predict(user_id, item_id, clip=False).est for item_id in item_ids]
    return scores
