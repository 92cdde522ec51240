"""Indexes that shortlist cheaply, then rank the shortlist by exact cosine."""

from __future__ import annotations

import tempfile
from abc import abstractmethod
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.content.columns import unit_rows
from indirect_rec.content.features import Features
from indirect_rec.extras import import_extra
from indirect_rec.index.exact import ExactIndex, Index, Neighbours, nearest
from indirect_rec.numerics.kernels import (
    OutIndexMatrix,
    OutVector,
    compiled,
)
from indirect_rec.numerics.ranking import best_entries
from indirect_rec.numerics.scratch import zero_floats
from indirect_rec.numerics.selection import entry_of, pruned, row_of, sort_best
from indirect_rec.numerics.sparse import Postings, SparseRows, posting_span
from indirect_rec.parts import part

SKETCH_WIDTH = 256
MIN_CANDIDATES = 200
# A term is worth its weight to this power for each posting. From 4 to 10 did alike on a million
# generated titles and on real summaries; the rarest terms first, at 0, missed many more donors.
SHARPNESS = 6


@dataclass(eq=False, repr=False)
class ApproximateIndex(Index):
    """`effort` multiplies the work of a search; it is raised until recall is good enough."""

    full: ExactIndex
    effort: int

    @classmethod
    @abstractmethod
    def build(cls, exact: ExactIndex, seed: int) -> Self: ...

    @abstractmethod
    def shortlist(self, queries: Features, size: int) -> Rows:
        """Queries by `size` distinct rows, padded with -1."""

    @property
    def exact(self) -> ExactIndex:
        return self.full

    def search(self, queries: Features, k: int) -> Neighbours:
        size = int(max(k + k // 2, MIN_CANDIDATES) * self.effort**0.5)
        rows = np.sort(self.shortlist(queries, size), axis=1)
        cosines = np.einsum("qkb->qk", queries.block_products(self.full.items, rows))
        places, similarity = nearest(cosines, k)
        return Neighbours(np.take_along_axis(rows, places, 1).clip(0), similarity)


@part("pruned_index")
@dataclass(eq=False, repr=False)
class PrunedIndex(ApproximateIndex):
    """Reads a fixed number of postings, starting with the terms that weigh most for their cost."""

    name = "pruned"
    POSTINGS = 30_000

    @classmethod
    def build(cls, exact: ExactIndex, seed: int) -> Self:
        return cls(exact, 1)

    def shortlist(self, queries: Features, size: int) -> Rows:
        rows, sums = np.empty((len(queries), size), np.int32), zero_floats(len(self.full.items))
        _shortlist(queries.sparse, self.full.postings, self.effort * self.POSTINGS, sums, rows)
        return rows


@part("annoy_index")
@dataclass(eq=False, repr=False)
class AnnoyIndex(ApproximateIndex):
    name = "annoy"
    TREES = 24

    rows: Rows  # Annoy holds only the items with content: zero vectors corrupt its trees.
    saved: NDArray[np.uint8]

    @classmethod
    def build(cls, exact: ExactIndex, seed: int) -> Self:
        rows, vectors = _searchable(exact.items)
        forest = import_extra("annoy", "annoy").AnnoyIndex(vectors.shape[1], "angular")
        forest.set_seed(seed % 2**31 + 1)
        for place, vector in enumerate(vectors):
            forest.add_item(place, vector.tolist())
        forest.build(cls.TREES, n_jobs=1)  # The trees depend on the number of threads.
        with tempfile.TemporaryDirectory() as folder:
            forest.save(f"{folder}/forest")
            forest.unload()
            return cls(exact, 1, rows, np.fromfile(f"{folder}/forest", np.uint8))

    @lazy
    def _forest(self) -> Any:
        width = as_dense(self.full.items.take(slice(0, 1))).shape[1]
        forest = import_extra("annoy", "annoy").AnnoyIndex(width, "angular")
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            Path(folder, "forest").write_bytes(self.saved.data)  # Annoy loads only from a file.
            forest.load(f"{folder}/forest")
        return forest

    def shortlist(self, queries: Features, size: int) -> Rows:
        rows = np.full((len(queries), size), -1, np.int32)
        for query, vector in enumerate(as_dense(queries).tolist()):
            found = self._forest.get_nns_by_vector(vector, size, self.effort * size * 8)
            rows[query, : len(found)] = self.rows[found]
        return rows


@part("hnsw_index")
@dataclass(eq=False, repr=False)
class HnswIndex(ApproximateIndex):
    name = "hnsw"
    LINKS, BUILD_BREADTH = 16, 64

    rows: Rows
    saved: NDArray[np.uint8]

    @classmethod
    def build(cls, exact: ExactIndex, seed: int) -> Self:
        faiss = import_extra("faiss", "faiss")
        rows, vectors = _searchable(exact.items)
        graph = faiss.IndexHNSWFlat(vectors.shape[1], cls.LINKS, faiss.METRIC_INNER_PRODUCT)
        graph.hnsw.efConstruction = cls.BUILD_BREADTH
        # One thread makes the graph repeatable. The limit binds only the thread that sets it.
        with ThreadPoolExecutor(1, initializer=faiss.omp_set_num_threads, initargs=(1,)) as pool:
            pool.submit(graph.add, vectors).result()
        return cls(exact, 1, rows, faiss.serialize_index(graph))

    @lazy
    def _graph(self) -> Any:
        return import_extra("faiss", "faiss").deserialize_index(self.saved)

    def shortlist(self, queries: Features, size: int) -> Rows:
        breadth = import_extra("faiss", "faiss").SearchParametersHNSW(efSearch=self.effort * size)
        # One query at a time, faiss starts no threads of its own, which a fork would deadlock.
        places = np.empty((len(queries), size), np.int64)
        for query, vector in enumerate(as_dense(queries)):
            places[query] = self._graph.search(vector[None], size, params=breadth)[1]
        return np.where(places >= 0, self.rows[places], -1)


def as_dense(features: Features, width: int = SKETCH_WIDTH) -> Floats:
    """Dense rows with about the same cosines: sparse terms are hashed, with signs, into `width`."""
    if features.sparse_edges[-1] == 0:
        return features.dense
    indptr, terms, weights = features.sparse.arrays
    hashed = (terms.astype(np.uint64) + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(
        40
    )
    signed = np.where(hashed & 1, weights, -weights)
    sketch = sp.csr_matrix((signed, (hashed >> 1) % width, indptr), (len(features), width))
    return unit_rows(np.hstack([sketch.toarray(), features.dense]))


def _searchable(items: Features) -> tuple[Rows, Floats]:
    vectors = as_dense(items)
    rows = np.flatnonzero(vectors.any(axis=1))
    return rows, vectors if len(rows) == len(vectors) else vectors[rows]


@compiled
def _shortlist(
    queries: SparseRows, postings: Postings, budget: int, sums: OutVector, rows: OutIndexMatrix
) -> None:
    starts, items, values = postings.columns.indptr, postings.columns.indices, postings.columns.data
    touched, found = np.empty(budget + 1, np.int32), np.empty(budget, np.float32)
    for query in range(len(rows)):
        first, n_terms = queries.indptr[query], queries.indptr[query + 1] - queries.indptr[query]
        order = np.empty(n_terms, np.int64)
        for term in range(n_terms):
            start, stop = posting_span(postings.keys, starts, queries.indices[first + term])
            worth = queries.data[first + term] ** SHARPNESS / (np.int64(stop - start) + 1)
            order[term] = entry_of(np.float32(worth), term)
        count: Any = np.int64(0)
        left: Any = budget
        for term in range(sort_best(order, n_terms, n_terms)):
            entry = first + row_of(order[term])
            start, stop = posting_span(postings.keys, starts, queries.indices[entry])
            length: Any = np.int64(stop - start)
            weight = queries.data[entry]
            if length > left and count >= rows.shape[1]:
                continue
            length = length if length < left else left
            for posting in range(start, start + np.uint64(length)):
                item = np.uint32(items[posting])
                touched[count] = item
                count += sums[item] == 0
                sums[item] += weight * values[posting]
            left -= length
        for place in range(count):
            item = np.uint32(touched[place])
            found[place], sums[item] = sums[item], 0
        best, size = best_entries(found[:count], rows.shape[1], np.float32(0))
        if size > rows.shape[1]:
            pruned(best, size, rows.shape[1])
        for slot in range(rows.shape[1]):
            rows[query, slot] = touched[row_of(best[slot])] if slot < size else -1
