"""Totals, rules and further headers never pass for data in silence, and odd ids are still ids."""

import pytest

from indirect_rec import IndirectRecWarning
from indirect_rec.cli.errors import FileError
from indirect_rec.cli.inputs import Reader

pytestmark = pytest.mark.filterwarnings("error")

HEADER = "item_id,title,price"
SPELLINGS = pytest.mark.parametrize("spelling", ["10{}", "article-{}", "SKU{}"])


def rows(spelling="10{}"):
    return [f"{spelling.format(n)},Lamp no. {n},{n * n}.5" for n in range(30)]


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        (tmp_path / "file.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
        return tmp_path / "file.csv"

    return write


def item_ids(path):
    return Reader().items(path, {})[0]["item_id"].tolist()


@SPELLINGS
@pytest.mark.parametrize(
    "footer",
    [
        ["Average,,12.5"],
        ["Total (30 items),,1234"],
        ["Summe,30,1234 EUR"],
        ["合計,NULL,1234"],
        ["Minimum,,1", "Maximum,,9", "Mean,,5"],
    ],
    ids=lambda lines: lines[0],
)
def test_a_footer_is_refused(file, spelling, footer):
    with pytest.raises(FileError, match=r"row 32 .* no content"):
        item_ids(file(HEADER, *rows(spelling), *footer))


@SPELLINGS
@pytest.mark.parametrize("second", ["-------,-----,-----", "ID,Title,", "Nummer,Titel,Preis"])
def test_a_second_header_is_refused(file, spelling, second):
    with pytest.raises(FileError, match=r"row 2 .* second header"):
        item_ids(file(HEADER, second, *rows(spelling)))


@pytest.mark.parametrize("second", ["Item ID,Name,Cost", "title,item_id,price"])
def test_a_joined_file_with_another_header_is_refused(file, second):
    with pytest.raises(FileError, match=r"row 12 .* second header"):
        item_ids(file(HEADER, *rows()[:10], second, *rows()[10:]))


@pytest.mark.parametrize("header", ["user_id,item_id", '"user_id","item_id"'])
def test_joined_files_may_each_have_a_byte_order_mark(file, header):
    path = file(f"\ufeff{header}", "1,2", f"\ufeff{header}", "3,4", "\ufeff5,6")
    assert Reader().interactions(path).to_numpy().tolist() == [["1", "2"], ["3", "4"], ["5", "6"]]


@pytest.mark.parametrize("second", ["-------,-------", "User,Article"])
def test_a_second_header_is_no_event(file, second):
    events = [f"reader-{n % 3},article-{n % 4}" for n in range(12)]
    with pytest.raises(FileError, match=r"row 2 .* second header"):
        Reader().interactions(file("user_id,item_id", second, *events))


@pytest.mark.parametrize(("row", "place"), [("POST,Postage,18", 30), ("Zwischensumme,,70", 10)])
def test_a_row_that_may_be_data_is_kept_and_named(file, row, place):
    with pytest.warns(IndirectRecWarning, match=f"row {place + 2} .* read as data"):
        assert len(item_ids(file(HEADER, *rows()[:place], row, *rows()[place:]))) == 31


@pytest.mark.parametrize(
    "last",
    [["85123A,,2.5"], ["BANK CHARGES,Bank charges,15", "DOT,Postage,", "POST,Postage,18"]],
    ids=["untitled", "words"],
)
def test_a_shops_own_odd_ids_pass_without_remark(file, last):
    assert item_ids(file(HEADER, *rows(), *last))[30:] == [row.split(",")[0] for row in last]
