"""Reserving part of each list for new items."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from indirect_rec.arguments import real_number
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.request import QUOTA, Lists, Request


@dataclass(frozen=True)
class Quota(Policy):
    """The best new items displace the worst known ones until they hold `share` of the slots."""

    share: float

    def __post_init__(self) -> None:
        real_number("new_share", self.share, 0, 1)

    def apply(self, lists: Lists, request: Request) -> Lists:
        lists = lists.first(request.n)
        width = lists.places.shape[1]
        floor = min(math.ceil(round(self.share * request.n, 6)), width)
        is_new = request.is_new(lists.places)
        if (is_new.sum(axis=1) >= floor).all():
            return lists
        new, cap = request.top(floor, only_new=True), request.cap
        if cap:
            new = cap.filled(request, lists.where(is_new).beside(new), floor, only_new=True)
        rows = np.arange(len(is_new))[:, None] * len(request.catalogue)
        listed = (rows + lists.places)[lists.places >= 0]
        is_extra = (new.places >= 0) & ~np.isin(rows + new.places, listed)
        is_extra &= is_extra.cumsum(axis=1) <= floor - is_new.sum(axis=1, keepdims=True)
        new = new._replace(reasons=np.full_like(new.reasons, QUOTA))
        if cap:  # Under a cap too, it is the known items that give way.
            both = lists.beside(new.where(is_extra))
            return cap.filled(request, both, request.n, request.is_new(both.places))
        known_from_the_end = (~is_new)[:, ::-1].cumsum(axis=1)[:, ::-1]
        is_displaced = ~is_new & (known_from_the_end <= is_extra.sum(axis=1, keepdims=True))

        order = np.argsort(np.hstack([is_displaced, ~is_extra]), axis=1, kind="stable")[:, :width]
        return lists.beside(new).take(order)
