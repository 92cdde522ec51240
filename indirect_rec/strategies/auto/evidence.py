"""What an item's content says about it, before any of that is weighed."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.errors import OptionError, quoted
from indirect_rec.index.exact import Neighbours
from indirect_rec.model.content import Content
from indirect_rec.model.item_signal import ItemSignal
from indirect_rec.numerics.elementary import log
from indirect_rec.numerics.kernels import IndexMatrix, Matrix, Offsets, compiled
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.strategies.auto.facts import DonorFacts

# Donors past the most add nothing measurable, and tuning halves that number where it can.
MAX_DONORS, MIN_DONORS = 128, 64
# Similarity is averaged over this many donors, and over `MIN_DONORS`, to tell a lone match from a
# crowd of them. Blends of format 1 read it at the far rank, where a category's size makes it jump.
NEAR_RANK, FAR_RANK = 10, 32
# Keeps the logarithm of a similarity of zero finite, at about that of a faint match.
SIMILARITY_FLOOR = 0.02
# The far vote's weights fall with this power of the rank, so that all the donors have a say.
FAR_DECAY = 0.3
# The blocks of content whose own similarity is a signal; more would only fit noise.
MAX_BLOCKS = 8

ITEM_SIGNALS = (
    "constant",
    "predicted_popularity",
    "donor_popularity",
    "donor_age",
    "best_similarity",
    "near_similarity",
    "mean_similarity",
    "vector_length",
    "content_length",
    "predicted_demand",
)
DONOR_SIGNALS = (
    "constant",
    "similarity",
    "rank",
    "best_similarity",
    "mean_similarity",
    "predicted_popularity",
    "popularity",
    "age",
)
VOTES = ("regression", "near_donors", "far_donors")


# Blends of format 1 ask for this as well.
_OF_ITEMS, _OF_DONORS = (*ITEM_SIGNALS, "far_similarity"), (*DONOR_SIGNALS, "far_similarity")
_NO_SHARES = np.zeros((0, 0), np.float32)


@struct(item_codes=Offsets, donor_codes=Offsets, blocks=Offsets, by_rank=Matrix)
@dataclass(eq=False, repr=False)
class Inputs:
    """Which signals to gather, in order."""

    item_signals: tuple[str, ...]
    donor_signals: tuple[str, ...]
    # Of content: each one's share of the cosine is a signal, and so is its square root.
    blocks: Rows
    own_signals: tuple[ItemSignal, ...]  # the caller's, which are among `item_signals`

    @property
    def item_codes(self) -> Rows:
        """The caller's own signals start as the constant."""
        return np.array([_OF_ITEMS.index(n) if n in _OF_ITEMS else 0 for n in self.item_signals])

    @property
    def donor_codes(self) -> Rows:
        return np.array([_OF_DONORS.index(name) for name in self.donor_signals])

    @property
    def by_rank(self) -> Floats:
        """The logarithm of each rank, and its weight in the near and the far vote."""
        ranks = np.arange(1, 2 * MAX_DONORS + 1, dtype=np.float32)  # Format 1 may have more.
        voters = ranks <= MIN_DONORS
        return np.stack([np.log(ranks), voters / ranks, voters / ranks**FAR_DECAY])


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
        items: Content,
        donors: Features,
        facts: DonorFacts,
        nearest: Neighbours,
        predicted: Floats,
        inputs: Inputs,
    ) -> Evidence:
        """`predicted` is the regression's output: the centred vector, demand and popularity."""
        rows, shares = np.ascontiguousarray(nearest.rows, np.int32), _NO_SHARES
        if len(inputs.blocks):
            shares = items.features.block_products(donors, rows).reshape(rows.size, donors.n_blocks)
        predicted = np.ascontiguousarray(predicted, np.float32)
        votes, item_signals, donor_signals = _signals(
            rows, nearest.similarity, predicted, items.features.sparse.indptr, shares, facts, inputs
        )
        for signal in inputs.own_signals:
            column = inputs.item_signals.index(signal.name)
            item_signals[:, column] = _checked(signal, items, nearest)
        return cls(nearest, predicted[:, : -facts.n_targets], votes, item_signals, donor_signals)

    def donors_weighted(self, weights: Floats) -> SparseRows:
        """`weights` must be zero where there is no donor, as those of the votes are."""
        return SparseRows.from_padded(self.nearest.rows, weights)


