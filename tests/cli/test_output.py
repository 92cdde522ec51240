import csv
import json
import stat

import duckdb
import pandas as pd
import pytest

from indirect_rec.cli.errors import FileError
from indirect_rec.cli.output import as_before_writing, write_batches

TABLE = pd.DataFrame({"item_id": ["007", "=1+1", 'a,\r"b" é'], "score": [0.5, -1.0, 2.0]})
BATCHES = [TABLE[:0].astype(object), TABLE[:1], TABLE[:0], TABLE[1:]]


def test_csv_has_one_header_and_no_formula(tmp_path):
    write_batches(BATCHES, tmp_path / "out.csv", None)
    with open(tmp_path / "out.csv", newline="", encoding="utf-8") as file:
        rows = list(csv.reader(file))
    assert rows == [["item_id", "score"], ["007", "0.5"], ["'=1+1", "-1.0"], ['a,\r"b" é', "2.0"]]


def test_json_lines_and_parquet_keep_values_as_they_are(tmp_path):
    write_batches(BATCHES, tmp_path / "out.jsonl", None)
    write_batches(BATCHES, tmp_path / "out.parquet", None)
    lines = (tmp_path / "out.jsonl").read_bytes().splitlines()
    assert [json.loads(line) for line in lines] == TABLE.to_dict("records")
    parquet = duckdb.read_parquet(str(tmp_path / "out.parquet")).df()
    assert parquet.to_dict("list") == TABLE.to_dict("list")


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_a_failure_half_way_leaves_the_old_file_and_nothing_else(tmp_path, name):
    def batches():
        yield TABLE
        raise FileError("second batch")

    (tmp_path / name).write_text("yesterday")
    with pytest.raises(FileError, match="second batch"):
        write_batches(batches(), tmp_path / name, None)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "yesterday"}


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.parquet"])
@pytest.mark.parametrize("mode", [0o600, 0o640])
def test_a_replaced_file_keeps_its_mode(tmp_path, name, mode):
    (path := tmp_path / name).write_text("yesterday")
    path.chmod(mode)
    write_batches(BATCHES, path, None)
    assert b"007" in path.read_bytes() and stat.S_IMODE(path.stat().st_mode) == mode


def test_ids_in_csv_output_read_back_as_they_were(tmp_path):
    ids = ["-4000000000000000001", "-1+1", "@a", "'=b", "'c", "d"]
    write_batches([pd.DataFrame({"item_id": ids})], tmp_path / "out.csv", None)
    written = (tmp_path / "out.csv").read_text().split()[1:]
    assert written[:3] == [ids[0], "'-1+1", "'@a"] and as_before_writing(written) == ids
