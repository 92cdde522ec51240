"""The contract for changing a list after filters and top-n."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from indirect_rec.lists.request import Lists, Request


class Policy(ABC):
    """One step between the ranking and the finished list. Pass it in `policies=[...]`."""

    # Whether `apply` holds a score for every eligible item, so that batches must be smaller.
    scores_every_item: ClassVar[bool] = False

    def depth(self, n: int) -> int:
        """How many of the best items it wants to choose from, for a list of `n`."""
        return n

    def prepare(self, request: Request) -> Request:
        """Return the request to rank for, such as `request.but(blocked=...)`."""
        return request

    @abstractmethod
    def apply(self, lists: Lists, request: Request) -> Lists:
        """Change the lists. Whatever it adds must come from the request, so that the filters hold.

        Args:
            lists: The ranked lists, as the arrays `places`, `scores` and `reasons`, users by slots.
                `lists.take(slots)` reorders them, and `lists.where(mask)` drops entries.
            request: The call. `request.column(name, places)` reads a stored field,
                `request.is_new(places)` marks new items, and `request.top(n)` ranks more.

        Returns:
            The changed lists, of which the first `request.n` slots will be served.
        """
