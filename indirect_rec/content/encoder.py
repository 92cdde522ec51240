"""A table of records to features, by encoders fitted on the known items."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.content.columns import (
    Block,
    Cells,
    Column,
    NumberColumn,
    TermColumn,
    VectorColumn,
)
from indirect_rec.content.embeddings import Embedding, EmbeddingColumn
from indirect_rec.content.features import Features
from indirect_rec.content.kinds import NEVER_CONTENT, column_kinds
from indirect_rec.content.terms import CHUNK
from indirect_rec.data.names import name_key
from indirect_rec.data.reading import Unstored
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.table import Table, as_objects
from indirect_rec.data.times import TIME_COLUMNS, with_order_settled
from indirect_rec.errors import ContentError, examples
from indirect_rec.numerics.kernels import Offsets, OutMatrix, Vector, compiled
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part

WAVE = 32 * CHUNK


@part("encoder")
@dataclass(eq=False, repr=False)
class Encoder:
    """The columns in use, and the weight of each of their blocks, sparse blocks first."""

    columns: tuple[Column, ...]
    ignored: tuple[str, ...]
    weights: Floats

    @classmethod
    def fit(cls, table: Table, chosen: Mapping[str, Any] | None = None) -> Encoder:
        kinds = column_kinds(table, chosen)
        ignored = tuple(name for name, kind in kinds.items() if kind == "ignore")
        columns = tuple(
            _fit_column(name, kind, table.columns[name])
            for name, kind in kinds.items()
            if name not in ignored
        )
        if not columns:
            raise ContentError(
                f"No column describes the known items (ignored as empty, constant or ids: "
                f"{examples(ignored, 10) or 'none'}).",
                "Add content such as a title or tags, or name a kind, as in "
                'columns={"title": "text"}.',
                code="no_content",
            )
        if len(columns) > 1:  # Alone, vectors keep the cosines that their owner knows.
            columns = tuple(
                each.centred(table.columns[each.name]) if isinstance(each, VectorColumn) else each
                for each in columns
            )
        return cls(columns, ignored, np.zeros(0)).weighted(None)

    def with_column(self, column: Column) -> Encoder:
        """An encoder with equal weights, in which this column replaces the one of its name."""
        columns = tuple(column if each.name == column.name else each for each in self.columns)
        return replace(self, columns=columns).weighted(None)

    def weighted(self, weights: Floats | None) -> Encoder:
        """The same encoder with other weights; None means equal ones."""
        weights = np.ones(len(self._blocks)) if weights is None else weights
        return replace(self, weights=np.asarray(weights / weights.sum(), np.float32))

    @lazy
    def _blocks(self) -> list[tuple[bool, str, int]]:
        """Whether each block is dense, its column and its width, in the features' order."""
        blocks = [
            (dense, column.name, width) for column in self.columns for dense, width in column.blocks
        ]
        return sorted(blocks, key=lambda block: block[0])

    @lazy
    def _edges(self) -> tuple[Rows, Rows]:
        sparse, dense = (
            offsets(np.array([width for dense, _, width in self._blocks if dense == half], int))
            for half in (False, True)
        )
        return sparse, dense

    def dense_block(self, features: Features, name: str) -> Floats:
        """A column's vectors, as they are weighted in the features."""
        place = [column for dense, column, _ in self._blocks if dense].index(name)
        return features.dense[:, slice(*self._edges[1][place : place + 2])]

    @property
    def embedded(self) -> list[EmbeddingColumn]:
        return [column for column in self.columns if isinstance(column, EmbeddingColumn)]

    @property
    def block_names(self) -> list[str]:
        return [name for _, name, _ in self._blocks]

    @lazy
    def kinds(self) -> dict[str, str]:
        used = {column.name: column.kind for column in self.columns}
        return used | dict.fromkeys(self.ignored, "ignore")

    @property
    def column_weights(self) -> dict[str, float]:
        totals = dict.fromkeys(self.kinds, 0.0)
        for name, weight in zip(self.block_names, self.weights.tolist(), strict=True):
            totals[name] += weight
        return totals

    def encode(self, table: Table) -> Features:
        """Stored records were accepted once, so a stray cell in one is only warned of."""
        table = self.accepted(table) if isinstance(table, Unstored) else self._checked(table, False)
        return self._encode(table) if len(table) <= CHUNK else self._encode_in_chunks(table)

    def accepted(self, table: Table) -> Table:
        """New records under the catalogue's column names, unless a cell can't be read."""
        table = self._checked(self.renamed(table), True)
        for column in self._time_columns:
            if column.name in table.columns:
                cells, spelling = table.columns[column.name], column.spelling
                table.columns[column.name] = with_order_settled(
                    cells, spelling.day_first, spelling.formats
                )
        return table

    @lazy
    def _time_columns(self) -> list[NumberColumn]:
        return [c for c in self.columns if c.name in TIME_COLUMNS and isinstance(c, NumberColumn)]

    @lazy
    def _names_by_key(self) -> dict[str, str]:
        return {name_key(name): name for name in (*TIME_COLUMNS, *self.kinds)}

    def renamed(self, table: Table) -> Table:
        """`Title` is `title`. Where a record has both, the catalogue's own spelling counts."""
        if table.columns.keys() <= self.kinds.keys():
            return table
        columns = dict(table.columns)
        for given in sorted(table.columns.keys() - self.kinds.keys()):
            if (name := self._names_by_key.get(name_key(given), given)) != given:
                cells = columns.pop(given)
                if name in columns:
                    own = as_objects(columns[name])
                    cells = np.where([cell is None for cell in own], as_objects(cells), own)
                columns[name] = cells
        return Table(table.ids, columns)

    def _checked(self, table: Table, is_new: bool) -> Table:
        if is_new and not table.columns.keys() <= self.kinds.keys():
            self._check_columns(table)
        for column in self.columns:
            if column.name in table.columns:
                column.check(table.columns[column.name], is_new)
        return table

    def _encode_in_chunks(self, table: Table) -> Features:
        # In waves: the allocator keeps small pieces' memory, so each wave should reuse the last's.
        is_wave = len(table) <= WAVE
        job, size = (self._encode, CHUNK) if is_wave else (self._encode_in_chunks, WAVE)
        pieces = in_chunks(
            lambda rows: job(table.take(rows)), len(table), size, "Encoding", threads=is_wave
        )
        return Features.stack(pieces)

    def blocks(self, table: Table) -> list[Block]:
        """Each block's own unit-length rows, before weighting."""
        blocks: list[Block] = []
        for column in self.columns:
            if column.name in table.columns or type(column) not in (TermColumn, NumberColumn):
                blocks += column.encode(table.column(column.name))
            else:
                blocks += [SparseRows.empty(len(table))] * len(column.blocks)
        return sorted(blocks, key=lambda block: not isinstance(block, SparseRows))

    def _check_columns(self, table: Table) -> None:
        """Refuse a record whose only values are in columns that the catalogue doesn't have."""
        given = table.columns.keys() - NEVER_CONTENT - self.kinds.keys()
        if given and (table.has_any(given) & ~table.has_any(self.kinds)).any():
            raise ContentError(
                f"A record has only {examples(sorted(given), 10)}, but the catalogue's columns are "
                f"{examples(self.kinds, 10)}. Use those names; a bare text is the column 'text'."
            )

    def _encode(self, table: Table) -> Features:
        blocks, (sparse_edges, dense_edges) = self.blocks(table), self._edges
        n_sparse = len(sparse_edges) - 1
        dense = np.empty((len(table), dense_edges.item(-1)), np.float32)
        if n_sparse < len(blocks):
            np.concatenate(blocks[n_sparse:], axis=1, out=dense)  # type: ignore[arg-type]
        joined = _joined(_Blocks(blocks[:n_sparse]), self.weights, sparse_edges, dense_edges, dense)
        return Features(SparseRows(*joined), dense, sparse_edges, dense_edges)


