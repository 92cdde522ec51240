"""Text to TF-IDF rows. Terms are 64-bit hashes, so a vocabulary is two arrays and no dict."""

from __future__ import annotations

import encodings.utf_32_le  # noqa: F401 - or a first call imports it, which a fork could cut off
import unicodedata
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from indirect_rec.arrays import Floats, Rows
from indirect_rec.caching import lazy
from indirect_rec.numerics.kernels import (
    Bytes,
    Hashes,
    Indices,
    Offsets,
    OutOffsets,
    Vector,
    compiled,
    helper,
)
from indirect_rec.numerics.parallel import in_chunks
from indirect_rec.numerics.sparse import SparseRows, offsets
from indirect_rec.numerics.structs import struct
from indirect_rec.parts import part, renamed

Cut = Literal["words", "ngrams", "labels"]

LABEL_SEPARATOR = "\x1f"
SHORTEST_NGRAM, LONGEST_NGRAM = 3, 5
# Unseen terms share these columns, which no donor has, so that new items can match each other.
UNSEEN_COLUMNS = 1 << 14
CHUNK = 4096

_GAP, _LETTER, _UNSPACED = 0, 1, 2
# Thai, Lao, Tibetan, Myanmar, Khmer, kana and Han are written without spaces; emoji too.
_UNSPACED_RANGES = (
    (0x0E00, 0x10A0),
    (0x1780, 0x1800),
    (0x3005, 0xA000),
    (0xF900, 0xFB00),
    (0x1F300, 0x1FB00),
)
_HASH_START, _HASH_STEP = np.uint64(0xCBF29CE484222325), np.uint64(0x9E3779B97F4A7C15)


def normalise_text(text: str) -> str:
    """Remove differences of letter case and Unicode form."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


@part("vocabulary", 2, {1: renamed(rarity="idf")})
@struct(hashes=Hashes, idf=Vector, directory=Indices, shift=int)
@dataclass(eq=False, repr=False)
class Vocabulary:
    """The terms of the known items, and each one's inverse document frequency."""

    cut: Cut
    hashes: NDArray[np.uint64]  # sorted
    idf: Floats  # one per term, then one for any unseen term

    @classmethod
    def fit(cls, texts: list[str], cut: Cut) -> Vocabulary:
        def distinct(chunk: slice) -> NDArray[np.uint64]:
            return pd.unique(Texts.of(texts[chunk]).cut(cut)[1])

        found = in_chunks(distinct, len(texts), CHUNK, "Reading text")
        hashes = np.sort(pd.unique(np.concatenate(found)))
        flat = cls(cut, hashes, np.ones(len(hashes) + 1, np.float32))
        holders = np.zeros(len(hashes) + 1, np.int64)
        for start in range(0, len(texts), 16 * CHUNK):
            terms = flat.encode(Texts.of(texts[start : start + 16 * CHUNK])).indices
            holders += np.bincount(terms, minlength=len(holders))
        idf = 1 + np.log((1 + len(texts)) / (1 + holders.clip(1)))
        return cls(cut, hashes, idf.astype(np.float32))

    @property
    def width(self) -> int:
        return len(self.hashes) + UNSEEN_COLUMNS

    @lazy
    def directory(self) -> Rows:
        """Where the hashes with each value of the leading bits start."""
        leading = (self.hashes >> np.uint64(self.shift)).astype(np.int64)
        return offsets(np.bincount(leading, minlength=1 << 64 - self.shift)).astype(np.int32)

    @property
    def shift(self) -> int:
        return 64 - max(len(self.hashes).bit_length(), 1)

    def encode(self, texts: Texts) -> SparseRows:
        """Unit-length rows of sublinear term frequency times IDF."""
        return SparseRows(*_weighed(*texts.cut(self.cut), self))


class Texts(NamedTuple):
    """Folded texts, end to end."""

    characters: Rows
    lengths: Rows

    @classmethod
    def of(cls, texts: list[str]) -> Texts:
        characters = np.frombuffer("".join(texts).encode("utf-32-le", "surrogatepass"), np.int32)
        return cls(characters, np.fromiter(map(len, texts), np.int64, len(texts)))

    def cut(self, cut: Cut) -> tuple[Rows, NDArray[np.uint64]]:
        """Where each text's terms start, and their hashes."""
        classes = _character_classes(cut == "labels")
        return _hashed_terms(self.characters, self.lengths, classes, cut == "ngrams")