def _checked(signal: ItemSignal, items: Content, nearest: Neighbours) -> Floats:
    values = np.asarray(signal.values(items, nearest), np.float32)
    if values.shape != (len(items),) or not np.isfinite(values).all():
        raise OptionError(
            f"For {len(items)} items, the signal {signal.name!r} gave {quoted(values)}. "
            "Return one finite number for each item."
        )
    return values


@compiled
def _signals(
    rows: IndexMatrix,
    similarity: Matrix,
    predicted: Matrix,
    term_starts: Offsets,
    shares: Matrix,
    facts: DonorFacts,
    inputs: Inputs,
) -> tuple[Floats, Floats, Floats]:
    """Every signal is worked out, in the order of `_OF_ITEMS` and `_OF_DONORS`, and some kept."""
    (n, k), n_named, n_blocks = rows.shape, len(inputs.donor_codes), len(inputs.blocks)
    votes = np.empty((2, n, k), np.float32)
    item_signals = np.empty((n, len(inputs.item_codes)), np.float32)
    donor_signals = np.empty((n_named + 2 * n_blocks, n, k), np.float32)
    for item in range(n):
        own, donors, width = similarity[item], rows[item], predicted.shape[1] - facts.n_targets
        near = mean = near_total = far_total = length = popularity = age = 0.0
        for rank in range(k if k < MIN_DONORS else MIN_DONORS):
            near += own[rank] / NEAR_RANK if rank < NEAR_RANK else 0
            mean += own[rank] / MIN_DONORS
            near_total += inputs.by_rank[1, rank] * own[rank] * own[rank]
            far_total += inputs.by_rank[2, rank] * own[rank] * own[rank]
        for axis in range(width):
            length += predicted[item, axis] * predicted[item, axis]
        best, far = np.float64(own[0]), np.float64(own[FAR_RANK - 1])
        expected = np.float64(predicted[item, -1])
        for rank in range(k):
            donor, square = donors[rank], own[rank] * own[rank]
            vote = inputs.by_rank[1, rank] * square / (near_total + 1e-3)
            far_vote = inputs.by_rank[2, rank] * square / (far_total + 1e-3)
            votes[0, item, rank], votes[1, item, rank] = vote, far_vote / facts.lengths[donor]
            popularity += vote * facts.popularity[donor]
            age += vote * facts.age[donor]
            of_donor = (
                1.0, np.float64(log(own[rank] + SIMILARITY_FLOOR)),
                np.float64(inputs.by_rank[0, rank]), best, mean, expected,
                np.float64(facts.popularity[donor]), np.float64(facts.age[donor]), far,
            )  # fmt: skip
            for signal in range(n_named):
                donor_signals[signal, item, rank] = of_donor[inputs.donor_codes[signal]]
            for block in range(n_blocks):
                share = shares[item * k + rank, inputs.blocks[block]]
                donor_signals[n_named + block, item, rank] = share
                donor_signals[n_named + n_blocks + block, item, rank] = np.sqrt(abs(share))
        of_item = (
            1.0, expected, popularity, age, best, near, mean, np.sqrt(length) / facts.usual_length,
            np.log(1.0 + term_starts[item + 1] - term_starts[item]),
            np.float64(predicted[item, width]), far,
        )  # fmt: skip
        for signal in range(len(inputs.item_codes)):
            item_signals[item, signal] = of_item[inputs.item_codes[signal]]
    return votes, item_signals, donor_signals
