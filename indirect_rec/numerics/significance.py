"""The one rule by which self-tuning leaves a simpler setting."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats

STANDARD_ERRORS = 2.0


def is_clear_gain(gains: Floats) -> bool:
    """Whether paired differences, one per user or item, are positive beyond their noise."""
    if len(gains) < 10:
        return False
    return bool(gains.mean() > STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))