@cache
def _character_classes(for_labels: bool) -> NDArray[np.uint8]:
    """The class of each code point; those past the end are letters."""
    if for_labels:
        return np.array([_LETTER] * ord(LABEL_SEPARATOR) + [_GAP], np.uint8)
    categories = map(unicodedata.category, map(chr, range(0x10000)))
    classes = np.full(0x32400, _LETTER, np.uint8)
    classes[:0x10000] = [category[0] in "LMN" for category in categories]
    classes[0xFE00:0xFE10] = _GAP  # These only choose how an emoji is drawn.
    for start, stop in (*_UNSPACED_RANGES, (0x20000, len(classes))):
        classes[start:stop] *= _UNSPACED
    return classes


@helper
def _extend(hashed: Any, character: Any) -> Any:
    hashed = (hashed ^ np.uint64(character)) * _HASH_STEP
    return hashed ^ (hashed >> np.uint64(29))


@helper
def _class_of(classes: Any, character: int) -> Any:
    return classes[character] if character < len(classes) else np.uint8(_LETTER)


@compiled
def _hashed_terms(
    text: Indices, lengths: Offsets, classes: Bytes, ngrams: bool
) -> tuple[Rows, Any]:
    """Hash each word, or its n-grams. Unspaced scripts give each character and each pair."""
    indptr, hashes = np.empty(len(lengths) + 1, np.int64), np.empty(3 * len(text), np.uint64)
    indptr[0] = at = count = end = 0
    for row in range(len(lengths)):
        end += lengths[row]
        while at < end:
            kind, stop = _class_of(classes, text[at]), at + 1
            if kind == _UNSPACED:
                hashes[count] = _extend(_HASH_START, text[at])
                count += 1
                if stop < end and _class_of(classes, text[stop]) == _UNSPACED:
                    hashes[count] = _extend(hashes[count - 1], text[stop])
                    count += 1
            elif kind == _LETTER:
                word = _extend(_HASH_START, text[at])
                while stop < end and _class_of(classes, text[stop]) == _LETTER:
                    word = _extend(word, text[stop])
                    stop += 1
                if not ngrams:
                    hashes[count] = word
                    count += 1
                # A space on either side marks the n-grams that start and end the word.
                for first in range(at - 1, stop if ngrams else at - 1):
                    ngram = _HASH_START
                    for place in range(first, min(first + LONGEST_NGRAM, stop + 1)):
                        ngram = _extend(ngram, text[place] if at <= place < stop else np.int32(32))
                        if place - first + 1 >= SHORTEST_NGRAM:
                            hashes[count] = ngram
                            count += 1
            at = stop
        indptr[row + 1] = count
    return indptr, hashes[:count]


@compiled
def _weighed(indptr: OutOffsets, hashes: Hashes, known: Vocabulary) -> tuple[Rows, Rows, Floats]:
    """Count each row's terms and weigh them. `indptr` goes out counting distinct terms."""
    vocabulary, directory, shift, idf = known.hashes, known.directory, known.shift, known.idf
    columns, values = np.empty(len(hashes), np.int32), np.empty(len(hashes), np.float32)
    size, start, count = 64, 0, 0
    for row in range(1, len(indptr)):
        while size < 4 * (indptr[row] - indptr[row - 1]):
            size *= 2
    entry_at = np.empty(size, np.int64)  # A hash table; entries of earlier rows are free.
    for slot in range(size):
        entry_at[slot] = -1
    for row in range(1, len(indptr)):
        first = count
        for hashed in hashes[start : indptr[row]]:
            column: Any = len(vocabulary) + np.int64(hashed % np.uint64(UNSEEN_COLUMNS))
            bucket = np.int64(hashed >> np.uint64(shift))
            for term in range(directory[bucket], directory[bucket + 1]):
                if vocabulary[term] == hashed:
                    column = term
            slot = column & (size - 1)
            while entry_at[slot] >= first and columns[entry_at[slot]] != column:
                slot = (slot + 1) & (size - 1)
            if entry_at[slot] < first:
                entry_at[slot], columns[count], values[count] = count, column, 0
                count += 1
            values[entry_at[slot]] += 1
        length = 0.0
        for entry in range(first, count):
            frequency = 1 + np.log(values[entry]) if values[entry] > 1 else 1.0
            values[entry] = frequency * idf[min(columns[entry], len(vocabulary))]
            length += values[entry] ** 2
        for entry in range(first, count):
            values[entry] /= np.sqrt(length)
        start, indptr[row] = indptr[row], count
    return indptr, columns[:count], values[:count]
