"""NDCG@20 of the library's defaults, beside peers that get the best of their settings on the test.

    python benchmarks/accuracy.py FOLDER [FOLDER@2011-09-01 ...] [--generated 10000 ...]

A folder holds interactions.csv and items.csv; `@DATE` splits it by time instead of at random.
LightFM comes with the `peers` extra.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
from accuracy_peers import Peers
from datasets import folder_and_cutoff, generate, load_split, make_split

from indirect_rec import wrap
from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.baselines import base_model_alone, random_order
from indirect_rec.evaluation.splits import Split
from indirect_rec.evaluation.training import train_als
from indirect_rec.evaluation.trial import Trial

PEERS = ("recipe", "content_knn", "ridge_map", "lightfm")


def measure(split: Split, peer_names: list[str], seed: int) -> pd.Series:
    trial, als = Trial(split, seed=seed), train_als(split.train, seed=seed)
    rec = wrap(als, split.items, interactions=split.train_events)
    served = {
        "random": trial.ranked(random_order(split, seed))["new"],
        "indirect-rec": trial.served(rec, "new"),
        "indirect-rec, model only": trial.served(wrap(als, split.items), "new", exclude_seen=False),
    }
    new = {name: metrics.ndcg(lists, trial.truth["new"]) for name, lists in served.items()}
    peers = Peers(split, als, rec.summary().columns)
    for name in peer_names:
        grid = {setting: new_ndcg(trial, score) for setting, score in getattr(peers, name)()}
        setting = max(grid, key=grid.__getitem__)
        print(f"  {name} is best with {setting}", file=sys.stderr)
        new[name] = grid[setting]

    mixed, alone = trial.served(rec, "mixed"), trial.ranked(base_model_alone(split, als))["mixed"]
    ours, theirs = (metrics.ndcg(lists, trial.truth["mixed"]) for lists in (mixed, alone))
    return pd.Series(
        {("new items", name): value for name, value in new.items()}
        | {
            ("new items", "ours / best peer"): new["indirect-rec"] / max(map(new.get, peer_names)),
            ("mixed list", "base model alone"): theirs,
            ("mixed list", "indirect-rec"): ours,
            ("mixed list", "ours / base alone"): ours / theirs,
            ("mixed list", "share of new items"): metrics.cold_items_precision(mixed, split.is_new),
        }
    )


def new_ndcg(trial: Trial, score: Callable[[np.ndarray], np.ndarray]) -> float:
    split = trial.split
    lists = [
        trial.best_of(split.new_rows, score(rows), split.seen[rows]) for rows in trial.batches()
    ]
    return metrics.ndcg(np.concatenate(lists), trial.truth["new"])


def cases(folders: list[str], sizes: list[int], seed: int) -> Iterator[tuple[str, Split]]:
    for argument in folders:
        folder, cutoff = folder_and_cutoff(argument)
        name = folder.resolve().name + (f" from {cutoff}" if cutoff else "")
        yield name, load_split(folder, cutoff=cutoff, seed=seed)
    for size in sizes:
        yield f"generated {size:,}", make_split(*generate(size, seed), seed=seed)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folders", nargs="*", metavar="FOLDER")
    parser.add_argument("--generated", nargs="+", type=int, default=[], metavar="N_ITEMS")
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if not (args.folders or args.generated):
        parser.error("Give a data folder, or --generated 10000.")

    results = {}
    for name, split in cases(args.folders, args.generated, args.seed):
        print(f"{name}: {split!r}", file=sys.stderr)
        results[name] = measure(split, args.peers, args.seed)
    table = pd.DataFrame(results)
    if len(results) > 1:
        ratios = table[table.index.get_level_values(1).str.startswith("ours /")]
        table["geometric mean"] = np.exp(np.log(ratios).mean(axis=1))
    print(table.to_string(float_format="{:.3f}".format, na_rep=""))


if __name__ == "__main__":
    main()
