"""The commands that write a saved folder: `wrap`, `add`, `update` and `forget`."""

from __future__ import annotations

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import pandas as pd
import scipy.sparse as sp
from filelock import FileLock, Timeout

from indirect_rec import constructors
from indirect_rec.arguments import OnUnknown, Ranking
from indirect_rec.cli import options
from indirect_rec.cli.ids import integers_where_possible, typed_alike, typed_like
from indirect_rec.cli.inputs import Reader
from indirect_rec.content.kinds import NEVER_CONTENT
from indirect_rec.data.times import TIME_COLUMNS
from indirect_rec.errors import EventError, IndirectRecWarning, StorageError, examples
from indirect_rec.evaluation.reading import event_table
from indirect_rec.evaluation.training import as_likes, train_als
from indirect_rec.recommender import Recommender
from indirect_rec.storage.manifest import MANIFEST

LOCK = "command.lock"

log = logging.getLogger(__name__)
_on_unknown = click.option("--on-unknown", type=click.Choice(["error", "skip"]), default="error")


@click.command()
@click.argument("items", type=options.INPUT)
@click.argument("folder", type=options.FOLDER)
@click.option("--interactions", type=options.INPUT, help="The training events.")
@click.option("--model", type=options.INPUT, help="implicit's .npz, or a Spark ALSModel's folder.")
@click.option("--user-ids", type=options.INPUT, help="A table of the model's users, in row order.")
@click.option("--item-ids", type=options.INPUT, help="A table of the model's items, in row order.")
@click.option("--strategy", default="auto", show_default=True, metavar="NAME")
@options.ranking()
@click.option("--replace", is_flag=True, help="Discard the recommender that FOLDER holds.")
@options.min_weight
@options.column
@options.embeddings
@options.seed
@options.reads_files(interactions=True)
def wrap(
    items: Path,
    folder: Path,
    interactions: Path | None,
    model: Path | None,
    user_ids: Path | None,
    item_ids: Path | None,
    strategy: str,
    embeddings: str | None,
    ranking: Ranking,
    replace: bool,
    min_weight: float | None,
    kinds: dict[str, str],
    seed: int,
    reader: Reader,
) -> None:
    """Wrap a saved model, or a newly trained ALS, and save it to FOLDER."""
    if model is None and (interactions is None or user_ids or item_ids):
        raise click.UsageError("Give --model, or --interactions without id lists to train ALS.")
    if model and min_weight is not None:
        raise click.UsageError("--min-weight is for training ALS, so it can't go with --model.")
    if (folder / MANIFEST).exists() and not replace:
        raise StorageError(
            f"{folder} already holds a recommender. Choose another folder, or add --replace to "
            "discard it with the items and events that were added to it."
        )
    with _sole_writer(folder):
        records, columns = reader.items(items, kinds)
        events = reader.interactions(interactions, for_training=not model) if interactions else None
        base: dict[str, Any]
        if model:
            users = _join_ids("user_id", [events], user_ids, reader)
            rows = _join_ids("item_id", [events, records], item_ids, reader)
            base = {"model": model, "interactions": events, "user_ids": users, "item_ids": rows}
        else:
            base = _trained(events, records, min_weight, seed)
        rec = constructors.wrap(
            items=records,
            columns=columns,
            strategy=strategy,
            embeddings=embeddings,
            ranking=ranking,
            seed=seed,
            **base,
        )
        rec.save(folder, overwrite=replace)
    click.echo(rec.summary())


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("items", type=options.INPUT)
@options.reads_files(interactions=False)
def add(folder: Path, items: Path, reader: Reader) -> None:
    """Add items to the recommender in FOLDER, or replace their records."""
    with _sole_writer(folder):
        rec = constructors.load(folder)
        records = read_item_file(rec, items, reader)
        rec.add_items(records)
        rec.save(folder)
    click.echo(f"Added or replaced {len(records):,} items. Now {rec.summary().headline}.")


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("items", type=options.INPUT)
@_on_unknown
@options.reads_files(interactions=False)
def update(folder: Path, items: Path, on_unknown: OnUnknown, reader: Reader) -> None:
    """Change some fields of the items in FOLDER. An empty cell changes nothing."""
    with _sole_writer(folder):
        rec = constructors.load(folder)
        records = read_item_file(rec, items, reader)
        rec.update_items(records, id_column="item_id", on_unknown=on_unknown)
        rec.save(folder)
    n_stored = sum(rec.has_item(id_, departed=True) for id_ in records["item_id"])
    click.echo(f"Updated {n_stored:,} items.")


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("users", nargs=-1, required=True)
@_on_unknown
def forget(folder: Path, users: tuple[str, ...], on_unknown: OnUnknown) -> None:
    """Erase users from FOLDER: their ids, vectors, profiles and events."""
    with _sole_writer(folder):
        rec = constructors.load(folder)
        rec.forget_users(typed_like(users, rec.schema.user_ids), on_unknown=on_unknown)
        rec.save(folder)
    click.echo(f"Now {rec.summary().headline}.")


def read_item_file(rec: Recommender, path: Path, reader: Reader) -> pd.DataFrame:
    """Read items with the column names, the kinds and the id type of a recommender's catalogue."""
    kinds = rec.schema.columns
    records = reader.items(path, kinds, is_later=True)[0]
    if unused := [name for name in records if name not in (*kinds, *NEVER_CONTENT, *TIME_COLUMNS)]:
        message = f"{examples(unused)} won't affect scores. The columns are {examples(kinds, 10)}."
        warnings.warn(message, IndirectRecWarning, stacklevel=2)
    return records.assign(item_id=typed_like(records["item_id"], rec.schema.item_ids))


@contextmanager
def _sole_writer(folder: Path) -> Iterator[None]:
    """Hold a saved folder from load to save, so that a second command stops before it starts."""
    if not (folder / MANIFEST).exists():  # Nothing is there to lose, and `save` has its own lock.
        yield
        return
    try:
        lock = FileLock(folder / LOCK).acquire(blocking=False)
    except Timeout:
        raise StorageError(
            f"Another command is changing {folder}. Run this one again when it has finished."
        ) from None
    with lock:
        yield


def _trained(
    events: pd.DataFrame, records: pd.DataFrame, min_weight: float | None, seed: int
) -> dict[str, Any]:
    """Train ALS, and return `wrap`'s arguments for it."""
    events = event_table(events)
    likes = as_likes(events, min_weight)
    if (n_dislikes := (likes["weight"] < 0).sum()) == len(likes):
        raise EventError("No interaction is a like. Check the weights, and --min-weight.")
    if n_dislikes and min_weight is None:
        least = events["least_like"].iloc[0] if "least_like" in events else 0
        rule = f"a rating below {least:.3g}" if least > 0 else "a weight of 0 or less"
        log.info("%s pairs are dislikes, for %s; --min-weight moves that", f"{n_dislikes:,}", rule)
    likes["item_id"], records["item_id"] = typed_alike(likes["item_id"], records["item_id"])
    (likes["user_id"],) = typed_alike(likes["user_id"])
    users, user_ids = pd.factorize(likes["user_id"], sort=True)
    items, item_ids = pd.factorize(likes["item_id"], sort=True)
    model = train_als(sp.csr_matrix((likes["weight"], (users, items))), seed=seed)
    return {"model": model, "interactions": likes, "user_ids": user_ids, "item_ids": item_ids}


def _join_ids(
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
