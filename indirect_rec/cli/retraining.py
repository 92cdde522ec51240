"""The command `retrain`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import click
import pandas as pd

from indirect_rec.cli import options
from indirect_rec.cli.base_models import likes_in, model_options, trained_on
from indirect_rec.cli.ids import typed_like, with_typed_ids
from indirect_rec.cli.inputs import Reader
from indirect_rec.constructors import load
from indirect_rec.errors import OptionError
from indirect_rec.recommender import Recommender
from indirect_rec.server.turns import save_in_turn
from indirect_rec.serving.learned import WHOLE_LOG
from indirect_rec.storage.journal_file import JOURNAL

DAY = 86_400
NICENESS = 10  # On a busy core, requests then get nine parts in ten, and the retrain still ends.


@click.command()
@click.argument("folder", type=options.FOLDER)
@model_options
@click.option("--trained-until", metavar="TIME", help="The model has learned all events up to it.")
@click.option(
    "--days",
    type=click.FloatRange(0, min_open=True),
    metavar="N",
    help="Train ALS on the last N days of events only.",
)
@click.option("--keep-settings", is_flag=True, help="Skip the tuning, and keep the ranker.")
@options.min_weight
@options.seed
@options.reads_files(interactions=True)
def retrain(
    folder: Path,
    interactions: Path | None,
    model: Path | None,
    user_ids: Path | None,
    item_ids: Path | None,
    trained_until: str | None,
    days: float | None,
    keep_settings: bool,
    min_weight: float | None,
    seed: int,
    reader: Reader,
) -> None:
    """Give FOLDER a new base model, and keep its items and events.

    With no options, it trains ALS on all the interactions and events that FOLDER holds. A service
    that is running on FOLDER switches over by itself.
    """
    if not model and (user_ids or item_ids):
        raise click.UsageError("--user-ids and --item-ids describe a --model.")
    if model and (min_weight is not None or days):
        raise click.UsageError("--min-weight and --days are for training ALS, not for --model.")
    if trained_until and not (model or interactions):
        raise click.UsageError("--trained-until describes a --model or --interactions.")
    if (folder / JOURNAL).exists():
        _make_room_for_the_service()
    # The file comes first: an event that reaches the folder after the load counts as not in it.
    events = reader.interactions(interactions, for_training=not model) if interactions else None
    rec = load(folder)
    schema, until = rec.schema, trained_until
    events = None if events is None else with_typed_ids(events, schema)
    base: dict[str, Any]
    if model:
        if events is None and schema.has_interactions:
            raise OptionError(
                "Without its interactions, the new model wouldn't know what users have seen. "
                "Pass them as --interactions."
            )
        base = {"model": model, "interactions": events}
        for role, path in {"user_id": user_ids, "item_id": item_ids}.items():
            known = getattr(schema, f"{role}s")
            base[f"{role}s"] = path and typed_like(reader.ids(path, role), known)
    else:
        if events is None:
            events, until = _held(rec), WHOLE_LOG  # type: ignore[assignment]
        base = trained_on(likes_in(_latest(events, days, rec.clock()), min_weight), seed)
    rec = rec.rewrap(**base, trained_until=until, keep_settings=keep_settings)
    save_in_turn(rec, folder)
    click.echo(rec.summary())


def _make_room_for_the_service() -> None:
    """Even a thread of low priority delays a request that wakes on its core, so leave one free."""
    if hasattr(os, "nice"):
        os.nice(NICENESS)
    if hasattr(os, "sched_setaffinity") and len(cores := sorted(os.sched_getaffinity(0))) > 1:
        os.sched_setaffinity(0, cores[1:])


def _held(rec: Recommender) -> pd.DataFrame:
    if rec.model.feedback == "ratings":
        raise OptionError(
            "The folder holds a rating model, and ALS would change what its scores and events "
            "mean. Pass a new --model, or --interactions to train ALS all the same."
        )
    return rec.get_interactions()


def _latest(events: pd.DataFrame, days: float | None, now: float) -> pd.DataFrame:
    if days is None:
        return events
    if "timestamp" not in events:
        raise OptionError("The interactions have no timestamps. Leave --days out.")
    # One event that is dated years ahead must not push all the others out.
    times = events["timestamp"]
    return events[times >= min(times.max(), now) - days * DAY]
