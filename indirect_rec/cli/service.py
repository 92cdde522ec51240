"""The command `serve`."""

from __future__ import annotations

import os
from pathlib import Path

import click

from indirect_rec.cli import options
from indirect_rec.errors import OptionError
from indirect_rec.extras import import_extra

TOKEN_VARIABLE = "INDIRECT_REC_TOKEN"


@click.command()
@click.argument("folder", type=options.FOLDER)
@click.option("--host", default="127.0.0.1", show_default=True, help="Any other needs a token.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=8000,
    show_default=True,
    help="0 picks a free one.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 256),
    default=1,
    show_default=True,
    help="Processes that answer requests.",
)
@click.option(
    "--token-file",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help=f"Holds the token that requests must carry. {TOKEN_VARIABLE} may hold it instead.",
)
@click.option(
    "--checkpoint-seconds",
    type=click.FloatRange(0, min_open=True),
    default=60.0,
    show_default=True,
    help="How often the journal is saved into the folder. Writes are durable either way.",
)
def serve(
    folder: Path,
    host: str,
    port: int,
    workers: int,
    token_file: Path | None,
    checkpoint_seconds: float,
) -> None:
    """Serve the recommender in FOLDER over HTTP, and keep every write that it acknowledges."""
    if not hasattr(os, "fork"):
        raise OptionError("The service needs a POSIX system. On Windows, run it under WSL.")
    for library in ("fastapi", "prometheus_client", "uvicorn"):
        import_extra(library, "server")
    from indirect_rec.server import processes

    processes.serve(
        folder,
        host=host,
        port=port,
        token=token_file.read_text().strip() if token_file else os.environ.get(TOKEN_VARIABLE),
        workers=workers,
        checkpoint_seconds=checkpoint_seconds,
        announce=lambda url: click.echo(f"Serving {folder} at {url} (the routes are at /docs)"),
    )
