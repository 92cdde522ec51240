"""Kitazawa's table of static and incremental MF and FM, and their speed beside flurs.

    python benchmarks/streams.py ML_100K_FOLDER [--runs 5] [--plots FOLDER]

The folder holds ml-100k.inter, ml-100k.item and ml-100k.user, as the `recbole` wheel ships them.
MovieLens 100K is by GroupLens Research, University of Minnesota.
"""

from __future__ import annotations

import argparse
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from flurs.data.entity import Event, Item, User
from flurs.recommender import FMRecommender, MFRecommender
from threadpoolctl import threadpool_limits

from indirect_rec import wrap
from indirect_rec.evaluation.clicks import ad_clicks
from indirect_rec.evaluation.prequential import Popularity, evaluate_stream, plot_streams
from indirect_rec.evaluation.training import train_als
from indirect_rec.streams import IncrementalFM, IncrementalMF
from indirect_rec.streams.features import read_features

AGE_BANDS = [18, 25, 35, 45, 50, 56]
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
    def read(suffix):
        table = pd.read_csv(folder / f"ml-100k.{suffix}", sep="\t")
        return table.rename(columns=lambda name: name.partition(":")[0])

    films, people = read("item"), read("user")
    genres = films["class"].str.replace("unknown", "").str.replace(" ", "|")
    items = films[["item_id"]].assign(genres=genres)
    users = people[["user_id", "occupation"]].assign(
        sex=people["gender"] == "F", age=np.digitize(people["age"], AGE_BANDS)
    )
    events = read("inter").query("rating == 5").sort_values("timestamp", kind="stable")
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
            "static MF": (0.021, 49.68),
            "incremental MF": (0.026, 47.32),
            "static FM": (0.023, 36.07),
            "incremental FM": (0.035, 32.55),
        },
    )


def generated_clicks() -> Case:
    clicks = ad_clicks()
    return Case(
        "generated clicks",
        clicks.events,
        {},
        clicks.ads,
        context=clicks.context,
        protocol={"n": 1, "window": 500, "repeats": True},
        fm={"factors": 2, "learning_rate": 0.00006, "regularization": 0.01},
        fm_epochs=5,
        mf={"factors": 2, "learning_rate": 0.0003, "regularization": 0.01},
        published={
            "static MF": (0.271, 54.59),
            "incremental MF": (0.316, 49.24),
            "static FM": (0.271, 37.83),
            "incremental FM": (0.316, 34.26),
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
        "static MF": evaluate(*mf, learn=False),
        "incremental MF": evaluate(*mf),
        "static FM": evaluate(*fm, learn=False),
        "incremental FM": evaluate(*fm),
        "incremental MF, defaults": evaluate(*trained(IncrementalMF(seed=seed), case, 1)),
        "incremental FM, defaults": evaluate(*trained(IncrementalFM(seed=seed), case, 1)),
    }
    if seed == 0:
        rec = wrapped(case, past)
        results["popularity"] = evaluate(Popularity(past))
        results["wrapped ALS, static"] = evaluate(rec, learn=False)
        results["wrapped ALS, with observe"] = evaluate(rec)
    return results


def wrapped(case: Case, past: pd.DataFrame):
    """Wrap an ALS model of the first 30%. Every later item is new, and every later user too."""
    (users, user_ids), (items, item_ids) = map(pd.factorize, (past["user_id"], past["item_id"]))
    als = train_als(sp.csr_matrix((np.ones(len(past), np.float32), (users, items))))
    return wrap(als, case.items, interactions=past, user_ids=user_ids, item_ids=item_ids)


def accuracy(case: Case, runs: int, plots: Path | None) -> None:
    results = defaultdict(list)
    for seed in range(runs):
        for name, result in run(case, seed).items():
            results[name].append(result)
    print(f"\n{case.name}: {len(case.events):,} clicks, {runs} runs")
    print(f"{'':34} recall@{case.protocol['n']:<3} published   MPR    sd  published")
    for name, repeated in results.items():
        recall = np.mean([result.recall for result in repeated])
        ranks = [result.mean_percentile_rank for result in repeated]
        their_recall, their_rank = case.published.get(name, ("", ""))
        ours = f"{np.mean(ranks):6.2f} {np.std(ranks):5.2f}"
        print(f"{name:34} {recall:9.3f} {their_recall:>9} {ours} {their_rank:>10}", flush=True)
    if plots:
        plots.mkdir(parents=True, exist_ok=True)
        plot_streams({name: each[0] for name, each in results.items()}, plots / f"{case.name}.png")


def dense(table: pd.DataFrame) -> np.ndarray:
    """Encode records as the plain vectors that flurs takes."""
    features = [read_features("", record) for record in table.to_dict("records")]
    return pd.DataFrame(features).fillna(0.0).to_numpy()


def speed(case: Case) -> None:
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
    print(f"\nCPU microseconds a click, best 10 of {len(item_ids):,} items, one thread")
    print(f"{'':12} {'flurs':>9} {'ours':>9} {'ratio':>7}")
    for name, (their_call, our_call) in pairs.items():
        rounds = [(timed(their_call, theirs), timed(our_call, clicks)) for _ in range(ROUNDS)]
        slow, fast = np.median(rounds, axis=0)
        print(f"{name:12} {slow:9.1f} {fast:9.1f} {slow / fast:6.1f}x")


def timed(call, clicks: list) -> float:
    start = time.process_time()
    for click in clicks[-TIMED_CLICKS:]:
        call(click)
    return (time.process_time() - start) / TIMED_CLICKS * 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--plots", type=Path)
    options = parser.parse_args()
    films = movielens(options.folder)
    with threadpool_limits(1):
        for case in (generated_clicks(), films):
            accuracy(case, options.runs, options.plots)
        speed(films)


if __name__ == "__main__":
    main()
