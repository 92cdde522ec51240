"""When items first appear in a log, and which of them are the newest."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats, Rows


def first_event_times(items: Rows, times: Floats, n_items: int) -> Floats:
    """The time of each item's first event; minus infinity, which is old, if it has none."""
    first = np.full(n_items, np.inf)
    np.minimum.at(first, items, times)
    return np.where(np.isfinite(first), first, -np.inf)


def cutoff_before_newest(arrivals: Floats, share: float) -> float:
    """The moment from which this share of the items is still to arrive."""
    return float(np.quantile(arrivals, 1 - share, method="higher"))
