"""A file of delimited text, JSON or Parquet as a table."""

from __future__ import annotations

import bz2
import glob
import gzip
import io
import json
import lzma
import zipfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import duckdb
import pandas as pd

from indirect_rec.cli.delimited import read_delimited
from indirect_rec.cli.errors import FileError
from indirect_rec.errors import examples

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
_OTHER_FORMATS = {
    **dict.fromkeys([".xls", ".xlsx", ".xlsm", ".ods"], "a workbook. Save the sheet as CSV."),
    **dict.fromkeys([".7z", ".rar", ".tar", ".tgz", ".zst"], "an archive. Unpack it."),
    **dict.fromkeys(
        [".arrow", ".avro", ".db", ".feather", ".npy", ".npz", ".orc", ".pkl", ".sqlite"],
        "in a format that isn't read. Export it as CSV, JSON or Parquet.",
    ),
}
_JSON_FORMS = "Write one array of objects, or one whole object on each line."
_DAMAGE = (duckdb.Error, EOFError, gzip.BadGzipFile, lzma.LZMAError, zipfile.BadZipFile, zlib.error)


def read_file(
    path: Path,
    id_keys: Collection[str],
    *,
    encoding: str = "utf-8",
    separator: str | None = None,
    escape: str | None = None,
) -> pd.DataFrame:
    """Read a file without its empty rows, indexed by row number. Text is not yet interpreted."""
    try:
        if path.is_dir() or _is_parquet(path):
            table = _read_parquet(path)
        else:
            with _opened(path) as (file, suffix):
                if suffix in _OTHER_FORMATS:
                    raise FileError(f"it is {_OTHER_FORMATS[suffix]}")
                text = io.TextIOWrapper(file, "utf-8-sig" if encoding == "utf-8" else encoding)
                if suffix in (".jsonl", ".ndjson", ".json"):
                    table = _read_json(text)
                else:
                    table = read_delimited(text, id_keys, separator, escape)
    except UnicodeError:
        raise FileError(
            f"it is not {encoding} text. Name its encoding, such as --encoding cp1252 or "
            "--encoding utf-16, or save it as UTF-8."
        ) from None
    except _DAMAGE as error:
        raise FileError(
            f"it can't be read ({str(error).splitlines()[0]:.200}). Check that it is whole, and "
            "is what its name says."
        ) from None
    table = table.dropna(how="all")
    if table.empty:
        raise FileError("it has no rows of data. Export it again.")
    return table


@contextmanager
def _opened(path: Path) -> Iterator[tuple[IO[bytes], str]]:
    """The file's bytes without any compression, and the suffix that says what they are."""
    suffix = path.suffix.lower()
    if suffix != ".zip":
        with _OPENERS.get(suffix, open)(path, "rb") as file:
            yield file, Path(path.stem).suffix.lower() if suffix in _OPENERS else suffix
        return
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and _is_visible(Path(n))]
        if len(names) != 1 or ".parquet" in names[0]:
            raise FileError(f"it is a zip archive of {examples(names) or 'nothing'}. Unpack it.")
        with archive.open(names[0]) as file:
            yield file, Path(names[0]).suffix.lower()


def _is_visible(path: Path) -> bool:
    """Writers keep their drafts, checksums and markers under such names."""
    return not any(part.startswith(("_", ".")) for part in path.parts)


def _is_parquet(path: Path) -> bool:
    if path.suffix.lower() in (".parquet", ".pq"):
        return True
    if not path.is_file():  # A pipe can be read only once.
        return False
    with path.open("rb") as file:  # Hive's files have no suffix, and others end in .gzip.
        return file.read(5) == b"PAR1\x15"


def _read_parquet(path: Path) -> pd.DataFrame:
    path = path.resolve()
    if (path / "_delta_log").is_dir():
        raise FileError("it is a Delta table, whose files hold deleted rows too. Export it first.")
    inside = (file for file in sorted(path.rglob("*")) if _is_visible(file.relative_to(path)))
    files = [f for f in inside if f.is_file() and _is_parquet(f)] if path.is_dir() else [path]
    if not files:
        raise FileError("it is a folder with no Parquet file. Name one file of text or JSON.")
    with duckdb.connect() as database:
        # DuckDB's own partitioning would also take the folders above this one for columns.
        rows = database.sql(
            "from read_parquet($files, union_by_name = true, hive_partitioning = false, "
            "filename = '__file__')",
            params={"files": [glob.escape(str(file)) for file in files]},
        )
        types = dict(zip(rows.columns, map(str, rows.types), strict=True))
        # As floats, long whole decimals would lose their last digits.
        exact = [
            f"#{place}::varchar" if kind.endswith((",0)", "HUGEINT")) else f"#{place}"
            for place, kind in enumerate(types.values(), 1)
        ]
        table = rows.project(", ".join(exact)).df().set_axis(list(types), axis=1)
    for name in [name for name, kind in types.items() if kind == "BLOB"]:
        table[name] = table[name].map(_bytes_as_text, na_action="ignore")
    sources = table.pop("__file__")
    keys = pd.DataFrame.from_dict({f: _partition(Path(f), path) for f in sources.unique()}, "index")
    for name in keys.columns.difference(table.columns):
        table[name] = sources.map(keys[name])
    # pandas stores a filtered table's old row numbers under this name.
    table = table.drop(columns="__index_level_0__", errors="ignore")
    return table.set_axis(table.index + 1)


def _partition(file: Path, folder: Path) -> dict[str, str | None]:
    """The columns that folders such as `day=2026-01-31` hold for the files inside them."""
    pairs = (part.split("=", 1) for part in file.relative_to(folder).parts[:-1] if "=" in part)
    return {
        unquote(name): None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        for name, value in pairs
    }


def _bytes_as_text(cell: bytes) -> str:
    text = cell.decode(errors="replace")
    return text if "\ufffd" not in text and "\0" not in text else cell.hex()


def _read_json(text: IO[str]) -> pd.DataFrame:
    """Read one array of objects, or one object on each line."""
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    first = list(islice(lines, 1))
    if first and first[0][1].lstrip().startswith("["):
        unit, records = "entry", dict(enumerate(_parsed(first[0][1] + text.read(), "it"), 1))
    else:
        unit, records = "line", {n: _parsed(line, f"line {n}") for n, line in chain(first, lines)}
    for number, record in records.items():
        if not isinstance(record, dict):
            raise FileError(f"{unit} {number} is not a JSON object. {_JSON_FORMS}")
    return pd.DataFrame(list(records.values()), index=list(records), dtype=object)


def _parsed(text: str, where: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FileError(f"{where} is not whole JSON ({error}). {_JSON_FORMS}") from None
