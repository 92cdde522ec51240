"""What single features are worth, in NDCG@20 among new items.

    python benchmarks/ablations.py FOLDER ... [--embeddings]
    python benchmarks/ablations.py 100000

A number is the size of a generated catalogue, on which approximate search is set against exact.
"""

from __future__ import annotations

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import generate, load_split, make_split
from speed import contents

from indirect_rec import Auto, Recommender, wrap
from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.splits import Split
from indirect_rec.evaluation.training import train_als
from indirect_rec.evaluation.trial import Trial


def new_ndcg(trial: Trial, rec: Recommender) -> float:
    return metrics.ndcg(trial.served(rec, "new"), trial.truth["new"])


def on_real_data(split: Split, embeddings: bool) -> dict[str, float]:
    trial, als = Trial(split), train_als(split.train)

    def wrapped(**options: Any) -> Recommender:
        return wrap(als, split.items, interactions=split.train_events, **options)

    rec = wrapped()
    figures = {
        "default": new_ndcg(trial, rec),
        "untuned": new_ndcg(trial, wrapped(strategy=Auto(tune=False))),
    }
    if embeddings:
        start = time.perf_counter()
        embedded = wrapped(embeddings=True)
        figures["embeddings, seconds to wrap"] = time.perf_counter() - start
        figures["embeddings"] = new_ndcg(trial, embedded)
    return figures | by_confidence(trial, rec)


def by_confidence(trial: Trial, rec: Recommender) -> dict[str, float]:
    """How well each third of the new items, by confidence, finds its own users."""
    new, truth = trial.split.new_rows, trial.truth["new"]
    scores = rec.score_matrix(trial.users, new)
    # Every user's scores on one scale, so that items are judged by taste and not by activity.
    scores = (scores - scores.mean(axis=1, keepdims=True)) / (
        scores.std(axis=1, keepdims=True) + 1e-9
    )
    lists, fans = metrics.top_lists(scores.T, 20), truth[:, new].T.tocsr()
    thirds = np.array_split(np.argsort([rec.confidence(item) for item in new.tolist()]), 3)
    names = ("lowest", "middle", "highest")
    return {
        f"an item's users, {name} confidence": metrics.ndcg(lists[third], fans[third])
        for name, third in zip(names, thirds, strict=True)
    }


def on_generated_data(split: Split) -> dict[str, float]:
    trial, als, figures = Trial(split), train_als(split.train, alpha=20), {}
    for name, items in contents(split.items).items():
        rec = wrap(als, items, interactions=split.train_events, index="exact")
        figures[f"{name}, exact"] = new_ndcg(trial, rec)
        index = "hnsw" if name == "vectors" else "pruned"
        rec = rec.rewrap(als, interactions=split.train_events, index=index, keep_settings=True)
        figures[f"{name}, {index}"] = new_ndcg(trial, rec)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sources", nargs="+", metavar="FOLDER|SIZE")
    parser.add_argument("--embeddings", action="store_true")
    args = parser.parse_args()
    results = {
        Path(source).name: on_generated_data(make_split(*generate(int(source))))
        if source.isdigit()
        else on_real_data(load_split(source), args.embeddings)
        for source in args.sources
    }
    print(pd.DataFrame(results).to_string(float_format="{:.4f}".format, na_rep=""))


if __name__ == "__main__":
    main()
