"""implicit: ALS, BPR, logistic matrix factorisation and the item-item family, live or saved."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any
from zipfile import BadZipFile

import numpy as np
import scipy.sparse as sp

from indirect_rec.adapting import mark_trained, unfitted, unsupported, verified
from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.base_model import BaseModel, Factors, FoldIn, ItemSimilarities
from indirect_rec.errors import ModelError


def adapt(model: Any) -> BaseModel:
    """Read an implicit model, or the path of the `.npz` file that its `save` wrote."""
    if isinstance(model, Path):
        return _read_saved(model)
    model = getattr(model, "model", model)  # The Annoy, Faiss and NMSLib wrappers.
    if hasattr(model, "to_cpu"):
        model = model.to_cpu()
    if hasattr(model, "similarity"):
        return _item_item(model)
    if not hasattr(model, "item_factors"):
        raise unsupported(model)
    if model.item_factors is None or model.user_factors is None:
        raise unfitted(model)
    if model.item_factors.dtype == np.float16:  # from a GPU; implicit can't rank these on the CPU
        model = copy(model)
        model.user_factors = model.user_factors.astype(np.float32)
        model.item_factors = model.item_factors.astype(np.float32)
    return verified(_factors(model), partial(_scores, model, None))


def _factors(model: Any) -> Factors:
    # Settings tell the kinds apart, since a saved file has no class name.
    users, items = model.user_factors, model.item_factors
    if hasattr(model, "neg_prop"):  # LMF: users are [p, 1, bias] and items [q, bias, 1].
        base = Factors(users[:, :-2], items[:, :-2], users[:, -1], items[:, -2])
    elif hasattr(model, "verify_negative_samples"):  # BPR: users are [p, 1] and items [q, bias].
        base = Factors(users[:, :-1], items[:, :-1], item_bias=items[:, -1])
    else:
        alpha = float(getattr(model, "alpha", 1.0))
        base = Factors(users, items, fold_in=FoldIn("als", float(model.regularization), alpha))
    if getattr(model, "use_native", True):  # Native training zeroes the rows without events.
        mark_trained(base, base.trained_users, base.trained_items)
    return base


def _item_item(model: Any) -> ItemSimilarities:
    if model.similarity is None:
        raise unfitted(model)
    base = _similarities(model.similarity)
    # The model keeps no histories, so the check makes up a user who has every item.
    everything = sp.csr_matrix(np.ones((1, base.n_items)))
    verified(replace(base, histories=everything), partial(_scores, model, everything))
    return base


def _similarities(matrix: Sparse) -> ItemSimilarities:
    similarity = sp.csr_matrix(matrix, dtype=np.float32, copy=True)
    similarity.eliminate_zeros()
    linked = similarity.getnnz(axis=0) + similarity.getnnz(axis=1) > 0
    return ItemSimilarities(similarity, trained_items=linked)


def _scores(model: Any, histories: Sparse | None, users: Rows, items: Rows) -> Floats:
    ids, scores = model.recommend(
        users, histories, N=len(items), filter_already_liked_items=False, items=items
    )
    # Item-item models give the lowest float to an item that the history doesn't reach.
    scores[scores == np.finfo(scores.dtype).min] = 0
    return np.take_along_axis(scores, np.argsort(ids), axis=1)


def _read_saved(path: Path) -> BaseModel:
    try:
        with np.load(path, allow_pickle=False) as file:
            # A random generator is saved as a pickle, and has no part in the scores.
            saved = {name: file[name] for name in file if name != "random_state"}
    except (OSError, ValueError, EOFError, BadZipFile) as error:
        raise ModelError(f"Can't read {str(path)!r} ({error}). Save the model again.") from None
    if {"user_factors", "item_factors", "regularization"} <= saved.keys():
        return _factors(SimpleNamespace(**saved))
    if {"K", "data"} <= saved.keys():
        arrays = saved["data"], saved["indices"], saved["indptr"]
        return _similarities(sp.csr_matrix(arrays, shape=saved["shape"]))
    raise ModelError(
        f"{str(path)!r} holds {sorted(saved)}, which is not a fitted implicit model. Fit the "
        "model before saving it, or pass your own arrays as Factors(users, items)."
    )
