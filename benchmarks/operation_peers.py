"""The two-stage ranker that a team would build by hand: shortlists, and then LightGBM.

It hears of items and events when the library does, and has the same base models. It first learns
on the period before the replay, and learns again at each retrain from all the visits so far.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import scipy.sparse as sp
from accuracy_peers import column_kinds, tfidf

from indirect_rec.evaluation.metrics import EMPTY, top_lists
from indirect_rec.evaluation.replay.run import Trainer
from indirect_rec.evaluation.replay.schedule import Schedule

HALF_LIVES = np.array([0.3, 1.5, 8, 40, np.inf])  # in batches
MAX_LAG = 5  # Two items go together if one user chose them within this many likes.
FADING = (0.5, 0.9)  # What a like keeps of its weight with each later one: a short and a long view.
PER_SOURCE, NEGATIVES = 50, 80
SETTINGS = {
    "objective": "lambdarank",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.7,
    "lambda_l2": 10,
    "num_threads": 1,
    "verbosity": -1,
}
ROUNDS = 200

# One visit's shortlist: its items, their features, and whether the user went on to like each.
Shortlist = tuple[np.ndarray, np.ndarray, np.ndarray]


def lightgbm_lists(
    schedule: Schedule, trainer: Trainer, n: int, rng: np.random.Generator
) -> np.ndarray:
    earlier = _period_before(schedule, rng)
    lessons = [_lesson(own, rng) for _, own in Signals(earlier, trainer).shortlists()]
    lists, models = np.full((len(schedule.visits.users), n), EMPTY), {}
    for visit, shortlist in Signals(schedule, trainer).shortlists():
        period = schedule.trainings.searchsorted(schedule.visits.batches[visit], "right")
        if period not in models:
            models[period] = _learn([lesson for lesson in lessons if lesson[1].any()])
        items, features, _ = shortlist
        best = items[np.argsort(-models[period].predict(features, num_threads=1))[:n]]
        lists[visit, : len(best)] = best
        lessons.append(_lesson(shortlist, rng))
    return lists


def _period_before(schedule: Schedule, rng: np.random.Generator) -> Schedule:
    """As many events as the replay has, so that batches are as long, from a log that ends there."""
    line, start = schedule.line, schedule.edges[0]
    past = replace(
        line,
        events=line.events[:start],
        is_first=line.is_first[:start],
        is_like=line.is_like[:start],
    )
    likes = past.times[past.is_like]
    n_replayed = line.is_like[start : schedule.edges[-1]].sum()
    return Schedule.of(past, likes[-n_replayed], len(schedule.visits.users), rng)


def _lesson(shortlist: Shortlist, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    _, features, is_hit = shortlist
    kept = np.r_[np.flatnonzero(is_hit), rng.permutation(np.flatnonzero(~is_hit))[:NEGATIVES]]
    kept = rng.permutation(kept)
    return features[kept], is_hit[kept]


def _learn(lessons: list[tuple[np.ndarray, np.ndarray]]) -> lightgbm.Booster:
    features, hits = (np.concatenate(column) for column in zip(*lessons, strict=True))
    data = lightgbm.Dataset(features, hits.astype(int), group=[len(own) for _, own in lessons])
    return lightgbm.train(SETTINGS, data, ROUNDS)


class Signals:
    """Trends, age, the base model's score, co-occurrence and content, as events arrive."""

    def __init__(self, schedule: Schedule, trainer: Trainer) -> None:
        self.schedule, self.trainer, line = schedule, trainer, schedule.line
        self.likes = line.events[line.is_like]
        n_items, n_arrived = len(line.arrivals), np.sum(line.arrivals < schedule.starts[0])
        items = line.items.reset_index(drop=True)
        content = tfidf(items, column_kinds(items[:n_arrived]), n_arrived, ngrams=False)
        self.content = content[np.argsort(items["item_id"].to_numpy())]
        by_user = self.likes.groupby("user_id")["item_id"]
        lags = range(1, MAX_LAG + 1)
        self.before = np.column_stack([by_user.shift(lag, fill_value=-1) for lag in lags])
        self.rows_of_user = by_user.indices
        self.heat = np.zeros((len(HALF_LIVES), n_items))
        self.last_like = np.full(n_items, np.nan)
        self.follows = sp.csr_matrix((n_items, n_items), dtype=np.float32)
        self.n_heard, self.now = 0, schedule.starts[0]

    def shortlists(self) -> Iterator[tuple[int, Shortlist]]:
        schedule, als = self.schedule, None
        for batch in range(schedule.n_batches):
            self._hear(schedule.edges[batch], schedule.starts[batch])
            if batch in schedule.trainings:
                als = self.trainer.fit(self.trainer.events(0, schedule.edges[batch]))
            if len(visits := schedule.visits_in(batch)):
                yield from zip(visits.tolist(), self._shortlists(visits, als), strict=True)

    def _hear(self, stop: int, now: float) -> None:
        """Take in the likes among the log's first `stop` events."""
        fresh = slice(self.n_heard, self.likes.index.searchsorted(stop))
        items, times = (self.likes[name].to_numpy()[fresh] for name in ("item_id", "timestamp"))
        half_lives = HALF_LIVES * (self.schedule.batch_seconds or 1)
        for heat, half_life in zip(self.heat, half_lives, strict=True):
            heat *= 0.5 ** ((now - self.now) / half_life)
            np.add.at(heat, items, 0.5 ** ((now - times) / half_life))
        self.last_like[items] = times
        likes, lags = np.nonzero(self.before[fresh] >= 0)
        pairs = 1 / (lags + 1), (self.before[fresh][likes, lags], items[likes])
        self.follows += sp.csr_matrix(pairs, self.follows.shape, np.float32)
        self.n_heard, self.now = fresh.stop, now

    def _histories(self, visits: np.ndarray) -> pd.DataFrame:
        """Each visit's delivered likes and those of the visit so far, counted from the latest."""
        own, items, pieces = self.schedule.visits, self.likes["item_id"].to_numpy(), []
        for row, visit in enumerate(visits):
            heard, liked = self.rows_of_user[own.users[visit]], own.liked[visit]
            history = np.r_[items[heard[heard < self.n_heard]], liked.indices[liked.data.argsort()]]
            pieces.append(np.c_[np.full(len(history), row), history, np.arange(len(history))[::-1]])
        return pd.DataFrame(np.concatenate(pieces), columns=["row", "item", "back"])

    def _shortlists(self, visits: np.ndarray, als: Any) -> Iterator[Shortlist]:
        own, likes = self.schedule.visits, self._histories(visits)
        shape, counts = (len(visits), self.heat.shape[1]), self.heat[-1]

        def history(fading: float) -> sp.csr_matrix:
            entries = fading ** likes["back"], (likes["row"], likes["item"])
            return sp.csr_matrix(entries, shape, np.float32)

        whole, n_known = history(1.0), len(als.item_factors)
        scores = np.full(shape, np.nan, np.float32)
        users = als.recalculate_user(np.arange(len(visits)), whole[:, :n_known])
        scores[:, :n_known] = users @ als.item_factors.T
        ages = own.moments[visits, None] - self.schedule.line.arrivals
        shares = self.heat / (self.heat.sum(axis=1, keepdims=True) + 1e-9)
        together, alike = [], []
        for fading in FADING:
            recent = history(fading).multiply(1 / np.sqrt(counts + 1)).tocsr()
            ahead, behind = (recent @ self.follows).toarray(), (self.follows @ recent.T).T.toarray()
            together += [ahead, (ahead + behind) / np.sqrt(counts + 1)]
        for fading in (*FADING, 1.0):
            weights = history(fading)
            sums = (self.content @ (weights @ self.content).T).T.toarray()
            alike.append(sums / (weights.sum(axis=1).A + 1e-9))

        trends = shares[1] + shares[3]
        sources = [shares[0], shares[2], shares[3], -ages, scores, alike[1] * trends]
        sources += [together[0], together[3], together[3] * np.sqrt(trends)]
        is_closed = (ages <= 0) | (own.seen[visits].toarray() > 0)
        tops = np.hstack(
            [
                top_lists(np.where(is_closed | np.isnan(source), -np.inf, source), PER_SOURCE)
                for source in sources
            ]
        )
        features = [
            *shares,
            shares[0] / (shares[2] + 1e-9),
            counts,
            ages,
            scores,
            *together,
            *alike,
        ]
        features += [together[3] * trends, alike[1] * trends]
        features += [own.moments[visits, None] - self.last_like]
        features += [whole.getnnz(axis=1)[:, None], own.liked[visits].getnnz(axis=1)[:, None]]
        features = [np.broadcast_to(feature, shape) for feature in features]
        for row, visit in enumerate(visits):
            items = np.unique(tops[row][tops[row] != EMPTY])
            values = np.column_stack([feature[row, items] for feature in features])
            yield items, values.astype(np.float32), np.isin(items, own.wanted[visit].indices)
