"""The largest inputs accepted. Each is far above what catalogues hold, and is checked up front."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np

from indirect_rec.errors import OptionError

MOST_CHARACTERS = 1_000_000  # in one cell
MOST_COLUMNS = 1_000
MOST_VECTOR_WIDTH = 65_536
MOST_LIST_LENGTH = 1_000_000  # `n`


def whole_number(name: str, value: Any, least: int = 1, most: int = MOST_LIST_LENGTH) -> int:
    """Return the value as an int, or refuse it by name."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer):
        raise OptionError(f"{name} is {value!r}. Give a whole number.")
    if not least <= value <= most:
        raise OptionError(f"{name} is {value}. Give a number from {least} to {most:,}.")
    return int(value)


def real_number(name: str, value: Any, least: float, most: float) -> float:
    """Return the value as a float, or refuse it by name."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) <= most:
        raise OptionError(f"{name} is {value!r}. Give a number from {least:g} to {most:g}.")
    return float(value)
