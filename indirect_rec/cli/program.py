"""The entry point: it runs a command, and turns whatever goes wrong into one line."""

from __future__ import annotations

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import click

from indirect_rec.cli.cells import SETTLED_BY
from indirect_rec.cli.demo import demo
from indirect_rec.cli.evaluating import evaluate
from indirect_rec.cli.retraining import retrain
from indirect_rec.cli.service import serve
from indirect_rec.cli.serving import explain, info, recommend, score, similar
from indirect_rec.cli.writing import add, forget, observe, remove, update, wrap
from indirect_rec.errors import IndirectRecError, IndirectRecWarning

# The library's remedies name Python arguments. These take their place, by the error's code.
REMEDIES = {
    **SETTLED_BY,
    "departed_item": "Bring it back with the add command.",
    "ids_are_rows": "Without --item-ids, a row's id is its number. List the ids in row order.",
    "item_without_row": "Pass --item-ids, or add its record.",
    "needs_interactions": "Pass the training data as wrap --interactions.",
    "no_content": "Add content such as a title or tags, or name a kind: --column title=text.",
    "no_interactions": "Pass --interactions.",
    "seen_unknown": "Pass wrap --interactions, or accept repeats with --include-seen.",
    "stray_cell": "Correct it, or leave the cell empty.",
    "unknown_item": "Check the id. `add` takes new items, and --on-unknown skips others.",
    "unknown_kind": "Use click or shown, or add --kind-column kind to read other words.",
    "unknown_user": "Check the id. `recommend` and `forget` have --on-unknown.",
    "user_without_row": "Pass --user-ids in row order.",
}
READING = [explain, info, recommend, score, similar]
WRITING = [add, forget, observe, remove, retrain, update, wrap]


@click.group(commands=[demo, evaluate, serve, *READING, *WRITING])
@click.version_option(package_name="indirect-rec")
def program() -> None:
    """Score and recommend new items with a trained recommender that has never seen them.

    Start with `indirect-rec demo`, then `indirect-rec evaluate` on your own files.
    """


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    try:
        with _remarks_to_stderr():
            return program.main(arguments, "indirect-rec", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        command = error.ctx.command_path if error.ctx else "indirect-rec"
        _say("error", f"{error.format_message()} See `{command} --help`.")
        return error.exit_code
    except click.Abort:
        _say("error", "Interrupted.")
        return 130
    except Exception as error:
        if os.environ.get("INDIRECT_REC_DEBUG"):
            raise
        _say("error", _described(error))
        return 1


def _described(error: Exception) -> str:
    if isinstance(error, IndirectRecError) and error.code in REMEDIES:
        return f"{error.problem} {REMEDIES[error.code]}"
    if isinstance(error, IndirectRecError | OSError):
        return str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Use a sample of the data, or a larger machine."
    return f"Unexpected {error!r:.300}. INDIRECT_REC_DEBUG=1 shows where."


def _say(kind: str, message: str) -> None:
    click.echo(f"{kind}: {' '.join(message.split())}", err=True)


@contextmanager
def _remarks_to_stderr() -> Iterator[None]:
    """Keep timings and warnings off standard output, which then depends on the input alone."""
    log, handler = logging.getLogger("indirect_rec"), logging.StreamHandler()
    level, said = log.level, set()

    def warn_once(message: Warning | str, *_: object, **__: object) -> None:
        if str(message) not in said:
            said.add(str(message))
            _say("warning", str(message))

    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings(action="always", category=IndirectRecWarning):
            warnings.showwarning = warn_once
            yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
