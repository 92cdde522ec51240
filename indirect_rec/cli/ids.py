"""Ids reach the command line as text, while the library keeps each id's type."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Id

# As Python would write an integer, so that `007` and `+7` stay text.
_WHOLE_NUMBER = re.compile(r"0|-?[1-9][0-9]{0,17}")


def typed_alike(*columns: pd.Series) -> list[pd.Series]:
    """Make the ids of all these columns integers if every one of them is; else leave them text."""
    are_whole = all(all(map(_WHOLE_NUMBER.fullmatch, ids.unique())) for ids in columns)
    return [ids.astype("int64") if are_whole else ids for ids in columns]


def integers_where_possible(texts: Iterable[str]) -> list[Id]:
    return [int(text) if _WHOLE_NUMBER.fullmatch(text) else text for text in texts]


def typed_like(texts: Iterable[str], known: NDArray[Any]) -> list[Id]:
    """Give ids the type that a saved recommender's have."""
    if known.dtype != object:
        return integers_where_possible(texts)
    by_spelling = {str(id_): id_ for id_ in known if not isinstance(id_, str)}
    return [by_spelling.get(text, text) for text in texts]
