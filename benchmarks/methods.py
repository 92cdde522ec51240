"""The published cold-start methods, beside the defaults and simple baselines.

    python benchmarks/methods.py [FOLDER[@CUTOFF]...] [--only TABLE...] [--users 5000]

A folder is split at random, or by time if it has a cutoff, as in `online-retail@2011-09-01`.
Sessions are measured on splits by time, and profiles where the folder has a `users.csv`. Every
method runs on its defaults, and is judged by its scores. Without a folder, it runs on a generated
news site.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import add_sources, load_split, name_of
from tables import Tables, as_text
from threadpoolctl import threadpool_limits

from indirect_rec import Answers, ProtoCF, Recommender, SessionGRU, wrap
from indirect_rec.arguments import SCORE_ONLY
from indirect_rec.evaluation import baselines, diagnostics, metrics
from indirect_rec.evaluation.training import train_als
from indirect_rec.evaluation.trial import Trial

STRATEGIES = ("auto", "ridge", "weighted_average", "nearest", "dropoutnet", "soft_clusters")
PROFILE_STRATEGIES = ("ridge", "auto", "dropoutnet", "soft_clusters")
UPDATERS = {
    "Default": None,
    "`ProtoCF(episodes=0)`": ProtoCF(episodes=0),
    "`ProtoCF()`": ProtoCF(),
}
TAIL, TAIL_LIST, SHOTS = 20, 50, 5
QUESTIONS, RANDOM_DRAWS = 10, 3
SESSION, NEXT_EVENTS, RECENT_SECONDS = 5, 5, 28 * 86_400

# A table's title, one of its columns, and that column's figures by row.
Columns = Iterator[tuple[str, str, dict[str, float | str]]]


class Case:
    def __init__(self, source: str, max_users: int) -> None:
        self.source, self.name, self.max_users = source, name_of(source), max_users
        self.by_time, self.split = "@" in source, load_split(source)
        self.trial = Trial(self.split, 20, max_users)
        self.model = train_als(self.split.train)

    def wrap(self, **options: Any) -> Recommender:
        items, events = self.split.items, self.split.train_events
        return wrap(self.model, items, interactions=events, ranking=SCORE_ONLY, **options)

    @cached_property
    def default(self) -> Recommender:
        return self.wrap()

    def rewrap(self, **options: Any) -> Recommender:
        """The default recommender with other options, sparing its tuning."""
        events = self.split.train_events
        return self.default.rewrap(self.model, interactions=events, keep_settings=True, **options)

    @cached_property
    def strangers(self) -> np.ndarray:
        """A fifth of the tested users, for `wrap_without_strangers` to leave out of training."""
        tested = np.flatnonzero(self.split.truth["known"].getnnz(axis=1))
        return np.random.default_rng(0).permutation(tested)[: len(tested) // 5]

    @cached_property
    def _without_strangers(self) -> tuple[Any, pd.DataFrame]:
        events = self.split.train_events
        events = events[~events["user_id"].isin(self.strangers)]
        matrix = self.split.matrix(events)[:, : self.split.n_known]
        return train_als(matrix, alpha=self.model.alpha), events

    def wrap_without_strangers(self, **options: Any) -> Recommender:
        model, events = self._without_strangers
        options |= {"strategy": "nearest", "ranking": SCORE_ONLY}  # Only known items are ranked.
        return wrap(model, self.split.items, interactions=events, **options)

    def strangers_ndcg(self, rec: Recommender, users: list[Any]) -> pd.Series:
        """Each stranger's NDCG on held-out known items, when described as in `users`."""
        known, seen = self.split.known_rows, self.split.train[self.strangers]
        lists = metrics.top_lists(rec.score_matrix(users, known), 20, seen)
        return metrics.ranking_metrics(lists, self.split.truth["known"][self.strangers])["ndcg"]


def new_items(case: Case) -> Columns:
    trial, new, mixed = case.trial, {}, {}
    for name in STRATEGIES:
        rec = case.default if name == "auto" else case.wrap(strategy=name)
        new[f"`{name}`"] = trial.measure("new", trial.served(rec, "new"))["ndcg"]
        mixed[f"`{name}`"] = trial.measure("mixed", trial.served(rec, "mixed"))["ndcg"]
    alone = trial.ranked(baselines.base_model_alone(case.split, case.model))["mixed"]
    mixed["Base model alone"] = trial.measure("mixed", alone)["ndcg"]
    yield "NDCG@20 among new items", case.name, new
    yield "NDCG@20 among all items", case.name, mixed


