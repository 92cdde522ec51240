"""What a user would run instead: LightFM, the recipe written by hand, and implicit itself."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer

NEIGHBOURS = 20


def as_text(record: dict[str, Any]) -> str:
    return " ".join(str(value) for name, value in record.items() if name != "item_id")


class HandWritten:
    """Character n-gram TF-IDF, a sparse product, and a weighted mean of the nearest vectors."""

    def __init__(self, known: pd.DataFrame, item_factors: np.ndarray) -> None:
        self.tfidf = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), dtype=np.float32)
        self.by_term = self.tfidf.fit_transform(map(as_text, known.to_dict("records"))).T.tocsr()
        self.item_factors = item_factors

    def estimate(self, records: list[dict[str, Any]]) -> np.ndarray:
        return np.vstack(
            [self._batch(records[at : at + 250]) for at in range(0, len(records), 250)]
        )

    def _batch(self, records: list[dict[str, Any]]) -> np.ndarray:
        cosines = (self.tfidf.transform(map(as_text, records)) @ self.by_term).toarray()
        donors = cosines.argpartition(-NEIGHBOURS)[:, -NEIGHBOURS:]
        weights = np.take_along_axis(cosines, donors, 1) / NEIGHBOURS
        return np.einsum("nk,nkd->nd", weights, self.item_factors[donors])


def train_lightfm(matrix: sp.csr_matrix, known: pd.DataFrame, threads: int) -> None:
    from lightfm import LightFM

    words = TfidfVectorizer(dtype=np.float32).fit_transform(map(as_text, known.to_dict("records")))
    LightFM(64, loss="warp").fit(matrix, item_features=words, epochs=20, num_threads=threads)


def grown(als: Any, matrix: sp.csr_matrix, new_vectors: np.ndarray) -> tuple[Any, sp.csr_matrix]:
    """implicit's model and matrix with the new items appended, so that it ranks them too."""
    model, matrix = copy.copy(als), matrix.copy()
    model.item_factors = np.vstack([als.item_factors, new_vectors])
    matrix.resize(matrix.shape[0], len(model.item_factors))
    return model, matrix
