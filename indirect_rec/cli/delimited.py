"""Delimited text as a table. The header says what the separator is; nothing else is guessed."""

from __future__ import annotations

import csv
import re
import sys
import warnings
from array import array
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import IO

import numpy as np
import pandas as pd

from indirect_rec.cli.errors import FileError
from indirect_rec.data.names import name_key
from indirect_rec.errors import IndirectRecWarning, examples
from indirect_rec.limits import MAX_CHARACTERS

SEPARATORS = (",", "\t", ";", "|", "::")
MAX_ROWS_ABOVE_HEADER = 50

_TYPE_SUFFIX = re.compile(r":(token|float)(_seq)?$")  # as in RecBole's files
_QUOTED = re.compile(r' *"((?:[^"]|"")*)" *')

Row = tuple[int, list[str]]  # with the number of its first line


def read_delimited(
    text: IO[str], id_keys: Collection[str], separator: str | None, escape: str | None
) -> pd.DataFrame:
    """The cells below the header, as text or None, indexed by line number.

    The header is the first full row with one of `id_keys`, so a title may stand above it.
    """
    top = list(islice(text, MAX_ROWS_ABOVE_HEADER))
    if not any(map(str.strip, top)):
        return pd.DataFrame()
    # The shell passes a tab as two characters.
    separators = [separator.replace("\\t", "\t")] if separator else SEPARATORS
    start, separator = _find_header(top, id_keys, separators)
    # Files that were joined end to end each bring their byte-order mark.
    lines = (line.removeprefix("\ufeff") for line in chain(top[start:], text))
    rows = _rows(lines, start + 1, separator, escape)
    header = [cell.strip() for cell in next(rows)[1]]
    names = [_column_name(cell) for cell in header]
    if not any(name_key(name) in id_keys for name in names):
        return _without_ids(names, separator)
    return _as_table(rows, header, names)


def _column_name(cell: str) -> str:
    return _TYPE_SUFFIX.sub("", cell.strip(' "\n').removeprefix("# "))


def _find_header(
    top: list[str], id_keys: Collection[str], separators: Iterable[str]
) -> tuple[int, str]:
    """The header's place and its separator; failing that, the first row at its widest."""
    split = {separator: _names_by_place(top, separator) for separator in separators}
    found = [
        (place, sum(map(bool, cells)), separator)
        for separator, rows in split.items()
        for place, cells in rows.items()
        if any(name_key(cell) in id_keys for cell in cells)
    ]
    if not found:
        first = next(place for place, line in enumerate(top) if line.strip())
        return first, max(split, key=lambda separator: len(split[separator].get(first, ())))
    separator = min(found, key=lambda each: (each[1] == 1, each[0], -each[1]))[2]
    widths = {place: width for place, width, mark in found if mark == separator}
    # A line such as "User,ann" among an export's details is much narrower than the header.
    return min(place for place in widths if 2 * widths[place] > max(widths.values())), separator


def _names_by_place(top: list[str], separator: str) -> dict[int, list[str]]:
    """Each of the first rows as if it were the header. `_rows` reports any that is broken."""
    if len(separator) > 1:
        return {p: [*map(_column_name, line.split(separator))] for p, line in enumerate(top)}
    reader, place, rows = csv.reader(top, delimiter=separator, skipinitialspace=True), 0, {}
    with suppress(csv.Error):
        for cells in reader:
            rows[place], place = [*map(_column_name, cells)], reader.line_num
    return rows


def _without_ids(names: list[str], separator: str) -> pd.DataFrame:
    """Name the cause if it is the file's shape; if not, the caller says which names it takes."""
    if len(names) == 1 and re.search(r"[\s:^~]", names[0]):
        raise FileError(
            f"its first row, {names[0]!r:.60}, is not split into columns by {separator!r}. Name "
            "the separator with --separator, and make sure that the file has a header."
        )
    if any(re.fullmatch(r"-?[\d.]+", name) for name in names):
        raise FileError(
            f"it has no header: its first row is {examples(names, 4)}. Add a row of column "
            f"names, such as {separator.join(['user_id', 'item_id'])!r}, or an id's and a title's."
        )
    return pd.DataFrame([names], columns=names)


