"""New items: the defaults beside peers that get the best of their settings on the test itself.

    python benchmarks/accuracy.py [FOLDER[@CUTOFF]...] [--embeddings]

A random fifth of the items is hidden, or those that arrive from the cutoff on. LightFM comes with
the `peers` extra. Without a folder, it runs on a generated news site.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from accuracy_peers import Peers, is_short
from datasets import add_sources, load_split, name_of
from tables import Ratio, Tables
from threadpoolctl import threadpool_limits

from indirect_rec import Auto, wrap
from indirect_rec.arguments import SCORE_ONLY
from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.baselines import base_model_alone, random_order
from indirect_rec.evaluation.training import train_als
from indirect_rec.evaluation.trial import Trial

PEERS = {
    "Weighted average": Peers.recipe,
    "Content kNN": Peers.content_knn,
    "Ridge map": Peers.ridge_map,
    "LightFM": Peers.lightfm,
}


def measure(tables: Tables, source: str, embeddings: bool, seed: int) -> None:
    split, name = load_split(source, seed), name_of(source)
    trial, als = Trial(split, seed=seed), train_als(split.train, seed=seed)
    peers = Peers(split, als)
    new = {
        "Random order": trial.measure("new", trial.ranked(random_order(split, seed))["new"])["ndcg"]
    }
    for label, peer in PEERS.items():
        grid = {setting: new_ndcg(trial, score) for setting, score in peer(peers)}
        setting = max(grid, key=grid.__getitem__)
        print(f"{name}: {label} is best with {setting}", file=sys.stderr)
        new[label] = grid[setting]

    def variant(interactions: Any = split.train_events, **options: Any) -> float:
        other = wrap(als, split.items, interactions=interactions, ranking=SCORE_ONLY, **options)
        return new_ndcg(trial, lambda users: other.score_matrix(users, split.new_rows))

    rec = wrap(als, split.items, interactions=split.train_events)
    ours = new_ndcg(trial, lambda users: rec.score_matrix(users, split.new_rows))
    new |= {
        "**indirect-rec**": ours,
        "Ours over the best peer": Ratio(ours / max(new[label] for label in PEERS)),
        "Ours without `interactions`": variant(None),
        "Ours with `Auto(tune=False)`": variant(strategy=Auto(tune=False)),
    }
    texts = [split.items[column] for column, kind in peers.kinds.items() if kind == "text"]
    if embeddings and all(map(is_short, texts)):  # Long texts would take most of the run.
        new["Ours with `embeddings=True`"] = variant(embeddings=True)
    tables.add("NDCG@20 among new items", name, new)

    mixed = trial.measure("mixed", trial.served(rec, "mixed"))
    alone = trial.measure("mixed", trial.ranked(base_model_alone(split, als))["mixed"])
    cells = {
        "Base model alone": alone["ndcg"],
        "**indirect-rec**": mixed["ndcg"],
        "Ours over the base model": Ratio(mixed["ndcg"] / alone["ndcg"]),
        "New items' share of our lists": f"{mixed['new_share']:.0%}",
    }
    tables.add("NDCG@20 among all items", name, cells)


def new_ndcg(trial: Trial, score: Callable[[np.ndarray], np.ndarray]) -> float:
    split = trial.split
    lists = [
        trial.best_of(split.new_rows, score(rows), split.seen[rows]) for rows in trial.batches()
    ]
    return metrics.ndcg(np.concatenate(lists), trial.truth["new"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_sources(parser)
    parser.add_argument("--embeddings", action="store_true", help="also try them on short texts")
    parser.add_argument("--seed", type=int, default=0)
    arguments, tables = parser.parse_args(), Tables()
    for source in arguments.sources:
        measure(tables, source, arguments.embeddings, arguments.seed)
    print(tables)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
