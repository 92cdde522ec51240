"""How much each like in a history counts: its weight is a *fade* times that of the next one."""

from __future__ import annotations

from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.numerics.kernels import helper
from indirect_rec.ranker.contract import Setting

# Lasting taste spans about fifty likes, and the mood of a visit about three.
TASTE, MOOD, LAST_ITEM = 0.98, 0.7, 0.05


def fades_for(setting: Setting, *fades: float) -> Floats:
    """Without timestamps a history has no order, so all of it counts alike."""
    return np.array([1.0] if setting.span is None else fades, np.float32)


@helper
def newest_weight(fade: Any, length: int) -> Any:
    """The weight of the latest like that makes a history's weights add up to 1."""
    return np.float32(
        1 / max(length, 1) if fade == 1 else (1 - fade) / (1 - fade ** max(length, 1))
    )
