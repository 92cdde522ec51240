import gzip

import duckdb
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from indirect_rec.cli.errors import FileError
from indirect_rec.cli.ids import typed_alike, typed_like
from indirect_rec.cli.inputs import Reader
from indirect_rec.data.numbers import as_numbers
from indirect_rec.errors import IndirectRecWarning

CLEAN = """\
item_id,title,price,published
007,"Café, ""open"" late",1234.5,2026-01-31
NA,Issue #5,2.25,2026-02-01
9,null,,2026-03-02
"""
EXPECTED = {
    "item_id": ["007", "NA", "9"],
    "title": ['Café, "open" late', "Issue #5", "null"],
    "price": [1234.5, 2.25, "missing"],
    "published": list(pd.to_datetime(["2026-01-31", "2026-02-01", "2026-03-02"])),
}
SEMICOLONS = CLEAN.replace(",", ";").replace("Café;", "Café,")


def dated(*dates):
    text = CLEAN
    for old, new in zip(["2026-01-31", "2026-02-01", "2026-03-02"], dates, strict=True):
        text = text.replace(old, new)
    return text


SPELLINGS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "decimal comma": SEMICOLONS.replace("1234.5", "1.234,5").replace("2.25", "2,25"),
    "thousands and currency": CLEAN.replace("1234.5", '"$1,234.50"'),
    "byte-order mark": "\ufeff" + CLEAN,
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "header spelling": CLEAN.replace("item_id,title", "itemId, TITLE "),
    "movielens id": CLEAN.replace("item_id", "movieId"),
    "blank rows": CLEAN.replace("\nNA", "\n\n  \n,,,\nNA") + "\n\n",
    "title": "Stock list\n\n" + CLEAN,
    "padded title": "Stock list,,,\n,,,\n" + CLEAN,
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "exported index": "".join(
        f"{row or ''},{line}\n" for row, line in enumerate(CLEAN.splitlines())
    ),
    "missing as a word": CLEAN.replace("null,,", "null,n/a,"),
    "day first": dated("31/01/2026", "01/02/2026", "02/03/2026"),
    "month first": dated("1/31/2026", "2/1/2026", "3/2/2026"),
    "month names": dated("31 Jan 2026", "1 Feb 2026", "2 Mar 2026"),
    "time zones": dated("2026-01-31T01:00+01:00", "2026-02-01T00:00Z", "2026-03-02"),
}


def written(folder, content, name="file.csv"):
    path = folder / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def as_lists(table):
    return table.astype(object).fillna("missing").to_dict("list")


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_reads_as_the_clean_file(tmp_path, spelling):
    assert as_lists(Reader().items(written(tmp_path, SPELLINGS[spelling]), {})[0]) == EXPECTED


@pytest.mark.parametrize("name", ["a [1].parquet", "a.JSONL", "a.csv.gz"])
def test_other_formats_read_as_the_clean_file(tmp_path, name):
    clean = Reader().items(written(tmp_path, CLEAN), {})[0]
    if name.endswith("parquet"):
        duckdb.from_df(clean).write_parquet(str(tmp_path / name))
        duckdb.from_df(clean[:1]).write_parquet(str(tmp_path / "a 1.parquet"))
    elif name.endswith("JSONL"):
        clean.to_json(tmp_path / name, orient="records", lines=True, date_format="iso")
    else:
        written(tmp_path, gzip.compress(CLEAN.encode()), name)
    assert as_lists(Reader().items(tmp_path / name, {})[0]) == EXPECTED