def _rows(lines: Iterable[str], number: int, separator: str, escape: str | None) -> Iterator[Row]:
    if separator == "\t" and not escape:
        # Databases write tabs without quoting, so a quote that opens a title may never close.
        lines = list(lines)
        is_unquoted = len({line.count("\t") for line in lines if line.strip()}) == 1
        is_unquoted &= "\t" in lines[0]
    else:
        is_unquoted = len(separator) > 1
    if is_unquoted:
        for row, line in enumerate(lines, number):
            cells = line.rstrip("\n").split(separator)
            yield row, [_unquoted(cell) for cell in cells] if '"' in line else cells
        return
    # DuckDB and pandas both let an unclosed quote swallow the rows after it without a word.
    csv.field_size_limit(MAX_CHARACTERS + 1)
    reader = csv.reader(
        lines, delimiter=separator, escapechar=escape, skipinitialspace=True, strict=True
    )
    row = number
    try:
        for cells in reader:
            yield row, cells
            row = number + reader.line_num
    except csv.Error as error:
        if "field limit" in str(error):
            raise FileError(
                f"a cell in row {row} passes the limit of {MAX_CHARACTERS:,} characters. Shorten "
                "it, or close its quote."
            ) from None
        raise FileError(
            f"a quote in row {row} isn't closed where its cell ends. Put quotes around the cell "
            "and double those inside it; if they follow a backslash, add --escape '\\'."
        ) from None


def _unquoted(cell: str) -> str:
    return found[1].replace('""', '"') if (found := _QUOTED.fullmatch(cell)) else cell


def _as_table(rows: Iterable[Row], header: list[str], names: list[str]) -> pd.DataFrame:
    named = [place for place, name in enumerate(names) if name]
    # Only an exported index is nameless by right, and it stands first.
    width, nameless = len(names), [place for place in range(1, len(names)) if not names[place]]
    numbers, texts, short_rows = array("q"), list[str](), list[int]()
    for number, cells in rows:
        if len(cells) != width or nameless:
            cells = _fitted(number, cells, width, nameless, named[-1], short_rows)
        if cells != header:  # Files that were joined end to end repeat theirs.
            numbers.append(number)
            texts += map(sys.intern, map(str.strip, cells))  # A repeated id costs one pointer.
    if short_rows == [*numbers[-1:]] and len(numbers) > 1 and not any(texts[1 - width :]):
        raise FileError(
            f"row {numbers[-1]} is only {texts[-width]!r:.60}. Delete it if it is a note, or check "
            "that the file is whole."
        )
    if short_rows:
        warnings.warn(
            f"{len(short_rows):,} rows have fewer cells than the header, first row "
            f"{short_rows[0]}. Their last columns count as empty; check that the file is whole, "
            "and that cells with line breaks have quotes.",
            IndirectRecWarning,
            stacklevel=2,
        )
    table = np.array(texts, object).reshape(-1, width)[:, named]
    table[table == ""] = None
    return pd.DataFrame(table, np.asarray(numbers), [names[p] for p in named], object, copy=False)


def _fitted(
    number: int, cells: list[str], width: int, nameless: list[int], last: int, short: list[int]
) -> list[str]:
    """Give a row the header's width, unless that would lose a cell or make an item of a note."""
    padded = cells + [""] * (width - len(cells))
    unnamed = [*(padded[place] for place in nameless), *padded[width:]]
    if strays := [cell for cell in unnamed if cell.strip()]:
        raise FileError(
            f"row {number} has {examples(strays)} in a column with no name. Put quotes around "
            "cells that hold the separator, or name the column."
        )
    if len(cells) <= last and any(map(str.strip, cells)):
        if len(cells) == 1 and not re.fullmatch(r"\w[\w.-]*", cells[0].strip()):
            raise FileError(
                f"row {number} is {cells[0]!r:.60}, where the header has {width} columns. Delete "
                "it if it is a note, or put quotes around the cell that it continues."
            )
        short.append(number)
    return padded[:width]
