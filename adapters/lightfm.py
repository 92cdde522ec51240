"""LightFM, with or without feature matrices."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from indirect_rec.adapting import unfitted, unsupported, verified
from indirect_rec.arrays import Mask, Sparse
from indirect_rec.base_model import Factors, Predictor
from indirect_rec.errors import ModelError

# Threads that race, and float32 sums, lose a few updates from the gradient totals.
GRADIENT_SLACK = 1.2
PASS_FEATURES = (
    "LightFM doesn't keep its feature matrices, and its scores are wrong without them. "
    "Pass the ones that you gave to fit():\n"
    "    from indirect_rec.adapters.lightfm import adapt\n"
    "    wrap(adapt(model, item_features=..., user_features=...), items)"
)


def adapt(
    model: Any, *, item_features: Sparse | None = None, user_features: Sparse | None = None
) -> Factors:
    """Read a LightFM model. It doesn't keep the feature matrices of `fit`, so pass them here.

    Args:
        model: The trained model.
        item_features: The item features that it was fitted with.
        user_features: The user features that it was fitted with.

    Returns:
        The model as factors, to pass to `wrap`.

    Raises:
        ModelError: The model is untrained, or the features don't fit it.
    """
    if not hasattr(model, "get_item_representations"):
        raise unsupported(model)
    if model.item_embeddings is None:
        raise unfitted(model)
    users = _features("user", user_features, len(model.user_biases))
    items = _features("item", item_features, len(model.item_biases))
    if (item_features is None or user_features is None) and not _could_train(model, users, items):
        raise ModelError(
            f"This LightFM model was trained with a feature matrix. {PASS_FEATURES}\n"
            "If it had none, pass scipy.sparse.identity(n) for both."
        )
    user_bias, user_vectors = model.get_user_representations(users)
    item_bias, item_vectors = model.get_item_representations(items)
    base = _Representations(
        user_vectors,
        item_vectors,
        user_bias,
        item_bias,
        trained_users=_updated(model, users, model.user_bias_gradients),
        trained_items=_updated(model, items, model.item_bias_gradients),
    )
    base.has_features = user_features is not None, item_features is not None
    predict = partial(model.predict, item_features=items, user_features=users)
    return verified(base, Predictor(predict, base.n_users, base.n_items, pairwise=True).predict)


class _Representations(Factors):
    """Factors that take the interactions' shape as a second sign of a missing feature matrix."""

    has_features: tuple[bool, bool]  # users, and items

    def with_interactions(self, interactions: Sparse | None) -> Factors:
        rows = self.n_users, self.n_items
        shape = rows if interactions is None else interactions.shape
        # A feature matrix may go on past the interactions, to cold rows that are left out here.
        sides = zip(shape, rows, self.has_features, strict=True)
        if not all(given == own or (given < own and longer) for given, own, longer in sides):
            raise ModelError(
                f"The interactions have shape {shape}, but the LightFM model has "
                f"{self.n_users} user rows and {self.n_items} item rows. Pass the training matrix."
                + f" If this is it, the model was trained with features. {PASS_FEATURES}"
                * (not all(self.has_features))
            )
        users, items = map(slice, shape)
        base = Factors(
            self.users[users], self.items[items], self.user_bias[users], self.item_bias[items]
        )
        # These stay guesses for the interactions to narrow: WARP also updates items nobody chose.
        base.trained_users = self.trained_users[users]
        base.trained_items = self.trained_items[items]
        return base


def _features(side: str, matrix: Any, n_features: int) -> Sparse:
    if matrix is None:
        return sp.identity(n_features, np.float32, format="csr")
    features = sp.csr_matrix(matrix, dtype=np.float32, copy=True)
    if features.shape[1] != n_features:
        raise ModelError(
            f"{side}_features has shape {features.shape}, but the model learned {n_features} "
            f"{side} features. Pass the matrix that you gave to fit(), with a row per {side}."
        )
    return features


def _could_train(model: Any, users: Sparse, items: Sparse) -> bool:
    """Tell whether these feature matrices fit the traces that training left in the model.

    At each step adagrad adds (loss x feature weight)^2 to every active feature's total, for one
    user and one item (two items under a ranking loss). So the ratio of the two sides' totals
    gives away the squared length of their feature rows, which is 1 without features.
    """
    user_total = np.sum(model.user_bias_gradients - 1, dtype=np.float64)
    item_total = np.sum(model.item_bias_gradients - 1, dtype=np.float64)
    if model.learning_schedule != "adagrad" or not user_total > 0:
        return True
    ratio = item_total / user_total / (1 if model.loss == "logistic" else 2)
    user_lengths, item_lengths = users.power(2).sum(axis=1), items.power(2).sum(axis=1)
    return bool(
        ratio * user_lengths.max() * GRADIENT_SLACK >= item_lengths.min()
        and ratio * user_lengths.min() <= item_lengths.max() * GRADIENT_SLACK
    )


def _updated(model: Any, features: Sparse, gradient_totals: Any) -> Mask:
    """Mark the rows with no feature left at its random initial value."""
    untouched = gradient_totals == (1 if model.learning_schedule == "adagrad" else 0)
    return abs(features) @ untouched == 0
