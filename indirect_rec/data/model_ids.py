"""The ids of the base model's rows."""

from __future__ import annotations

from dataclasses import dataclass

from indirect_rec.data.ids import IdMap
from indirect_rec.parts import part


@part("model_ids")
@dataclass(eq=False, repr=False)
class ModelIds:
    """The id of each of the base model's rows, and whether those are just the row numbers."""

    users: IdMap
    items: IdMap
    users_are_rows: bool
    items_are_rows: bool
