"""A small generated news site to try things on. No article, reader or click in it is real.

Each reader follows a few subcategories and has favourite subjects within them, so content says
much, but not everything, about who clicks.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from indirect_rec.arrays import Floats, Mask, Sparse
from indirect_rec.evaluation.training import train_als

N_READERS, N_KNOWN, N_NEW, N_DAYS = 600, 400, 40, 56
OPENING_DAY = np.datetime64("2026-01-01T00:00:00")
# The new articles up to the big story come out in one busy day, and the others in the next week.
BIG_STORY = 19

PLACES = ["Africa", "Asia", "Europe", "Canada", "Brazil"]

# Subcategory: its category, its subjects, and what happens to them.
DESKS = {
    "wildlife": ("nature", "Lions, Elephants, Whales, Wolves", "at risk, return, on the move"),
    "climate": ("nature", "Glaciers, Forests, Wetlands, Reefs", "shrink, recover, heat up"),
    "football": ("sport", "Strikers, Keepers, Coaches, Referees", "shine, under fire, sign deals"),
    "racing": ("sport", "Cyclists, Sprinters, Rowers, Skiers", "set records, win gold, crash out"),
    "markets": ("money", "Shares, Bonds, Currencies, Metals", "rally, slide, hold steady"),
    "housing": ("money", "Rents, Mortgages, House prices, Land taxes", "soar, ease, hit a peak"),
    "space": ("science", "Rockets, Satellites, Telescopes, Probes", "launch, go dark, send data"),
    "health": ("science", "Vaccines, Antibiotics, Diets, Scans", "on trial, pay off, fall short"),
    "film": ("culture", "Thrillers, Comedies, Westerns, Cartoons", "pack halls, flop, win prizes"),
    "music": ("culture", "Choirs, Orchestras, Rappers, Jazz bands", "on tour, sell out, reunite"),
}  # fmt: skip


@dataclass(frozen=True, repr=False, eq=False)
class NewsSite:
    """Generated articles and clicks.

    Attributes:
        articles: The articles with clicks: `item_id`, `category`, `subcategory`, `tags` (joined
            by `|`) and `title`.
        new_articles: Forty more, with no clicks.
        clicks: `user_id`, `item_id` and `timestamp`, oldest first.
        user_ids: The readers, in the order of the matrix's rows.
        item_ids: The articles, in the order of its columns.
        matrix: The same clicks, as users by items.
    """

    articles: pd.DataFrame
    new_articles: pd.DataFrame
    clicks: pd.DataFrame
    user_ids: list[str]
    item_ids: list[str]
    matrix: Sparse

    def train_als(self) -> Any:
        """Return implicit's ALS model, freshly trained on `matrix`."""
        return train_als(self.matrix, factors=16, regularization=10.0, alpha=5.0)

    def __repr__(self) -> str:
        return (
            f"NewsSite(generated: {len(self.user_ids)} readers, {len(self.articles)} articles, "
            f"{len(self.clicks)} clicks, {len(self.new_articles)} new articles)"
        )


def news_site(seed: int = 0) -> NewsSite:
    """Generate readers `reader-000`... and articles `article-000`..., with their clicks.

    Args:
        seed: One seed always gives the same site.

    Returns:
        The tables, the matrix and a way to train a model on them.

    Examples:
        >>> news_site().matrix.shape
        (600, 400)
    """
    rng = np.random.default_rng(seed)
    stories = _write_stories(rng)
    known, new = stories[:N_KNOWN], stories[N_KNOWN:]
    clicked = _choose_clicks(known, rng)
    user_ids = [f"reader-{row:03}" for row in range(N_READERS)]

    readers, articles = np.nonzero(clicked)
    days = articles / N_KNOWN * N_DAYS + rng.exponential(2.0, len(articles))
    clicks = pd.DataFrame(
        {
            "user_id": np.array(user_ids)[readers],
            "item_id": known["item_id"].to_numpy()[articles],
            "timestamp": OPENING_DAY + _as_time(days),
        }
    )
    return NewsSite(
        articles=known.drop(columns=["subject", "place"]),
        new_articles=new.drop(columns=["subject", "place"]).reset_index(drop=True),
        clicks=clicks.sort_values("timestamp", kind="stable", ignore_index=True),
        user_ids=user_ids,
        item_ids=known["item_id"].tolist(),
        matrix=sp.csr_matrix(clicked, dtype=np.float32),
    )


@dataclass(frozen=True, repr=False, eq=False)
class BreakingNews:
    """A site's new `articles` with their `published_at`, their `clicks`, and the big `story`."""

    articles: pd.DataFrame
    clicks: pd.DataFrame
    story: pd.Series


def breaking_news(site: NewsSite, seed: int = 0) -> BreakingNews:
    """Generate the days after a site's last click, in which a third of its readers meet one story.

    The other new articles are read as the old ones were, mostly by those who follow their desk.
    """
    rng = np.random.default_rng(seed)
    opening = site.clicks["timestamp"].max()
    days = np.interp(np.arange(N_NEW), [-1, BIG_STORY, N_NEW], [0, 1, 8])
    articles = site.new_articles.assign(published_at=opening + _as_time(days))
    desks = site.articles["subcategory"].to_numpy()
    following = site.matrix @ (desks[:, None] == articles["subcategory"].to_numpy())
    chances = 0.01 + 0.3 * following / site.matrix.getnnz(axis=1)[:, None]
    chances[:, BIG_STORY] += 0.3
    readers, read = np.nonzero(rng.random(chances.shape) < chances)
    delays = rng.exponential(np.where(read == BIG_STORY, 0.5, 2.0))
    clicks = pd.DataFrame(
        {
            "user_id": np.array(site.user_ids)[readers],
            "item_id": articles["item_id"].to_numpy()[read],
            "timestamp": opening + _as_time(days[read] + delays),
        }
    ).sort_values("timestamp", kind="stable", ignore_index=True)
    return BreakingNews(articles, clicks, articles.iloc[BIG_STORY])


def _as_time(days: Floats) -> Any:
    return (days * 86_400).astype("timedelta64[s]")


def _write_stories(rng: np.random.Generator) -> pd.DataFrame:
    every_story = [
        {
            "category": category,
            "subcategory": subcategory,
            "tags": f"{subject}|{place}".lower(),
            "title": f"{subject} {event} in {place}",
            "subject": subject,
            "place": place,
        }
        for subcategory, (category, subjects, events) in DESKS.items()
        for subject, event, place in product(subjects.split(", "), events.split(", "), PLACES)
    ]
    stories = pd.DataFrame(every_story).sample(N_KNOWN + N_NEW, random_state=rng, ignore_index=True)
    stories.insert(0, "item_id", [f"article-{row:03}" for row in stories.index])
    return stories


def _choose_clicks(stories: pd.DataFrame, rng: np.random.Generator) -> Mask:
    """Let each reader click the articles that appeal most, give or take luck."""
    appeal = rng.normal(0, 0.4, len(stories)) + rng.gumbel(size=(N_READERS, len(stories)))
    for column, pull in {"category": 0.9, "subcategory": 1.3, "subject": 0.9, "place": 0.5}.items():
        codes, values = pd.factorize(stories[column])
        appeal += rng.normal(0, pull, (N_READERS, len(values)))[:, codes]
    places = np.argsort(np.argsort(-appeal, axis=1), axis=1)
    clicked = places < rng.integers(10, 36, (N_READERS, 1))
    clicked[appeal.argmax(axis=0), np.arange(len(stories))] = True  # No article goes unread.
    return clicked
