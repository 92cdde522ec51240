"""A CSV, TSV, JSON Lines or Parquet file as a table. DuckDB works out a text file's dialect."""

from __future__ import annotations

import glob
import gzip
import json
import re
import shutil
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import IO

import duckdb
import pandas as pd

from indirect_rec.errors import IndirectRecError, examples
from indirect_rec.limits import MAX_CHARACTERS

MAX_ROWS_ABOVE_HEADER = 50


class FileError(IndirectRecError):
    """A file can't be read or written as a table."""


def name_key(name: object) -> str:
    """Reduce a column's name to what its spellings have in common.

    >>> {name_key(name) for name in ["user_id", "userId", " User ID"]}
    {'userid'}
    """
    return re.sub(r"[\s_.-]", "", str(name)).casefold()


def read_file(
    path: Path, id_keys: Collection[str], *, encoding: str = "utf-8", separator: str | None = None
) -> pd.DataFrame:
    """Read a file without its empty rows, indexed by row number. Text is not yet interpreted.

    A text file's header is its first row with one of `id_keys`, so a title may stand above it.
    """
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    try:
        if suffix in (".parquet", ".pq") or path.is_dir():
            table = _read_parquet(path)
        elif suffix in (".xls", ".xlsx", ".ods"):
            raise FileError("it is a workbook. Save the sheet as CSV.")
        else:
            with _open_text(path, encoding) as text:
                if suffix in (".jsonl", ".ndjson", ".json"):
                    table = _read_json_lines(text)
                else:
                    table = _below_header(_read_cells(text, separator), id_keys)
    except UnicodeError:
        raise FileError(
            f"it is not {encoding} text. Name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16, or save it as UTF-8."
        ) from None
    except (duckdb.Error, EOFError, gzip.BadGzipFile) as error:
        raise FileError(
            f"it can't be read ({str(error).splitlines()[0]:.200}). Check that it is whole and "
            "that its quotes are paired; --separator names a text file's separator."
        ) from None
    table = table.dropna(how="all")
    if table.empty:
        raise FileError("it has no rows of data. Export it again.")
    return table


def _open_text(path: Path, encoding: str) -> IO[str]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig" if encoding == "utf-8" else encoding)


def _read_parquet(path: Path) -> pd.DataFrame:
    pattern = glob.escape(str(path.resolve())) + ("/**/*.parquet" if path.is_dir() else "")
    with duckdb.connect() as database:
        table = database.read_parquet(pattern).df()
    # pandas stores a filtered table's old row numbers under this name.
    table = table.drop(columns="__index_level_0__", errors="ignore")
    return table.set_axis(table.index + 1)


def _read_json_lines(text: IO[str]) -> pd.DataFrame:
    records = {}
    for number, line in enumerate(text, 1):
        if line.strip():
            try:
                records[number] = dict(**json.loads(line))
            except (TypeError, ValueError):
                raise FileError(
                    f"line {number} is not a JSON object: {line.strip()!r:.60}. "
                    "Write one whole object on each line."
                ) from None
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _read_cells(text: IO[str], separator: str | None) -> pd.DataFrame:
    with tempfile.TemporaryDirectory() as scratch, duckdb.connect() as database:
        copy = Path(scratch, "table.csv")  # DuckDB gets UTF-8 with one kind of line end.
        with copy.open("w", encoding="utf-8") as target:
            shutil.copyfileobj(text, target)
        if not copy.stat().st_size:
            return pd.DataFrame()
        cells = database.read_csv(
            str(copy),
            sep=separator,
            header=False,
            comment="",
            all_varchar=True,
            max_line_size=8 * MAX_CHARACTERS,
            null_padding=True,
            parallel=False,  # It can't both pad rows and allow line breaks in cells otherwise.
            sample_size=-1,  # The first quoted cell may come late.
        )
        table = cells.select(r"nullif(trim(columns(*), E' \t\n'), '')").df()
    return table.set_axis(table.index + 1)


def _below_header(cells: pd.DataFrame, id_keys: Collection[str]) -> pd.DataFrame:
    cells = cells.dropna(how="all")
    if cells.empty:
        return cells
    top = cells.head(MAX_ROWS_ABOVE_HEADER)
    header = top.map(lambda cell: name_key(cell) in id_keys).any(axis=1).idxmax()
    names, table = cells.loc[header], cells.loc[header + 1 :]
    # Only an exported index is nameless by right, and it stands first.
    strays = table.iloc[:, 1:].loc[:, names.isna().iloc[1:]].dropna(how="all")
    if len(strays) and any(name_key(name) in id_keys for name in names):
        raise FileError(
            f"row {strays.index[0]} has {examples(strays.iloc[0].dropna())} in a column with no "
            "name. Put quotes around cells that hold the separator, or name the column."
        )
    return table.loc[:, names.notna()].set_axis(names.dropna().tolist(), axis=1)
