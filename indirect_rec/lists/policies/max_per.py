"""A cap on the items of one list that share a value, such as a brand."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from indirect_rec.arguments import whole_number
from indirect_rec.arrays import Keys, Mask
from indirect_rec.catalogue.catalogue import Catalogue
from indirect_rec.errors import OptionError, quoted
from indirect_rec.lists.fields import Field
from indirect_rec.lists.policies.contract import Policy
from indirect_rec.lists.request import RANK, Lists, Request
from indirect_rec.scoring.lookup import ItemLookup

# Most lists are filled from this many times their length. The others search again.
DEPTH = 3


@dataclass(frozen=True, eq=False)
class MaxPer(Policy):
    """Goes down the ranking, and passes over each item that has a value whose cap is reached.

    An item counts for each of its tags, and one with no value counts for none.
    """

    caps: tuple[tuple[Field, int], ...]

    @classmethod
    def read(cls, max_per: Any, items: ItemLookup) -> MaxPer:
        if not isinstance(max_per, Mapping):
            raise OptionError(f'max_per is {quoted(max_per)}. Give a dict such as {{"brand": 2}}.')
        return cls(
            tuple(
                (Field.named(name, items, "max_per"), whole_number(f"max_per[{name!r}]", most))
                for name, most in max_per.items()
            )
        )

    def depth(self, n: int) -> int:
        return DEPTH * n

    def prepare(self, request: Request) -> Request:
        return request.but(cap=self)

    def apply(self, lists: Lists, request: Request) -> Lists:
        return self.filled(request, lists, request.n)

    def tally(self, catalogue: Catalogue) -> _Tally:
        return _Tally(self.caps, catalogue)

    def filled(
        self,
        request: Request,
        lists: Lists,
        n: int,
        has_priority: Mask | None = None,
        only_new: bool = False,
    ) -> Lists:
        filled = Lists.empty(len(lists.places), min(n, len(request.catalogue)))
        tally, n = self.tally(request.catalogue), filled.places.shape[1]
        for member, places in enumerate(lists.places):
            tally.clear()
            slots = np.flatnonzero(places >= 0)
            if has_priority is not None:
                slots = slots[np.argsort(~has_priority[member, slots], kind="stable")]
            kept = np.sort(slots[tally.admitted(places[slots].tolist(), n)])
            own = Lists(*(column[member, kept][None] for column in lists))
            while len(tally.places) < n and tally.has_refused:
                own = own.beside(_further(request.alone(member), tally, n, only_new))
            for column, values in zip(filled, own, strict=True):
                column[member, : values.shape[1]] = values[0]
        if has_priority is None:
            return filled
        # Reserved slots stay at the end, behind whatever was found to fill the others.
        keys = 2 * (filled.places < 0) + (filled.reasons != RANK)
        return filled.take(np.argsort(keys, axis=1, kind="stable"))


def _further(request: Request, tally: _Tally, n: int, only_new: bool) -> Lists:
    """More for one user. Full groups are left out of the search, so its best item always fits."""
    found = request.but(excluded=tally.closed(request.excluded)).top(DEPTH * n, only_new)
    places = found.places[0]
    return found.take(np.array([tally.admitted(places[places >= 0].tolist(), n)], int))


class _Tally:
    """What one list holds so far."""

    def __init__(self, caps: tuple[tuple[Field, int], ...], catalogue: Catalogue) -> None:
        self._catalogue, self._most = catalogue, [most for _, most in caps]
        self._cells = [
            [f.read(each.entries.records) for f, _ in caps] for each in catalogue.segments
        ]
        self.clear()

    def clear(self) -> None:
        self.places: set[int] = set()
        self.has_refused = False
        self._counts: dict[tuple[int, str], int] = {}

    def admits(self, place: int) -> bool:
        """Count the item in, unless it is there already or would pass a cap."""
        if place in self.places:
            return False
        (number, row), counts = self._catalogue.locate(place), self._counts
        groups = [
            (cap, label)
            for cap, cells in enumerate(self._cells[number])
            for label in cells.labels[cells.codes.item(row)]
        ]
        if any(counts.get(group, 0) >= self._most[group[0]] for group in groups):
            self.has_refused = True
            return False
        for group in groups:
            counts[group] = counts.get(group, 0) + 1
        self.places.add(place)
        return True

    def admitted(self, places: list[int], n: int) -> list[int]:
        """Which of these it takes in, until it holds `n`."""
        self.has_refused, slots = False, []
        for slot, place in enumerate(places):
            if len(self.places) >= n:
                break
            if self.admits(place):
                slots.append(slot)
        return slots

    def closed(self, excluded: Keys) -> Keys:
        """These keys, and those of all the items that the list can no longer take."""
        catalogue = self._catalogue
        is_closed = np.zeros(len(catalogue), bool)
        for cap, most in enumerate(self._most):
            full = [label for (own, label), n in self._counts.items() if own == cap and n >= most]
            is_closed |= np.concatenate([c[cap].having(full)[c[cap].codes] for c in self._cells])
        is_closed &= np.concatenate(catalogue.status) == 0  # An old record has its old values.
        is_closed[list(self.places)] = True
        keys = catalogue.keys(np.flatnonzero(is_closed))
        is_closed[:] = False
        is_closed[keys] = is_closed[excluded] = True
        return np.flatnonzero(is_closed).astype(np.int32)
