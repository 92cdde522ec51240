"""Resting the items that a user keeps being shown and doesn't choose."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from indirect_rec.arguments import whole_number
from indirect_rec.lists.eligibility import NO_KEYS, with_keys
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.request import Lists, Request


@dataclass(frozen=True)
class MaxShowings(Policy):
    """Leaves out an item that has this many `shown` events for the user, unless it is seen."""

    most: int

    def __post_init__(self) -> None:
        whole_number("max_showings", self.most)

    def prepare(self, request: Request) -> Request:
        catalogue, rested = request.catalogue, []
        for member, user in enumerate(request.user_ids.tolist()):
            ids = request.directory.log.shown_to(user, self.most)
            if not len(ids):
                rested.append(NO_KEYS)
                continue
            places = catalogue.places(ids)
            keys = catalogue.keys(places[places >= 0])
            rested.append(np.setdiff1d(keys, request.users.seen.row(member)[0]).astype(np.int32))
        return request.but(blocked=with_keys(request.blocked, rested))

    def apply(self, lists: Lists, request: Request) -> Lists:
        return lists
