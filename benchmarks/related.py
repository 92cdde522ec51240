"""How well `similar_items` finds the next item of a visit, against implicit and content alone.

    python benchmarks/related.py FOLDER [FOLDER...]

The interactions need timestamps. ALS is trained on all but the end of the log, which is then
replayed in batches. Each method hears of a batch's events only after it has been asked about them.
"""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp
from datasets import read_folder
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from indirect_rec import Recommender, wrap

N, REPLAYED_SHARE, BATCHES, PAIRS_PER_BATCH, VISIT_SECONDS = 10, 0.05, 40, 400, 1800


def read_log(folder: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Each pair's first event, in time order. Users and items are numbered as they first appear."""
    events, items = read_folder(folder)
    events = events[events.item_id.isin(items.item_id)][["user_id", "item_id", "timestamp"]]
    # A basket has one timestamp, and the file's order within it may only be the catalogue's.
    events = events.sample(frac=1, random_state=0).sort_values("timestamp", kind="stable")
    events = events.drop_duplicates(["user_id", "item_id"], ignore_index=True)
    numbers, ids = pd.factorize(events.item_id)
    events = events.assign(user_id=pd.factorize(events.user_id)[0], item_id=numbers)
    items = items.set_index("item_id").loc[ids].reset_index(drop=True)
    return events, items.assign(item_id=items.index)


def as_matrix(events: pd.DataFrame) -> sp.csr_matrix:
    return sp.csr_matrix((np.ones(len(events), np.float32), (events.user_id, events.item_id)))


def train_als(events: pd.DataFrame) -> Any:
    with threadpool_limits(1, "blas"):
        als = AlternatingLeastSquares(64, 30, 10, iterations=12, random_state=0)
        als.fit(as_matrix(events), show_progress=False)
    return als


def replay(folder: str) -> Iterator[tuple[Recommender, Any, pd.DataFrame, pd.DataFrame]]:
    """Before each batch: the recommender, implicit's model, the events so far, and the batch."""
    events, items = read_log(folder)
    edges = np.linspace((1 - REPLAYED_SHARE) * len(events), len(events), BATCHES + 1).astype(int)
    past = events[: edges[0]]
    als, now, n_items = train_als(past), float(past.timestamp.max()), past.item_id.max() + 1
    rec = wrap(als, items[:n_items], interactions=past, clock=lambda: now)
    for stop in edges[1:]:
        batch = events[len(past) : stop]
        now = float(batch.timestamp.min())
        if batch.item_id.max() >= n_items:
            rec.add_items(items[n_items : (n_items := batch.item_id.max() + 1)])
        yield rec, als, past, batch
        now, past = float(batch.timestamp.max()), events[:stop]
        rec.observe(batch)
        # implicit keeps up too, as far as it can without a retrain.
        users, chosen, matrix = np.unique(batch.user_id), np.unique(batch.item_id), as_matrix(past)
        with threadpool_limits(1, "blas"):
            als.partial_fit_users(users, matrix[users][:, : len(als.item_factors)])
            als.partial_fit_items(chosen, matrix.T.tocsr()[chosen])


def next_items(batch: pd.DataFrame) -> list[tuple[int, int]]:
    """A sample of the items, each with the next one of the same visit."""
    later = batch.groupby("user_id").shift(-1)
    pairs = batch.assign(next=later.item_id)[later.timestamp - batch.timestamp <= VISIT_SECONDS]
    pairs = pairs.sample(min(len(pairs), PAIRS_PER_BATCH), random_state=0)
    return list(zip(pairs.item_id, pairs.next.astype(int), strict=True))


def measure(folder: str) -> dict[str, float]:
    rows = []
    for rec, als, past, batch in replay(folder):
        trending = past.item_id[-len(batch) :].value_counts().index[: N + 1].tolist()
        for item, wanted in next_items(batch):
            has_events = item < len(als.item_factors)
            lists = {
                "similar_items": rec.similar_items(item, N).ids,
                "content": rec.similar_items(item, N, ranking="score").ids,
                "implicit": als.similar_items(item, N + 1)[0].tolist() if has_events else [],
                "trending": trending,
            }
            lists = {name: [i for i in ids if i != item][:N] for name, ids in lists.items()}
            gains = {
                name: 1 / np.log2(ids.index(wanted) + 2) if wanted in ids else 0
                for name, ids in lists.items()
            }
            rows.append(gains | {"both have events": has_events and wanted < len(als.item_factors)})
    table = pd.DataFrame(rows)

    def ratio(gains: pd.DataFrame) -> float:
        return gains.similar_items.mean() / gains[["content", "implicit"]].mean().max()

    established = table[table.pop("both have events")]
    ratios = {"ratio": ratio(table), "ratio, both have events": ratio(established)}
    return {"pairs": len(table), **table.mean(), **ratios}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+")
    results = {Path(folder).name: measure(folder) for folder in parser.parse_args().folders}
    print(f"NDCG@{N} of the next item\n{pd.DataFrame(results).T.round(3).to_string()}")
