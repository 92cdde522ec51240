"""The ids and columns that a recommender's inputs must match."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from indirect_rec.arrays import Mask
from indirect_rec.serving.state import State


@dataclass(frozen=True, eq=False, repr=False)
class Schema:
    """`user_ids` and `item_ids` are in the base model's row order, and are read-only arrays.

    A forgotten user's row holds a placeholder, and is marked in `is_forgotten`.
    `columns` maps each column of the known items to its kind.
    """

    user_ids: NDArray[Any]
    item_ids: NDArray[Any]
    id_column: str
    columns: dict[str, str]
    has_integer_item_ids: bool  # new items' included
    is_forgotten: Mask
    other_columns: list[str]  # stored, but with no kind, such as those that came after `wrap`

    @classmethod
    def of(cls, state: State) -> Schema:
        users, items = state.model_ids.users.ids.view(), state.model_ids.items.ids.view()
        users.flags.writeable = items.flags.writeable = False
        are_integers = all(s.ids.ids.dtype != object for s in state.catalogue.segments)
        is_vacant, kinds = state.model_ids.users.is_vacant.copy(), dict(state.encoder.kinds)
        others = sorted(state.catalogue.column_names - kinds.keys())
        return cls(users, items, state.options.id_column, kinds, are_integers, is_vacant, others)