@pytest.mark.parametrize(
    ("content", "message", "options", "value"),
    [
        ("item_id,a\n1,Café".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, "Café"),
        ("item_id,a\n1,Café".encode("utf-16"), "--encoding", {"encoding": "utf-16"}, "Café"),
        ("item_id;a\n1;1,234", "'1,234' in row 2 .* --decimal", {"decimal": ","}, 1.234),
        ("code,a\n1,x", "among 'code', 'a'. .* --item-column", {"item_column": "code"}, "x"),
        ("sku,movieId,a\n1,2,x", "could each be", {"item_column": "sku"}, "x"),
        (
            "item_id,a\n1,01/02/2026",
            "'01/02/2026' in row 2 .* --date-format '%d/%m/%Y'",
            {"date_format": ["%d/%m/%Y"]},
            pd.Timestamp("2026-02-01"),
        ),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(
    tmp_path, content, message, options, value
):
    path = written(tmp_path, content)
    with pytest.raises(FileError, match=message):
        Reader().items(path, {})
    assert Reader(**options).items(path, {})[0]["a"].tolist() == [value]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "no rows"),
        ("a.csv", "user_id,item_id\n", "no rows"),
        ("a.csv", "user_id,item_id\n1,2\n1,3,4\n", "row 3 has '4' in a column with no name"),
        ("a.csv", "user_id,item_id,rating\n1,2,3\nTotal,,3\n", "row 3 holds totals"),
        ("a.csv", "user_id,item_id,rating\n1,2,3\n1,3,good\n", "row 3 has 'good' .* none"),
        ("a.csv", "user_id,item_id,date\n1,2,2026-01-01\n1,3,soon\n", "row 3 has 'soon'"),
        ("a.csv", "user_id,item_id,item_id\n1,2,3\n", "more than one column named 'item_id'"),
        ("a.jsonl", '{"user_id": 1, "item_id": 2}\n[1]\n', "line 2"),
        ("a.parquet", "user_id,item_id\n1,2\n", "can't be read"),
        ("a.csv.gz", "user_id,item_id\n1,2\n", "can't be read"),
        ("a.xlsx", "PK", "Save the sheet as CSV"),
    ],
)
def test_a_broken_file_is_named_with_its_row(tmp_path, name, content, message):
    with pytest.raises(FileError, match=f"{name}: .*{message}"):
        Reader().interactions(written(tmp_path, content, name))


def test_a_row_of_totals_does_not_become_an_item(tmp_path):
    with pytest.raises(FileError, match="row 5 holds totals"):
        Reader().items(written(tmp_path, CLEAN + "Total,,1236.75,\n"), {})


def test_interactions_are_found_under_their_usual_names(tmp_path):
    path = written(tmp_path, "note;userId;movieId;Rating;Time\nx;1;007;4,5;964982703\n")
    expected = {"user_id": ["1"], "item_id": ["007"], "rating": [4.5], "timestamp": [964982703]}
    assert as_lists(Reader().interactions(path)) == expected
    assert "rating" not in Reader(weight_column="none").interactions(path)


def test_a_stray_word_among_numbers_is_reported_and_a_kind_keeps_the_text(tmp_path):
    path = written(tmp_path, "item_id,Size,zip\n1,10,01234\n2,12,10115\n3,large,20095\n")
    with pytest.warns(IndirectRecWarning, match="row 4 has 'large'"):
        items = as_lists(Reader().items(path, {})[0])
    assert (items["size"], items["zip"]) == ([10, 12, "missing"], ["01234", "10115", "20095"])
    assert Reader().items(path, {"SIZE": "category"})[0]["SIZE"].tolist() == ["10", "12", "large"]


def test_ids_become_integers_only_if_nothing_is_lost():
    assert typed_alike(pd.Series(["7", "-1"]), pd.Series(["0"]))[0].tolist() == [7, -1]
    for other in ["007", "7.0", "9" * 20, "+7"]:
        assert typed_alike(pd.Series(["7"]), pd.Series([other]))[0].tolist() == ["7"]
    assert typed_like(["7", "007"], np.arange(3)) == [7, "007"]
    assert typed_like(["7", "8"], np.array(["7", 8], object)) == ["7", 8]


@given(st.lists(st.integers(-(10**9), 10**9), min_size=1), st.sampled_from([",.", ".,", " ,"]))
def test_amounts_read_the_same_in_any_convention(cents, marks):
    cells = [f"{amount / 100:,.2f}".translate(str.maketrans(",.", marks)) for amount in cents]
    assert as_numbers(pd.Series(cells)).tolist() == [amount / 100 for amount in cents]
