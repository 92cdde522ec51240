"""The base model for `wrap` and `retrain`: a saved one, or a newly trained ALS."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any

import click
import pandas as pd
import scipy.sparse as sp

from indirect_rec.cli import options
from indirect_rec.cli.ids import integers_where_possible, typed_alike
from indirect_rec.cli.inputs import Reader
from indirect_rec.errors import EventError
from indirect_rec.evaluation.reading import event_table
from indirect_rec.evaluation.training import as_likes, train_als

log = logging.getLogger(__name__)


def model_options(command: options.Command) -> options.Command:
    """The options that say where the base model comes from."""
    for flag, text in {
        "--item-ids": "A table of the model's items, in row order.",
        "--user-ids": "A table of the model's users, in row order.",
        "--model": "implicit's .npz, or a Spark ALSModel's folder.",
        "--interactions": "The training events.",
    }.items():
        click.option(flag, type=options.INPUT, help=text)(command)
    return command


def likes_in(events: pd.DataFrame, min_weight: float | None) -> pd.DataFrame:
    """One row for each pair, in the units that the default ALS is trained on."""
    events = event_table(events)
    likes = as_likes(events, min_weight)
    if (n_dislikes := (likes["weight"] < 0).sum()) == len(likes):
        raise EventError("No interaction is a like. Check the weights, and --min-weight.")
    if n_dislikes and min_weight is None:
        least = events["least_like"].iloc[0] if "least_like" in events else 0
        rule = f"a rating below {least:.3g}" if least > 0 else "a weight of 0 or less"
        log.info("%s pairs are dislikes, for %s; --min-weight moves that", f"{n_dislikes:,}", rule)
    return likes


def trained_on(likes: pd.DataFrame, seed: int) -> dict[str, Any]:
    """Train ALS, and return the arguments of `wrap` and `rewrap` for it."""
    (users, user_ids), (items, item_ids) = _numbered(likes["user_id"]), _numbered(likes["item_id"])
    model = train_als(sp.csr_matrix((likes["weight"], (users, items))), seed=seed)
    return {"model": model, "interactions": likes, "user_ids": user_ids, "item_ids": item_ids}


def _numbered(ids: pd.Series) -> tuple[Any, Any]:
    """In sorted order, so that the order of the rows doesn't shape the model."""
    try:
        return pd.factorize(ids, sort=True)
    except TypeError:  # A live recommender's ids may be of several types, which have no order.
        return pd.factorize(ids)


def join_ids(
    role: str, tables: list[pd.DataFrame | None], id_list: Path | None, reader: Reader
) -> pd.Series | None:
    """Give the tables' ids a saved model's type, and return the model's id list if it has one."""
    given = [table for table in tables if table is not None]
    if id_list is None:  # Row numbers and Spark's ids are integers.
        model_ids, columns = None, [integers_where_possible(table[role]) for table in given]
    else:
        model_ids, *columns = typed_alike(reader.ids(id_list, role), *(t[role] for t in given))
    for table, ids in zip(given, columns, strict=True):
        table[role] = ids
    return model_ids
