"""The ids and columns that a recommender's inputs must match."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from indirect_rec.arrays import Mask
from indirect_rec.serving.state import State


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """The ids and columns that a recommender's inputs must match.

    Attributes:
        user_ids: A read-only array of the users in the base model's row order.
        item_ids: The same for the items.
        id_column: The column that holds the items' ids.
        columns: The kind of each column of the known items.
        has_integer_item_ids: Whether every item's id is an integer.
        is_forgotten: A mask of the user rows that hold a placeholder, after `forget_users`.
        other_columns: Columns that are stored but have no kind, as they came after `wrap`.
        has_interactions: Whether the model came with its training data.
    """

    user_ids: NDArray[Any]
    item_ids: NDArray[Any]
    id_column: str
    columns: dict[str, str]
    has_integer_item_ids: bool
    is_forgotten: Mask
    other_columns: list[str]
    has_interactions: bool

    @classmethod
    def of(cls, state: State) -> Schema:
        users, items = state.model_ids.users.ids.view(), state.model_ids.items.ids.view()
        users.flags.writeable = items.flags.writeable = False
        are_integers = all(s.ids.ids.dtype != object for s in state.catalogue.segments)
        is_vacant, kinds = state.model_ids.users.is_vacant.copy(), dict(state.encoder.kinds)
        others = sorted(state.catalogue.column_names - kinds.keys())
        id_column, has_data = state.options.id_column, state.known.histories is not None
        return cls(users, items, id_column, kinds, are_integers, is_vacant, others, has_data)
