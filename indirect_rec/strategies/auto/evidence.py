"""What an item's content says about it, before any of that is weighed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.index.exact import Neighbours
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

MOST_DONORS, FEWEST_DONORS = 128, 32
# The blocks of content whose own similarity is a signal; more would only fit noise.
MOST_BLOCKS = 8

ITEM_SIGNALS = (
    "constant",
    "predicted_popularity",
    "donor_popularity",
    "donor_age",
    "best_similarity",
    "near_similarity",
    "far_similarity",
    "vector_length",
    "content_length",
)
# Then come each block's similarity and its square root.
DONOR_SIGNALS = (
    "constant",
    "similarity",
    "rank",
    "best_similarity",
    "far_similarity",
    "predicted_popularity",
    "popularity",
    "age",
)
VOTES = ("regression", "near_donors", "far_donors")


@part("donor_facts")
@dataclass(eq=False, repr=False)
class DonorFacts:
    """What is known of each donor, apart from its content."""

    popularity: Floats  # logarithmic, with mean zero
    age: Floats  # of its events: 0 is the present and 1 the start of the data
    lengths: Floats  # of its centred profile, over the usual length
    usual_length: float


@dataclass(eq=False, repr=False)
class Evidence:
    nearest: Neighbours
    regressed: Floats  # the centred vector that the regression predicts
    vote_weights: Floats  # near and far weightings of the nearest donors: (2, items, donors)
    item_signals: Floats  # (items, signals)
    donor_signals: Floats  # (signals, items, donors)

    @classmethod
    def gather(
        cls,
        features: Features,
        donors: Features,
        blocks: Rows,
        facts: DonorFacts,
        nearest: Neighbours,
        predicted: Floats,
    ) -> Evidence:
        """`predicted` is the regression's output: the centred vector, then the popularity."""
        rows, similarity = nearest.rows.astype(np.intp), nearest.similarity
        regressed, popularity = predicted[:, :-1], predicted[:, -1]
        best, far = similarity[:, 0], similarity[:, FEWEST_DONORS - 1]
        log_rank, rank_decay = _rank_terms(rows.shape[1])

        signals = np.empty((len(DONOR_SIGNALS) + 2 * len(blocks), *rows.shape), np.float32)
        signals[0], signals[1], signals[2] = 1, np.log(similarity + 0.02), log_rank
        signals[3], signals[4], signals[5] = best[:, None], far[:, None], popularity[:, None]
        signals[6], signals[7] = facts.popularity[rows], facts.age[rows]
        if len(blocks):
            shares = signals[len(DONOR_SIGNALS) :][: len(blocks)]
            shares[:] = features.block_products(donors, nearest.rows).transpose(2, 0, 1)[blocks]
            np.sqrt(np.abs(shares), out=signals[-len(blocks) :])

        votes = rank_decay * (similarity * similarity)
        votes /= votes.sum(axis=2, keepdims=True) + 1e-3
        item_signals = np.empty((len(ITEM_SIGNALS), len(rows)), np.float32)
        item_signals[0], item_signals[1] = 1, popularity
        item_signals[2:4] = np.vecdot(signals[6:8], votes[0])
        item_signals[4], item_signals[5], item_signals[6] = (
            best,
            similarity[:, :10].sum(1) / 10,
            far,
        )
        item_signals[7] = np.sqrt(np.vecdot(regressed, regressed)) / facts.usual_length
        item_signals[8] = np.log1p(features.sparse.lengths)
        votes[1] /= facts.lengths[rows]
        return cls(nearest, regressed, votes, item_signals.T, signals)

    def donors_weighted(self, weights: Floats) -> SparseRows:
        return SparseRows.from_padded(self.nearest.rows, weights * (self.nearest.similarity > 0))


@cache
def _rank_terms(n_donors: int) -> tuple[Floats, Floats]:
    ranks = np.arange(1, n_donors + 1, dtype=np.float32)
    voters = ranks <= 2 * FEWEST_DONORS
    return np.log(ranks), np.stack([voters / ranks, voters / ranks**0.3])[:, None]
