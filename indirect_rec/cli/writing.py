"""The commands that write a saved folder: `wrap`, and those that change its items and users."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import pandas as pd
from filelock import FileLock, Timeout

from indirect_rec import constructors
from indirect_rec.arguments import OnUnknown, Ranking
from indirect_rec.cli import options
from indirect_rec.cli.base_models import join_ids, likes_in, model_options, trained_on
from indirect_rec.cli.ids import typed_alike, typed_like, with_typed_ids
from indirect_rec.cli.inputs import Reader
from indirect_rec.content.kinds import NEVER_CONTENT
from indirect_rec.data.times import TIME_COLUMNS
from indirect_rec.errors import IndirectRecWarning, StorageError, examples
from indirect_rec.recommender import Recommender
from indirect_rec.server.turns import save_in_turn
from indirect_rec.storage.manifest import MANIFEST

LOCK = "command.lock"

_on_unknown = click.option("--on-unknown", type=click.Choice(["error", "skip"]), default="error")


@click.command()
@click.argument("items", type=options.INPUT)
@click.argument("folder", type=options.FOLDER)
@model_options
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
            users = join_ids("user_id", [events], user_ids, reader)
            rows = join_ids("item_id", [events, records], item_ids, reader)
            base = {"model": model, "interactions": events, "user_ids": users, "item_ids": rows}
        else:
            likes = likes_in(events, min_weight)
            likes["item_id"], records["item_id"] = typed_alike(likes["item_id"], records["item_id"])
            (likes["user_id"],) = typed_alike(likes["user_id"])
            base = trained_on(likes, seed)
        rec = constructors.wrap(
            items=records,
            columns=columns,
            strategy=strategy,
            embeddings=embeddings,
            ranking=ranking,
            seed=seed,
            **base,
        )
        if replace:
            save_in_turn(rec, folder, overwrite=True)
        else:
            rec.save(folder)
    click.echo(rec.summary())


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("items", type=options.INPUT)
@options.reads_files(interactions=False)
def add(folder: Path, items: Path, reader: Reader) -> None:
    """Add items to the recommender in FOLDER, or replace their records."""
    with _changing(folder) as rec:
        records = read_item_file(rec, items, reader)
        rec.add_items(records)
    click.echo(f"Added or replaced {len(records):,} items. Now {rec.summary().headline}.")


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("items", type=options.INPUT)
@_on_unknown
@options.reads_files(interactions=False)
def update(folder: Path, items: Path, on_unknown: OnUnknown, reader: Reader) -> None:
    """Change some fields of the items in FOLDER. An empty cell changes nothing."""
    with _changing(folder) as rec:
        records = read_item_file(rec, items, reader)
        rec.update_items(records, id_column="item_id", on_unknown=on_unknown)
    n_stored = sum(rec.has_item(id_, departed=True) for id_ in records["item_id"])
    click.echo(f"Updated {n_stored:,} items.")


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("items", nargs=-1, required=True)
@_on_unknown
def remove(folder: Path, items: tuple[str, ...], on_unknown: OnUnknown) -> None:
    """Stop recommending some of the items in FOLDER."""
    with _changing(folder) as rec:
        rec.remove_items(typed_like(items, rec.schema.item_ids), on_unknown=on_unknown)
    click.echo(f"Now {rec.summary().headline}.")


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("events", type=options.INPUT)
@_on_unknown
@options.reads_files(interactions=True)
def observe(folder: Path, events: Path, on_unknown: OnUnknown, reader: Reader) -> None:
    """Give the recommender in FOLDER a file of events since its training."""
    with _changing(folder) as rec:
        table = reader.events(events, rec.model.feedback == "ratings")
        counts = rec.observe(with_typed_ids(table, rec.schema), on_unknown=on_unknown)
    skipped = f", and skipped {counts.skipped:,} on unknown items" if counts.skipped else ""
    click.echo(f"Took {counts.taken:,} events{skipped}. Now {rec.summary().headline}.")


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("users", nargs=-1, required=True)
@_on_unknown
def forget(folder: Path, users: tuple[str, ...], on_unknown: OnUnknown) -> None:
    """Erase users from FOLDER: their ids, vectors, profiles and events."""
    with _changing(folder) as rec:
        rec.forget_users(typed_like(users, rec.schema.user_ids), on_unknown=on_unknown)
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
def _changing(folder: Path) -> Iterator[Recommender]:
    """Load the folder, and save the changes on top of whatever a service has written meanwhile."""
    with _sole_writer(folder):
        yield (rec := constructors.load(folder))
        save_in_turn(rec, folder)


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
