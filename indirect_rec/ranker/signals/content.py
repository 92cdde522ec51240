"""How much an item's content resembles what the user has liked."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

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
    OutVector,
    Vector,
    compiled,
)
from indirect_rec.numerics.patched import Patched
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.parts import part
from indirect_rec.ranker.contract import Arrivals, RankSignal, Setting, Shortlists, Visits
from indirect_rec.ranker.signals.fading import MOOD, TASTE, fades_for, newest_weight

# An item's strongest terms rank as well as all of them, which can be thousands.
TERMS = 32
# Terms are hashed into this many buckets: few enough for the cache, and too many to collide often.
BUCKETS = 1 << 16
# Added before a logarithm. Cosines below it are what unrelated items get by chance.
FLOOR = 0.005


@part("content_signal")
@dataclass(eq=False, repr=False)
class ContentMatch(RankSignal):
    """The mean cosine with the history, apart for terms and for numbers or vectors."""

    name = "content"

    fades: Floats = field(default_factory=lambda: np.ones(1, np.float32))
    terms: Patched = field(default_factory=lambda: Patched.of(SparseRows.empty(0)))
    dense: Patched = field(default_factory=lambda: Patched.of(np.zeros((0, 0), np.float32)))

    def start(self, setting: Setting, model: ModelView) -> ContentMatch:
        return ContentMatch(fades_for(setting, TASTE, MOOD))

    def with_items(self, items: Arrivals) -> ContentMatch:
        features = items.content.features
        terms = self.terms.with_rows(items.numbers, _strongest(features))
        return replace(self, terms=terms, dense=self.dense.with_rows(items.numbers, features.dense))

    def values(self, visits: Visits, shortlists: Shortlists) -> Floats:
        items, n_fades = np.concatenate([shortlists.items, visits.items]), len(self.fades)
        values = np.empty((2 * n_fades, *shortlists.slots.shape), np.float32)
        _match(
            *self.terms.take(items).arrays,
            self.dense.take(items),
            visits.histories.indptr,
            visits.slots + np.int32(len(shortlists.items)),
            shortlists.slots,
            self.fades,
            values,
        )
        values[:n_fades] = np.log(values[:n_fades] + np.float32(FLOOR))
        return values


def _strongest(features: Features) -> SparseRows:
    indptr = offsets(np.minimum(features.sparse.lengths, TERMS))
    kept = SparseRows(indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1], np.float32))
    _keep_strongest(*features.sparse.arrays, *kept.arrays)
    return kept


@compiled
def _keep_strongest(
    indptr: Offsets,
    terms: Indices,
    weights: Vector,
    kept_indptr: Offsets,
    buckets: OutIndices,
    kept: OutVector,
) -> None:
    """Each row's largest weights, scaled to length one."""
    for row in range(len(indptr) - 1):
        start, size = kept_indptr[row], kept_indptr[row + 1] - kept_indptr[row]
        best, found = kept[start : start + size], buckets[start : start + size]
        best[:] = -1
        for entry in range(indptr[row], indptr[row + 1]):
            weight, place = abs(weights[entry]), size - 1
            if weight > best[place]:
                while place and best[place - 1] < weight:
                    best[place], found[place] = best[place - 1], found[place - 1]
                    place -= 1
                best[place], found[place] = weight, terms[entry] % BUCKETS
        length = np.float32(1e-20)
        for place in range(size):
            length += best[place] * best[place]
        for place in range(size):
            best[place] /= np.sqrt(length)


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
    profile, centre = np.zeros(BUCKETS, np.float32), np.empty(dense.shape[1], np.float32)
    for visit in range(len(slots)):
        history = liked[history_indptr[visit] : history_indptr[visit + 1]][::-1]
        for which in range(len(fades)):
            share, centre[:] = newest_weight(fades[which], len(history)), 0
            for item in history:
                for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                    profile[np.uint32(terms[entry])] += share * weights[entry]
                for axis in range(len(centre)):
                    centre[axis] += share * dense[item, axis]
                share *= fades[which]
            for column in range(slots.shape[1]):
                item, by_terms, by_dense = slots[visit, column], np.float32(0), np.float32(0)
                for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                    by_terms += profile[np.uint32(terms[entry])] * weights[entry]
                for axis in range(len(centre)):
                    by_dense += centre[axis] * dense[item, axis]
                values[which, visit, column] = by_terms
                values[len(fades) + which, visit, column] = by_dense
            for item in history:
                for entry in range(np.uint64(indptr[item]), np.uint64(indptr[item + 1])):
                    profile[np.uint32(terms[entry])] = 0
