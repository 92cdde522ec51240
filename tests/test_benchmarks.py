"""The benchmarks' readers of public data sets, on a few rows in each publisher's layout."""

import runpy
from pathlib import Path

import pandas as pd
import pytest

BENCHMARKS = Path(__file__).parent.parent / "benchmarks"
PREPARE = runpy.run_path(str(BENCHMARKS / "prepare.py"))

FILES = {
    "ml-latest-small": {
        "ratings.csv": "userId,movieId,rating,timestamp\n1,7,4.5,900\n1,8,3.0,800\n",
        "movies.csv": 'movieId,title,genres\n7,"Up, Up (1995)",A|B\n9,Unrated,(no genres listed)\n',
    },
    "movietweetings": {
        "ratings.dat": "1::0000007::9::900\n",
        "movies.dat": "0000007::Up: Up (1995)::A|B\n",
    },
    "citeulike-t": {
        "users.dat": "1 1\n",
        "mult.dat": "1 0:1\n2 1:2 0:1\n",
        "vocabulary.dat": "xylem\nnull\n",
    },
    "globo": {
        "clicks/clicks/clicks_hour_000.csv": (
            "user_id,session_id,click_article_id,click_timestamp\n8,1,7,900123\n9,2,7,901000\n"
        ),
        "articles_metadata.csv": "article_id,category_id,words_count\n7,3,200\n",
    },
}
EXPECTED = {
    "ml-latest-small": ([1, 7, 4.5, 900], [7, "Up, Up (1995)", "A|B", 1995]),
    "movietweetings": ([1, 7, 9, 900], [7, "Up: Up (1995)", "A|B", 1995]),
    "citeulike-t": ([0, 1], [1, "null null xylem"]),
    "globo": ([8, 7, 900], [7, "section 3"]),
}


@pytest.mark.parametrize("name", FILES)
def test_a_download_becomes_the_events_and_items_that_match(name, tmp_path):
    for file, text in FILES[name].items():
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text(text)
    PREPARE["write"](PREPARE["READERS"][name](tmp_path), tmp_path / "out")
    tables = [pd.read_csv(tmp_path / f"out/{file}.csv") for file in ("interactions", "items")]
    assert [table.to_numpy().tolist() for table in tables] == [[row] for row in EXPECTED[name]]


def test_a_table_has_the_geometric_mean_of_its_ratios_alone():
    names = runpy.run_path(str(BENCHMARKS / "tables.py"))
    tables = names["Tables"]()
    tables.add("NDCG", "a", {"Ours": 0.25, "Ratio": names["Ratio"](1)})
    tables.add("NDCG", "b", {"Ratio": names["Ratio"](4), "Share": "5%"})
    assert str(tables).splitlines() == [
        "| NDCG | a | b | Geometric mean |",
        "|---|---|---|---|",
        "| Ours | .250 |  |  |",
        "| Ratio | 1.00 | 4.00 | 2.00 |",
        "| Share |  | 5% |  |",
    ]
