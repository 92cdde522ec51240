"""The commands that only read a saved folder."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

from indirect_rec.cli import options
from indirect_rec.cli.ids import typed_like
from indirect_rec.cli.inputs import Reader
from indirect_rec.cli.output import FORMATS, as_before_writing, write_batches
from indirect_rec.cli.writing import read_item_file
from indirect_rec.constructors import load
from indirect_rec.data.names import name_key
from indirect_rec.errors import OptionError, examples
from indirect_rec.evaluation.labels import label_of
from indirect_rec.evaluation.replay.durations import moment
from indirect_rec.lists.explanation import DONORS_SHOWN, Explanation
from indirect_rec.numerics.parallel import with_progress
from indirect_rec.recommender import Recommender
from indirect_rec.serving.schema import Schema
from indirect_rec.storage import absolute
from indirect_rec.storage.journal_file import Backlog, JournalFile, visit

ROWS_AT_ONCE = 200_000


def _list_options(command: options.Command) -> options.Command:
    decorators: list[Any] = [
        click.option("-n", type=click.IntRange(1), default=10, show_default=True, metavar="N"),
        click.option(
            "--new-share", type=options.SHARE, metavar="SHARE", help="Reserve it for new items."
        ),
        options.rules,
        options.ranking(None),
        click.option(
            "--candidates", type=options.INPUT, help="A table of the only items to offer."
        ),
        click.option("--exclude", type=options.INPUT, help="A table of items never to offer."),
        click.option("--include-seen", is_flag=True, help="Also offer what the user has seen."),
        click.option(
            "--on-unknown", type=click.Choice(["error", "skip", "fallback"]), default="error"
        ),
        click.option(
            "--show", multiple=True, metavar="COLUMN", help="Add an item column. Repeatable."
        ),
        options.output,
        options.output_format,
        options.reads_files(interactions=False),
    ]
    for decorate in reversed(decorators):
        command = decorate(command)
    return command


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("user")
@click.argument("items", nargs=-1)
@click.option("--records", type=options.INPUT, help="Score this file's items without adding them.")
@options.output
@options.output_format
@options.reads_files(interactions=False)
def score(
    folder: Path,
    user: str,
    items: Sequence[str],
    records: Path | None,
    output: Path | None,
    kind: str | None,
    reader: Reader,
) -> None:
    """Score items for one user, by their ids or from a file of records."""
    if bool(items) == bool(records):
        raise click.UsageError("Give either item ids or --records.")
    rec = load(folder)
    users = typed_like([user], rec.schema.user_ids)
    if records:
        table = read_item_file(rec, records, reader)
        ids, scores = table["item_id"].tolist(), rec.score_matrix(users, table)
    else:
        ids = typed_like(items, rec.schema.item_ids)
        scores = rec.score_matrix(users, ids)
    rows = pd.DataFrame({"user_id": users[0], "item_id": ids, "score": scores[0]})
    write_batches([rows], output, kind)


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("users", nargs=-1)
@click.option("--users", "user_file", type=options.INPUT, help="A table of user ids.")
@_list_options
def recommend(
    folder: Path,
    users: Sequence[str],
    user_file: Path | None,
    n: int,
    show: Sequence[str],
    output: Path | None,
    kind: str | None,
    reader: Reader,
    **settings: Any,
) -> None:
    """Write the best items for some users, or for all of the model's."""
    rec = load(folder)
    schema = rec.schema
    shown, settings = _shown_columns(schema, show), _as_arguments(schema, reader, **settings)

    ids: Any = schema.user_ids[~schema.is_forgotten]
    if users or user_file:
        listed = [*users, *(_listed(reader, user_file, "user_id") if user_file else ())]
        ids = typed_like(dict.fromkeys(listed), schema.user_ids)
    # An unknown user or a bad rule stops it before any output.
    rec.recommend_many(ids if users or user_file else [], 0, **settings)

    def batches() -> Iterator[pd.DataFrame]:
        size = max(1, ROWS_AT_ONCE // n)
        starts = range(0, len(ids), size)
        for start in with_progress(starts, len(starts), "Writing"):
            rows = rec.recommend_many(ids[start : start + size], n, **settings).to_frame()
            yield _for_output(rec, rows, shown)

    write_batches(batches(), output, kind)


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("item")
@click.option("--user", help="Whoever is looking, so that what they have seen is left out.")
@_list_options
def similar(
    folder: Path,
    item: str,
    user: str | None,
    n: int,
    show: Sequence[str],
    output: Path | None,
    kind: str | None,
    reader: Reader,
    **settings: Any,
) -> None:
    """Write the items that are most related to one."""
    rec = load(folder)
    schema = rec.schema
    shown, settings = _shown_columns(schema, show), _as_arguments(schema, reader, **settings)
    viewer = None if user is None else typed_like([user], schema.user_ids)[0]
    listed = rec.similar_items(typed_like([item], schema.item_ids)[0], n, user=viewer, **settings)
    write_batches([_for_output(rec, listed.to_frame(), shown)], output, kind)


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option("--json", "as_json", is_flag=True, help="Print it as JSON.")
def info(folder: Path, as_json: bool) -> None:
    """Show what FOLDER holds: its version, its model's age, its columns and its settings."""
    rec = load(folder)
    summary, waiting = (
        rec.summary(),
        (visit(absolute(folder), JournalFile.backlog) or Backlog()).entries,
    )
    if as_json:
        click.echo(json.dumps({"version": rec.version, "journal": waiting, **summary.to_dict()}))
        return
    wrapped = "" if summary.wrapped_at is None else f", wrapped {moment(summary.wrapped_at)} UTC"
    journal = f", with {waiting:,} later writes in the journal" if waiting else ""
    click.echo(f"version {rec.version}{wrapped}{journal}\n{summary}")


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.argument("user")
@click.argument("item")
@click.option("--json", "as_json", is_flag=True, help="Print every donor, as JSON.")
def explain(folder: Path, user: str, item: str, as_json: bool) -> None:
    """Show the parts of one score, and the donors behind it."""
    rec = load(folder)
    schema = rec.schema
    (user_id,), (item_id,) = (
        typed_like([user], schema.user_ids),
        typed_like([item], schema.item_ids),
    )
    explanation = rec.explain(user_id, item_id)
    if as_json:
        click.echo(json.dumps(explanation.to_dict()))
        return
    click.echo(f"{item}  {label_of(rec, item_id)}")
    click.echo(f"Score for {user}: {explanation.score:.4f}, from {explanation.source}")
    lines = [f"  {value:+9.4f}  {name}" for name, value in explanation.parts.items()]
    if explanation.donors:
        lines += ["Donors that add or take most:", *donor_lines(rec, explanation, DONORS_SHOWN)]
    click.echo("\n".join(lines))


def donor_lines(rec: Recommender, explanation: Explanation, most: int) -> list[str]:
    return [
        f"  {donor.contribution:+9.4f}  {donor.id}  {label_of(rec, donor.id)} "
        f"(similarity {donor.similarity:.2f}{', seen by this user' * donor.in_history})"
        for donor in explanation.donors[:most]
    ]


def _shown_columns(schema: Schema, show: Sequence[str]) -> dict[str, str]:
    """The stored name of each column to show."""
    columns = [*schema.columns, *schema.other_columns]
    by_key = {name_key(name): name for name in columns}
    shown = {name: name if name in columns else by_key.get(name_key(name), name) for name in show}
    if unknown := [name for name in shown.values() if name not in columns]:
        raise OptionError(f"No column {examples(unknown)} to show. Use {examples(columns, 20)}.")
    return shown


def _as_arguments(schema: Schema, reader: Reader, include_seen: bool, **settings: Any) -> Any:
    """The options of a list, as its call takes them."""
    for name in ("candidates", "exclude"):
        if path := settings[name]:
            settings[name] = typed_like(_listed(reader, path, "item_id"), schema.item_ids)
    return settings | {"exclude_seen": not include_seen, "boost": settings["boost"] or None}


def _for_output(rec: Recommender, rows: pd.DataFrame, shown: Mapping[str, str]) -> pd.DataFrame:
    rows = rows.assign(**_item_columns(rec, rows["item_id"], shown))
    # A new item may have a text id in a catalogue of integers, and a column has one type.
    return rows if rec.schema.has_integer_item_ids else rows.astype({"item_id": str})


def _listed(reader: Reader, path: Path, role: str) -> list[str]:
    """The ids in a file, which may be an earlier command's output."""
    ids = reader.ids(path, role).tolist()
    return as_before_writing(ids) if FORMATS.get(path.suffix.lower(), "csv") == "csv" else ids


def _item_columns(rec: Recommender, ids: pd.Series, names: Mapping[str, str]) -> dict[str, Any]:
    if not names:
        return {}
    places, distinct = pd.factorize(ids)
    records = rec.get_items(distinct).values()
    texts = {
        name: pd.array([_as_text(r.get(names[name])) for r in records], "string") for name in names
    }
    taken = {"rank", "score", "source", "reason"}
    return {f"item_{name}" if name in taken else name: texts[name][places] for name in names}


def _as_text(cell: Any) -> str:
    if isinstance(cell, list | np.ndarray):
        return "|".join(map(_as_text, cell))
    return "" if pd.isna(cell) else f"{cell:.15g}" if isinstance(cell, float) else str(cell)
