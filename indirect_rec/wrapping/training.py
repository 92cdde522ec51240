"""The base model and its training data, read and checked against each other."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from indirect_rec.adapting import as_base_model
from indirect_rec.arrays import Floats, Mask, Rows, Sparse
from indirect_rec.base_model import BaseModel, Factors, ItemSimilarities
from indirect_rec.data.event_reading import read_events, with_plain_likes
from indirect_rec.data.events import Events, check_shape, is_matrix, read_matrix
from indirect_rec.data.feedback_scale import FeedbackScale
from indirect_rec.data.forgotten import NOBODY, Forgotten
from indirect_rec.data.ids import IdMap, id_hashes, type_hint
from indirect_rec.data.joining import row_ids
from indirect_rec.data.log import combine_repeats
from indirect_rec.data.model_ids import ModelIds
from indirect_rec.errors import EventError, ModelError, UnknownIdError
from indirect_rec.numerics.sparse import SparseRows


@dataclass(eq=False, repr=False)
class Training:
    model: BaseModel
    ids: ModelIds
    matrix: Sparse | None  # in the model's rows
    times: Floats | None  # of the matrix's entries
    beyond_the_model: Events  # interactions with items that have no row
    last_time: float | None = None  # of any interaction
    may_have_lost_ids: bool = False

    @classmethod
    def read(
        cls,
        model: Any,
        interactions: Any,
        user_ids: Any,
        item_ids: Any,
        id_column: str,
        forgotten: Forgotten = NOBODY,
    ) -> Training:
        model, matrix, events = as_base_model(model), None, None
        drops_ids = model.drops_integer_ids
        if is_matrix(interactions):
            matrix = read_matrix(interactions, "interactions")
        elif interactions is not None:
            events = read_events(
                interactions, "interactions", id_column, model.feedback == "ratings"
            )
            events = events.take(~events.shown)
        else:
            model = model.with_interactions(None)
        if matrix is not None:
            model = model.with_interactions(matrix)

        users = row_ids(model, "user", user_ids, model.n_users)
        items = row_ids(model, "item", item_ids, model.n_items)
        if events is not None and users is None and not model.n_users:
            # The model keeps no users, so they are whoever the interactions name.
            users = pd.unique(events.users)
            users = users[np.argsort(id_hashes(users))]
        ids = ModelIds(
            IdMap(np.arange(model.n_users) if users is None else users),
            IdMap(np.arange(model.n_items) if items is None else items),
            users is None or (user_ids is None and model.user_ids is None),
            items is None,
        )
        times, beyond = None, Events.stack([])
        if events is not None and len(forgotten):  # They may be gone from the model alone.
            is_kept = ids.users.rows(events.users) >= 0
            is_kept[~is_kept] = ~forgotten.covers(events.users[~is_kept])
            events = events.take(is_kept)
        if events is not None:
            matrix, times, beyond = events_as_matrix(events, ids, model.feedback == "ratings")
            model = model.with_interactions(matrix)
        if matrix is not None:
            check_shape(matrix.shape, len(ids.users), len(ids.items), "interactions")
            if not matrix.nnz:
                raise EventError("The interactions are empty. Pass the training data, or None.")
        if isinstance(model, Factors | ItemSimilarities):
            # These are saved whole, and their own ids may sit in any container. `ids` has them.
            model = copy(model)
            model.user_ids = model.item_ids = None
        last_time = None if events is None or times is None else float(np.nanmax(events.times))
        return cls(model, ids, matrix, times, beyond, last_time, drops_ids and items is None)

    @property
    def trained_users(self) -> Mask:
        trained = self._trained("users", self.model.trained_users, axis=1)
        trained &= ~self.ids.users.is_vacant
        if isinstance(model := self.model, Factors) and not model.item_bias.any():
            trained &= model.users.any(axis=1)  # A zero vector ranks nothing.
        return self._some(trained, "user")

    @property
    def trained_items(self) -> Mask:
        return self._some(self._trained("items", self.model.trained_items, axis=0), "item")

    def _trained(self, side: str, stated: Mask | None, axis: int) -> Mask:
        """Believe the adapter where it can tell; otherwise go by the interactions too."""
        trained = (
            np.ones(len(getattr(self.ids, side)), bool)
            if stated is None
            else np.array(stated, bool)
        )
        is_guess = stated is None or (
            isinstance(self.model, Factors) and self.model.guessed_masks[1 - axis]
        )
        if is_guess and self.matrix is not None:
            trained &= self.matrix.getnnz(axis=axis) > 0
        return trained

    @staticmethod
    def _some(trained: Mask, side: str) -> Mask:
        if not trained.any():
            raise ModelError(f"No {side} of this model is trained. Fit it on interactions first.")
        return trained


def by_position(
    matrix: Sparse, times: Floats | None, item_rows: Rows
) -> tuple[SparseRows, Floats | None]:
    """The matrix's columns of the known items, and the times of their entries."""
    if times is None:
        return SparseRows.of(matrix[:, item_rows].sorted_indices()), None
    numbered = sp.csr_matrix((np.arange(matrix.nnz), matrix.indices, matrix.indptr), matrix.shape)
    moved = numbered[:, item_rows].sorted_indices()
    return SparseRows.of(moved).with_data(matrix.data[moved.data]), times[moved.data]


def events_as_matrix(
    events: Events, ids: ModelIds, is_rating: bool
) -> tuple[Sparse, Floats | None, Events]:
    users, items = ids.users.rows(events.users), ids.items.rows(events.items)
    if len(users) and users.min() < 0:
        user = events.users.item(users.argmin())
        raise UnknownIdError(
            f"User {user!r} in the interactions has no row in the model."
            f"{type_hint(user, ids.users)}",
            "Pass user_ids= in row order, and give events since training to observe().",
            code="user_without_row",
        )
    is_timed = not np.isnan(events.times).all()
    order = np.flatnonzero(items >= 0)
    if is_timed:  # Ties go by weight, so that row order doesn't pick the latest rating.
        order = order[np.lexsort((events.weights[order], events.times[order]))]
    weights = events.weights[order]
    if is_rating and np.isnan(weights).any() and not np.isnan(weights).all():
        raise EventError("Some interactions have no rating. Give each a weight, or drop those.")
    shape = len(ids.users), len(ids.items)
    pairs = users[order] * shape[1] + items[order]
    pairs, weights, firsts = combine_repeats(
        pairs, with_plain_likes(weights, is_rating), FeedbackScale(is_rating)
    )
    indptr = pairs.searchsorted(np.arange(shape[0] + 1) * shape[1])
    matrix = sp.csr_matrix((weights.astype(np.float32), pairs % shape[1], indptr), shape)
    times = (
        np.nan_to_num(events.times[order[firsts]], nan=np.nanmin(events.times))
        if is_timed
        else None
    )
    return matrix, times, events.take(items < 0)
