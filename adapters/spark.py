"""Spark's ALSModel: a live one, or its saved folder, which is read without Java."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from indirect_rec.adapting import mark_trained, unfitted, unsupported, verified
from indirect_rec.arrays import Floats, Rows
from indirect_rec.base_model import Factors, FoldIn
from indirect_rec.errors import ModelError
from indirect_rec.extras import import_extra


def adapt(
    model: Any,
    *,
    users: Iterable[int] | None = None,
    implicit_prefs: bool | None = None,
    reg_param: float | None = None,
    alpha: float = 1.0,
    nonnegative: bool = False,
) -> Factors:
    """Read a Spark ALS model, which doesn't keep its training settings.

    Given those settings, new users are solved as Spark solves its own.

    Args:
        model: An `ALSModel`, or the path of a saved one.
        users: The only users to read; by default, all.
        implicit_prefs: Its `implicitPrefs`. Without it, a mean score above 1 is taken for ratings.
        reg_param: Its `regParam`.
        alpha: Its `alpha`.
        nonnegative: Its `nonnegative`.

    Returns:
        The model as factors, to pass to `wrap`.

    Raises:
        ModelError: It is no ALS model.
    """
    wanted = None if users is None else [int(user) for user in users]
    is_saved = isinstance(model, str | Path)
    user_table, item_table = _read_saved(Path(model), wanted) if is_saved else _read(model, wanted)
    user_ids, user_vectors = _ids_and_vectors(user_table, "user")
    item_ids, item_vectors = _ids_and_vectors(item_table, "item")
    if implicit_prefs is None:  # An implicit model's targets are 0 and 1.
        implicit_prefs = bool(user_vectors.mean(axis=0) @ item_vectors.mean(axis=0) <= 1)
    base = Factors(
        user_vectors,
        item_vectors,
        user_ids=user_ids,
        item_ids=item_ids,
        feedback="implicit" if implicit_prefs else "ratings",
    )
    if reg_param is not None:
        base.fold_in = _fold_in(implicit_prefs, reg_param, alpha, nonnegative)
    mark_trained(base)
    return base if is_saved else verified(base, partial(_predict, model, user_ids, item_ids))


def _fold_in(implicit_prefs: bool, reg_param: float, alpha: float, nonnegative: bool) -> FoldIn:
    return FoldIn(
        "als" if implicit_prefs else "ratings",
        regularization=float(reg_param),
        alpha=float(alpha),
        offset=1.0,
        ridge_floor=0.0,
        ridge_per_event=1.0,
        counts_only_likes=bool(implicit_prefs),
        nonnegative=bool(nonnegative),
    )


def _read(model: Any, users: list[int] | None) -> tuple[Any, Any]:
    if hasattr(model, "getImplicitPrefs"):
        raise unfitted(model)
    if not hasattr(model, "itemFactors"):
        raise unsupported(model, "Spark's adapter reads pyspark.ml's ALSModel")
    frame = model.userFactors
    if users is not None:
        frame = frame.where(frame["id"].isin(users))
    return frame.toArrow(), model.itemFactors.toArrow()


def _read_saved(folder: Path, users: list[int] | None) -> tuple[Any, Any]:
    parquet = import_extra("pyarrow.parquet", "spark")
    filters = None if users is None else [("id", "in", users)]
    read = partial(parquet.read_table, columns=["id", "features"])
    try:
        return read(folder / "userFactors", filters=filters), read(folder / "itemFactors")
    except (OSError, ValueError) as error:
        raise ModelError(
            f"Can't read the Spark ALS model in {str(folder)!r} ({error}). Save it again."
        ) from None


def _ids_and_vectors(table: Any, side: str) -> tuple[list[int], Floats]:
    if not len(table):
        raise ModelError(f"The ALS model has none of the {side}s asked for. Check their ids.")
    table = table.sort_by("id")
    values = table["features"].combine_chunks().flatten().to_numpy()
    return table["id"].to_pylist(), values.reshape(len(table), -1)


def _predict(
    model: Any, user_ids: list[int], item_ids: list[int], users: Rows, items: Rows
) -> Floats:
    pairs = [(user_ids[user], item_ids[item]) for user in users for item in items]
    columns = [model.getUserCol(), model.getItemCol()]
    frame = model.itemFactors.sparkSession.createDataFrame(pairs, columns)
    rows = model.transform(frame).select(*columns, model.getPredictionCol()).collect()
    scores = {(user, item): score for user, item, score in rows}
    return np.array([scores[pair] for pair in pairs])
