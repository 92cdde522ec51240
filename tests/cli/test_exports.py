"""Files as databases, shops and pipelines export them: read whole, or refused with the cause."""

import zipfile

import duckdb
import pytest

from indirect_rec import IndirectRecWarning
from indirect_rec.cli import base_models, main
from indirect_rec.cli.errors import FileError
from indirect_rec.cli.inputs import Reader


@pytest.fixture
def file(tmp_path):
    def write(text, name="file.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def parquet(path, select, options=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    duckdb.execute(f"copy ({select}) to '{path}' (format parquet {options})")
    return path


def titles(path, **options):
    items = Reader(**options).items(path, {"title": "text"})[0]
    return dict(zip(items["item_id"], items["title"], strict=True))


def test_an_apostrophe_is_no_quote(file):
    path = file("item_id,title\n1,'Twas night\n2,Plain\n3,Rollin'\n4,'Odds'\n5,12\" mix\n")
    assert [*titles(path).values()] == ["'Twas night", "Plain", "Rollin'", "'Odds'", '12" mix']


def test_tabs_need_no_quotes_and_commas_in_titles_split_nothing(file):
    path = file('item_id\ttitle\n1\t"Ah, oh, um, er\n2\ta, b, c, d\n3\t"B" side, x, y, z\n')
    assert [*titles(path).values()] == ['"Ah, oh, um, er', "a, b, c, d", '"B" side, x, y, z']


def test_quotes_after_a_backslash_name_their_option(file):
    path = file('item_id,title\n1,"a \\"b\\" c"\n')
    with pytest.raises(FileError, match=r"row 2 .* --escape"):
        titles(path)
    assert titles(path, escape="\\") == {"1": 'a "b" c'}


def test_a_row_that_mentions_an_id_is_not_the_header(file):
    for row, title in [
        ('1,"a,b,item,c,d"', "item_id,title"),
        ("1\ta,b,item,c,d", "item_id\ttitle"),
    ]:
        assert titles(file(f"{title}\n{row}\n")) == {"1": "a,b,item,c,d"}


def test_one_column_of_ids_is_not_split(file):
    assert Reader().ids(file("item_id\na|1\nb;2\n"), "item_id").tolist() == ["a|1", "b;2"]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", 'item_id,title\n1,"open\n2,x\n3,"y z"\n', "quote in row 2 isn't closed"),
        ("a.csv", 'item_id,title\n1,x\n2,"open\n3,y\n', "quote in row 3 isn't closed"),
        ("a.csv", "item_id,title\n1,x\n2,y\n(2 rows)\n", "row 4 is '.2 rows.'"),
        ("a.csv", "item_id,title\n1,x\n2,y\nExported today,\n", "row 4 is only 'Exported today'"),
        ("a.csv", "item_id,title\n1,x\n2,y\nEND\n", "row 4 is only 'END'"),
        ("a.csv", "item_id,title\n1,x\n2,y\n2\n", "row 4 is only '2'"),
        ("a.csv", "1,Heat,1995\n2,Ran,1985\n", "no header"),
        ("a.csv", "item_id title\n1 x\n", "--separator"),
        ("a.csv", "item_id,title\n1.23457E+12,x\n", "was rounded"),
        ("a.csv", "item_id,title\n7,x\n7.0,y\n", "rows 2 and 3"),
        ("a.json", '[{"item_id": 1}, {"item_id"', "not whole JSON"),
        ("a.json", "[" * 100_000, "not whole JSON"),
        ("a.jsonl", '{"item_id": [1], "title": "x"}', "row 1 has .1. for an id"),
        ("a.csv.zip", "item_id,title\n1,x\n", "can't be read"),
    ],
    ids=lambda value: value[:30],
)
def test_the_true_cause_is_named(file, name, text, cause):
    with pytest.raises(FileError, match=cause):
        titles(file(text, name))


def test_an_archive_of_several_files_is_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.writestr("a.csv", "item_id\n1\n")
        archive.writestr("b.csv", "item_id\n2\n")
    with pytest.raises(FileError, match=r"archive of 'a.csv', 'b.csv'"):
        titles(tmp_path / "all.zip")


def test_a_row_for_each_variant_is_refused_before_training(file, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(base_models, "train_als", lambda *_, **__: pytest.fail("It trained."))
    items = file("product_id,title,size\n1,Coat,S\n1,Coat,M\n2,Hat,S\n", "items.csv")
    events = file("user_id,item_id\n1,1\n2,2\n")
    assert main(["wrap", str(items), str(tmp_path / "rec"), "--interactions", str(events)]) == 1
    message = capsys.readouterr().err
    assert "rows 2 and 3" in message and "variants" in message


@pytest.mark.parametrize("guest", ["", "NULL", "\\N", "nan", "Guest"])
def test_guests_are_left_out_and_counted(file, guest):
    with pytest.warns(IndirectRecWarning, match="2 rows lack .* first row 3"):
        events = Reader().interactions(file(f"user_id,item_id\n1.0,7.0\n{guest},8\n{guest},9\n"))
    assert events.to_numpy().tolist() == [["1", "7"]]


def test_ids_with_real_decimals_stay_apart(file):
    ids = ["1.0", "1.1", "1.10", "1"]
    assert Reader().ids(file("\n".join(["item_id", *ids])), "item_id").tolist() == ids


def test_a_parquet_folder_gives_its_partitions_and_every_files_columns(tmp_path):
    folder = tmp_path / "owner=ann" / "events"
    pair = "select 1 as user_id, 2 as item_id"
    parquet(folder / "date=2026-01-01" / "a.parquet", f"{pair}, 4 as weight")
    parquet(
        folder / "date=2026-01-02" / "b.parquet", f"{pair}, 0.5::double as weight, 'click' as kind"
    )
    parquet(folder / "date=2026-01-03" / "c.parquet", f"{pair}, 1 as weight, 'shown' as kind")
    for hidden in ("_temporary", ".trash"):
        parquet(folder / hidden / "a.parquet", pair)
    assert Reader().interactions(folder).to_numpy().tolist() == [
        ["1", "2", 4, 1767225600],
        ["1", "2", 0.5, 1767225600 + 86400],
    ]


def test_long_decimal_ids_and_binary_ids_keep_their_spelling(tmp_path):
    rows = "(1234567890123456789::decimal(38,0), 'a'::blob), (1234567890123456790, '\\xFF'::blob)"
    path = parquet(tmp_path / "a.parquet", f"from (values {rows}) as t(user_id, item_id)")
    assert Reader().interactions(path).to_numpy().tolist() == [
        ["1234567890123456789", "a"],
        ["1234567890123456790", "ff"],
    ]
