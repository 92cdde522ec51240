"""Events, as arrays and as a users-by-items matrix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from indirect_rec.arrays import Mask, Rows
from indirect_rec.errors import EventError
from indirect_rec.parts import Fields, part

LARGEST_WEIGHT = 1e15


def _with_dated(saved: Fields) -> Fields:
    return saved | {"dated": np.zeros(len(saved["times"]), bool)}


@part("events", 2, {1: _with_dated})
@dataclass(eq=False, repr=False)
class Events:
    """Who met what, by id. A weight or a time that wasn't given is NaN."""

    users: NDArray[Any]
    items: NDArray[Any]
    weights: NDArray[np.float64]
    times: NDArray[np.float64]
    shown: Mask  # an impression without a click
    dated: Mask = None  # type: ignore[assignment]  # came with a time; it outlasts filling in

    def __post_init__(self) -> None:
        if self.dated is None:
            self.dated = ~np.isnan(self.times)

    def __len__(self) -> int:
        return len(self.users)

    def take(self, rows: Rows | Mask) -> Events:
        return Events(*(getattr(self, name)[rows] for name in _COLUMNS))

    @classmethod
    def stack(cls, pieces: Sequence[Events]) -> Events:
        if len(pieces) == 1:
            return pieces[0]
        if not pieces:
            return cls(*(np.zeros(0, dtype) for dtype in (int, int, float, float, bool)))
        return cls(*(np.concatenate([getattr(p, name) for p in pieces]) for name in _COLUMNS))


_COLUMNS = [field.name for field in fields(Events)]


def is_matrix(events: Any) -> bool:
    return (sp.issparse(events) or isinstance(events, np.ndarray)) and events.ndim == 2


def read_matrix(matrix: Any, name: str) -> sp.csr_matrix:
    """A canonical copy of a users-by-items matrix."""
    try:
        copy = sp.csr_matrix(matrix, dtype=np.float32, copy=True)
    except (TypeError, ValueError, OverflowError):
        raise EventError(f"The {name} array must hold numbers. Pass ids as a table.") from None
    copy.sum_duplicates()
    copy.eliminate_zeros()
    check_weights(copy.data, name)
    return copy


def check_shape(shape: tuple[int, int], n_users: int, n_items: int, name: str) -> None:
    if shape != (n_users, n_items):
        remedy = (
            "One of them is transposed: the model must be fitted on users by items, and the "
            "matrix given the same way round (.T)."
            if shape == (n_items, n_users)
            else "Give it in the model's row order, or give a table of user_id and item_id."
        )
        raise EventError(
            f"The {name} matrix is {shape[0]} by {shape[1]}, but the model has {n_users} users "
            f"and {n_items} items. {remedy}"
        )


def matrix_events(matrix: Any, user_ids: NDArray[Any], item_ids: NDArray[Any]) -> Events:
    entries = read_matrix(matrix, "events").tocoo()
    check_shape(entries.shape, len(user_ids), len(item_ids), "events")
    weights, never = entries.data.astype(float), np.zeros(entries.nnz, bool)
    return Events(user_ids[entries.row], item_ids[entries.col], weights, weights * np.nan, never)


def check_weights(weights: NDArray[Any], name: str) -> None:
    if len(bad := weights[~(np.abs(weights) <= LARGEST_WEIGHT)]):
        raise EventError(
            f"The {name} hold the weight {bad[0]}. Give finite weights, or drop those."
        )
