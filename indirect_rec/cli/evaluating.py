"""`indirect-rec evaluate`."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

from indirect_rec import evaluation
from indirect_rec.cli import options
from indirect_rec.cli.ids import typed_alike
from indirect_rec.cli.inputs import Reader
from indirect_rec.cli.output import replacing
from indirect_rec.evaluation.protocol import DEFAULT_STRATEGIES

FAILED_GATE = 3


@click.command()
@click.argument("interactions", type=options.INPUT)
@click.argument("items", type=options.INPUT)
@click.option("--report", type=options.OUTPUT, help="Also write this HTML page.")
@click.option("--gate", is_flag=True, help=f"Exit with {FAILED_GATE} if the verdict is FAIL.")
@click.option(
    "--strategy",
    "strategies",
    multiple=True,
    default=DEFAULT_STRATEGIES,
    show_default=True,
    metavar="NAME",
    help="Repeatable. The verdict is on the first.",
)
@options.ranking()
@click.option(
    "--split",
    type=click.Choice(["random", "time"]),
    help="How to hide items. An explicit random also skips the replay.",
)
@click.option("--cutoff", metavar="TIME", help="Split by time here, such as 2026-03-01.")
@click.option("--hidden-share", type=options.SHARE, default=0.2, show_default=True, metavar="SHARE")
@click.option("-n", type=int, default=20, show_default=True, help="The length of a list.")
@click.option("--max-users", type=int, default=5000, show_default=True, help="Test this many.")
@options.min_weight
@options.column
@options.embeddings
@options.seed
@options.reads_files(interactions=True)
def evaluate(
    interactions: Path,
    items: Path,
    report: Path | None,
    gate: bool,
    cutoff: str | None,
    kinds: dict[str, str],
    reader: Reader,
    **settings: Any,
) -> None:
    """Measure how good the lists would be, and how well new items would be recommended.

    Some items are hidden, ALS is trained on the rest, and each strategy has to bring them back.
    A log with timestamps is also replayed, beside trending items and ALS alone.
    """
    events, (records, columns) = reader.interactions(interactions), reader.items(items, kinds)
    events["item_id"], records["item_id"] = typed_alike(events["item_id"], records["item_id"])
    (events["user_id"],) = typed_alike(events["user_id"])
    # The draft is claimed first, so that a path that can't be written fails before the work.
    with replacing(report) if report else nullcontext() as draft:
        result = evaluation.evaluate(events, records, cutoff=cutoff, columns=columns, **settings)
        if draft:
            draft.write_text(result.to_html(), encoding="utf-8")
    click.echo(result)
    if gate and not result.verdict:
        click.get_current_context().exit(FAILED_GATE)
