"""Other ways to score new items, built on scikit-learn and LightFM and not on this library.

Each peer yields, for every setting in its grid, a function from user rows to new items' scores.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from indirect_rec.evaluation.splits import Split

Settings = Iterator[tuple[str, Callable[[np.ndarray], np.ndarray]]]

MAX_NEIGHBOURS, LONGEST_SHORT_TEXT, NUMBER_BINS = 320, 200, (4, 12, 36)


class Peers:
    def __init__(self, split: Split, als: Any) -> None:
        self.split, self.als, self.kinds = split, als, column_kinds(split.items)

    def recipe(self) -> Settings:
        """The mean of similarity times prediction over the nearest known items (Markou)."""
        for k in (1, 5, 20, 80, MAX_NEIGHBOURS):
            yield f"k={k}", self._from_vectors(self._nearest(k) @ self.als.item_factors / k)

    def content_knn(self) -> Settings:
        """An item's summed similarity to those of its neighbours that the user chose."""

        def score(weights: sp.csr_matrix, users: np.ndarray) -> np.ndarray:
            return (self.split.train[users] @ weights.T).toarray()

        for k in (20, 80, MAX_NEIGHBOURS):
            for power in (1, 2, 4):
                yield f"k={k}, power={power}", partial(score, self._nearest(k).power(power))

    def ridge_map(self) -> Settings:
        """A linear map from content to the base model's item factors (Gantner et al.)."""
        known, new = self._features_with_ngrams
        for alpha in (0.3, 1, 3, 10, 30, 100):
            ridge = Ridge(alpha, tol=1e-3).fit(known, self.als.item_factors)
            yield f"alpha={alpha}", self._from_vectors(ridge.predict(new))

    def lightfm(self) -> Settings:
        """A hybrid model that is trained from scratch, and knows items by their features alone."""
        from lightfm import LightFM

        known, new = self._features(ngrams=False)
        model, done = LightFM(64, loss="warp", item_alpha=1e-6, random_state=0), 0
        for epochs in (1, 3, 10, 30):
            model.fit_partial(self.split.train, item_features=known, epochs=epochs - done)
            done, (biases, vectors) = epochs, model.get_item_representations(new)
            yield f"epochs={epochs}", partial(_products, model.user_embeddings, vectors, biases)

    def _from_vectors(self, vectors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return partial(_products, self.als.user_factors, vectors, 0)

    def _nearest(self, k: int) -> sp.csr_matrix:
        """The cosines of each new item with its `k` nearest known ones."""
        distances, rows = (array[:, :k] for array in self._neighbours)
        starts = np.arange(len(rows) + 1) * rows.shape[1]
        shape = len(rows), self.split.n_known
        return sp.csr_matrix(((1 - distances).ravel(), rows.flatten(), starts), shape)

    @cached_property
    def _neighbours(self) -> tuple[np.ndarray, np.ndarray]:
        known, new = self._features_with_ngrams
        search = NearestNeighbors(metric="cosine").fit(known)
        return search.kneighbors(new, min(MAX_NEIGHBOURS, self.split.n_known))

    @cached_property
    def _features_with_ngrams(self) -> tuple[sp.csr_matrix, sp.csr_matrix]:
        return self._features(ngrams=True)

    def _features(self, ngrams: bool) -> tuple[sp.csr_matrix, sp.csr_matrix]:
        n_known = self.split.n_known
        features = tfidf(self.split.items, self.kinds, n_known, ngrams)
        return features[:n_known], features[n_known:]


def column_kinds(items: pd.DataFrame) -> dict[str, str]:
    """Which columns are numbers, labels joined by `|`, and text."""

    def kind(cells: pd.Series) -> str:
        if pd.api.types.is_numeric_dtype(cells):
            return "number"
        labels = cells.dropna().astype(str).str.split("|").explode()
        return "tags" if labels.nunique() < len(labels) / 2 else "text"

    return {name: kind(items[name]) for name in items if name != "item_id"}


def tfidf(items: pd.DataFrame, kinds: dict[str, str], n_known: int, ngrams: bool) -> sp.csr_matrix:
    """Rows of length one, in which all columns weigh the same, fitted on the first `n_known`."""
    blocks = []
    for name, kind in kinds.items():
        cells = _as_bins(items[name], n_known) if kind == "number" else items[name]
        texts = cells.astype(object).fillna("").astype(str)
        analyzers: list[dict[str, Any]] = [{"token_pattern": r"[^|]+"}]
        if kind == "text":
            analyzers = [{"sublinear_tf": True, "min_df": 2}]
            if ngrams and is_short(texts):
                analyzers.append({"analyzer": "char_wb", "ngram_range": (3, 5), "min_df": 2})
        fitted = [TfidfVectorizer(**settings).fit(texts[:n_known]) for settings in analyzers]
        blocks.append(normalize(sp.hstack([each.transform(texts) for each in fitted])))
    return normalize(sp.hstack(blocks, "csr")).astype(np.float32)


def is_short(texts: pd.Series) -> bool:
    return texts.str.len().mean() < LONGEST_SHORT_TEXT


def _as_bins(numbers: pd.Series, n_known: int) -> pd.Series:
    """Spell numbers as tags of coarse and fine quantile bins, so that near values share some."""
    known = np.sort(numbers[:n_known].dropna())
    shares = pd.Series(known.searchsorted(numbers) / (len(known) + 1))
    tags = shares.map(lambda share: "|".join(f"{int(share * n)}/{n}" for n in NUMBER_BINS))
    return tags.where(numbers.notna())


def _products(users: np.ndarray, items: np.ndarray, biases: Any, rows: np.ndarray) -> np.ndarray:
    return users[rows] @ items.T + biases
