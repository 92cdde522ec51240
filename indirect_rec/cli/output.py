"""Write tables batch by batch, so that no output has to fit in memory."""

from __future__ import annotations

import json
import os
import re
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import duckdb
import pandas as pd

from indirect_rec.cli.errors import FileError

FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".parquet": "parquet"}
# Apostrophes count too, so that taking one off again gives the very text. A number is no formula.
_FORMULA = re.compile(r"(?!-[0-9]+\Z)'*[=+\-@\t\r]")


def write_batches(batches: Iterable[pd.DataFrame], path: Path | None, kind: str | None) -> None:
    """Write to `path`, or else to standard output. `kind` defaults to the suffix, or to CSV."""
    if path is None:
        if kind == "parquet":
            raise FileError("Parquet needs a file. Add --output FILE.parquet.")
        _write_text(batches, sys.stdout.buffer, kind or "csv")
        return
    kind = kind or FORMATS.get(path.suffix.lower())
    if kind is None:
        raise FileError(
            f"The name {path.name!r} implies no format. End it in .csv, .jsonl or .parquet, "
            "or add --format."
        )
    with replacing(path) as draft:
        if kind == "parquet":
            _write_parquet(batches, draft)
        else:
            with draft.open("wb") as file:
                _write_text(batches, file, kind)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft that takes the place of `path` only once it is complete."""
    if not path.parent.is_dir() or (path.exists() and not path.is_file()):
        raise FileError(f"Can't write {path}. Name a regular file in a folder that exists.")
    path = path.resolve()
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".indirect-rec-") as scratch:
        yield (draft := Path(scratch, "draft"))
        if path.exists():
            _copy_access(path.stat(), draft)
        draft.replace(path)


def _copy_access(old: os.stat_result, draft: Path) -> None:
    """Let no one read the new file who couldn't read the old one."""
    mode, new = stat.S_IMODE(old.st_mode), draft.stat()
    if (new.st_uid, new.st_gid) != (old.st_uid, old.st_gid):
        try:
            os.chown(draft, old.st_uid if os.geteuid() == 0 else -1, old.st_gid)
        except PermissionError:
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)


def as_before_writing(texts: Iterable[str]) -> list[str]:
    """Take off the apostrophe that CSV output puts before a text like a formula."""
    return [text[1:] if text[:1] == "'" and _FORMULA.match(text, 1) else text for text in texts]


def _write_text(batches: Iterable[pd.DataFrame], file: IO[bytes], kind: str) -> None:
    for number, batch in enumerate(batches):
        if kind == "csv":
            # With this line end, a cell that holds either of its characters gets quotes.
            text = _defused(batch).to_csv(index=False, header=not number, lineterminator="\r\n")
        else:
            records = batch.to_dict("records")
            text = "".join(json.dumps(r, ensure_ascii=False, default=str) + "\n" for r in records)
        file.write(text.encode())
    file.flush()


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""

    def defused(cells: pd.Series) -> pd.Series:
        risky = [each for each in cells.unique() if isinstance(each, str) and _FORMULA.match(each)]
        return cells.mask(cells.isin(risky), "'" + cells.astype(str)) if risky else cells

    text = table.select_dtypes(exclude="number")
    return table.assign(**{name: defused(text[name].astype(object)) for name in text})


def _write_parquet(batches: Iterable[pd.DataFrame], path: Path) -> None:
    with duckdb.connect(path.with_name("batches.duckdb")) as database:
        n_rows = 0
        for batch in batches:
            database.register("batch", batch)
            # An empty batch doesn't show its types, so the first one with rows sets them.
            verb = "insert into batches" if n_rows else "create or replace table batches as"
            database.execute(f"{verb} select * from batch")
            n_rows += len(batch)
        database.table("batches").write_parquet(str(path))
