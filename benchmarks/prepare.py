"""Turn public data sets, as their publishers give them out, into the benchmarks' data folders.

    python benchmarks/prepare.py DOWNLOADS DATA

Unpack each download into the folder of its name under DOWNLOADS; those that are missing are
skipped. docs/benchmarks.md says where to get them. Columns that were filled in after the events,
such as users' tags and page views, are left out, since they would leak the answers.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable
from pathlib import Path

import pandas as pd

# By file name: interactions, items and perhaps users.
Files = dict[str, pd.DataFrame]

# The whole log has three million clicks, and this share of its users is enough to replay.
GLOBO_ONE_USER_IN = 8


def movielens(folder: Path) -> Files:
    names = {"userId": "user_id", "movieId": "item_id"}
    films = pd.read_csv(folder / "movies.csv", na_values="(no genres listed)")
    return {
        "interactions": pd.read_csv(folder / "ratings.csv").rename(columns=names),
        "items": _with_year(films.rename(columns=names)),
    }


def movietweetings(folder: Path) -> Files:
    def read(name: str, *columns: str) -> pd.DataFrame:
        return pd.read_csv(folder / name, sep="::", names=columns, engine="python")

    return {
        "interactions": read("ratings.dat", "user_id", "item_id", "rating", "timestamp"),
        "items": _with_year(read("movies.dat", "item_id", "title", "genres")),
    }


def citeulike(folder: Path) -> Files:
    def rows(name: str) -> list[list[str]]:
        """Each line starts with the number of its entries."""
        return [line.split()[1:] for line in (folder / name).read_text("utf-8").splitlines()]

    words = (folder / "vocabulary.dat").read_text("utf-8").splitlines()

    def spelled(counts: list[str]) -> str:
        pairs = (map(int, entry.split(":")) for entry in counts)
        return " ".join(words[word] for word, times in pairs for _ in range(times))

    saved = [(user, int(item)) for user, own in enumerate(rows("users.dat")) for item in own]
    texts = [spelled(counts) for counts in rows("mult.dat")]
    return {
        "interactions": pd.DataFrame(saved, columns=["user_id", "item_id"]),
        "items": pd.DataFrame({"item_id": range(len(texts)), "text": texts}),
    }


def online_retail(folder: Path) -> Files:
    """Returns, guests' orders, gifts and charges such as postage are left out."""
    lines = pd.read_excel(folder / "Online Retail.xlsx", dtype={"StockCode": str})
    is_product = lines["StockCode"].str.match(r"\d{5}")
    lines = lines[is_product].query("Quantity > 0 and UnitPrice > 0").dropna(subset="CustomerID")
    lines = lines.assign(
        user_id=lines["CustomerID"].astype(int),
        item_id=lines["StockCode"],
        timestamp=_seconds(lines["InvoiceDate"]),
    )
    products = lines.groupby("item_id").agg(
        title=("Description", lambda spellings: spellings.mode()[0].strip()),
        price=("UnitPrice", "median"),
    )
    return {
        "interactions": lines[["user_id", "item_id", "timestamp"]],
        "items": products.reset_index(),
        "users": lines.groupby("user_id").agg(country=("Country", "first")).reset_index(),
    }


def ebnerd(folder: Path) -> Files:
    """The readers' click histories are the log. The two parts' histories overlap."""
    lists = {"article_id_fixed": "item_id", "impression_time_fixed": "timestamp"}
    histories = pd.concat(
        pd.read_parquet(folder / part / "history.parquet", columns=["user_id", *lists])
        for part in ("train", "validation")
    )
    clicks = histories.explode(list(lists), ignore_index=True).rename(columns=lists)
    clicks = clicks.assign(item_id=clicks["item_id"].astype(int))
    content = ["article_id", "title", "subtitle", "category", "subcategory"]
    articles = pd.read_parquet(folder / "articles.parquet", columns=content)
    articles["category"] = articles["category"].map("section {}".format)
    articles["subcategory"] = [
        "|".join(f"section {code}" for code in codes) for codes in articles["subcategory"]
    ]
    return {
        "interactions": clicks.assign(timestamp=_seconds(clicks["timestamp"])),
        "items": articles.rename(columns={"article_id": "item_id"}),
    }


def globo(folder: Path) -> Files:
    """The articles' texts aren't published, so the category is all their content."""
    names = {"user_id": "user_id", "click_article_id": "item_id", "click_timestamp": "timestamp"}
    hours = sorted(folder.glob("clicks/**/clicks_hour_*.csv"))
    clicks = pd.concat(pd.read_csv(hour, usecols=list(names), dtype=int) for hour in hours)
    clicks = clicks.rename(columns=names).query(f"user_id % {GLOBO_ONE_USER_IN} == 0")
    articles = pd.read_csv(folder / "articles_metadata.csv")
    categories = articles["category_id"].map("section {}".format)
    return {
        "interactions": clicks.assign(timestamp=clicks["timestamp"] // 1000),
        "items": pd.DataFrame({"item_id": articles["article_id"], "category": categories}),
    }


READERS: dict[str, Callable[[Path], Files]] = {
    "ml-latest-small": movielens,
    "movietweetings": movietweetings,
    "citeulike-t": citeulike,
    "online-retail": online_retail,
    "ebnerd-demo": ebnerd,
    "globo": globo,
}


def _with_year(films: pd.DataFrame) -> pd.DataFrame:
    years = films["title"].str.extract(r"\((\d{4})\)\s*$", expand=False)
    return films.assign(year=years.astype("Int64"))


def _seconds(times: pd.Series) -> pd.Series:
    return pd.to_datetime(times).astype("datetime64[s]").astype(int)


def write(files: Files, folder: Path) -> None:
    """Keep the events that have an item, and the items that have an event."""
    events, items = files["interactions"], files["items"].drop_duplicates("item_id")
    events = events[events["item_id"].isin(items["item_id"])].drop_duplicates()
    items = items[items["item_id"].isin(events["item_id"])].sort_values("item_id")
    events = events.sort_values([c for c in ("timestamp", "user_id", "item_id") if c in events])
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in (files | {"interactions": events, "items": items}).items():
        table.to_csv(folder / f"{name}.csv", index=False)
    n_users = events["user_id"].nunique()
    print(f"{folder.name}: {n_users:,} users, {len(items):,} items, {len(events):,} events")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("downloads", type=Path)
    parser.add_argument("data", type=Path)
    arguments = parser.parse_args()
    found = [name for name in READERS if (arguments.downloads / name).is_dir()]
    if not found:
        parser.error(f"{arguments.downloads} has none of the folders {', '.join(READERS)}.")
    for name in found:
        write(READERS[name](arguments.downloads / name), arguments.data / name)


if __name__ == "__main__":
    main()