def _fit_column(name: str, kind: Any, cells: Cells) -> Column:
    if kind in ("text", "category", "tags"):
        return TermColumn.fit(name, kind, cells)
    if isinstance(kind, Spelling):
        return NumberColumn.fit(name, kind, cells)
    if kind == "vector":
        return VectorColumn.fit(name, kind, cells)
    return (Embedding() if kind == "embedding" else kind).fit(name, cells)


@struct(sparse=tuple[SparseRows, ...])
@dataclass(eq=False, repr=False)
class _Blocks:
    sparse: list[Any]


@compiled
def _joined(
    blocks: _Blocks, weights: Vector, sparse_edges: Offsets, dense_edges: Offsets, dense: OutMatrix
) -> tuple[Rows, Rows, Floats]:
    """Weigh the dense blocks in place, and the sparse ones into one run of rows."""
    n_sparse, size = len(blocks.sparse), 0
    for block in range(n_sparse):
        size += len(blocks.sparse[block].indices)
    indices, data = np.empty(size, np.int32), np.empty(size, np.float32)
    indptr, shares = np.empty(len(dense) + 1, np.int64), np.empty(len(weights), np.float32)
    indptr[0] = size = 0
    for row in range(len(dense)):
        total = np.float32(1e-30)  # A missing column hands its weight to the others.
        for block in range(len(weights)):
            is_given = False
            if block < n_sparse:
                is_given = blocks.sparse[block].indptr[row] < blocks.sparse[block].indptr[row + 1]
            else:
                for axis in range(dense_edges[block - n_sparse], dense_edges[block - n_sparse + 1]):
                    is_given |= dense[row, axis] != 0
            shares[block] = weights[block] if is_given else 0
            total += shares[block]
        for block in range(len(weights)):
            scale = np.sqrt(shares[block] / total)
            if block < n_sparse:
                own = blocks.sparse[block]
                for entry in range(own.indptr[row], own.indptr[row + 1]):
                    indices[size] = sparse_edges[block] + own.indices[entry]
                    data[size], size = scale * own.data[entry], size + 1
            else:
                for axis in range(dense_edges[block - n_sparse], dense_edges[block - n_sparse + 1]):
                    dense[row, axis] *= scale
        indptr[row + 1] = size
    return indptr, indices[:size], data[:size]
