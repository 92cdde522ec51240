"""Checking that content says anything about the model, which it won't if the ids are misaligned."""

from __future__ import annotations

import warnings

import numpy as np

from indirect_rec.content.columns import unit_rows
from indirect_rec.errors import IndirectRecWarning
from indirect_rec.model.known import Known

MIN_ITEMS, MAX_ITEMS, NEIGHBOURS, SHUFFLES = 20, 400, 8, 30
MIN_SIGNAL = 3.0


def content_signal(known: Known, seed: int, side: str = "item") -> float:
    """By how many standard deviations neighbours in content are more alike than shuffled ones."""
    sample = known.donors[:MAX_ITEMS]
    if len(sample) < MIN_ITEMS:
        return float("nan")
    rows, similarity = known.index.search(known.features.take(sample), NEIGHBOURS + 1)
    involved, places = np.unique(np.column_stack([sample, rows]), return_inverse=True)
    places = places.reshape(len(sample), -1)
    # From the mean, which bestsellers set, all the short vectors of a long tail would look alike.
    item_vectors = known.base.item_vectors[involved]
    directions = unit_rows(item_vectors - np.median(item_vectors, axis=0))
    weights = similarity**2 * (rows != sample[:, None])

    def agreement(vectors: np.ndarray) -> float:
        return float(
            np.einsum("id,ikd,ik->", vectors[places[:, 0]], vectors[places[:, 1:]], weights)
        )

    rng = np.random.default_rng(seed)
    by_chance = np.array([agreement(rng.permutation(directions)) for _ in range(SHUFFLES)])
    signal = (agreement(directions) - by_chance.mean()) / max(by_chance.std(), 1e-12)
    if signal < MIN_SIGNAL:
        warnings.warn(
            f"The {side}s' content predicts the model no better than shuffled content would, so "
            f"new {side}s will be scored poorly. Check that {side}_ids is in the model's row order "
            "and that the table's ids are the same ones.",
            IndirectRecWarning,
            stacklevel=4,
        )
    return float(signal)
