"""Numbers for users and items that stay the same until the next retrain."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Id, Mask, Rows
from indirect_rec.data.ids import IdMap
from indirect_rec.numerics.tiers import first_to_merge
from indirect_rec.parts import part

Run = tuple[IdMap, Rows]


@part("numbering")
@dataclass(eq=False, repr=False)
class Numbering:
    """The ids of training are numbered by their rows, and later ones count on from there."""

    trained: IdMap
    later: tuple[Run, ...]
    size: int
    free: Rows  # numbers that were given back

    @classmethod
    def of(cls, trained: IdMap) -> Numbering:
        return cls(trained, (), len(trained), np.zeros(0, np.int32))

    def number(self, id_: Id) -> int:
        if (row := self.trained.row(id_)) >= 0:
            return row
        for ids, numbers in self.later:
            if (row := ids.row(id_)) >= 0:
                return numbers.item(row)
        return -1

    def numbers(self, ids: NDArray[Any]) -> Rows:
        """Each id's number, or -1."""
        if len(ids) == 1:
            return np.array([self.number(ids.item(0))], np.int32)
        found = self.trained.rows(ids).astype(np.int32)
        for run, numbers in self.later:
            missing = np.flatnonzero(found < 0)
            rows = run.rows(ids[missing])
            found[missing[rows >= 0]] = numbers[rows[rows >= 0]]
        return found

    def ids(self) -> NDArray[Any]:
        """The id of each number."""
        ids = np.empty(self.size, object)
        ids[: len(self.trained)] = self.trained.ids
        for run, numbers in self.later:
            ids[numbers] = run.ids
        return ids

    def including(self, ids: NDArray[Any]) -> tuple[Numbering, Rows]:
        """A numbering that has these ids too, and their numbers."""
        found = self.numbers(ids)
        if not (is_missing := found < 0).any():
            return self, found
        codes, distinct = pd.factorize(ids[is_missing])
        size = self.size + max(len(distinct) - len(self.free), 0)
        numbers = np.r_[self.free[: len(distinct)], self.size : size].astype(np.int32)
        found[is_missing] = numbers[codes]
        runs = (*self.later, (IdMap(distinct), numbers))
        first = first_to_merge([len(run) for run, _ in runs])
        later = (*runs[:first], _joined(runs[first:]))
        return Numbering(self.trained, later, size, self.free[len(distinct) :]), found

    @property
    def n_later(self) -> int:
        return self.size - len(self.trained) - len(self.free)

    def later_ids(self) -> NDArray[Any]:
        return _joined(self.later)[0].ids

    def without(self, is_gone: Mask) -> Numbering:
        """Give back the numbers of some of the `later_ids`."""
        ids, numbers = _joined(self.later)
        kept = (IdMap(ids.ids[~is_gone]), numbers[~is_gone])
        return Numbering(self.trained, (kept,), self.size, np.r_[self.free, numbers[is_gone]])


def _joined(runs: tuple[Run, ...]) -> Run:
    ids, numbers = zip(*runs, strict=True)
    return IdMap(np.concatenate([each.ids for each in ids])), np.concatenate(numbers)
