"""Lengths of time and moments, as people say them."""

from __future__ import annotations

import numpy as np

from indirect_rec.data.times import EARLIEST_REAL_SECONDS

MINUTE, HOUR, DAY = 60, 3600, 86_400


def duration(seconds: float) -> str:
    """
    >>> duration(40), duration(5400), duration(3 * DAY)
    ('40 s', '1.5 h', '3 d')
    """
    units = {"d": DAY, "h": HOUR, "min": MINUTE}
    unit, size = next(((u, size) for u, size in units.items() if seconds >= size), ("s", 1))
    amount = seconds / size
    return f"{amount:.2g} {unit}" if amount < 10 else f"{amount:,.0f} {unit}"


def moment(seconds: float) -> str:
    """A time in UTC, or the number itself if it is on a made-up clock.

    >>> moment(1_700_000_000), moment(12)
    ('2023-11-14 22:13', '12')
    """
    if abs(seconds) < EARLIEST_REAL_SECONDS:
        return f"{seconds:,.10g}"
    return str(np.datetime64(int(seconds // MINUTE), "m")).replace("T", " ")
