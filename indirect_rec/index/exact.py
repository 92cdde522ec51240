"""The index contract, and exact search: postings for sparse features, BLAS for dense ones."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.content.features import Features
from indirect_rec.numerics.kernels import (
    Matrix,
    OutIndexMatrix,
    OutMatrix,
    helper,
    kernel,
    replace_worst,
    sort_heaps,
)
from indirect_rec.numerics.sparse import Postings
from indirect_rec.parts import part

# The most similarities held at once by one search.
MOST_CELLS = 1 << 23
LEVELS = 1024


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

    def cosines(self, queries: Features) -> Floats:
        """Queries by items."""
        cosines = self.postings.products(queries.sparse)
        if queries.dense.size:
            cosines += queries.dense @ self.items.dense.T
        return cosines

    def search(self, queries: Features, k: int) -> Neighbours:
        step = max(MOST_CELLS // len(self.items), 1)
        found = [
            nearest(self.cosines(queries.take(slice(start, start + step))), k)
            for start in range(0, max(len(queries), 1), step)
        ]
        return (
            found[0] if len(found) == 1 else Neighbours(*map(np.vstack, zip(*found, strict=True)))
        )


def nearest(cosines: Floats, k: int) -> Neighbours:
    """The k largest positive entries of each row."""
    found = Neighbours(
        np.zeros((len(cosines), k), np.int32), np.zeros((len(cosines), k), np.float32)
    )
    _select(cosines, found.similarity, found.rows)
    sort_heaps(found.similarity, found.rows)
    return found


@helper
def likely_floor(cosines: Any, k: int, counts: Any) -> Any:
    """A cosine that at least k entries reach, or zero; read off a histogram."""
    counts[:] = 0
    # In a long row a part holds enough entries; any k of them bound the k-th largest.
    for cosine in cosines[: max(32 * k, len(cosines) // 8)]:
        if cosine > 0:
            counts[np.uint32(min(cosine, np.float32(1)) * np.float32(LEVELS))] += 1
    level, reached = LEVELS + 1, 0
    while level > 0 and reached < k:
        level -= 1
        reached += counts[level]
    return np.float32(level / LEVELS)


@kernel
def _select(cosines: Matrix, best: OutMatrix, rows: OutIndexMatrix) -> None:
    k, counts = best.shape[1], np.empty(LEVELS + 1, np.int32)
    for query in range(len(cosines)):
        floor = likely_floor(cosines[query], k, counts)
        for item in range(cosines.shape[1]):
            cosine = cosines[query, item]
            if cosine >= floor and cosine > best[query, 0]:
                replace_worst(best, rows, query, k, cosine, item)
