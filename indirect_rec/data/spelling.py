"""How a column spells its numbers or dates, so that later cells are read as the first ones were."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.data.cells import AmbiguousCell, as_list, dtype_kind
from indirect_rec.data.numbers import as_numbers, decimal_mark, read_amount
from indirect_rec.data.times import as_times, is_day_first
from indirect_rec.parts import part

UNIT_SAMPLE = 5000


@part("spelling")
@dataclass(frozen=True)
class Spelling:
    """A column of the kind "number" or "date". None means that nothing has shown it yet.

    `has_strays` says that the column also holds other cells, such as "sold out".
    """

    kind: str
    decimal: str | None = None
    unit: str | None = None
    day_first: bool | None = None
    formats: tuple[str, ...] = ()
    has_strays: bool = False

    def read(self, cells: Any) -> NDArray[np.float64]:
        """The numbers, or the times in seconds, with NaN for any other cell."""
        if self.kind == "date":
            return as_times(cells, self.day_first, self.formats)
        return as_numbers(cells, self.decimal, self.unit)

    def shown_by(self, cells: Any) -> Spelling:
        """Fill in what the cells show. What is set already only settles what they leave open.

        Raises `AmbiguousCell` if a cell is still left with two readings.
        """
        if dtype_kind(cells) != "O":
            return self
        texts = list(dict.fromkeys(cell for cell in as_list(cells) if isinstance(cell, str)))
        if self.kind == "date":
            if self.formats:
                texts = np.array(texts, object)[np.isnan(self.read(texts))].tolist()
            return replace(self, day_first=_settled(is_day_first, texts, self.day_first))
        units = Counter(a.unit for a in map(read_amount, texts[:UNIT_SAMPLE]) if a and a.unit)
        unit = self.unit or max(sorted(units), key=units.__getitem__, default=None)
        return replace(self, decimal=_settled(decimal_mark, texts, self.decimal), unit=unit)


def _settled(infer: Callable[[list[str]], Any], texts: list[str], given: Any) -> Any:
    try:
        shown = infer(texts)
    except AmbiguousCell:
        if given is None:
            raise
        return given
    return given if shown is None else shown
