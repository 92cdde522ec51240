"""What an item's content says about it, before any of that is weighed."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.errors import OptionError, quoted
from indirect_rec.index.exact import Neighbours
from indirect_rec.model.content import Content
from indirect_rec.model.item_signal import ItemSignal
from indirect_rec.numerics.sparse import SparseRows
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


class Inputs(NamedTuple):
    """Which signals to gather, in order."""

    item_signals: tuple[str, ...]
    donor_signals: tuple[str, ...]
    blocks: (
        Rows  # of content: each one's share of the cosine is a signal, and so is its square root
    )
    own_signals: tuple[ItemSignal, ...]  # the caller's, which are among `item_signals`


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
        rows, similarity = nearest.rows.astype(np.intp), nearest.similarity
        regressed, popularity = predicted[:, : -facts.n_targets], predicted[:, -1]
        best, far = similarity[:, 0], similarity[:, FAR_RANK - 1]
        mean = similarity[:, :MIN_DONORS].sum(1) / MIN_DONORS
        log_rank, rank_decay = _rank_terms(rows.shape[1])
        votes = rank_decay * (similarity * similarity)
        votes /= votes.sum(axis=2, keepdims=True) + 1e-3
        votes[1] /= facts.lengths[rows]

        of_donors: dict[str, Any] = {
            "constant": 1,
            "similarity": np.log(similarity + SIMILARITY_FLOOR),
            "rank": log_rank,
            "best_similarity": best[:, None],
            "mean_similarity": mean[:, None],
            "far_similarity": far[:, None],
            "predicted_popularity": popularity[:, None],
            "popularity": facts.popularity[rows],
            "age": facts.age[rows],
        }
        n_named, blocks = len(inputs.donor_signals), inputs.blocks
        donor_signals = np.empty((n_named + 2 * len(blocks), *rows.shape), np.float32)
        for number, name in enumerate(inputs.donor_signals):
            donor_signals[number] = of_donors[name]
        if len(blocks):
            shares = donor_signals[n_named : n_named + len(blocks)]
            shares[:] = items.features.block_products(donors, nearest.rows).transpose(2, 0, 1)[
                blocks
            ]
            np.sqrt(np.abs(shares), out=donor_signals[-len(blocks) :])

        of_items = {
            "constant": 1,
            "predicted_popularity": popularity,
            "donor_popularity": np.vecdot(of_donors["popularity"], votes[0]),
            "donor_age": np.vecdot(of_donors["age"], votes[0]),
            "best_similarity": best,
            "near_similarity": similarity[:, :NEAR_RANK].sum(1) / NEAR_RANK,
            "mean_similarity": mean,
            "far_similarity": far,
            "vector_length": np.sqrt(np.vecdot(regressed, regressed)) / facts.usual_length,
            "content_length": np.log1p(items.features.sparse.lengths),
        }
        if facts.n_targets > 1:
            of_items["predicted_demand"] = predicted[:, -2]
        for signal in inputs.own_signals:
            of_items[signal.name] = _checked(signal, items, nearest)
        item_signals = np.empty((len(inputs.item_signals), len(rows)), np.float32)
        for number, name in enumerate(inputs.item_signals):
            item_signals[number] = of_items[name]
        return cls(nearest, regressed, votes, item_signals.T, donor_signals)

    def donors_weighted(self, weights: Floats) -> SparseRows:
        return SparseRows.from_padded(self.nearest.rows, weights * (self.nearest.similarity > 0))


def _checked(signal: ItemSignal, items: Content, nearest: Neighbours) -> Floats:
    values = np.asarray(signal.values(items, nearest), np.float32)
    if values.shape != (len(items),) or not np.isfinite(values).all():
        raise OptionError(
            f"For {len(items)} items, the signal {signal.name!r} gave {quoted(values)}. "
            "Return one finite number for each item."
        )
    return values


@cache
def _rank_terms(n_donors: int) -> tuple[Floats, Floats]:
    ranks = np.arange(1, n_donors + 1, dtype=np.float32)
    voters = ranks <= MIN_DONORS
    return np.log(ranks), np.stack([voters / ranks, voters / ranks**FAR_DECAY])[:, None]
