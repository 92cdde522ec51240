"""The few items at the top of a table, which spare a list from reading all the rest."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.numerics.kernels import Indices, Times, compiled
from indirect_rec.parts import part

# Enough to fill a shortlist after most of the leaders have left the catalogue.
KEPT = 200


@part("leaders")
@dataclass(eq=False, repr=False)
class Leaders:
    """Best first; of equals, the larger number leads. It is exact while values only grow."""

    items: Rows
    values: Floats

    def updated(self, items: Rows, values: Floats) -> Leaders:
        """The leaders after these distinct items have taken these values."""
        given = np.ascontiguousarray(items, np.int32), np.ascontiguousarray(values, float)
        return Leaders(*_updated(self.items, self.values, *given))


NO_LEADERS = Leaders(np.zeros(0, np.int32), np.zeros(0))


@compiled
def _updated(old: Indices, old_values: Times, new: Indices, values: Times) -> tuple[Rows, Floats]:
    items, best, size = np.empty(KEPT + 1, np.int32), np.empty(KEPT + 1), 0
    for place in range(len(old)):
        is_changed = False
        for item in new:
            is_changed |= item == old[place]
        items[size], best[size] = old[place], old_values[place]
        size += not is_changed
    for given in range(len(new) - 1, -1, -1):  # Later items tend to lead, and then fewer move.
        place = size
        while place and (best[place - 1], items[place - 1]) < (values[given], new[given]):
            items[place], best[place] = items[place - 1], best[place - 1]
            place -= 1
        items[place], best[place], size = new[given], values[given], min(size + 1, KEPT)
    return items[:size], best[:size]
