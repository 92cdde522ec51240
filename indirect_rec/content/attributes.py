"""Features as a matrix with a bounded number of columns, and those columns' names."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from indirect_rec.arrays import Mask, Rows, Sparse
from indirect_rec.content.columns import (
    BINS,
    BINS_TOUCHED,
    Column,
    NumberColumn,
    TermColumn,
)
from indirect_rec.content.encoder import Encoder
from indirect_rec.content.features import Features
from indirect_rec.data.labels import spelled
from indirect_rec.data.table import Table, as_objects
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part


@part("attributes")
@dataclass(eq=False, repr=False)
class Attributes:
    """The sparse features that most items hold, followed by all the dense ones."""

    kept: Rows  # ascending

    @classmethod
    def commonest(cls, features: Features, most: int, among: Mask | bool = True) -> Attributes:
        holders = np.bincount(features.sparse.indices, minlength=features.sparse_edges[-1]) * among
        return cls(np.sort(np.argsort(-holders, kind="stable")[: min(most, (holders > 0).sum())]))

    def matrix(self, features: Features) -> Sparse:
        rows = features.sparse.where(np.isin(features.sparse.indices, self.kept))
        renumbered = SparseRows(rows.indptr, self.kept.searchsorted(rows.indices), rows.data)
        matrix = renumbered.to_scipy(len(self.kept))
        if not features.dense.shape[1]:
            return matrix
        return sp.hstack([matrix, sp.csr_matrix(features.dense)], "csr")

    def name(self, attribute: int, encoder: Encoder, holder: Table) -> str:
        """Spell an attribute out. Terms are stored as hashes, so it takes a record that has it."""
        is_dense = attribute >= len(self.kept)
        feature = attribute - len(self.kept) if is_dense else int(self.kept[attribute])
        for column, _, width in _blocks(encoder, is_dense):
            if feature < width:
                return f"{column.name}: {_value(column, feature, holder)}"
            feature -= width
        raise IndexError(attribute)


def is_whole_term(encoder: Encoder) -> Mask:
    """Which sparse features are words, labels or ranges of numbers, as opposed to n-grams."""
    blocks = _blocks(encoder, False)
    is_first = np.array([place == 0 for _, place, _ in blocks], bool)
    return np.repeat(is_first, [width for _, _, width in blocks])


def _blocks(encoder: Encoder, dense: bool) -> list[tuple[Column, int, int]]:
    """The dense or the sparse blocks: each one's column, its place in that, and its width."""
    return [
        (column, place, width)
        for column in encoder.columns
        for place, (is_dense, width) in enumerate(column.blocks)
        if is_dense == dense
    ]


def _value(column: Column, feature: int, holder: Table) -> str:
    if isinstance(column, NumberColumn):
        quantile = (feature - BINS_TOUCHED // 2) / (BINS - 1)
        value = column.knots[np.abs(column.quantiles - quantile).argmin()]
        if column.kind == "date":
            return f"about {np.datetime64(int(value), 's').astype('datetime64[D]')}"
        return f"about {value:g}"
    if not isinstance(column, TermColumn):
        return f"axis {feature}"
    cell = as_objects(holder.column(column.name))[0]
    text = "|".join(map(spelled, cell)) if isinstance(cell, list) else spelled(cell)
    pieces = re.findall(r"[^\W_]+", text) if column.kind == "text" else column.labels(cell)
    terms = column.encode(np.array([*pieces, text], object))[0]
    assert isinstance(terms, SparseRows)
    return [*pieces, text][terms.owners[(terms.indices == feature).argmax()]].strip()[:40]
