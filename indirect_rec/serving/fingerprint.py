"""Saving a state whose base model can't be saved, and checking the model that comes back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.adapting import as_base_model
from indirect_rec.arrays import Floats, Rows
from indirect_rec.base_model import BaseModel, checked_predictions
from indirect_rec.errors import StorageError
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import PARTS, part
from indirect_rec.serving.state import State

SAMPLED_USERS, SAMPLED_ITEMS = 16, 256


@part("fingerprint")
@dataclass(eq=False, repr=False)
class Fingerprint(BaseModel):
    """A model's shape, and a sample of its scores."""

    n_users: int
    n_items: int
    users: Rows
    items: Rows
    scores: Floats

    @classmethod
    def of(cls, state: State) -> Fingerprint:
        base = state.known.base
        users = np.flatnonzero(base.trained_users)
        users = users[:: -(-len(users) // SAMPLED_USERS) or 1].copy()
        items = base.item_rows[:SAMPLED_ITEMS].copy()
        scores = checked_predictions(base.model, users.copy(), items.copy())
        return cls(base.model.n_users, base.model.n_items, users, items, scores)

    def predict(self, users: Rows, items: Rows) -> Floats:
        raise StorageError("This recommender was loaded without its model. Pass load(path, model).")

    def matches(self, model: BaseModel) -> bool:
        if (model.n_users, model.n_items) != (self.n_users, self.n_items):
            return False
        scores = checked_predictions(model, self.users.copy(), self.items.copy())
        return np.allclose(
            scores, self.scores, rtol=0, atol=1e-4 * np.abs(self.scores).max(initial=0)
        )


def for_saving(state: State) -> State:
    """The state, with a fingerprint in place of a model that is code rather than arrays."""
    if watch := state.known.base.refit_watch:
        watch.check()
    if any(type(state.known.base.model) is known.cls for known in PARTS.values()):
        return state
    return _with_model(state, Fingerprint.of(state))


def as_state(root: Any) -> State:
    if not isinstance(root, State):
        raise StorageError("The folder holds no recommender. Give one that Recommender.save wrote.")
    return root


def for_serving(saved: State, model: Any) -> State:
    """The saved state with its model, which must be the one it was fitted to."""
    held = saved.known.base.model
    if model is None:
        if isinstance(held, Fingerprint):
            raise StorageError(
                "This recommender wraps a predict function, which can't be saved. "
                "Pass the same model again: load(path, model)."
            )
        return saved
    model, histories = as_base_model(model), saved.known.histories
    if not model.n_users and histories is not None:
        by_row = SparseRows(
            histories.indptr, saved.known.base.item_rows[histories.indices], histories.data
        )
        model = model.with_interactions(by_row.to_scipy(held.n_items).sorted_indices())
    if not (held if isinstance(held, Fingerprint) else Fingerprint.of(saved)).matches(model):
        raise StorageError(
            "The model doesn't match the fingerprint of the one that was saved: its shape or its "
            "scores differ. Pass the saved one to load() or refresh(model=), and a new one to "
            "rewrap()."
        )
    return _with_model(saved, model) if isinstance(held, Fingerprint) else saved


def _with_model(state: State, model: BaseModel) -> State:
    known = replace(state.known, base=replace(state.known.base, model=model))
    return replace(state, known=known)
