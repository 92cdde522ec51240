"""One encoder for each kind of column. Each gives blocks of unit-length rows, empty if missing."""

from __future__ import annotations

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from types import NoneType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats
from indirect_rec.content.markup import without_markup
from indirect_rec.content.terms import LABEL_SEPARATOR, Cut, Texts, Vocabulary, normalise_text
from indirect_rec.data.cells import AmbiguousCell, is_blank, unread_rows
from indirect_rec.data.labels import as_labels, spelled, unpacked
from indirect_rec.data.spelling import Spelling
from indirect_rec.data.table import as_objects
from indirect_rec.errors import ContentError, IndirectRecWarning, quoted
from indirect_rec.numerics.kernels import Times, compiled
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import Fields, part

Cells = NDArray[Any]
Block = SparseRows | Floats

# Longer text has enough words to match on; its n-grams would cost much and add little.
SHORT_TEXT = 150
# The most and the fewest vectors whose mean is taken for that of all.
CENTRED_ON, MIN_CENTRED = 5000, 50
_NUMBERS = {int, float, NoneType}
BINS, BINS_TOUCHED, KNOTS = 21, 5, 201


@dataclass(eq=False, repr=False)
class Column(ABC):
    name: str
    kind: str

    @property
    @abstractmethod
    def blocks(self) -> list[tuple[bool, int]]:
        """Whether each block is dense, and its number of features."""

    @abstractmethod
    def encode(self, cells: Cells) -> list[Block]: ...

    def check(self, cells: Cells, is_new: bool) -> None:  # noqa: B027
        """Report the cells that `encode` passes over. In new records, they may be refused."""


@part("term_column", 2)
@dataclass(eq=False, repr=False)
class TermColumn(Column):
    """Text as words, and as n-grams too where it is short; categories and tags as labels."""

    vocabularies: tuple[Vocabulary, ...]
    separator: str = "|"  # of tags
    # Whether text sheds its markup, and tags may be a list spelt as text. Version 1 did neither.
    unwraps: bool = False

    @classmethod
    def fit(cls, name: str, kind: str, cells: Cells) -> TermColumn:
        column = cls(name, kind, (), _separator(cells) if kind == "tags" else "|", unwraps=True)
        texts = column.texts(cells)
        cuts: list[Cut] = ["words" if kind == "text" else "labels"]
        if kind == "text" and sum(map(len, texts)) < SHORT_TEXT * sum(map(bool, texts)):
            cuts.append("ngrams")
        return replace(column, vocabularies=tuple(Vocabulary.fit(texts, cut) for cut in cuts))

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [(False, vocabulary.width) for vocabulary in self.vocabularies]

    @property
    def is_short(self) -> bool:
        return self.vocabularies[-1].cut == "ngrams"

    def encode(self, cells: Cells) -> list[Block]:
        texts = Texts.of(self.texts(cells))
        return [vocabulary.encode(texts) for vocabulary in self.vocabularies]

    def texts(self, cells: Cells) -> list[str]:
        """Each cell as the text that is cut into terms."""
        values = as_objects(cells).tolist()
        if self.kind != "text":
            return [normalise_text(LABEL_SEPARATOR.join(self.labels(value))) for value in values]
        texts = (value if type(value) is str else spelled(value) for value in values)
        return list(map(normalise_text, map(without_markup, texts) if self.unwraps else texts))

    def labels(self, cell: Any) -> list[str]:
        is_packed = self.unwraps and self.kind == "tags" and type(cell) is str
        return as_labels(unpacked(cell) if is_packed else cell, self.separator)


def _separator(cells: Cells) -> str:
    """Commas and semicolons divide tags only where nothing else does: a label may hold one."""
    texts = [cell for cell in as_objects(cells) if isinstance(cell, str) and cell[:1] not in "[{"]
    return next((mark for mark in "|;," if any(mark in text for text in texts)), "|")


def _with_spelling(saved: Fields) -> Fields:
    return saved | {"spelling": Spelling(saved["kind"])}


@part("number_column", 2, {1: _with_spelling})
@dataclass(eq=False, repr=False)
class NumberColumn(Column):
    """A number or a date as soft bins of its quantile, so that its unit doesn't matter."""

    knots: NDArray[np.float64]
    quantiles: NDArray[np.float64]
    spelling: Spelling

    @classmethod
    def fit(cls, name: str, spelling: Spelling, cells: Cells) -> NumberColumn:
        values = spelling.read(cells)
        if len(unread_rows(cells, values)):
            spelling = replace(spelling, has_strays=True)
        values = np.sort(values[np.isfinite(values)])
        if not len(values):
            raise ContentError(
                f"No known item has a {spelling.kind} in {name!r}. Fill or ignore it."
            )
        knots = np.unique(values[np.linspace(0, len(values) - 1, KNOTS).astype(int)])
        ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
        return cls(name, spelling.kind, knots, ranks / (2 * len(values)), spelling)

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [(False, BINS + BINS_TOUCHED)]

    def encode(self, cells: Cells) -> list[Block]:
        values = np.ascontiguousarray(self.spelling.read(cells), np.float64)
        quantiles = np.interp(values, self.knots, self.quantiles)
        return [SparseRows(*_soft_bins(values, quantiles))]

    def check(self, cells: Cells, is_new: bool) -> None:
        if cells.ndim == 1 and (cells.dtype != object or {*map(type, cells.tolist())} <= _NUMBERS):
            return
        strays = as_objects(cells)[unread_rows(cells, self.spelling.read(cells))].tolist()
        if not strays:
            return
        problem = f"{quoted(strays[0])} in column {self.name!r}"
        try:
            self.spelling.shown_by(strays[:1])
        except AmbiguousCell as doubt:
            problem, code = f"{problem} could be {doubt.readings}.", doubt.code
        else:
            unit = f" of {self.spelling.unit}" if self.spelling.unit else ""
            problem, code = f"{problem} is not a {self.kind}{unit}.", "stray_cell"
        if is_new and not self.spelling.has_strays:
            remedy = (
                f'Give a {self.kind} or None, or wrap with columns={{"{self.name}": "category"}}.'
            )
            raise ContentError(problem, remedy, code)
        warnings.warn(f"{problem} Such cells count as missing.", IndirectRecWarning, stacklevel=2)


