"""One encoder for each kind of column. Each gives blocks of unit-length rows, empty if missing."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indirect_rec.arrays import Floats
from indirect_rec.content.terms import LABEL_SEPARATOR, Cut, Vocabulary, normalise_text
from indirect_rec.data.table import as_objects
from indirect_rec.data.times import as_seconds
from indirect_rec.errors import ContentError
from indirect_rec.numerics.kernels import OutIndexMatrix, OutMatrix, Times, compiled
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.parts import part

Cells = NDArray[Any]
Block = SparseRows | Floats

# Longer text has enough words to match on; its n-grams would cost much and add little.
SHORT_TEXT = 150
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


@part("term_column")
@dataclass(eq=False, repr=False)
class TermColumn(Column):
    """Text as words, and as n-grams too where it is short; categories and tags as labels."""

    vocabularies: tuple[Vocabulary, ...]

    @classmethod
    def fit(cls, name: str, kind: str, cells: Cells) -> TermColumn:
        texts = _texts(cells, kind)
        cuts: list[Cut] = ["words" if kind == "text" else "labels"]
        if kind == "text" and sum(map(len, texts)) < SHORT_TEXT * sum(map(bool, texts)):
            cuts.append("ngrams")
        return cls(name, kind, tuple(Vocabulary.fit(texts, cut) for cut in cuts))

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [(False, vocabulary.width) for vocabulary in self.vocabularies]

    def encode(self, cells: Cells) -> list[Block]:
        texts = _texts(cells, self.kind)
        return [vocabulary.encode(texts) for vocabulary in self.vocabularies]


@part("number_column")
@dataclass(eq=False, repr=False)
class NumberColumn(Column):
    """A number or a date as soft bins of its quantile, so that its unit doesn't matter."""

    knots: NDArray[np.float64]
    quantiles: NDArray[np.float64]

    @classmethod
    def fit(cls, name: str, kind: str, cells: Cells) -> NumberColumn:
        values = _numbers(cells, name, kind)
        values = np.sort(values[np.isfinite(values)])
        if not len(values):
            raise ContentError(f"No known item has a {kind} in {name!r}. Fill or ignore it.")
        knots = np.unique(values[np.linspace(0, len(values) - 1, KNOTS).astype(int)])
        ranks = values.searchsorted(knots) + values.searchsorted(knots, "right")
        return cls(name, kind, knots, ranks / (2 * len(values)))

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [(False, BINS + BINS_TOUCHED)]

    def encode(self, cells: Cells) -> list[Block]:
        values = _numbers(cells, self.name, self.kind)
        quantiles = np.interp(values, self.knots, self.quantiles)
        quantiles[np.isnan(values)] = -1
        shape = len(values), BINS_TOUCHED
        bins, bumps = np.zeros(shape, np.int32), np.zeros(shape, np.float32)
        _soft_bins(quantiles, bins, bumps)
        return [SparseRows.from_padded(bins, bumps)]


@compiled
def _soft_bins(quantiles: Times, bins: OutIndexMatrix, bumps: OutMatrix) -> None:
    """A squared cosine over a whole period: it fades to zero, and always has the same length."""
    for row, quantile in enumerate(quantiles):
        place = quantile * (BINS - 1)
        for step in range(BINS_TOUCHED if quantile >= 0 else 0):
            bins[row, step] = int(place + 0.5) + step
            angle = (bins[row, step] - BINS_TOUCHED // 2 - place) * np.pi / BINS_TOUCHED
            bumps[row, step] = np.cos(angle) ** 2 / np.sqrt(3 * BINS_TOUCHED / 8)


@part("vector_column")
@dataclass(eq=False, repr=False)
class VectorColumn(Column):
    """Ready-made vectors, compared by cosine."""

    width: int

    @classmethod
    def fit(cls, name: str, kind: str, cells: Cells) -> VectorColumn:
        for cell in cells:
            if isinstance(cell, list | np.ndarray) and len(cell):
                return cls(name, kind, len(cell))
        raise ContentError(f"No known item has a vector in {name!r}. Give lists of numbers.")

    @property
    def blocks(self) -> list[tuple[bool, int]]:
        return [(True, self.width)]

    def encode(self, cells: Cells) -> list[Block]:
        if cells.ndim == 1 or cells.shape[1] != self.width:
            rows = [self._vector(cell) for cell in as_objects(cells)]
            cells = np.array(rows, np.float32).reshape(-1, self.width)
        missing = np.isnan(cells).all(axis=1, keepdims=True)
        vectors = np.where(missing, 0, cells)
        if not np.isfinite(vectors).all():
            raise ContentError(
                f"A vector in {self.name!r} holds NaN or infinity among its numbers. "
                "Recompute it, or give None for a missing vector."
            )
        return [unit_rows(vectors)]

    def _vector(self, cell: Any) -> Floats:
        if cell is None or cell == []:
            return np.zeros(self.width, np.float32)
        try:
            vector = np.array(cell, np.float32)
        except (TypeError, ValueError):
            raise ContentError(f"{cell!r:.60} in {self.name!r} is not a list of numbers.") from None
        if vector.shape != (self.width,):
            raise ContentError(
                f"A vector in {self.name!r} has width {vector.size}, but the known items' have "
                f"width {self.width}. Make all of them with the same encoder."
            )
        return vector


def unit_rows(rows: Floats) -> Floats:
    """Scale each row to length one; a row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64))[:, None]
    return np.asarray(rows / np.maximum(lengths, 1e-300), np.float32)


def spelled(value: Any) -> str:
    """A plain value as text. 7 and 7.0 are spelled alike."""
    if isinstance(value, list):
        return " ".join(map(spelled, value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return "" if value is None else str(value)


def _texts(cells: Cells, kind: str) -> list[str]:
    values = as_objects(cells).tolist()
    if kind == "text":
        return [normalise_text(value if type(value) is str else spelled(value)) for value in values]
    return [_labels(value) for value in values]


def _labels(value: Any) -> str:
    labels = map(spelled, value) if isinstance(value, list) else spelled(value).split("|")
    return normalise_text(LABEL_SEPARATOR.join(dict.fromkeys(map(str.strip, labels))))


def _numbers(cells: Cells, name: str, kind: str) -> NDArray[np.float64]:
    if kind == "date":
        return as_seconds(cells, f"column {name!r}", ContentError)
    if cells.dtype != object and cells.ndim == 1:
        return cells
    return np.array([_number(cell, name) for cell in as_objects(cells)], np.float64)


def _number(cell: Any, name: str) -> float:
    try:
        return (
            np.nan if cell is None or (isinstance(cell, str) and not cell.strip()) else float(cell)
        )
    except (TypeError, ValueError, OverflowError):
        raise ContentError(
            f"{cell!r:.60} in column {name!r} is not a number. Give a number or None, or wrap "
            f'with columns={{"{name}": "category"}}.'
        ) from None
