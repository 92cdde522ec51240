"""How popular each donor is and has lately been, which the regression passes on to new items."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.model.known import Known
from indirect_rec.numerics.kernels import Vector
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part

# Votes are divided by a donor's length, so one at the very centre must not count as zero.
MIN_LENGTH = 0.02
# An event's worth falls by e to this power over the whole log, so the last quarter counts most.
DECAY = 4.0
# Added to an item's share of the log's time, or one that came yesterday would pass for a hit; and
# to its count, so that a count that has died away doesn't run on down.
PRIOR_EXPOSURE, PRIOR_COUNT = 0.05, 0.4


@part("donor_facts", 2)
@struct(popularity=Vector, age=Vector, lengths=Vector, usual_length=float, n_targets=int)
@dataclass(eq=False, repr=False)
class DonorFacts:
    popularity: Floats  # logarithmic, with mean zero
    age: Floats  # of its events: 0 is the present and 1 the start of the data
    lengths: Floats  # of its centred vector, over the usual length
    usual_length: float
    n_targets: int = 1  # the regression's outputs after the vector; version 1 predicted no demand


def facts_and_targets(
    known: Known,
    centred: Floats,
    histories: SparseRows | None,
    times: Floats | None,
    present: Mask,
    landmarks: Rows,
) -> tuple[DonorFacts, Floats]:
    """The facts, and what the regression predicts: the centred vector, demand and popularity.

    *Demand* is the standardised root of the count. The logarithm tells the obscure from the
    middling, but a list is won by telling the hits from the rest.
    """
    lengths = np.sqrt(np.vecdot(centred, centred))
    usual = float(np.sqrt(np.mean(lengths[present] ** 2))) or 1.0
    lengths = np.maximum(lengths / usual, MIN_LENGTH)
    # Without interactions, the length of an item's vector is the best sign of its popularity.
    counts, age = lengths, np.zeros(len(centred))
    if histories is not None:
        counts, age = _counts_and_ages(histories.indices, times, len(centred))
    popularity, demand = (each - each[present].mean() for each in (np.log(counts), counts**0.5))
    demand /= demand[present].std() + 1e-6

    popularity, age = popularity.astype(np.float32), age.astype(np.float32)
    facts = DonorFacts(popularity, age, lengths, usual, n_targets=2)
    vectors = centred[landmarks, : None if known.base.factors else 0]
    targets = np.column_stack([vectors, demand[landmarks], popularity[landmarks]])
    return facts, targets.astype(np.float32)


def _counts_and_ages(items: Rows, times: Floats | None, n_items: int) -> tuple[Floats, Floats]:
    """With times, a count is what an item would have at its recent rate, however old it is."""
    counts = np.bincount(items, minlength=n_items).clip(1)
    if times is None or not len(times) or not np.ptp(times):
        return counts.astype(float), np.zeros(n_items)
    ages, oldest = (times.max() - times) / np.ptp(times), np.zeros(n_items)
    np.maximum.at(oldest, items, ages)
    exposure = np.expm1(-DECAY * oldest) / np.expm1(-DECAY)
    recent = np.bincount(items, np.exp(-DECAY * ages), n_items)
    rates = recent / (exposure + PRIOR_EXPOSURE) + PRIOR_COUNT
    return rates, np.bincount(items, ages, n_items) / counts
