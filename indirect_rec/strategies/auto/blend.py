"""How evidence becomes a score, in units of the spread of the user's base scores:

score = trust * (donors' predictions) + appeal + strength * damp(history * length ** -discount)
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.strategies.auto.evidence import DONOR_SIGNALS, ITEM_SIGNALS, Evidence

# No learned weight is allowed to grow past e to this power, on content unlike any it was tuned on.
LARGEST_EXPONENT = 8.0

# Close donors weigh most, and less in a crowd of others as close, or if everyone has seen them.
DONOR_WEIGHT = {
    "constant": 3.8,
    "similarity": 1.3,
    "rank": -0.35,
    "far_similarity": -2.5,
    "popularity": -0.25,
}
APPEAL = {"predicted_popularity": 0.3}


@part("blend")
@dataclass(eq=False, repr=False)
class Blend:
    votes: Floats  # the regression's and the donors' shares in the prediction
    trust: Floats  # per item signal, in an exponent
    appeal: Floats  # per item signal
    donor_weight: Floats  # per donor signal, in an exponent
    history: Floats  # strength and discount

    @classmethod
    def default(cls, n_blocks: int, has_regression: bool) -> Blend:
        """The fixed settings, which serve tiny catalogues and are where tuning starts."""
        donor_weight = [DONOR_WEIGHT.get(name, 0) for name in DONOR_SIGNALS] + [0] * 2 * n_blocks
        appeal = [APPEAL.get(name, 0) for name in ITEM_SIGNALS]
        votes = [0.9, 0.1, 0.1] if has_regression else [0.0, 0.6, 0.3]
        values = votes, [0] * len(ITEM_SIGNALS), appeal, donor_weight, [1.8, 0.4]
        return cls(*(np.array(each, np.float32) for each in values))

    @property
    def flat(self) -> Floats:
        return np.concatenate([getattr(self, field.name) for field in fields(self)])

    def with_flat(self, values: Floats) -> Blend:
        ends = np.cumsum([len(getattr(self, field.name)) for field in fields(self)])
        return Blend(*np.split(values.astype(np.float32), ends[:-1]))

    def with_history_strength(self, strength: float) -> Blend:
        return replace(self, history=np.array([strength, self.history[1]], np.float32))

    def trusts(self, evidence: Evidence) -> Floats:
        return np.exp(np.minimum(evidence.item_signals @ self.trust, LARGEST_EXPONENT))

    def appeals(self, evidence: Evidence) -> Floats:
        return evidence.item_signals @ self.appeal

    def vote_weights(self, evidence: Evidence) -> Floats:
        """The weight of each nearest donor's centred prediction, before trust."""
        return self.votes[1] * evidence.vote_weights[0] + self.votes[2] * evidence.vote_weights[1]

    def history_weights(self, evidence: Evidence) -> Floats:
        exponents = np.einsum("s,sid->id", self.donor_weight, evidence.donor_signals)
        return np.exp(np.minimum(exponents, LARGEST_EXPONENT)) * (evidence.nearest.similarity > 0)

    def history_scales(self, likes: SparseRows) -> Floats:
        return np.power(likes.lengths + 1, -self.history.item(1), dtype=np.float32)