@compiled
def _soft_bins(values: Times, quantiles: Times) -> tuple[Any, ...]:
    """A squared cosine over a whole period: it fades to zero, and always has the same length."""
    indptr, size, room = np.empty(len(values) + 1, np.int64), 0, len(values) * BINS_TOUCHED
    bins, bumps = np.empty(room, np.int32), np.empty(room, np.float32)
    for row in range(len(values)):
        indptr[row], place = size, quantiles[row] * (BINS - 1)
        for step in range(BINS_TOUCHED if values[row] == values[row] else 0):
            bins[size] = int(place + 0.5) + step
            height = np.cos((bins[size] - BINS_TOUCHED // 2 - place) * np.pi / BINS_TOUCHED)
            bumps[size] = height * height / np.sqrt(3 * BINS_TOUCHED / 8)
            size += bumps[size] != 0
    indptr[len(values)] = size
    return indptr, bins[:size], bumps[:size]


@part("vector_column", 2)
@dataclass(eq=False, repr=False)
class VectorColumn(Column):
    """Ready-made vectors, compared by cosine."""

    width: int
    centre: Floats | None = None  # see `common_part`

    def centred(self, cells: Cells) -> VectorColumn:
        return replace(self, centre=common_part(self._unit_vectors(cells[:CENTRED_ON])))

    @classmethod
    def fit(cls, name: str, kind: str, cells: Cells) -> VectorColumn:
        for cell in map(unpacked, cells):
            if isinstance(cell, list | np.ndarray) and len(cell):
                return cls(name, kind, len(cell))
        raise ContentError(f"No known item has a vector in {name!r}. Give lists of numbers.")

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [(True, self.width)]

    def encode(self, cells: Cells) -> list[Block]:
        return [without(self._unit_vectors(cells), self.centre)]

    def _unit_vectors(self, cells: Cells) -> Floats:
        if cells.ndim == 1 or cells.shape[1] != self.width:
            rows = [self._vector(unpacked(cell)) for cell in as_objects(cells)]
            cells = np.array(rows, np.float32).reshape(-1, self.width)
        missing = np.isnan(cells).all(axis=1, keepdims=True)
        vectors = np.where(missing, 0, cells)
        if not np.isfinite(vectors).all():
            raise ContentError(
                f"A vector in {self.name!r} holds NaN or infinity among its numbers. "
                "Recompute it, or give None for a missing vector."
            )
        return unit_rows(vectors)

    def _vector(self, cell: Any) -> Floats:
        if is_blank(cell) or cell == []:
            return np.zeros(self.width, np.float32)
        try:
            with np.errstate(over="ignore"):  # `encode` refuses the infinities.
                vector = np.array(cell, np.float32)
        except (TypeError, ValueError, OverflowError):
            raise ContentError(
                f"{quoted(cell)} in {self.name!r} is not a list of numbers."
            ) from None
        if vector.shape != (self.width,):
            raise ContentError(
                f"A vector in {self.name!r} has width {vector.size}, but the known items' have "
                f"width {self.width}. Make all of them with the same encoder."
            )
        return vector


def common_part(vectors: Floats) -> Floats | None:
    """The mean of the vectors that aren't missing, if there are enough to tell.

    A network's vectors share much of their direction, so that even unrelated pictures can have a
    cosine of 0.8. Beside words, whose cosines start from 0, their differences would be drowned.
    """
    present = vectors[vectors.any(axis=1)]
    return present.mean(axis=0) if len(present) >= MIN_CENTRED else None


def without(vectors: Floats, centre: Floats | None) -> Floats:
    """Unit vectors less their common part, at length one again. A missing one stays zero."""
    if centre is None:
        return vectors
    differences = vectors - centre
    # What differs by rounding alone is a placeholder, such as a shop's "no picture" picture.
    is_telling = vectors.any(axis=1) & (np.vecdot(differences, differences) > 1e-8)
    return unit_rows(differences * is_telling[:, None])


def unit_rows(rows: Floats) -> Floats:
    """Scale each row to length one; a row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
    return np.asarray(rows / np.maximum(lengths, 1e-300), np.float32)
