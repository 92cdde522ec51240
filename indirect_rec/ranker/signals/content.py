"""How much an item's content resembles what the user has liked."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats
from indirect_rec.content.features import Features
from indirect_rec.model.view import ModelView
from indirect_rec.numerics.elementary import take_logs
from indirect_rec.numerics.kernels import (
    Indices,
    Matrix,
    Offsets,
    OutIndices,
    OutMatrix,
    OutOffsets,
    OutVector,
    Vector,
    compiled,
    helper,
    replace_worst,
)
from indirect_rec.numerics.patched import Patched, cells, entries, patched
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part
from indirect_rec.ranker.compiled import CompiledSignal, Visit
from indirect_rec.ranker.contract import Arrivals, Setting
from indirect_rec.ranker.signals.fading import MOOD, TASTE, fades_for, newest_weight

# An item's strongest terms rank as well as all of them, which can be thousands. The blocks of its
# content share this many, and blocks past the first few are matched together with earlier ones.
TERMS, TERMS_PER_GROUP, MAX_GROUPS = 72, 20, 6
# Terms are hashed into this many buckets: few enough for the cache, and too many to collide often.
BUCKETS = 1 << 16
# Added before a logarithm. Cosines below it are what unrelated items get by chance.
FLOOR = 0.005
_NEXT = np.uint64(1)  # An index that stays unsigned is not checked for its sign.


@part("content_signal")
@struct(fades=Vector, n_groups=int, terms=patched(SparseRows), dense=patched(Matrix))
@dataclass(eq=False, repr=False)
class ContentMatch(CompiledSignal):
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

    @property
    def n_inputs(self) -> int:
        return len(self.fades) * (self.n_groups + (self.dense.base.shape[1] > 0))

    @property
    def n_cells(self) -> int:
        return 2 * (BUCKETS + self.dense.base.shape[1])

    @compiled
    def fill(
        self: ContentMatch,
        visit: Visit,
        work: OutVector,
        items: Indices,
        scores: Vector,
        inputs: OutMatrix,
    ) -> None:
        """There are one or two fades, which are worked out together. Each has its own cells."""
        fades, history, width = self.fades, visit.history, self.dense.pieces[0].shape[1]
        n_fades, centres = len(fades), work[2 * BUCKETS : 2 * (BUCKETS + width)]
        slow, fast, by_terms = centres[:width], centres[width:], inputs[: n_fades * self.n_groups]
        first, second = (
            newest_weight(fades[0], len(history)),
            newest_weight(fades[-1], len(history)),
        )
        for item in history[::-1]:
            (terms, weights), dense = entries(self.terms, item), cells(self.dense, item)
            for entry in range(len(terms)):
                cell, weight = _cell(terms[entry]), weights[entry]
                work[cell], work[cell + _NEXT] = (
                    work[cell] + first * weight,
                    work[cell + _NEXT] + second * weight,
                )
            for axis in range(width):
                slow[axis] += first * dense[axis]
                fast[axis] += second * dense[axis]
            first, second = first * fades[0], second * fades[-1]

        for row in by_terms:
            for column in range(len(items)):
                row[column] = 0
        for column in range(len(items)):
            (terms, weights), at = entries(self.terms, items[column]), np.uint64(0)
            while at < np.uint64(len(terms)):
                group, first, second = terms[at] // BUCKETS, np.float32(0), np.float32(0)
                while at < np.uint64(len(terms)) and terms[at] < (group + 1) * BUCKETS:
                    first += work[_cell(terms[at])] * weights[at]
                    second += work[_cell(terms[at]) + _NEXT] * weights[at]
                    at += _NEXT
                inputs[(group + 1) * n_fades - 1, column], inputs[group * n_fades, column] = (
                    second,
                    first,
                )
        for which in range(len(by_terms)):
            take_logs(by_terms[which, : len(items)], FLOOR)
        for column in range(len(items) if width else 0):
            dense, first, second = cells(self.dense, items[column]), np.float32(0), np.float32(0)
            for axis in range(width):
                first += slow[axis] * dense[axis]
                second += fast[axis] * dense[axis]
            inputs[len(inputs) - 1, column], inputs[len(by_terms), column] = second, first

        for item in history:
            for term in entries(self.terms, item)[0]:
                work[_cell(term)] = work[_cell(term) + _NEXT] = 0
        for axis in range(len(centres)):
            centres[axis] = 0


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


@helper
def _cell(term: Any) -> Any:
    return np.uint64(2 * (term & BUCKETS - 1))
