"""How evidence becomes a score, in standard deviations of the user's base scores:

score = trust * (shares . votes) + appeal + strength * damp(history * length ** -discount)
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.model.estimates import damp
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import Fields, part
from indirect_rec.strategies.auto.evidence import DONOR_SIGNALS, ITEM_SIGNALS, Evidence

# No learned weight is allowed to grow past e to this power, on content unlike any it was tuned on.
LARGEST_EXPONENT = 8.0

# The defaults below did best on seven public sets of shop, film and paper data, and came out much
# the same whichever set was left out.
# Close donors weigh most, and less in a crowd of others as close, or if everyone has seen them.
DONOR_WEIGHT = {
    "constant": 4.1,
    "similarity": 1.2,
    "rank": -0.35,
    "mean_similarity": -2.5,
    "popularity": -0.2,
}
# An item is wanted more if its content is like that of popular items.
APPEAL = {"predicted_popularity": 0.35, "predicted_demand": 0.15}
# The regression counts near-copies once, so where there is one it does nearly all the voting.
SHARES_WITH_REGRESSION, SHARES_WITHOUT = (0.9, 0.1, 0.1), (0.0, 0.6, 0.3)
# A long history overlaps with every item's donors, and the discount takes most of that out.
HISTORY_STRENGTH, LENGTH_DISCOUNT = 1.8, 0.35

_WEIGHTS = ("votes", "trust", "appeal", "donor_weight", "history")


def _with_names(saved: Fields) -> Fields:
    """Version 1 saved its weights in this order, with no names."""
    items = "constant predicted_popularity donor_popularity donor_age best_similarity"
    items += " near_similarity far_similarity vector_length content_length"
    donors = "constant similarity rank best_similarity far_similarity predicted_popularity"
    donors += " popularity age"
    return saved | {"item_signals": tuple(items.split()), "donor_signals": tuple(donors.split())}


@part("blend", 2, {1: _with_names})
@dataclass(eq=False, repr=False)
class Blend:
    """Weights, and the names of the signals that they weigh. A saved blend asks for only those."""

    item_signals: tuple[str, ...]
    donor_signals: tuple[str, ...]
    votes: Floats  # the share of each of `VOTES` in the prediction
    trust: Floats  # per item signal, in an exponent
    appeal: Floats  # per item signal
    donor_weight: Floats  # in an exponent: per donor signal, then two for each block of content
    history: Floats  # strength and discount

    @classmethod
    def default(cls, n_blocks: int, has_regression: bool, own_signals: Sequence[str] = ()) -> Blend:
        """The fixed settings, which serve tiny catalogues and are where tuning starts."""
        item_signals = (*ITEM_SIGNALS, *own_signals)
        weights = (
            SHARES_WITH_REGRESSION if has_regression else SHARES_WITHOUT,
            [0] * len(item_signals),
            [APPEAL.get(name, 0) for name in item_signals],
            [DONOR_WEIGHT.get(name, 0) for name in DONOR_SIGNALS] + [0] * 2 * n_blocks,
            (HISTORY_STRENGTH, LENGTH_DISCOUNT),
        )
        return cls(item_signals, DONOR_SIGNALS, *(np.array(each, np.float32) for each in weights))

    @property
    def flat(self) -> Floats:
        return np.concatenate([getattr(self, name) for name in _WEIGHTS])

    def with_flat(self, values: Floats) -> Blend:
        ends = np.cumsum([len(getattr(self, name)) for name in _WEIGHTS])
        weights = np.split(values.astype(np.float32), ends[:-1])
        return Blend(self.item_signals, self.donor_signals, *weights)

    def with_history_strength(self, strength: float) -> Blend:
        return replace(self, history=np.array([strength, self.history[1]], np.float32))

    def score(self, trusts: Floats, votes: Any, appeals: Floats, history: Any) -> Floats:
        """The whole formula. `history` is already scaled for its length."""
        return self.prediction(trusts, votes) + appeals + self.history[0] * damp(history)

    def prediction(self, trusts: Any, votes: Any) -> Floats:
        """The formula's first term.

        It is linear in the votes, so serving applies it to the vectors and the donors' weights
        that they come from, once for all users.
        """
        regression, near, far = votes
        return trusts * (self.votes[0] * regression + self.votes[1] * near + self.votes[2] * far)

    def trusts(self, evidence: Evidence) -> Floats:
        return np.exp(np.minimum(evidence.item_signals @ self.trust, LARGEST_EXPONENT))

    def appeals(self, evidence: Evidence) -> Floats:
        return evidence.item_signals @ self.appeal

    def history_weights(self, evidence: Evidence) -> Floats:
        exponents = np.einsum("s,sid->id", self.donor_weight, evidence.donor_signals)
        return np.exp(np.minimum(exponents, LARGEST_EXPONENT)) * (evidence.nearest.similarity > 0)

    def history_scales(self, preferences: SparseRows) -> Floats:
        return np.power(preferences.lengths + 1, -self.history.item(1), dtype=np.float32)
