"""Ids reach the command line as text, while the library keeps each id's type."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Id
from indirect_rec.cli.errors import FileError
from indirect_rec.data.ids import id_array
from indirect_rec.errors import quoted
from indirect_rec.server.ids import IdReader
from indirect_rec.serving.schema import Schema

# As Python would write an integer, so that `007` and `+7` stay text.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_DECIMAL = re.compile(r"(-?(?:0|[1-9][0-9]*))\.([0-9]+)")
_ROUNDED = re.compile(r"-?[0-9](\.[0-9]+)?[eE]\+[0-9]+")
LARGEST_EXACT_FLOAT = 2**53


def as_id_texts(cells: pd.Series) -> pd.Series:
    """Spell a column's ids, with None for a missing one."""
    if cells.dtype == object and pd.api.types.infer_dtype(cells) != "string":
        cells = pd.Series(
            [_spelled(cell, row) for row, cell in cells.items()], cells.index, object, cells.name
        )
    codes, distinct = pd.factorize(cells)
    texts = [str(id_) for id_ in distinct.tolist()]
    for code, text in enumerate(texts):
        if _ROUNDED.fullmatch(text) or (text.endswith(".0") and _is_past_floats(text)):
            raise FileError(
                f"the id {text} in row {cells.index[(codes == code).argmax()]} was rounded when it "
                f"was saved as a float. Export column {cells.name!r} as integers or text."
            )
    spelt = np.array([text or None for text in without_points(texts)] + [None], object)
    return pd.Series(spelt[codes], cells.index, object, cells.name)


def without_points(texts: list[str]) -> list[str]:
    """`7.0` is 7, as a column with gaps is saved, unless others are like `7.1` or `7.10`."""
    decimals = {
        text: found for text in texts if "." in text and (found := _DECIMAL.fullmatch(text))
    }
    if any(found[2].strip("0") for found in decimals.values()):
        return texts
    return [decimals[text][1] if text in decimals else text for text in texts]


def is_integer(text: str) -> bool:
    return bool(_WHOLE_NUMBER.fullmatch(text)) and abs(int(text)) < 2**63


def typed_alike(*columns: pd.Series) -> list[pd.Series]:
    """Make the ids of all these columns integers if every one of them is; else leave them text."""
    are_whole = all(all(map(is_integer, ids.unique())) for ids in columns)
    return [ids.astype("int64") if are_whole else ids for ids in columns]


def integers_where_possible(texts: Iterable[str]) -> list[Id]:
    return [int(text) if is_integer(text) else text for text in texts]


def typed_like(texts: Iterable[str], known: NDArray[Any]) -> list[Id]:
    """Give ids the type and the spelling that a saved recommender's have."""
    if known.dtype != object:
        return integers_where_possible(texts)
    by_spelling = {id_.removesuffix(".0"): id_ for id_ in known if isinstance(id_, str)}
    by_spelling |= {id_: id_ for id_ in known if isinstance(id_, str)}
    by_spelling |= {str(id_): id_ for id_ in known if not isinstance(id_, str)}
    reader = IdReader(known)  # A new UUID must be the one that the service makes of it.
    return [by_spelling[text] if text in by_spelling else reader.one(text) for text in texts]


def with_typed_ids(events: pd.DataFrame, schema: Schema) -> pd.DataFrame:
    """Give events' ids the types that a saved recommender's have."""
    typed = {}
    for role, known in {"user_id": schema.user_ids, "item_id": schema.item_ids}.items():
        codes, distinct = pd.factorize(events[role])
        typed[role] = id_array(typed_like(distinct, known), role)[codes]
    return events.assign(**typed)


def _spelled(cell: Any, row: int) -> str | None:
    if not pd.api.types.is_scalar(cell) and not isinstance(cell, UUID):
        raise FileError(f"row {row} has {quoted(cell)} for an id. Give a number or a text.")
    return None if pd.isna(cell) else str(cell)


def _is_past_floats(text: str) -> bool:
    return bool(_DECIMAL.fullmatch(text)) and abs(float(text)) >= LARGEST_EXACT_FLOAT
