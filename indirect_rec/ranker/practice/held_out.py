"""Judging a network on visits that it didn't learn from."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arrays import Floats, Mask, Rows
from indirect_rec.numerics.ranking import ndcg_of_hits, top_n
from indirect_rec.numerics.sparse import offsets
from indirect_rec.ranker.network import Network
from indirect_rec.ranker.practice.plan import Plan
from indirect_rec.ranker.practice.replay import Served

TOP = 20


@dataclass(eq=False, repr=False)
class HeldOut:
    inputs: Floats
    scores: Floats
    is_listed: Mask  # visits by columns; the arrays above hold these cells in order
    is_chosen: Floats  # the same shape
    n_wanted: Rows
    users: Rows

    @classmethod
    def of(cls, served: Served, plan: Plan, is_judged: Mask) -> HeldOut:
        is_judged = is_judged & (plan.wanted.lengths > 0) & (served.lengths > 0)
        rows = is_judged.repeat(served.lengths)
        is_listed = np.arange(served.lengths.max()) < served.lengths[is_judged, None]
        is_chosen = np.zeros((len(is_listed), is_listed.shape[1] + 1))
        is_chosen[:, :-1][is_listed] = served.is_chosen[rows]
        n_wanted, users = plan.wanted.lengths[is_judged], plan.users[is_judged]
        return cls(served.inputs[rows], served.scores[rows], is_listed, is_chosen, n_wanted, users)

    def ndcg(self, network: Network | None) -> Floats:
        """Each visit's NDCG in a network's order, or else in the score's."""
        matrix = np.full(self.is_listed.shape, -np.inf, np.float32)
        matrix[self.is_listed] = network.scores(self.inputs.T) if network else self.scores
        hits = np.take_along_axis(self.is_chosen, top_n(matrix, TOP)[0], 1)
        return ndcg_of_hits(hits, self.n_wanted)

    def influence(self, network: Network, counts: list[int]) -> list[float]:
        """Each signal's share of how far the signals set the items of a shortlist apart."""
        of_signal, lengths = np.eye(len(counts)).repeat(counts, axis=0), self.is_listed.sum(axis=1)
        parts = network.contributions(self.inputs)[0] @ of_signal.astype(np.float32)
        means = np.add.reduceat(parts, offsets(lengths)[:-1]) / lengths[:, None]
        spreads = np.abs(parts - means.repeat(lengths, axis=0)).mean(axis=0)
        return (spreads / spreads.sum()).tolist()
