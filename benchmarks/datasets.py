"""Load a data folder, or generate a catalogue, and hide some of its items.

A data folder holds `interactions.csv` (`user_id`, `item_id`, optionally `timestamp`) and
`items.csv` (`item_id` and content columns). prepare.py makes them from public data sets.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from indirect_rec.demo import news_site
from indirect_rec.evaluation.splits import Split, split_at_random, split_by_time
from indirect_rec.evaluation.training import in_likes

GENERATED = "generated"


def read_folder(folder: str | Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the folder's interactions and items, with ids as text."""
    ids_as_text = {"user_id": str, "item_id": str}
    return (
        pd.read_csv(Path(folder, "interactions.csv"), converters=ids_as_text),
        pd.read_csv(Path(folder, "items.csv"), converters=ids_as_text),
    )


def generate(n_items: int, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return generated interactions and items, with as many users as items.

    Every item has a hidden topic, which colours its title, tags and category, and every user
    follows three topics. Words, topics and the items within a topic all have long-tailed use.
    """
    rng = np.random.default_rng(seed)
    n_topics, n_words = int(n_items**0.5), int(100 * n_items**0.5)

    def long_tailed(choices: int | np.ndarray, *shape: int) -> np.ndarray:
        """Draw from range(choices), with chances that fall about as 1 / rank."""
        return ((choices + 1.0) ** rng.random(shape)).astype(int) - 1

    topics = np.sort(
        np.concatenate([np.arange(n_topics), rng.choice(n_topics, n_items - n_topics)])
    )
    syllables = np.array([start + vowel for start in "bdfgklmnprstvz" for vowel in "aeiou"])
    words = np.array(["".join(word) for word in rng.choice(syllables, (n_words, 3))])

    def phrases(length: int, on_topic: float, separator: str) -> list[str]:
        own = topics[:, None] * (n_words // n_topics) + long_tailed(100, n_items, length)
        common = long_tailed(n_words, n_items, length)
        chosen = words[np.where(rng.random(own.shape) < on_topic, own, common)]
        return [separator.join(phrase) for phrase in chosen.tolist()]

    items = pd.DataFrame(
        {
            "item_id": rng.permutation(n_items),
            "title": phrases(8, 0.3, " "),
            "tags": phrases(3, 0.4, "|"),
            "category": words[topics % 20],
        }
    )
    users = np.repeat(np.arange(n_items), 2 + rng.lognormal(2.4, 0.8, n_items).astype(int))
    followed = (long_tailed(n_topics, n_items, 3) + rng.choice(10, (n_items, 3))) % n_topics
    chosen = followed[users, rng.choice(3, len(users))]
    rows = topics.searchsorted(chosen) + long_tailed(np.bincount(topics)[chosen], len(users))
    return pd.DataFrame({"user_id": users, "item_id": items["item_id"].to_numpy()[rows]}), items


def make_split(
    events: pd.DataFrame, items: pd.DataFrame, *, cutoff: str | None = None, seed: int = 0
) -> Split:
    """Hide a random fifth of the items, or those that arrive from `cutoff` on.

    Every user-item pair counts once, whatever its rating or quantity.
    """
    events = events.drop(columns="weight", errors="ignore")
    if cutoff is None:
        split = split_at_random(events, items, seed=seed)
    else:
        split = split_by_time(events, items, cutoff=cutoff, seed=seed)
    return in_likes(split)


def add_sources(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        nargs="*",
        default=[GENERATED],
        metavar="FOLDER",
        help="a data folder from prepare.py; by default, a small generated news site",
    )


def read_source(source: str) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Read `FOLDER` or `FOLDER@CUTOFF`, or generate the demo's news site."""
    if (folder := source.partition("@")[0]) != GENERATED:
        return read_folder(folder)
    site = news_site()
    seconds = site.clicks["timestamp"].astype("datetime64[s]").astype(int)
    # Readers rate an article higher the more they read of its desk.
    desks = site.clicks["item_id"].map(site.articles.set_index("item_id")["subcategory"])
    ratings = desks.groupby([site.clicks["user_id"], desks]).transform("size").clip(upper=5)
    return site.clicks.assign(timestamp=seconds, rating=ratings), site.articles


def load_split(source: str, seed: int = 0) -> Split:
    """Split `FOLDER` at random, or `FOLDER@CUTOFF` by time."""
    return make_split(*read_source(source), cutoff=source.partition("@")[2] or None, seed=seed)


def name_of(source: str) -> str:
    folder, by_time, _ = source.partition("@")
    return Path(folder).name + " by time" * bool(by_time)
