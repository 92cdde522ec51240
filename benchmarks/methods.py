"""The published cold-start methods, beside the defaults and simple baselines.

    python benchmarks/methods.py DATA_FOLDER[@CUTOFF]... [--only TABLE...] [--users 2000]

A folder is split at random, or by time if it has a cutoff, as in `online-retail@2011-09-01`.
The base model is implicit's ALS. Sessions are measured on splits by time, and profiles where the
folder has a `users.csv`. Every method runs on its defaults.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import folder_and_cutoff, load_split
from threadpoolctl import threadpool_limits

from indirect_rec import Answers, ProtoCF, Recommender, SessionGRU, wrap
from indirect_rec.demo import news_site
from indirect_rec.evaluation import baselines, diagnostics, metrics
from indirect_rec.evaluation.training import train_als
from indirect_rec.evaluation.trial import Trial

STRATEGIES = ("auto", "ridge", "dropoutnet", "soft_clusters")
UPDATERS = {
    "default warm-up": None,
    "mean prototype": ProtoCF(episodes=0),
    "ProtoCF": ProtoCF(),
    "ProtoCF, weight 1": ProtoCF(weight=1),
}
TAIL, TAIL_LIST, SHOTS = 20, 50, (1, 3, 5)
QUESTIONS, RANDOM_DRAWS = (5, 10, 20), 3
SESSION, NEXT_EVENTS, RECENT_SECONDS = 5, 5, 28 * 86_400

# Figures by row, then by column.
Figures = dict[str, dict[str, float]]


@dataclass
class Case:
    folder: Path
    cutoff: str | None
    max_users: int

    def __post_init__(self) -> None:
        self.name = self.folder.name + " by time" * bool(self.cutoff)
        self.split = load_split(self.folder, cutoff=self.cutoff)
        self.trial = Trial(self.split, 20, self.max_users)
        self.model = train_als(self.split.train)

    def wrap(self, **options: Any) -> tuple[Recommender, float]:
        """A recommender, and the processor seconds it took, which other work doesn't inflate."""
        start = time.process_time()
        rec = wrap(self.model, self.split.items, interactions=self.split.train_events, **options)
        return rec, time.process_time() - start

    @cached_property
    def default(self) -> tuple[Recommender, float]:
        return self.wrap()

    def rewrap(self, **options: Any) -> tuple[Recommender, float]:
        """The default recommender with other options, sparing its tuning."""
        rec, events, start = self.default[0], self.split.train_events, time.process_time()
        rec = rec.rewrap(self.model, interactions=events, keep_settings=True, **options)
        return rec, time.process_time() - start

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
        return wrap(model, self.split.items, interactions=events, strategy="nearest", **options)

    def strangers_ndcg(self, rec: Recommender, users: list[Any]) -> pd.Series:
        """Each stranger's NDCG on held-out known items, when described as in `users`."""
        known, seen = self.split.known_rows, self.split.train[self.strangers]
        lists = metrics.top_lists(rec.score_matrix(users, known), 20, seen)
        return metrics.ranking_metrics(lists, self.split.truth["known"][self.strangers])["ndcg"]


def new_items(case: Case) -> Figures:
    trial, figures = case.trial, defaultdict(dict)

    def record(name: str, lists: dict[str, np.ndarray]) -> None:
        mixed = trial.measure("mixed", lists["mixed"])
        figures["new-only NDCG@20"][name] = trial.measure("new", lists["new"])["ndcg"]
        figures["mixed NDCG@20"][name] = mixed["ndcg"]
        figures["Cold Items Precision@20"][name] = mixed["new_share"]

    for name in STRATEGIES:
        rec, seconds = case.default if name == "auto" else case.wrap(strategy=name)
        record(name, {kind: trial.served(rec, kind, ranking="score") for kind in ("new", "mixed")})
        figures["wrap, processor seconds"][name] = seconds
    record("random", trial.ranked(baselines.random_order(case.split, 0)))
    alone = trial.ranked(baselines.base_model_alone(case.split, case.model))["mixed"]
    figures["mixed NDCG@20"]["base model"] = trial.measure("mixed", alone)["ndcg"]
    return figures


def few_events(case: Case) -> Figures:
    if case.cutoff:
        return {}
    split, figures = case.split, defaultdict(dict)
    trial = Trial(split, TAIL_LIST, case.max_users)
    tail = np.flatnonzero(split.train.getnnz(axis=0) < TAIL)
    truth = trial.truth["known"]
    tail_truth = truth.multiply(np.isin(np.arange(truth.shape[1]), tail)).tocsr()

    def record(name: str, rec: Recommender) -> None:
        lists = trial.served(rec, "known")
        within = _among(trial, rec, tail)
        for title, ranked, wanted in (
            ("tail recall@50, all known items ranked", lists, tail_truth),
            ("overall recall@50", lists, truth),
            ("tail recall@50, tail items ranked alone", within, tail_truth),
        ):
            figures[title][name] = metrics.ranking_metrics(ranked, wanted)["recall"].mean()

    record("base model", case.default[0])
    for name, updater in UPDATERS.items():
        rec = case.rewrap(updater=updater, warm_tail=TAIL)[0]
        record(name, rec)
        for k, measured in diagnostics.warm_up(case.trial, rec, SHOTS).items():
            figures[f"new-only NDCG@20 after {k} events"][name] = measured["ndcg"]
    return figures


