"""Moving the items that pass a filter up or down the list."""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from indirect_rec.arguments import real_number
from indirect_rec.arrays import Floats, Places
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.errors import OptionError, quoted
from indirect_rec.limits import MAX_BOOSTS
from indirect_rec.lists.filters import Both, Filter, Not
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.request import Lists, Request
from indirect_rec.lists.where import read_where
from indirect_rec.scoring.lookup import ItemLookup

# A larger lift would leave single-precision scores too few digits to order the lifted items by.
STRONGEST = 1000
# Where overlapping boosts divide the items into more groups than this, ranking all is quicker.
MAX_GROUPS = 32


@dataclass(frozen=True, eq=False)
class Boost(Policy):
    """Adds each filter's strength, in the request's `unit`, to the items that pass it."""

    lifts: tuple[tuple[Filter, float], ...]

    @classmethod
    def read(cls, boost: Any, items: ItemLookup) -> Boost:
        if not isinstance(boost, list | tuple) or not all(
            isinstance(pair, list | tuple) and len(pair) == 2 for pair in boost[: MAX_BOOSTS + 1]
        ):
            raise OptionError(
                f"boost is {quoted(boost)}. Give a list of pairs of a filter and a strength, such "
                'as [({"brand": "Acme"}, 1.0)].'
            )
        if len(boost) > MAX_BOOSTS:
            raise OptionError(f"There are {len(boost):,} boosts; the limit is {MAX_BOOSTS}.")
        pairs = [
            (
                read_where(where, items, "A boost's filter"),
                real_number("A boost's strength", strength, -STRONGEST, STRONGEST),
            )
            for where, strength in boost
        ]
        return cls(tuple((w, strength) for w, strength in pairs if w is not None and strength))

    @property
    def scores_every_item(self) -> bool:  # type: ignore[override]
        return 2 ** len(self.lifts) > MAX_GROUPS

    def prepare(self, request: Request) -> Request:
        return request.but(lift=self) if self.lifts else request

    def apply(self, lists: Lists, request: Request) -> Lists:
        return lists

    def top(self, request: Request, n: int, only_new: bool) -> Lists:
        """Items that pass the same boosts keep their order, so each group is searched apart."""
        groups = self._groups(request.catalogue, request.where)
        if len(groups) > MAX_GROUPS:
            found = request.best(len(request.catalogue), only_new)
        else:
            pieces = [request.but(where=where).best(n, only_new) for where in groups]
            found = reduce(Lists.beside, pieces)
        return self.lifted(request, found).in_order().first(min(n, len(request.catalogue)))

    def lifted(self, request: Request, lists: Lists) -> Lists:
        lifts = self._strengths(request.catalogue, lists.places) * request.unit[:, None]
        return lists._replace(scores=(lists.scores + lifts).astype(np.float32))

    def _strengths(self, catalogue: Catalogue, places: Places) -> Floats:
        strengths, flat = np.zeros(places.size, np.float32), places.ravel().clip(0)
        for where, strength in self.lifts:
            strengths += strength * where.passes(catalogue, flat)
        return strengths.reshape(places.shape)

    def _groups(self, catalogue: Catalogue, where: Filter | None) -> list[Filter | None]:
        groups = [where]
        for own, _ in self.lifts:
            sides = [s if g is None else Both(g, s) for g in groups for s in (own, Not(own))]
            groups = [side for side in sides if side.count(catalogue)]
            if len(groups) > MAX_GROUPS:
                break
        return groups or [where]
