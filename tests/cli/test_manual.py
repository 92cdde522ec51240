"""The tutorial and the command-line page, run as written."""

import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from indirect_rec.cli import main
from indirect_rec.demo import news_site

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def in_a_temporary_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_page(name):
    """Run a page's Python blocks and commands in order, and return the Python names."""
    names = {}
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    for language, code in re.findall(r"^```(python|sh)\n(.*?)^```", page, re.S | re.M):
        if language == "python":
            exec(compile(code, name, "exec"), names)
        else:
            for line in code.splitlines():
                program, *arguments = shlex.split(line)
                assert (program, main(arguments)) == ("indirect-rec", 0)
    return names


def write_like_movielens(folder):
    """Generated rows in the layout of ml-latest-small."""
    site, rng = news_site(), np.random.default_rng(0)
    articles, clicks = site.articles, site.clicks
    genres = (articles["category"] + "|" + articles["subcategory"]).str.title()
    movies = {
        "movieId": articles.index * 3 + 1,
        "title": [f"{title}, The ({rng.integers(2000, 2019)})" for title in articles["title"]],
        "genres": genres.mask(articles.index % 50 == 7, "(no genres listed)"),
    }
    movies["title"][5] = "A title with no year"
    ratings = {
        "userId": clicks["user_id"].str[-3:].astype(int) + 1,
        "movieId": clicks["item_id"].str[-3:].astype(int) * 3 + 1,
        "rating": rng.integers(5, 11, len(clicks)) / 2,
        "timestamp": clicks["timestamp"].astype("int64"),
    }
    folder.mkdir()
    for name, columns in {"movies.csv": movies, "ratings.csv": ratings}.items():
        pd.DataFrame(columns).to_csv(folder / name, index=False, lineterminator="\r\n")


@pytest.mark.filterwarnings("ignore:OpenBLAS:RuntimeWarning")
def test_the_tutorial(tmp_path):
    write_like_movielens(tmp_path / "ml-latest-small")
    names = run_page("tutorial.md")
    assert names["shelf"].sources == ["content"] * 5
    assert names["result"].verdict.content_helps
    assert "Strategies against baselines" in Path("report.html").read_text(encoding="utf-8")
    assert pd.read_csv("lists.csv")["title"].isin(names["titles"]).all()


def test_the_command_line_tour():
    run_page("command-line.md")
    assert Path("lists.parquet").read_bytes().startswith(b"PAR1")


def test_the_two_line_example_finds_wildlife_readers():
    names = runpy.run_path(str(ROOT / "examples/two_line_wrap.py"))
    site = names["site"]
    best = names["rec"].recommend_users(names["lions"], 1, exclude_seen=False).ids[0]
    read = site.clicks[site.clicks["user_id"] == best].merge(site.articles)
    assert read["subcategory"].mode()[0] == "wildlife"
