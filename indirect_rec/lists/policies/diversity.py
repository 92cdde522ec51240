"""Variety within a list, by maximal marginal relevance (Carbonell and Goldstein, 1998)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arguments import real_number
from indirect_rec.arrays import Floats, Places
from indirect_rec.errors import OptionError
from indirect_rec.index.exact import ExactIndex
from indirect_rec.limits import MAX_DIVERSIFIED
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.request import Lists, Request

# A list is chosen from this many times its length, and a short one from enough to offer a choice.
DEPTH, LEAST_DEPTH = 5, 50


@dataclass(frozen=True)
class Diversity(Policy):
    """Each slot goes to the highest `(1 - weight) * relevance - weight * likeness`.

    Relevance runs from 1 for the best of the items considered to 0 for the worst. Likeness is the
    item's largest content cosine with one that is already listed.
    """

    weight: float

    def __post_init__(self) -> None:
        real_number("diversity", self.weight, 0, 1)

    def depth(self, n: int) -> int:
        return max(DEPTH * n, LEAST_DEPTH)

    def prepare(self, request: Request) -> Request:
        if min(request.n, len(request.catalogue)) > MAX_DIVERSIFIED:
            raise OptionError(
                f"n is {request.n:,}, and with diversity the limit is {MAX_DIVERSIFIED:,}."
            )
        return request

    def apply(self, lists: Lists, request: Request) -> Lists:
        ranks = np.tile(np.arange(lists.places.shape[1]), (len(lists.places), 1))
        for member, (places, scores) in enumerate(zip(lists.places, lists.scores, strict=True)):
            if size := min(np.count_nonzero(places >= 0), self.depth(request.n)):
                chosen = self._chosen(places[:size], scores[:size], request)
                ranks[member, chosen] = np.arange(-len(chosen), 0)
        return lists.take(ranks.argsort(axis=1))

    def _chosen(self, places: Places, scores: Floats, request: Request) -> list[int]:
        features = request.catalogue.gather(places, lambda entries: entries.features)
        index, tally = (
            ExactIndex.build(features),
            request.cap and request.cap.tally(request.catalogue),
        )
        worth = (1 - self.weight) * (scores - scores.min()) / max(np.ptp(scores), 1e-30)
        likeness, chosen = np.zeros(len(places), np.float32), list[int]()
        for _ in places:
            if len(chosen) >= request.n:
                break
            best = int((worth - self.weight * likeness).argmax())
            worth[best] = -np.inf
            if not tally or tally.admits(places.item(best)):
                chosen.append(best)
                likeness = np.maximum(likeness, index.cosines(features.take(np.array([best])))[0])
        return chosen
