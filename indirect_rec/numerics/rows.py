"""Operations on anything with rows: an array, or a class with `take` and `stack`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from indirect_rec.arrays import Rows


def taken(whole: Any, rows: Rows | slice) -> Any:
    return whole[rows] if isinstance(whole, np.ndarray) else whole.take(rows)


def stacked(pieces: Sequence[Any]) -> Any:
    return getattr(pieces[0], "stack", np.concatenate)(pieces)


def with_rows(whole: Any, rows: Rows, replacements: Any) -> Any:
    """A copy of `whole` in which these rows are the `replacements`."""
    order = np.arange(len(whole))
    order[rows] = len(whole) + np.arange(len(rows))
    return taken(stacked([whole, replacements]), order)


class Columns:
    """A dataclass whose fields each have one row per item."""

    def __len__(self) -> int:
        return len(self._columns()[0])

    def _columns(self) -> list[Any]:
        return [getattr(self, name) for name in self.__dataclass_fields__]  # type: ignore[attr-defined]

    def take(self, rows: Rows | slice) -> Self:
        return type(self)(*(taken(column, rows) for column in self._columns()))

    @classmethod
    def stack(cls, pieces: Sequence[Self]) -> Self:
        if len(pieces) == 1:
            return pieces[0]
        return cls(*map(stacked, zip(*(piece._columns() for piece in pieces), strict=True)))
