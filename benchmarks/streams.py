"""Kitazawa's table of static and incremental MF and FM, and their speed beside flurs.

    python benchmarks/streams.py [ML_100K_FOLDER] [--runs 5] [--plots FOLDER]

The folder is MovieLens 100K as GroupLens gives it out, with u.data, u.item and u.user. Without it,
only the generated clicks are run. flurs comes with the `peers` extra.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass
from itertools import compress
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from flurs.data.entity import Event, Item, User
from flurs.recommender import FMRecommender, MFRecommender
from tables import Tables, as_text
from threadpoolctl import threadpool_limits

from indirect_rec import wrap
from indirect_rec.evaluation.clicks import ad_clicks
from indirect_rec.evaluation.prequential import Popularity, evaluate_stream, plot_streams
from indirect_rec.evaluation.training import train_als
from indirect_rec.streams import IncrementalFM, IncrementalMF
from indirect_rec.streams.features import read_features

AGE_BANDS = [18, 25, 35, 45, 50, 56]
GENRES = [f"genre {number}" for number in range(18)]
TIMED_CLICKS, ROUNDS = 100, 9


@dataclass
class Case:
    """A stream, and the paper's settings and figures (recall, mean percentile rank) for it."""

    name: str
    events: pd.DataFrame
    users: pd.DataFrame | dict
    items: pd.DataFrame
    context: list[str]
    protocol: dict
    fm: dict
    fm_epochs: int
    mf: dict
    published: dict[str, tuple[float, float]]

    def split(self):
        """Return the first 20% to train on, the next 10% to learn once, and the rest to test."""
        a, b = int(0.2 * len(self.events)), int(0.3 * len(self.events))
        return self.events[:a], self.events[a:b], self.events[b:]


def movielens(folder: Path) -> Case:
    def read(name: str, separator: str, *columns: str) -> pd.DataFrame:
        return pd.read_csv(folder / name, sep=separator, names=columns, encoding="latin-1")

    films = read("u.item", "|", "item_id", "title", "date", "video", "url", "unknown", *GENRES)
    genres = ["|".join(compress(GENRES, flags)) for flags in films[GENRES].to_numpy()]
    items = films[["item_id"]].assign(genres=genres)
    people = read("u.user", "|", "user_id", "age", "gender", "occupation", "zip")
    users = people[["user_id", "occupation"]].assign(
        sex=people["gender"] == "F", age=np.digitize(people["age"], AGE_BANDS)
    )
    events = read("u.data", "\t", "user_id", "item_id", "rating", "timestamp")
    events = events.query("rating == 5").sort_values(["timestamp", "user_id", "item_id"])
    events = events.merge(items).assign(timestamp=lambda t: pd.to_datetime(t.timestamp, unit="s"))
    events["weekday"] = events["timestamp"].dt.day_name()
    events[["last_genres", "last_weekday"]] = events.groupby("user_id")[
        ["genres", "weekday"]
    ].shift()
    return Case(
        "MovieLens 100K",
        events.drop(columns=["rating", "genres"]),
        users,
        items,
        context=["weekday", "last_genres", "last_weekday"],
        protocol={"n": 10, "window": 3000},
        fm={"factors": 40, "learning_rate": 0.004, "regularization": (2, 8, 16)},
        fm_epochs=3,
        mf={"factors": 40, "learning_rate": 0.002, "regularization": 0.01},
        published={
            "Static MF": (0.021, 49.68),
            "Incremental MF": (0.026, 47.32),
            "Static FM": (0.023, 36.07),
            "Incremental FM": (0.035, 32.55),
        },
    )


def generated_clicks() -> Case:
    clicks = ad_clicks()
    return Case(
        "Generated clicks",
        clicks.events,
        {},
        clicks.ads,
        context=clicks.context,
        protocol={"n": 1, "window": 500, "repeats": True},
        fm={"factors": 2, "learning_rate": 0.00006, "regularization": 0.01},
        fm_epochs=5,
        mf={"factors": 2, "learning_rate": 0.0003, "regularization": 0.01},
        published={
            "Static MF": (0.271, 54.59),
            "Incremental MF": (0.316, 49.24),
            "Static FM": (0.271, 37.83),
            "Incremental FM": (0.316, 34.26),
        },
    )


def trained(model, case: Case, epochs: int):
    """Train on the first 30%. MF is given ids alone; returns the model and its context columns."""
    context = [] if isinstance(model, IncrementalMF) else case.context
    if context:
        model.add_users(case.users)
        model.add_items(case.items)
    first, second, _ = case.split()
    return model.fit(first, context=context, epochs=epochs).fit(second, context=context), context


def run(case: Case, seed: int) -> dict:
    *earlier, test = case.split()
    past = pd.concat(earlier)

    def evaluate(model, context=(), learn=True):
        return evaluate_stream(
            model, test, past=past, context=context, learn=learn, **case.protocol
        )

    mf = trained(IncrementalMF(**case.mf, negatives=0, seed=seed), case, 30)
    fm = trained(IncrementalFM(**case.fm, negatives=0, seed=seed), case, case.fm_epochs)
    results = {
        "Static MF": evaluate(*mf, learn=False),
        "Incremental MF": evaluate(*mf),
        "Static FM": evaluate(*fm, learn=False),
        "Incremental FM": evaluate(*fm),
        "`IncrementalMF()`": evaluate(*trained(IncrementalMF(seed=seed), case, 1)),
        "`IncrementalFM()`": evaluate(*trained(IncrementalFM(seed=seed), case, 1)),
    }
    if seed == 0:
        rec = wrapped(case, past)
        results["Popularity"] = evaluate(Popularity(past))
        results["Wrapped ALS, static"] = evaluate(rec, learn=False)
        results["Wrapped ALS with `observe`"] = evaluate(rec)
    return results


