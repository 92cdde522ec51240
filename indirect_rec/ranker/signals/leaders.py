"""The few items at the top of a table, which spare a list from reading all the rest."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Rows

# Enough to fill a shortlist after most of the leaders have left the catalogue.
KEPT = 200


def leading(numbers: Rows, values: Floats) -> Rows:
    """The items of the largest values, best first. Of equals, the later number leads."""
    if len(values) > KEPT:
        is_high = values >= np.partition(values, -KEPT)[-KEPT]
        numbers, values = numbers[is_high], values[is_high]
    return numbers[np.lexsort((numbers, values))[: -KEPT - 1 : -1]].astype(np.int32)
