"""The forms in which the public calls take their inputs, as type aliases."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Any, Literal, TypeAlias
from uuid import UUID

import numpy as np
import pandas as pd
import scipy.sparse as sp
from narwhals.typing import IntoDataFrame
from numpy.typing import ArrayLike, NDArray

from indirect_rec.lists.candidates import Candidates
from indirect_rec.lists.filters import Filter
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.users.described import Answers

Id: TypeAlias = int | np.integer | str | UUID | tuple[Any, ...]
"""The id of a user or an item. Ids keep their type, so `"7"` for `7` is an error."""

Record: TypeAlias = Mapping[str, Any] | pd.Series
"""The fields of one item or user, by column name."""

Frame: TypeAlias = pd.DataFrame | IntoDataFrame
"""A pandas, Polars or Arrow table."""

Matrix: TypeAlias = NDArray[Any] | sp.spmatrix | sp.sparray
"""A NumPy array or a SciPy sparse matrix."""

Item: TypeAlias = Id | Record | NDArray[Any] | list[float]
"""An item's id, or a record or vector that need not be stored. A string is always an id."""

Items: TypeAlias = Frame | Iterable[Record] | Mapping[Any, Record | str | ArrayLike]
"""A table, a list of records, or a mapping of id to record, text or vector."""

User: TypeAlias = Id | Record | Answers | None
"""A user's id, a profile record, answers to an interview, or None for an anonymous user."""

Events: TypeAlias = Frame | Iterable[Record | tuple[Any, ...]] | Matrix
"""A table or records with `user_id` and `item_id`, such pairs, or a users-by-items matrix."""

History: TypeAlias = Iterable[Id] | Mapping[Any, float]
"""Item ids, oldest first, or a mapping of item id to weight."""

ItemSet: TypeAlias = Iterable[Id] | Candidates
"""Item ids, or a set that `Recommender.candidates` has prepared."""

Histories: TypeAlias = History | Sequence[History | None] | Mapping[Any, History | None]
"""One history for everyone, a list with one for each user, or a mapping by user."""

ItemSets: TypeAlias = ItemSet | Sequence[ItemSet | None] | Mapping[Any, ItemSet | None]
"""One set of items for everyone, a list with one for each user, or a mapping by user."""

Where: TypeAlias = Mapping[str, Any] | Filter
"""A mapping of column to condition, such as `{"price": {"lt": 20}}`, or a `Filter`."""

Explore: TypeAlias = (
    Literal["epsilon_greedy", "ucb1", "thompson", "linucb", "linear_thompson"] | Policy
)
"""An exploration policy, by name or as an object such as `Thompson(slots=2)`."""

Time: TypeAlias = date | np.datetime64 | str | float
"""A datetime, a date as text, or Unix time. It is in UTC unless it says otherwise."""

Clock: TypeAlias = Callable[[], float]
"""A function that returns the time in Unix seconds."""

Path: TypeAlias = str | os.PathLike[str]
"""A place in the file system."""