def few_events(case: Case) -> Columns:
    if case.by_time:
        return
    trial = Trial(case.split, TAIL_LIST, case.max_users)
    truth = trial.truth["known"]
    tail = np.flatnonzero(case.split.train.getnnz(axis=0) < TAIL)
    tail_truth = truth.multiply(np.isin(np.arange(truth.shape[1]), tail)).tocsr()

    def recalls(rec: Recommender) -> str:
        lists = trial.served(rec, "known")
        means = [
            metrics.ranking_metrics(lists, own)["recall"].mean() for own in (tail_truth, truth)
        ]
        return "{} ({})".format(*map(as_text, means))

    recall, warmed = {"Base model alone": recalls(case.default)}, {}
    for name, updater in UPDATERS.items():
        rec = case.rewrap(updater=updater, warm_tail=TAIL)
        recall[name] = recalls(rec)
        if curve := diagnostics.warm_up(case.trial, rec, [SHOTS]):
            warmed.setdefault("Before any event", curve[0]["ndcg"])
            warmed[name] = curve[SHOTS]["ndcg"]
    yield f"NDCG@20 among new items, after {SHOTS} events each", case.name, warmed
    yield f"Recall@{TAIL_LIST} of tail items (and of all)", case.name, recall


def interviews(case: Case) -> Columns:
    """A stranger says yes to the items in their hidden training events."""
    if case.by_time:
        return
    rec, rng = case.wrap_without_strangers(), np.random.default_rng(0)
    liked, known = case.split.train[case.strangers], rec.state.known
    by_popularity = known.ids.ids[np.argsort(-known.popularity, kind="stable")]

    def ndcg(questions: Any) -> float:
        replies = (liked[:, questions].toarray() > 0).tolist()
        users = [Answers(dict(zip(questions, own, strict=True))) for own in replies]
        return case.strangers_ndcg(rec, users).mean()

    draws = [rng.choice(by_popularity, QUESTIONS, replace=False) for _ in range(RANDOM_DRAWS)]
    cells = {
        "Representative items": ndcg(rec.representative_items(QUESTIONS)),
        "Popular items": ndcg(by_popularity[:QUESTIONS]),
        "Random items": np.mean([ndcg(questions) for questions in draws]),
        "No questions": case.strangers_ndcg(rec, [None] * len(case.strangers)).mean(),
    }
    yield f"NDCG@20 after {QUESTIONS} questions", case.name, cells


def profiles(case: Case) -> Columns:
    if not (path := Path(case.source, "users.csv")).exists():
        return
    table = pd.read_csv(path, converters={"user_id": str})
    table = table.set_index("user_id").reindex(case.split.user_ids).reset_index(drop=True)
    alike = table.groupby(list(table), dropna=False).transform("size").to_numpy()
    is_unusual, users = alike[case.strangers] < alike.max(), case.strangers.tolist()
    found = {
        f"`{name}`": case.strangers_ndcg(
            case.wrap_without_strangers(users=table, user_strategy=name), users
        )
        for name in PROFILE_STRATEGIES
    }
    found["Popular items"] = case.strangers_ndcg(case.wrap_without_strangers(), [None] * len(users))
    ndcg, title = pd.DataFrame(found), f"NDCG@20 from a profile, on {case.name}"
    yield title, "All new users", ndcg.mean().to_dict()
    yield title, "Without the commonest profile", ndcg[is_unusual].mean().to_dict()


def sessions(case: Case) -> Columns:
    """Users come back after the cutoff as anonymous visitors."""
    if not case.by_time:
        return
    split, past = case.split, case.split.train_events
    events = split.test_events[split.test_events["user_id"].isin(case.trial.users)]
    by_user = events.groupby("user_id")
    turn, visit = by_user.cumcount(), by_user["timestamp"].rank(method="dense")
    tasks = {
        f"The {NEXT_EVENTS} events after the first {SESSION}": (
            turn < SESSION,
            turn.between(SESSION, SESSION + NEXT_EVENTS - 1),
        ),
        "The second visit, from the first": (visit == 1, visit == 2),
    }
    encoders = {
        "Default": case.default,
        "`SessionGRU()`": case.rewrap(history_encoder=SessionGRU()),
    }
    recent = past[past["timestamp"] > past["timestamp"].max() - RECENT_SECONDS]
    counts = split.matrix(recent).getnnz(0)
    for task, (is_given, is_wanted) in tasks.items():
        users = np.unique(events.loc[is_wanted, "user_id"])
        given, truth = split.matrix(events[is_given])[users], split.matrix(events[is_wanted])[users]
        histories = events[is_given].groupby("user_id")["item_id"].agg(list)[users].tolist()
        scores = {
            name: rec.score_matrix([None] * len(users), split.items["item_id"], history=histories)
            for name, rec in encoders.items()
        }
        scores["The last 4 weeks' popular items"] = np.tile(counts, (len(users), 1))
        cells = {
            name: metrics.ndcg(metrics.top_lists(own, 20, given), truth)
            for name, own in scores.items()
        }
        yield f"NDCG@20 from a session, on {case.name}", task, cells


TABLES = {make.__name__: make for make in (new_items, few_events, profiles, interviews, sessions)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_sources(parser)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--users", type=int, default=5000, help="the most users to test")
    arguments, tables = parser.parse_args(), Tables()
    for source in arguments.sources:
        case = Case(source, arguments.users)
        for name in arguments.only:
            for column in TABLES[name](case):
                tables.add(*column)
    print(tables)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
