"""Options that several commands share."""

from __future__ import annotations

import io
import json
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from pathlib import Path
from typing import Any

import click
import pandas as pd

from indirect_rec.cli.inputs import Reader
from indirect_rec.content.embeddings import Embedding
from indirect_rec.content.kinds import KINDS
from indirect_rec.errors import quoted

Command = Callable[..., Any]

INPUT = click.Path(exists=True, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
FOLDER = click.Path(file_okay=False, path_type=Path)
SHARE = click.FloatRange(0, 1)


def _encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError(f"{name!r} is no text encoding; try cp1252 or utf-16.") from None
    return name


def _character(text: str) -> str:
    if len(text) != 1:
        raise ValueError(f"{text!r} is not one character.")
    return text


def _date_format(spelling: str) -> str:
    pd.to_datetime(["?"], format=spelling, errors="coerce")  # A bad directive raises ValueError.
    return spelling


def _column_kind(text: str) -> tuple[str, str]:
    name, _, kind = text.rpartition("=")
    if not name or kind not in KINDS:
        raise ValueError(f"{text!r} is not NAME=KIND, with a kind from {', '.join(KINDS)}.")
    return name, kind


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        raise ValueError(
            f"{quoted(text)} is not JSON. Quote it for the shell, as in "
            """'{"price": {"lt": 20}}'."""
        ) from None


def _cap(text: str) -> tuple[str, int]:
    name, _, most = text.rpartition("=")
    if not name or not most.isdecimal():
        raise ValueError(f"{text!r} is not COLUMN=N, as in brand=2.")
    return name, int(most)


def rules(command: Command) -> Command:
    """The rules of a list, under the names that Python has for them."""
    repeated: dict[str, Any] = {"multiple": True}
    for flag, settings, text in reversed(
        [
            (
                "--where",
                {"type": _json, "metavar": "JSON"},
                "Only the items that pass this filter.",
            ),
            (
                "--max-per",
                repeated | {"type": _cap, "metavar": "COLUMN=N", "callback": _as_dict},
                "At most N items for each value. Repeatable.",
            ),
            ("--diversity", {"type": SHARE, "metavar": "X"}, "From 0 to 1: favour variety."),
            (
                "--boost",
                repeated | {"type": (_json, float), "metavar": "JSON X"},
                "Lift the items that pass a filter by X. Repeatable.",
            ),
            (
                "--max-showings",
                {"type": click.IntRange(1), "metavar": "N"},
                "Rest what a user was shown N times.",
            ),
        ]
    ):
        click.option(flag, help=text, **settings)(command)
    return command


def _as_dict(_context: Any, _option: Any, pairs: Any) -> dict[str, Any]:
    return dict(pairs)


_NAMED: dict[str, Any] = {"metavar": "NAME"}
_READING: dict[str, dict[str, Any]] = {
    "--user-column": {"help": "The column of user ids, if its name is unusual."},
    "--item-column": {"help": "The column of item ids."},
    "--weight-column": {"help": "The interactions' weights or ratings, or none."},
    "--time-column": {"help": "The interactions' times, or none."},
    "--kind-column": {"help": "What happened in each interaction, or none: all are likes."},
    "--encoding": {"type": _encoding, "default": "utf-8", "help": "Of text files; UTF-8 if unset."},
    "--separator": {
        "metavar": "CHAR",
        "help": r"Between cells (\t is a tab); from the header if unset.",
    },
    "--escape": {
        "type": _character,
        "metavar": "CHAR",
        "help": "Before a quote inside quotes, if those aren't doubled.",
    },
    "--decimal": {"type": click.Choice(".,"), "metavar": "CHAR", "help": "The mark in 1,234."},
    "--date-format": {
        "type": _date_format,
        "multiple": True,
        "metavar": "FORMAT",
        "help": "Such as %d/%m/%Y. Repeatable.",
    },
}


def reads_files(*, interactions: bool) -> Callable[[Command], Command]:
    """Give a command the options for reading files, gathered in its `reader` argument."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def with_reader(**arguments: Any) -> Any:
            names = {field.name for field in fields(Reader)} & arguments.keys()
            reader = Reader(**{name: arguments.pop(name) for name in names})
            return command(reader=reader, **arguments)

        for flag, settings in reversed(_READING.items()):
            if interactions or flag not in ("--weight-column", "--time-column", "--kind-column"):
                click.option(flag, **_NAMED | settings)(with_reader)
        return with_reader

    return decorate


column = click.option(
    "--column",
    "kinds",
    type=_column_kind,
    multiple=True,
    metavar="NAME=KIND",
    callback=_as_dict,
    help=f"Read a column as one of: {', '.join(KINDS)}. Repeatable.",
)
embeddings = click.option(
    "--embeddings",
    is_flag=False,
    flag_value=Embedding.model,
    metavar="[MODEL]",
    help="Add a sentence embedding to the texts where it helps. It is downloaded, unless a folder.",
)
min_weight = click.option(
    "--min-weight", type=float, help="The least weight or rating that counts as a like."
)


def ranking(default: str | None = "auto") -> Callable[[Command], Command]:
    unset = "" if default else " As the folder was wrapped, if unset."
    return click.option(
        "--ranking",
        type=click.Choice(["auto", "score"]),
        default=default,
        show_default=True,
        help=f"Order lists with the learned ranker, or by score alone.{unset}",
    )


seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N")
output = click.option(
    "--output", "-o", type=OUTPUT, help="A .csv, .jsonl or .parquet file; else standard output."
)
output_format = click.option("--format", "kind", type=click.Choice(["csv", "jsonl", "parquet"]))
