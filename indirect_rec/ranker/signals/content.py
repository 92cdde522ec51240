"""How much an item's content resembles what the user has liked."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.features import Features
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.kernels import (
    IndexMatrix,
    Indices,
    Matrix,
    Offsets,
    OutCube,
    OutIndices,
    OutOffsets,
    OutVector,
    Vector,
    compiled,
    replace_worst,
)
from indirect_rec.numerics.patched import Patched
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Arrivals, RankSignal, Setting, Shortlists, Visits
from indirect_rec.ranker.signals.fading import MOOD, TASTE, fades_for, newest_weight

# An item's strongest terms rank as well as all of them, which can be thousands. The blocks of its
# content share this many, and blocks past the first few are matched together with earlier ones.
TERMS, TERMS_PER_GROUP, MAX_GROUPS = 72, 20, 6
# Terms are hashed into this many buckets: few enough for the cache, and too many to collide often.
BUCKETS = 1 << 16
# Added before a logarithm. Cosines below it are what unrelated items get by chance.
FLOOR = 0.005


@part("content_signal")
@dataclass(eq=False, repr=False)
class ContentMatch(RankSignal):
    """The mean cosine with the history, apart for each block of terms and for dense content.

    The ranker can then learn that readers stay with a section, say, but not with a title's words.
    """

    name = "content"

    fades: Floats = field(default_factory=lambda: np.ones(1, np.float32))
    n_groups: int = 0
    # A term is its group times `BUCKETS`, plus its bucket.
    terms: Patched = field(default_factory=lambda: Patched.of(SparseRows.empty(0)))
    dense: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 0), np.float32)))

    def start(self, setting: Setting, model: ModelView) -> ContentMatch:
        return ContentMatch(fades_for(setting, TASTE, MOOD))

    def with_items(self, items: Arrivals) -> ContentMatch:
        features = items.content.features
        n_groups = min(len(features.sparse_edges) - 1, MAX_GROUPS)
        terms = self.terms.with_rows(items.numbers, _strongest(features, n_groups))
        dense = self.dense.with_rows(items.numbers, features.dense)
        return ContentMatch(self.fades, n_groups, terms, dense)

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        items, n_fades = np.concatenate([shortlists.items, visits.items]), len(self.fades)
        dense, by_terms = self.dense.take(items), n_fades * self.n_groups
        shape = by_terms + n_fades * (dense.shape[1] > 0), *shortlists.slots.shape
        values = np.zeros(shape, np.float32)
        terms: SparseRows = self.terms.take(items)
        history = visits.histories.indptr, visits.slots + np.int32(len(shortlists.items))
        _match(*terms.arrays, dense, *history, shortlists.slots, self.fades, values)
        values[:by_terms] = np.log(values[:by_terms] + np.float32(FLOOR))
        return values


def _strongest(features: Features, n_groups: int) -> SparseRows:
    each = min(TERMS // max(n_groups, 1), TERMS_PER_GROUP)
    room = np.minimum(features.sparse.lengths, each * n_groups).sum()
    indptr = np.zeros(len(features) + 1, np.int64)
    terms, weights = np.empty(room, np.int32), np.empty(room, np.float32)
    edges = features.sparse_edges
    _keep_strongest(*features.sparse.arrays, edges, n_groups, each, indptr, terms, weights)
    return SparseRows(indptr, terms[: indptr[-1]], weights[: indptr[-1]])


@compiled
def _keep_strongest(
    indptr: Offsets,
    terms: Indices,
    weights: Vector,
    edges: Offsets,
    n_groups: int,
    each: int,
    kept_indptr: OutOffsets,
    kept_terms: OutIndices,
    kept_weights: OutVector,
) -> None:
    """Each group's largest weights, scaled to length one."""
    best, found = np.empty((n_groups, each), np.float32), np.empty((n_groups, each), np.int32)
    size = 0
    for row in range(len(indptr) - 1):
        best[:], found[:], block = 0, 0, 0
        for entry in range(indptr[row], indptr[row + 1]):
            while terms[entry] >= edges[block + 1]:
                block += 1
            group = block % n_groups
            if weights[entry] > best[group, 0]:
                replace_worst(best, found, group, each, weights[entry], terms[entry])
        for group in range(n_groups):
            total = np.float32(0)
            for weight in best[group]:
                total += weight * weight
            for place in range(each):
                if best[group, place] > 0:
                    kept_terms[size] = group * BUCKETS + found[group, place] % BUCKETS
                    kept_weights[size] = best[group, place] / np.sqrt(total)
                    size += 1
        kept_indptr[row + 1] = size


@compiled
def _match(
    indptr: Offsets,
    terms: Indices,
    weights: Vector,
    dense: Matrix,
    history_indptr: Offsets,
    liked: Indices,
    slots: IndexMatrix,
    fades: Vector,
    values: OutCube,
) -> None:
    """There are one or two fades, which are worked out together."""
    profile, last = np.empty((BUCKETS, 2), np.float32), np.uint32(BUCKETS - 1)
    centre, n_fades = np.empty((2, dense.shape[1]), np.float32), len(fades)
    for visit in range(len(slots)):
        history = liked[history_indptr[visit] : history_indptr[visit + 1]][::-1]
        # The profile is cleared only where it will be read.
        for item in slots[visit]:
            for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                bucket = np.uint32(terms[entry]) & last
                profile[bucket, 0] = profile[bucket, 1] = 0
        first, second = (
            newest_weight(fades[0], len(history)),
            newest_weight(fades[-1], len(history)),
        )
        centre[:] = 0
        for item in history:
            for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                bucket = np.uint32(terms[entry]) & last
                profile[bucket, 0] += first * weights[entry]
                profile[bucket, 1] += second * weights[entry]
            for axis in range(dense.shape[1]):
                centre[0, axis] += first * dense[item, axis]
                centre[1, axis] += second * dense[item, axis]
            first, second = first * fades[0], second * fades[-1]
        for column in range(slots.shape[1]):
            item = slots[visit, column]
            at, stop = np.uint64(indptr[item]), np.uint64(indptr[item + 1])
            while at < stop:
                group, first, second = terms[at] // BUCKETS, np.float32(0), np.float32(0)
                while at < stop and terms[at] // BUCKETS == group:
                    bucket = np.uint32(terms[at]) & last
                    first += profile[bucket, 0] * weights[at]
                    second += profile[bucket, 1] * weights[at]
                    at += np.uint64(1)
                values[(group + 1) * n_fades - 1, visit, column] = second
                values[group * n_fades, visit, column] = first
            for which in range(n_fades if dense.shape[1] else 0):
                product = np.float32(0)
                for axis in range(dense.shape[1]):
                    product += centre[which, axis] * dense[item, axis]
                values[len(values) - n_fades + which, visit, column] = product
