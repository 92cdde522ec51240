"""Wrap a model from each library, and measure what new items add and what exported vectors lose.

    python benchmarks/base_models.py [FOLDER] [--only NAME ...]

Rating models need a `rating` column. The others take every interaction as one click. Without a
folder, it runs on a generated news site.
"""

from __future__ import annotations

import argparse
import io
import os
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from datasets import GENERATED, read_source
from tables import Tables
from threadpoolctl import threadpool_limits

from indirect_rec import Factors, wrap
from indirect_rec.adapting import as_base_model
from indirect_rec.arguments import SCORE_ONLY
from indirect_rec.arrays import Floats, Mask, Sparse
from indirect_rec.evaluation.metrics import (
    ranking_metrics,
    top_lists,
)
from indirect_rec.evaluation.splits import PAIR, Split, split_at_random
from indirect_rec.evaluation.training import train_als

N = 20
LIKED_RATING = 0.8  # of the highest


def implicit_als(matrix: Sparse) -> Any:
    return train_als(matrix)


def implicit_bpr(matrix: Sparse) -> Any:
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    model = BayesianPersonalizedRanking(64, num_threads=1, random_state=0)
    model.fit(matrix, show_progress=False)
    return model


def implicit_cosine(matrix: Sparse) -> Any:
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=100)
    model.fit(matrix, show_progress=False)
    return model


def lightfm_warp(matrix: Sparse) -> Any:
    from lightfm import LightFM

    return LightFM(64, loss="warp", random_state=0).fit(matrix, epochs=20)


def cornac_bpr(matrix: Sparse) -> Any:
    import cornac

    dataset = cornac.data.Dataset.from_uir(list(as_table(matrix).itertuples(index=False)), seed=0)
    return cornac.models.BPR(k=64, learning_rate=0.02, seed=0).fit(dataset)


def irspack_ials(matrix: Sparse) -> Any:
    from irspack import IALSRecommender

    return IALSRecommender(matrix, 64, alpha0=0.1, reg=0.02).learn()


def irspack_ease(matrix: Sparse) -> Any:
    from irspack import DenseSLIMRecommender

    return DenseSLIMRecommender(matrix, reg=200).learn()


def sklearn_svd(matrix: Sparse) -> Any:
    from sklearn.decomposition import TruncatedSVD

    return TruncatedSVD(16, random_state=0).fit(matrix)


def sklearn_nmf(matrix: Sparse) -> Any:
    from sklearn.decomposition import NMF

    return NMF(16, max_iter=400, random_state=0).fit(matrix)


def spark_als(matrix: Sparse) -> Any:
    from pyspark.ml.recommendation import ALS
    from pyspark.sql import SparkSession

    from indirect_rec.adapters.spark import adapt

    local = {
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
    }
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    builder = SparkSession.builder.master("local[2]").config(map=local)
    with builder.getOrCreate() as spark, TemporaryDirectory() as folder:
        als = ALS(rank=32, regParam=0.1, alpha=5, implicitPrefs=True, seed=0)
        als.setNumBlocks(2).fit(spark.createDataFrame(as_table(matrix))).save(f"{folder}/als")
        return adapt(Path(folder, "als"), implicit_prefs=True, reg_param=0.1, alpha=5)


def surprise_svd(matrix: Sparse) -> Any:
    import surprise

    scale = surprise.Reader(rating_scale=(matrix.data.min(), matrix.data.max()))
    dataset = surprise.Dataset.load_from_df(as_table(matrix), scale)
    return surprise.SVD(random_state=0).fit(dataset.build_full_trainset())


CLICK_MODELS: dict[str, Callable[[Sparse], Any]] = {
    "implicit ALS": implicit_als,
    "implicit BPR": implicit_bpr,
    "implicit cosine kNN": implicit_cosine,
    "LightFM WARP": lightfm_warp,
    "Cornac BPR": cornac_bpr,
    "irspack iALS": irspack_ials,
    "irspack EASE": irspack_ease,
    "scikit-learn SVD": sklearn_svd,
    "scikit-learn NMF": sklearn_nmf,
    "Spark ALS": spark_als,
}
RATING_MODELS = {"Surprise SVD": surprise_svd}


def as_table(matrix: Sparse) -> pd.DataFrame:
    entries = matrix.tocoo()
    return pd.DataFrame({"user": entries.row, "item": entries.col, "rating": entries.data})


def load(folder: str, seed: int) -> Split:
    """Hide a fifth of the items. Where there are ratings, only a high one counts as a hit."""
    events, items = read_source(folder)
    if "rating" not in events:
        return split_at_random(events[PAIR].drop_duplicates(), items, seed=seed)
    events = events.drop_duplicates(PAIR, keep="last").rename(columns={"rating": "weight"})
    liked = LIKED_RATING * events["weight"].max()
    return split_at_random(events, items, min_weight=liked, seed=seed)


def measure(model: Any, matrix: Sparse, split: Split) -> dict[str, Any]:
    base = as_base_model(model)
    table = as_table(matrix).set_axis([*PAIR, "weight"], axis=1)
    interactions = table if base.item_ids is not None else matrix
    rec = wrap(base, split.items, interactions=interactions, ranking=SCORE_ONLY)
    users, items = np.arange(len(split.user_ids)), np.arange(len(split.item_ids))
    row = ranking_figures(rec.score_matrix(users, items), split)
    if isinstance(rec.model, Factors):
        products = rec.user_vectors(users).vectors @ rec.item_vectors(items).vectors.T
        row["New items, by exported vectors"] = ranking_figures(products, split)["New items"]
    return row


def ranking_figures(scores: Floats, split: Split) -> dict[str, Any]:
    def ndcgs(truth: str, allowed: Mask | bool = True) -> pd.Series:
        left_out = split.seen + split.passed if truth == "mixed" else split.seen
        lists = top_lists(np.where(allowed, scores, -np.inf), N, left_out)
        return ranking_metrics(lists, split.truth[truth])["ndcg"]

    return {
        "All items, base model alone": ndcgs("mixed", ~split.is_new).mean(),
        "All items, wrapped": ndcgs("mixed").mean(),
        "New items": ndcgs("new", split.is_new).mean(),
    }


def main() -> None:
    models = CLICK_MODELS | RATING_MODELS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", default=GENERATED)
    parser.add_argument("--only", nargs="+", choices=models, default=list(models))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()

    split, tables = load(arguments.folder, arguments.seed), Tables()
    for name in arguments.only:
        if name in RATING_MODELS and "weight" not in split.train_events:
            continue
        matrix = split.train if name in RATING_MODELS else split.seen[:, : split.n_known]
        # irspack draws progress bars, and implicit wants BLAS on one thread.
        with redirect_stdout(io.StringIO()), threadpool_limits(1, "blas"):
            model = models[name](matrix)
        for column, figure in measure(model, matrix, split).items():
            tables.add("NDCG@20", column, {name: figure})
    print(tables)


if __name__ == "__main__":
    main()
