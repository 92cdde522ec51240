import csv
import json

import duckdb
import pandas as pd
import pytest

from indirect_rec.cli.errors import FileError
from indirect_rec.cli.output import write_batches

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
