"""The index contract, and exact search: postings for sparse features, BLAS for dense ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.content.features import Features
from indirect_rec.numerics.packed import PackedPostings
from indirect_rec.numerics.ranking import top_n
from indirect_rec.numerics.sparse import Postings
from indirect_rec.parts import part

# The most similarities held at once by one search.
MAX_CELLS = 1 << 23


class Neighbours(NamedTuple):
    """Queries by k, most similar first, ties to the lower row. Unused places have similarity 0."""

    rows: Rows
    similarity: Floats

    def first(self, k: int) -> Neighbours:
        return Neighbours(self.rows[:, :k], self.similarity[:, :k])


class Index(ABC):
    """Finds the items whose content is most like a query's. It is built once and never changes."""

    name: ClassVar[str]

    @property
    @abstractmethod
    def exact(self) -> ExactIndex:
        """Exhaustive search over the same items."""

    @abstractmethod
    def search(self, queries: Features, k: int) -> Neighbours:
        """The k items of highest positive cosine for each query."""


@part("exact_index")
@dataclass(eq=False, repr=False)
class ExactIndex(Index):
    name = "exact"

    items: Features
    postings: Postings

    @classmethod
    def build(cls, items: Features) -> ExactIndex:
        return cls(items, Postings.of(items.sparse))

    @property
    def exact(self) -> ExactIndex:
        return self

    @lazy
    def packed(self) -> PackedPostings:
        return PackedPostings.of(self.postings)

    def cosines(self, queries: Features) -> Floats:
        """Queries by items."""
        cosines = self.packed.products(queries.sparse)
        if queries.dense.size:
            cosines += queries.dense @ self.items.dense.T
        return cosines

    def search(self, queries: Features, k: int) -> Neighbours:
        if len(queries) <= (step := max(MAX_CELLS // len(self.items), 1)):
            return nearest(self.cosines(queries), k)
        found = [
            nearest(self.cosines(queries.take(slice(start, start + step))), k)
            for start in range(0, len(queries), step)
        ]
        return Neighbours(*map(np.vstack, zip(*found, strict=True)))


def nearest(cosines: Floats, k: int) -> Neighbours:
    """The k largest positive entries of each row."""
    return Neighbours(*top_n(cosines, k, floor=0, padding=0))
