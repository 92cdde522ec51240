"""The contract for an input of the default strategy's blend."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

from indirect_rec.arrays import Floats
from indirect_rec.index.exact import Neighbours
from indirect_rec.model.content import Content


class ItemSignal(ABC):
    """One number about a new item, fixed when the item is written. It must be a `@part`.

    `wrap` learns from hidden known items how much the number says about an item's appeal, and
    about how far its donors can be trusted. The weights are saved under the signal's `name`.
    """

    name: ClassVar[str]

    @abstractmethod
    def values(self, items: Content, donors: Neighbours) -> Floats:
        """Work out the signal for some items.

        Args:
            items: Their content. `items.records.column(name)` reads a stored field.
            donors: The positions of each one's nearest known items, and their similarities.

        Returns:
            A finite number for each item.
        """
