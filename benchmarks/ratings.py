"""Measure how well a rating model's scores predict ratings, and how well they rank.

    python benchmarks/ratings.py [FOLDER] [--seeds 0 1 2]

The base model is Surprise's SVD, and the folder's interactions need a `rating` column. Each seed
hides a random fifth of the items, and the figures are means over the seeds. Without a folder, it
runs on a generated news site.
"""

from __future__ import annotations

import argparse

import numpy as np
import pandas as pd
from base_models import load, ranking_figures, surprise_svd
from datasets import GENERATED, read_source
from tables import Tables

from indirect_rec import wrap
from indirect_rec.arguments import SCORE_ONLY
from indirect_rec.evaluation.splits import PAIR, Split

STRATEGIES = ("auto", "ridge", "weighted_average")


def held_out(folder: str, split: Split) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every rating that training left out, and every item, by row number.

    A split keeps only the hidden items that someone liked, so the others follow its rows.
    """
    events, items = read_source(folder)
    events, ids = events.drop_duplicates(PAIR, keep="last"), pd.Index(split.item_ids)
    ids = ids.append(pd.Index(events["item_id"]).difference(ids))
    table = pd.DataFrame(
        {
            "user_id": pd.Index(split.user_ids).get_indexer(events["user_id"]),
            "item_id": ids.get_indexer(events["item_id"]),
            "weight": events["rating"].to_numpy(float),
        }
    )
    is_trained = table.set_index(PAIR).index.isin(split.train_events.set_index(PAIR).index)
    records = items.set_index("item_id").loc[ids].assign(item_id=np.arange(len(ids)))
    return table[~is_trained & (table["user_id"] >= 0)], records.reset_index(drop=True)


def measure(folder: str, seed: int) -> pd.DataFrame:
    split = load(folder, seed)
    test, items = held_out(folder, split)
    train, new = split.train_events, test[test["item_id"] >= split.n_known]
    model, users = surprise_svd(split.train), np.arange(len(split.user_ids))

    def rmse(predicted: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predicted - new["weight"]) ** 2)))

    rows = {}
    for strategy in STRATEGIES:
        rec = wrap(model, items, interactions=train, strategy=strategy, ranking=SCORE_ONLY)
        scores = rec.score_matrix(users, items["item_id"])
        rows[f"`{strategy}`"] = {
            "RMSE": rmse(scores[new["user_id"], new["item_id"]]),
            "NDCG@20": ranking_figures(scores[:, : len(split.item_ids)], split)["New items"],
        }
    means = train.groupby("user_id")["weight"].mean()
    rows["The user's mean rating"] = {"RMSE": rmse(new["user_id"].map(means))}
    return pd.DataFrame(rows).T


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=GENERATED)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments, tables = parser.parse_args(), Tables()
    runs = [measure(arguments.folder, seed) for seed in arguments.seeds]
    for column, means in (sum(runs) / len(runs)).items():
        tables.add("Among new items", column, means.dropna().to_dict())
    print(tables)


if __name__ == "__main__":
    main()
