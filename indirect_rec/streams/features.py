"""Records to sparse inputs, in a space that grows as users, items and features appear."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from indirect_rec.arrays import Floats, Id
from indirect_rec.data.cells import is_blank
from indirect_rec.data.labels import as_labels, holds_floats
from indirect_rec.data.plain import plain
from indirect_rec.errors import ContentError, quoted
from indirect_rec.parts import part
from indirect_rec.streams.kernels import Packed

Features: TypeAlias = dict[tuple[Any, ...], float]

INITIAL_SPREAD = 0.1
LARGEST_NUMBER = 100
NO_INPUT = np.empty((0, 2))
NOBODY = -1  # The row of any unknown id: the last span is spare, and so empty.


def read_features(side: str, record: Mapping[str, Any]) -> Features:
    """Name a record's features and give their values.

    A string is a category, or tags joined by `|`. A number is taken as it is. A list is a vector
    if it holds floats, and otherwise tags. Missing values are left out.

    >>> read_features("item", {"genre": "war|drama", "hours": 1.5, "studio": None})
    {('item', 'genre', 'war'): 1.0, ('item', 'genre', 'drama'): 1.0, ('item', 'hours'): 1.5}
    """
    if not isinstance(record, Mapping | pd.Series):
        raise ContentError(
            f'The {side} is {quoted(record)}. Pass a mapping, such as {{"day": "Mon"}}.'
        )
    features: Features = {}
    for column, value in record.items():
        is_list = isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0
        if is_list and holds_floats(value):
            for position, element in enumerate(value):
                if number := _number(side, column, element):
                    features[side, column, position] = number
        elif is_list or isinstance(value, str):
            for label in as_labels(plain(value, str(column))):
                features[side, column, label] = 1.0
        elif number := _number(side, column, value):
            features[side, column] = number
    return features


def _number(side: str, column: str, value: Any) -> float:
    if not isinstance(value, str) and is_blank(value):
        return 0.0
    is_number = isinstance(value, int | float | np.integer | np.floating | np.bool_)
    if not is_number or abs(value) > LARGEST_NUMBER:
        raise ContentError(
            f"The {side} feature {column!r} is {quoted(value)}. Numbers are used as they are: "
            f"scale it to about 1 (at most {LARGEST_NUMBER}), or pass a string for a category."
        )
    return float(value)


@part("stream_features")
@dataclass(init=False, repr=False, eq=False)
class FeatureSpace:
    """Each feature's row, and the weights that `kernels` reads."""

    rows: dict[tuple[Any, ...], int]
    weights: Floats

    def __init__(self, factors: int) -> None:
        self.rows = {(): 0}
        self.weights = np.zeros((1, 1 + factors))

    def encode(self, features: Features) -> Floats:
        """Return the input made of those features that have weights."""
        known = [(self.rows[key], value) for key, value in features.items() if key in self.rows]
        return np.array(known) if known else NO_INPUT

    def admit(self, features: Features, rng: np.random.Generator) -> Floats:
        """Give each new feature a zero weight and a random vector, and return the input."""
        for key in features:
            if key not in self.rows:
                row = len(self.rows)
                self.weights = _with_room(self.weights, row + 1)
                self.weights[row, 1:] = rng.normal(0, INITIAL_SPREAD, self.weights.shape[1] - 1)
                self.rows[key] = row
        return self.encode(features)


@part("stream_profiles")
@dataclass(init=False, repr=False, eq=False)
class Profiles:
    """The users or the items, in order of arrival, each with its input.

    `trained` lists the rows that have had an event, and `active` maps their ids to them.
    """

    rows: dict[Id, int]
    ids: Floats
    packed: Packed
    n_entries: int
    trained: list[int]
    active: dict[Id, int]

    def __init__(self) -> None:
        self.rows, self.ids = {}, np.empty(0, object)
        self.packed, self.n_entries = (np.empty((0, 2)), np.zeros((1, 2), np.int64)), 0
        self.trained, self.active = [], {}

    def put(self, id_: Id, x: Floats) -> int:
        """Set the input of a new or a present id, and return its row."""
        row = self.rows.setdefault(id_, len(self.rows))
        inputs, spans = self.packed
        self.ids, spans = _with_room(self.ids, row + 1), _with_room(spans, row + 2)
        start, stop = spans[row].tolist()
        if len(x) > stop - start:
            start, self.n_entries = self.n_entries, self.n_entries + len(x)
            inputs = _with_room(inputs, self.n_entries)
        inputs[start : start + len(x)] = x
        self.ids[row], spans[row] = id_, (start, start + len(x))
        self.packed = inputs, spans
        return row


def _with_room(array: Floats, length: int) -> Floats:
    """Double an array that is too short, so that growing costs a constant per row."""
    if length <= len(array):
        return array
    grown = np.zeros((2 * length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
