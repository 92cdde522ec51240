"""Matching the user's ids to the model's rows, and catching the ways in which that goes wrong."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Mask
from indirect_rec.base_model import BaseModel
from indirect_rec.data.ids import IdMap, ordered_ids, type_hint
from indirect_rec.data.reading import IdSource
from indirect_rec.data.table import Table
from indirect_rec.errors import IdError, examples

# Beyond this share of trained items without a record, the ids are more likely wrong than missing.
MAX_MISSING = 0.4


def row_ids(model: BaseModel, side: str, given: Any, n_rows: int) -> NDArray[Any] | None:
    """The ids of the model's users or items, or None if they are just the row numbers."""
    name, own = f"{side}_ids", getattr(model, f"{side}_ids")
    if given is None and own is None:
        return None
    ids = ordered_ids(own if given is None else given, name)
    if n_rows and len(ids) != n_rows:
        other = model.n_items if side == "user" else model.n_users
        remedy = (
            "user_ids and item_ids may be swapped, or the model fitted on a transposed matrix: it "
            "must be users by items."
            if len(ids) == other
            else "Pass the ids used in training, in row order; give new items in the table."
        )
        raise IdError(
            f"The model has {model.n_users} user rows and {model.n_items} item rows, but {name} "
            f"lists {len(ids)}. {remedy}"
        )
    if given is not None and own is not None and ids.tolist() != ordered_ids(own, name).tolist():
        raise IdError(f"The model carries its own {name}, and these differ. Leave {name} out.")
    return ids


def with_model_ids(table: Table, source: IdSource, item_ids: IdMap, are_rows: bool) -> Table:
    """Settle what the ids of a table that came without any are."""
    if source == "order":
        if len(table) != len(item_ids):
            raise IdError(
                f"A bare list or matrix is read in the model's row order, but it has {len(table)} "
                f"entries for {len(item_ids)} item rows. Give one per row, or pass {{id: record}}. "
                "If the model was fitted on a transposed matrix, refit it on users by items."
            )
        return Table(item_ids.ids, table.columns)
    if source == "unnamed_index" and not are_rows:
        for name, cells in table.columns.items():
            values = {cell for cell in cells if isinstance(cell, int | str)}
            if len(values & item_ids.lookup.keys()) > (item_ids.rows(table.ids) >= 0).sum():
                raise IdError(
                    f"The table has no item_id column, and {name!r} matches the model's ids better "
                    f"than its index does. Name the id column: id_column={name!r}."
                )
    if (
        source == "default_index"
        and not are_rows
        and item_ids.ids.tolist() != [*range(len(item_ids))]
    ):
        raise IdError(
            "The table has no item_id column, and its default index 0, 1, 2, ... is not the "
            f"model's ids ({examples(item_ids.ids.tolist())}). Name the id column with id_column=; "
            f"the columns are {examples(table.columns, 10)}."
        )
    return table


def check_join(table: IdMap, item_ids: IdMap, are_rows: bool, expected: Mask, n_users: int) -> None:
    """Refuse a table whose ids can't be those of the `expected` rows."""
    n_items = len(item_ids)
    missing = item_ids.ids[expected & (table.rows(item_ids.ids) < 0)]
    if are_rows:
        refuse_negative_rows(table.ids)
        if len(missing) and missing[0] == 0 and table.row(n_items) >= 0:
            raise IdError(
                f"The table lacks id 0 and holds id {n_items}, while the model's rows run from 0 "
                f"to {n_items - 1}: the ids are off by one.",
                "Pass item_ids= in row order.",
                code="ids_are_rows",
            )
        if len(missing) and len(table) == n_users and table.rows(np.arange(n_users)).min() >= 0:
            raise IdError(
                f"The table has {n_users} items, but the model has {n_items} items and {n_users} "
                "users. It looks transposed: fit it on a users-by-items matrix."
            )
    if len(missing) > MAX_MISSING * expected.sum():
        hint = type_hint(missing.item(0), table) or " Give a record for each trained item."
        remedy = "Without item_ids=, a row's id is its number; pass your ids in row order."
        raise IdError(
            f"{len(missing):,} of the model's {expected.sum():,} trained items have no record: the "
            f"table lacks {examples(missing.tolist())} and has {examples(table.ids.tolist())}."
            + hint,
            remedy if are_rows else "",
            code="ids_are_rows" if are_rows else None,
        )


def refuse_ids_with_gaps(table: IdMap, expected: Mask) -> None:
    """Refuse integer ids that skip a trained row and run past the last: they aren't row numbers."""
    missing = np.flatnonzero(expected & (table.rows(np.arange(len(expected))) < 0))
    beyond = [id_ for id_ in table.ids.tolist() if type(id_) is int and id_ >= len(expected)]
    if len(missing) and beyond:
        raise IdError(
            f"The model keeps no integer column names, so its items are 0 to {len(expected) - 1}. "
            f"But the table lacks {examples(missing.tolist())} and has {examples(beyond)}.",
            "Pass item_ids= in column order, such as the columns of the table it was fitted on.",
            code="ids_are_rows",
        )


def refuse_negative_rows(ids: NDArray[Any]) -> None:
    if negative := [id_ for id_ in ids.tolist() if type(id_) is int and id_ < 0]:
        raise IdError(
            f"Negative item id {examples(negative)}: the model has no ids, so ids are row numbers. "
            "Give a new item a number past the model's rows, or a string."
        )
