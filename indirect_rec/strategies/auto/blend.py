"""How evidence becomes a score, in units of the spread of the user's base scores:

score = trust * (donors' predictions) + appeal + strength * damp(history * length ** -discount)
"""

from __future__ import annotations

from dataclasses import dataclass, fields, replace

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.parts import part
from indirect_rec.sparse import SparseRows
from indirect_rec.strategies.auto.evidence import DONOR_SIGNALS, ITEM_SIGNALS, Evidence

# No learned weight is allowed to grow past e to this power, on content unlike any it was tuned on.
LARGEST_EXPONENT = 8.0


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
        donor_weight = np.zeros(len(DONOR_SIGNALS) + 2 * n_blocks)
        donor_weight[:3] = 2.5, 1.5, -0.5
        votes = [0.8, 0.2, 0.0] if has_regression else [0.0, 0.5, 0.3]
        nothing = np.zeros(len(ITEM_SIGNALS))
        return cls(*map(np.float32, (votes, nothing, nothing, donor_weight, [1.0, 0.5])))

    @property
    def flat(self) -> Floats:
        return np.concatenate([getattr(self, field.name) for field in fields(self)])

    def with_flat(self, values: Floats) -> Blend:
        ends = np.cumsum([len(getattr(self, field.name)) for field in fields(self)])
        return Blend(*np.split(values.astype(np.float32), ends[:-1]))

    def without_history(self) -> Blend:
        return replace(self, history=0 * self.history)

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
        return (likes.lengths.astype(np.float32) + 1) ** -self.history[1]