def wrapped(case: Case, past: pd.DataFrame):
    """Wrap an ALS model of the first 30%. Every later item is new, and every later user too."""
    (users, user_ids), (items, item_ids) = map(pd.factorize, (past["user_id"], past["item_id"]))
    als = train_als(sp.csr_matrix((np.ones(len(past), np.float32), (users, items))))
    return wrap(als, case.items, interactions=past, user_ids=user_ids, item_ids=item_ids)


def accuracy(tables: Tables, case: Case, runs: int, plots: Path | None) -> None:
    results = defaultdict(list)
    for seed in range(runs):
        for name, result in run(case, seed).items():
            results[name].append(result)
    title = "Ours (and the paper's)"
    for name, repeated in results.items():
        recall = as_text(np.mean([result.recall for result in repeated]))
        rank = f"{np.mean([result.mean_percentile_rank for result in repeated]):.1f}"
        if published := case.published.get(name):
            recall, rank = f"{recall} ({as_text(published[0])})", f"{rank} ({published[1]:.1f})"
        tables.add(title, f"{case.name}: recall@{case.protocol['n']}", {name: recall})
        tables.add(title, f"{case.name}: MPR", {name: rank})
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        plot_streams({name: each[0] for name, each in results.items()}, plots / f"{case.name}.png")


def dense(table: pd.DataFrame) -> np.ndarray:
    """Encode records as the plain vectors that flurs takes."""
    features = [read_features("", record) for record in table.to_dict("records")]
    return pd.DataFrame(features).fillna(0.0).to_numpy()


def speed(tables: Tables, case: Case) -> None:
    """Time both libraries on the same clicks, taking turns, with every user and item registered."""
    events = case.events
    user_rows, user_ids = pd.factorize(events["user_id"])
    item_rows, item_ids = pd.factorize(events["item_id"])
    users = case.users.set_index("user_id").loc[user_ids]
    items = case.items.set_index("item_id").loc[item_ids]
    their_users = [User(row, x) for row, x in enumerate(dense(users))]
    their_items = [Item(row, x) for row, x in enumerate(dense(items))]
    their_contexts, contexts = dense(events[case.context]), events[case.context].to_dict("records")
    width = len(their_users[0].feature) + len(their_items[0].feature) + their_contexts.shape[1]

    their_fm, their_mf = FMRecommender(p=width), MFRecommender(k=40, learn_rate=0.002)
    their_fm.initialize(use_index=True)
    their_mf.initialize()
    for actor in their_users + their_items:
        their_fm.register(actor)
        their_mf.register(actor)
    fm, mf = IncrementalFM(**case.fm, negatives=0), IncrementalMF(**case.mf, negatives=0)
    fm.add_users(users.reset_index(names="user_id"))
    fm.add_items(items.reset_index(names="item_id"))
    fm.fit(events, context=case.context)
    mf.fit(events)

    everything = np.arange(len(item_ids))
    clicks = list(
        zip(events["user_id"].tolist(), events["item_id"].tolist(), contexts, strict=True)
    )
    theirs = [
        Event(their_users[user], their_items[item], context=x)
        for user, item, x in zip(user_rows, item_rows, their_contexts, strict=True)
    ]
    pairs = {
        "FM update": (their_fm.update, lambda click: fm.learn(*click)),
        "FM ranking": (
            lambda event: their_fm.recommend(event.user, everything, event.context),
            lambda click: fm.recommend(click[0], 10, context=click[2]),
        ),
        "MF update": (their_mf.update, lambda click: mf.learn(click[0], click[1])),
        "MF ranking": (
            lambda event: their_mf.recommend(event.user, everything),
            lambda click: mf.recommend(click[0], 10),
        ),
    }
    title = "CPU microseconds a click"
    for name, (their_call, our_call) in pairs.items():
        rounds = [(timed(their_call, theirs), timed(our_call, clicks)) for _ in range(ROUNDS)]
        slow, fast = np.median(rounds, axis=0)
        tables.add(title, name, {"flurs": f"{slow:,.0f}", "indirect-rec": f"{fast:,.0f}"})


def timed(call, clicks: list) -> float:
    start = time.process_time()
    for click in clicks[-TIMED_CLICKS:]:
        call(click)
    return (time.process_time() - start) / TIMED_CLICKS * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--plots", type=Path)
    options, tables = parser.parse_args(), Tables()
    with threadpool_limits(1):
        if options.folder:
            films = movielens(options.folder)
            accuracy(tables, films, options.runs, options.plots)
            speed(tables, films)
        accuracy(tables, generated_clicks(), options.runs, options.plots)
    print(tables)


if __name__ == "__main__":
    main()