def _among(trial: Trial, rec: Recommender, items: np.ndarray) -> np.ndarray:
    seen = trial.split.seen
    return np.concatenate(
        [
            trial.best_of(items, rec.score_matrix(some, items), seen[some])
            for some in trial.batches()
        ]
    )


def interviews(case: Case) -> Figures:
    """A stranger says yes to the items in their hidden training events."""
    if case.cutoff:
        return {}
    rec, rng, figures = case.wrap_without_strangers(), np.random.default_rng(0), {}
    liked, known = case.split.train[case.strangers], rec.state.known
    by_popularity = known.ids.ids[np.argsort(-known.popularity, kind="stable")]

    def ndcg(questions: Any) -> float:
        replies = (liked[:, questions].toarray() > 0).tolist()
        users = [Answers(dict(zip(questions, own, strict=True))) for own in replies]
        return case.strangers_ndcg(rec, users).mean()

    for n in QUESTIONS:
        draws = [rng.choice(by_popularity, n, replace=False) for _ in range(RANDOM_DRAWS)]
        figures[f"NDCG@20 after {n} questions"] = {
            "representative": ndcg(rec.representative_items(n)),
            "popular": ndcg(by_popularity[:n]),
            "random": np.mean([ndcg(questions) for questions in draws]),
            "no questions": case.strangers_ndcg(rec, [None] * len(case.strangers)).mean(),
        }
    return figures


def profiles(case: Case) -> Figures:
    if case.cutoff or not (case.folder / "users.csv").exists():
        return {}
    table = pd.read_csv(case.folder / "users.csv", converters={"user_id": str})
    table = table.set_index("user_id").reindex(case.split.user_ids).reset_index(drop=True)
    alike = table.groupby(list(table), dropna=False).transform("size").to_numpy()
    is_unusual, users = alike[case.strangers] < alike.max(), case.strangers.tolist()
    found = {
        name: case.strangers_ndcg(
            case.wrap_without_strangers(users=table, user_strategy=name), users
        )
        for name in STRATEGIES
    }
    found["popularity"] = case.strangers_ndcg(case.wrap_without_strangers(), [None] * len(users))
    ndcg = pd.DataFrame(found)
    return {
        "NDCG@20 from a profile": ndcg.mean().to_dict(),
        "NDCG@20 from any but the commonest profile": ndcg[is_unusual].mean().to_dict(),
    }


def sessions(case: Case) -> Figures:
    """Users come back after the cutoff as anonymous visitors."""
    if not case.cutoff:
        return {}
    split, past = case.split, case.split.train_events
    events = split.test_events[split.test_events["user_id"].isin(case.trial.users)]
    by_user = events.groupby("user_id")
    turn, visit = by_user.cumcount(), by_user["timestamp"].rank(method="dense")
    tasks = {
        f"the {NEXT_EVENTS} events after the first {SESSION}": (
            turn < SESSION,
            turn.between(SESSION, SESSION + NEXT_EVENTS - 1),
        ),
        "the second visit, from the first": (visit == 1, visit == 2),
    }
    (folding, plain_seconds), (gru, seconds) = (
        case.rewrap(),
        case.rewrap(history_encoder=SessionGRU()),
    )
    recent = past[past["timestamp"] > past["timestamp"].max() - RECENT_SECONDS]
    counts = {
        "popularity": split.seen.getnnz(0),
        "recent popularity": split.matrix(recent).getnnz(0),
    }
    figures = {"training, processor seconds": {"GRU": seconds - plain_seconds}}
    for task, (is_given, is_wanted) in tasks.items():
        users = np.unique(events.loc[is_wanted, "user_id"])
        given, truth = split.matrix(events[is_given])[users], split.matrix(events[is_wanted])[users]
        histories = events[is_given].groupby("user_id")["item_id"].agg(list)[users].tolist()
        scores = {
            name: rec.score_matrix([None] * len(users), split.items["item_id"], history=histories)
            for name, rec in (("GRU", gru), ("fold-in", folding))
        }
        scores |= {name: np.tile(own, (len(users), 1)) for name, own in counts.items()}
        figures[f"NDCG@20 on {task}"] = {
            name: metrics.ndcg(metrics.top_lists(own, 20, given), truth)
            for name, own in scores.items()
        }
    return figures


TABLES = {make.__name__: make for make in (new_items, few_events, interviews, profiles, sessions)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folders", nargs="+", metavar="DATA_FOLDER[@CUTOFF]")
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--users", type=int, default=2000, help="the most users to test")
    arguments = parser.parse_args()
    _load_libraries()
    for argument in arguments.folders:
        case = Case(*folder_and_cutoff(argument), arguments.users)
        for name in arguments.only:
            if figures := TABLES[name](case):
                table = pd.DataFrame.from_dict(figures, orient="index")
                text = table.to_string(float_format="{:.3f}".format, na_rep="")
                print(f"\n{case.name}: {name}\n{text}", flush=True)


def _load_libraries() -> None:
    """Keep imports and compilation out of the first timings."""
    site = news_site()
    model, ids = site.train_als(), {"user_ids": site.user_ids, "item_ids": site.item_ids}
    articles = pd.concat([site.articles, site.new_articles])
    for name in STRATEGIES:
        wrap(model, articles, interactions=site.matrix, strategy=name, **ids)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
