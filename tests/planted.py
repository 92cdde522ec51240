"""A shop whose right answers are known: each user likes the items of one topic."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import scipy.sparse as sp
from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from indirect_rec import Factors, Predictor, wrap

TOPICS = {
    "animals": "lion zebra otter falcon badger heron lynx bison",
    "cooking": "soup bread curry pasta salad pickle waffle stew",
    "space": "comet orbit rocket nebula crater quasar eclipse lander",
    "music": "violin chorus tempo guitar ballad opera drummer sonata",
    "sport": "tennis sprint hockey goalie relay slalom rugby javelin",
}
FILLER = ["great", "daily", "guide", "story", "notes", "report", "review", "update"]


@dataclass(frozen=True)
class Shop:
    """Item i and user u belong to topics i % 5 and u % 5. The first `n_known` items are trained."""

    items: pd.DataFrame
    n_known: int
    matrix: sp.csr_matrix
    als: AlternatingLeastSquares

    @property
    def known(self):
        return self.items.iloc[: self.n_known]

    @property
    def new(self):
        return self.items.iloc[self.n_known :]

    @property
    def users(self):
        return np.arange(self.matrix.shape[0])

    def factors(self, **biases):
        return Factors(self.als.user_factors, self.als.item_factors, **biases)

    def predictor(self, shift=None):
        scores = self.als.user_factors @ self.als.item_factors.T
        scores = scores if shift is None else scores + shift[:, None]
        return Predictor(lambda users, items: scores[np.ix_(users, items)], *scores.shape)

    def wrap(self, model=None, **options):
        options = {"interactions": self.matrix} | options
        return wrap(self.als if model is None else model, self.items, **options)

    def hit_rate(self, rec):
        """The share of users whose best new item is of their own topic."""
        ids = self.new.item_id.to_numpy()
        best = ids[rec.score_matrix(self.users, ids).argmax(axis=1)]
        return np.mean(best % 5 == self.users % 5)


def fit_als(matrix, factors=8):
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(factors, 3.0, 4.0, random_state=0, use_gpu=False)
        als.fit(matrix, show_progress=False)
    return als


@cache
def shop(n_users=200, n_known=150, n_new=25):
    rng, names = np.random.default_rng(0), list(TOPICS)
    topics = np.arange(n_known + n_new) % 5
    words = [rng.choice(TOPICS[names[topic]].split(), 3, replace=False) for topic in topics]
    items = pd.DataFrame(
        {
            "item_id": np.arange(len(topics)),
            "title": [" ".join([*own, *rng.choice(FILLER, 2)]) for own in words],
            "tags": [f"{names[topic]}|{rng.choice(FILLER)}" for topic in topics],
            "price": rng.lognormal(2, 1, len(topics)),
        }
    )
    is_own = np.arange(n_users)[:, None] % 5 == topics[:n_known]
    clicks = rng.random(is_own.shape) < np.where(is_own, 0.35, 0.01)
    matrix = sp.csr_matrix(clicks, dtype=np.float32)
    return Shop(items, n_known, matrix, fit_als(matrix))


def best_of_matrix(rec, user, ids, n, **options):
    """The scores that a list drawn from `ids` must have."""
    return -np.sort(-rec.score_matrix([user], list(ids), **options)[0])[:n]
