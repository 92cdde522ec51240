"""scikit-learn's NMF and TruncatedSVD, fitted on a users-by-items matrix."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np
from sklearn.decomposition import NMF, MiniBatchNMF, TruncatedSVD

from indirect_rec.adapting import unfitted, unsupported, verified
from indirect_rec.arrays import Floats, Rows, Sparse
from indirect_rec.base_model import BaseModel, Factors, FoldIn
from indirect_rec.errors import ModelError

NO_USERS = (
    "A scikit-learn decomposition keeps no user vectors. Pass the users-by-items matrix that it "
    "was fitted on: wrap(model, items, interactions=...)."
)


def adapt(model: Any) -> BaseModel:
    """Read a decomposition. Its users arrive with `wrap`'s interactions."""
    if not isinstance(model, NMF | MiniBatchNMF | TruncatedSVD):
        raise unsupported(model)
    if not hasattr(model, "components_"):
        raise unfitted(model)
    return _Decomposition(model)


class _Decomposition(BaseModel):
    """The item side of a model that scores `inverse_transform(transform(interactions))`."""

    n_users = 0
    drops_integer_ids = True

    def __init__(self, model: Any) -> None:
        # Its copy shares the output settings, so they are replaced and not changed.
        self.model = copy(model)
        self.model._sklearn_output_config = {"transform": "default"}
        self.n_items = model.components_.shape[1]
        if hasattr(model, "feature_names_in_"):  # It was fitted on a table with a column per item.
            self.item_ids = model.feature_names_in_.tolist()
            del self.model.feature_names_in_  # Or `transform` warns that a matrix has no names.

    def predict(self, users: Rows, items: Rows) -> Floats:
        raise ModelError(NO_USERS)

    def with_interactions(self, interactions: Sparse | None) -> BaseModel:
        if interactions is None:
            raise ModelError(NO_USERS)
        if interactions.shape[1] != self.n_items:
            raise ModelError(
                f"The model was fitted on {self.n_items} columns, but the interactions have shape "
                f"{interactions.shape}. Fit it on the users-by-items matrix, not its transpose."
            )
        model, items = self.model, self.model.components_.T
        is_svd = isinstance(model, TruncatedSVD)
        if not is_svd and interactions.min() < 0:
            raise ModelError(
                f"The interactions hold {interactions.min():g}, but NMF takes no negative weight. "
                "Pass the matrix that the model was fitted on."
            )
        users = model.transform(interactions.astype(items.dtype))
        lengths = np.linalg.norm(items, axis=1)
        base = Factors(
            users,
            items,
            item_ids=self.item_ids,
            # SVD leaves rounding noise, not zeros, in the row of an item that nobody chose.
            trained_items=lengths > lengths.max() * np.finfo(items.dtype).eps,
            fold_in=FoldIn("projection") if is_svd else None,
        )
        return verified(
            base, lambda rows, columns: model.inverse_transform(users[rows])[:, columns]
        )
