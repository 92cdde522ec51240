"""Standard scores, and the one rule by which self-tuning leaves a simpler setting."""

from __future__ import annotations

import numpy as np

from indirect_rec.arrays import Floats

# The usual bar for significance: chance alone passes it about once in forty times.
STANDARD_ERRORS = 2.0


def is_clear_gain(gains: Floats) -> bool:
    """Whether paired differences, one per user or item, are positive beyond their noise."""
    if len(gains) < 10:
        return False
    return bool(gains.mean() > STANDARD_ERRORS * gains.std(ddof=1) / np.sqrt(len(gains)))


def standardised(scores: Floats, reference: Floats | None = None) -> Floats:
    """Scores in standard deviations from the mean of their row, or of that row of `reference`."""
    means = (scores if reference is None else reference).mean(axis=1, keepdims=True)
    centred = scores - means
    deviations = centred if reference is None else reference - means
    centred /= np.sqrt(np.vecdot(deviations, deviations) / deviations.shape[1] + 1e-30)[:, None]
    return centred
