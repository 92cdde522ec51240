"""Awkward tables come back cell for cell from each format, as other libraries write it."""

import csv
import json
import tempfile
from pathlib import Path

import duckdb
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indirect_rec.cli.files import read_file
from indirect_rec.cli.inputs import Reader

PIECES = [*"'\",;|\t\n\\#: =é彼", "''", '""', "::", "NA", "null", "007", "1.0", "item_id", "lion"]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda p: "".join(p).strip() or None)
IDS = st.one_of(
    st.integers(-(2**63), 2**64).map(str),
    st.uuids().map(str),
    st.sampled_from(["007", "07", "7", "NA", "a|1", "a,1", "'a", "a'", '"a', "1e5", "#1", "1.10"]),
)
ROWS = st.lists(st.tuples(IDS, TEXTS, TEXTS), min_size=1, max_size=12, unique_by=lambda r: r[0])


def by_duckdb(table, path, options):
    with duckdb.connect() as database:
        database.register("rows", table.astype("string"))
        database.execute(f"copy rows to '{path}' ({options})")


def by_lines(table, path):
    path.write_text("".join(json.dumps(row) + "\n" for row in table.to_dict("records")))


WRITERS = {
    "a.csv": lambda t, p: t.to_csv(p, index=False),
    "indexed.csv": lambda t, p: t.to_csv(p),
    "quoted.csv": lambda t, p: t.to_csv(p, index=False, quoting=csv.QUOTE_ALL),
    "excel.csv": lambda t, p: t.to_csv(
        p, index=False, sep=";", encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "pipes.txt": lambda t, p: t.to_csv(p, index=False, sep="|"),
    "a.tsv": lambda t, p: t.to_csv(p, index=False, sep="\t"),
    "duckdb.csv": lambda t, p: by_duckdb(t, p, "format csv"),
    **{
        f"a.csv.{suffix}": lambda t, p: t.to_csv(p, index=False)
        for suffix in ("gz", "bz2", "xz", "zip")
    },
    "a.json": lambda t, p: t.to_json(p, orient="records", indent=2, force_ascii=False),
    "a.jsonl": by_lines,
    "a.parquet": lambda t, p: by_duckdb(t, p, "format parquet"),
    "a.parquet.gzip": lambda t, p: by_duckdb(t, p, "format parquet, compression gzip"),
    "folder": lambda t, p: by_duckdb(t, p, "format parquet, partition_by (note)"),
}


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=25)
@given(rows=ROWS)
def test_every_row_and_cell_arrives(name, rows):
    table = pd.DataFrame(rows, columns=["item_id", "title", "note"], dtype=object)
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](table, path := Path(folder, name))
        read, ids = read_file(path, {"itemid"}), Reader().ids(path, "item_id")
    cells = read[table.columns].astype(object).where(read.notna(), None).to_numpy().tolist()
    assert sorted(map(tuple, cells), key=str) == sorted(rows, key=str)
    assert sorted(ids) == sorted(table["item_id"])
