"""What the pruned index gains in speed, and costs in NDCG, against exact search.

    python benchmarks/index.py accuracy [FOLDER[@CUTOFF]...] 100000
    python benchmarks/index.py search 1000000 FILE.csv

A number is the size of a generated catalogue, and a CSV file holds items. Under a million items,
`accuracy` lets the index read only the share of the postings that it would read among a million,
or it would read nearly all of them. Both indexes serve the same tuned settings.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from functools import partial
from unittest.mock import patch

import numpy as np
import pandas as pd
from accuracy import new_ndcg
from datasets import generate, load_split, make_split, name_of
from tables import Tables

from indirect_rec import wrap
from indirect_rec.arguments import SCORE_ONLY
from indirect_rec.content.encoder import Encoder
from indirect_rec.data.reading import read_table
from indirect_rec.evaluation.training import train_als
from indirect_rec.evaluation.trial import Trial
from indirect_rec.index.approximate import PrunedIndex
from indirect_rec.index.choice import build_index
from indirect_rec.strategies.auto.evidence import MAX_DONORS

MILLION, QUERIES = 1_000_000, 200


def accuracy(source: str) -> dict[str, float | str]:
    split = make_split(*generate(int(source))) if source.isdigit() else load_split(source)
    trial, als = Trial(split), train_als(split.train, alpha=20)
    given = {"interactions": split.train_events, "ranking": SCORE_ONLY}
    rewrapped = partial(wrap(als, split.items, **given).rewrap, als, keep_settings=True, **given)
    exact = rewrapped(index="exact")
    postings = round(PrunedIndex.POSTINGS * min(split.n_known / MILLION, 1))
    with patch.object(PrunedIndex, "POSTINGS", postings):
        pruned = rewrapped(index="pruned")
    before, after = (
        new_ndcg(trial, partial(rec.score_matrix, items=split.new_rows)) for rec in (exact, pruned)
    )
    return {
        "Known items": f"{split.n_known:,}",
        "Recall of the 20 nearest": pruned.summary().index_recall,
        "NDCG@20 among new items, exact": before,
        "The same, pruned": after,
        "Change": f"{after / before - 1:+.1%}",
    }


def search(source: str) -> dict[str, float | str]:
    items = generate(int(source) + QUERIES)[1] if source.isdigit() else pd.read_csv(source)
    table = read_table(items.sample(frac=1, random_state=0), "item_id")[0]
    features = Encoder.fit(table).encode(table)
    queries = features.take(np.arange(QUERIES))
    index, recall = build_index(features.take(slice(QUERIES, len(features))), "auto", 0)
    exact, chosen = (
        milliseconds(partial(each.search, queries, MAX_DONORS)) for each in (index.exact, index)
    )
    return {
        "Known items": f"{len(features) - QUERIES:,}",
        'The index that "auto" chooses': index.name,
        "Recall of the 20 nearest": recall,
        "Exact search, ms an item": f"{exact:.2f}",
        "The chosen index, ms an item": f"{chosen:.2f}",
    }


def milliseconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.thread_time()
        job()
        times.append(time.thread_time() - start)
    return 1000 * min(times) / QUERIES


def main() -> None:
    jobs = {"accuracy": accuracy, "search": search}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("sources", nargs="*", default=["5000"])
    arguments, tables = parser.parse_args(), Tables()
    for source in arguments.sources:
        tables.add(arguments.job.capitalize(), name_of(source), jobs[arguments.job](source))
    print(tables)


if __name__ == "__main__":
    main()
