"""Measure how well a rating model's scores predict ratings, and how well they rank.

    python benchmarks/ratings.py DATA_FOLDER [--seeds 0 1 2] [--strategies auto ridge]

The base model is Surprise's SVD, and the folder's interactions need a `rating` column. Each seed
hides a random fifth of the items, and a fifth of the other ratings. The figures are means over the
seeds. Every column is an RMSE, except the NDCGs and the share of scores outside the rating scale.
"""

from __future__ import annotations

import argparse

import numpy as np
import pandas as pd
from base_models import load, ranking_figures, surprise_svd
from datasets import read_folder

from indirect_rec import Recommender, wrap
from indirect_rec.evaluation.splits import PAIR, Split

FIRST_RATINGS, VISITORS, VISITOR_RATINGS = 5, 500, 10


def held_out(folder: str, split: Split) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Every rating that training left out, and every item, by row number.

    A split keeps only the hidden items that someone liked, so the others follow its rows.
    """
    events, items = read_folder(folder)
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


def measure(rec: Recommender, split: Split, test: pd.DataFrame, n_items: int) -> dict[str, float]:
    users, items = np.arange(len(split.user_ids)), np.arange(n_items)
    train, new = split.train_events, test[test["item_id"] >= split.n_known]

    def rmse(scores: np.ndarray, ratings: pd.DataFrame) -> float:
        scores = np.broadcast_to(scores, (len(users), len(items)))
        errors = scores[ratings["user_id"], ratings["item_id"]] - ratings["weight"]
        return float(np.sqrt(np.mean(errors**2)))

    def means(ratings: pd.DataFrame) -> np.ndarray:
        return ratings.groupby("user_id")["weight"].mean().reindex(users).to_numpy()[:, None]

    cold, fallback = rec.score_matrix(users, items), rec.score_matrix([None], items)
    ranking = ranking_figures(cold[:, : len(split.item_ids)], split)

    given = train[train["user_id"].isin(users[:: -(-len(users) // VISITORS)])]
    given = given.groupby("user_id").head(VISITOR_RATINGS)
    histories = {u: own.set_index("item_id")["weight"] for u, own in given.groupby("user_id")}
    visitors = np.full_like(cold, train["weight"].mean())
    visitors[[*histories]] = rec.score_matrix(
        [None] * len(histories), items, history=[*histories.values()]
    )

    is_first = new.groupby("item_id").cumcount() < FIRST_RATINGS
    rec.observe(new[is_first])
    warmed = rec.score_matrix(users, items)
    ours = [cold[:, split.n_known :], warmed[:, split.n_known :], visitors[[*histories]], fallback]
    outside = [(s < train["weight"].min()) | (s > train["weight"].max()) for s in ours]
    return {
        "user's mean": rmse(means(train), new),
        "new": rmse(cold, new),
        "before events": rmse(cold, new[~is_first]),
        "after events": rmse(warmed, new[~is_first]),
        "visitor": rmse(visitors, test[test["user_id"].isin(histories)]),
        "overall mean": rmse(train["weight"].mean(), test),
        "fallback": rmse(fallback, test),
        "off the scale": max(share.mean() for share in outside),
        "NDCG new": ranking["new only"],
        "NDCG base": ranking["base alone"],
        "NDCG mixed": ranking["mixed"],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--strategies", nargs="+", default=["auto"])
    parser.add_argument("--model-only", action="store_true", help="wrap without interactions")
    arguments = parser.parse_args()

    rows = {}
    for seed in arguments.seeds:
        split = load(arguments.folder, seed)
        test, items = held_out(arguments.folder, split)
        test = test.sample(frac=1, random_state=seed)
        model = surprise_svd(split.train)
        interactions = None if arguments.model_only else split.train_events
        for strategy in arguments.strategies:
            rec = wrap(model, items, interactions=interactions, strategy=strategy)
            rows[strategy, seed] = measure(rec, split, test, len(items))
    table = pd.DataFrame.from_dict(rows, "index")
    print(table.groupby(level=0, sort=False).mean().round(3).to_string())


if __name__ == "__main__":
    main()
