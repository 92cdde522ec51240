"""The demo's second part: a story breaks, rises in a reader's list, and fades."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from indirect_rec.demo import NewsSite, breaking_news
from indirect_rec.recommender import Recommender

HOURS_SHOWN = (0, 1, 3, 6, 12, 24, 48, 96, 144)
LIST_LENGTH, PARTS_SHOWN = 100, 3


def story_lines(rec: Recommender, site: NewsSite, seed: int) -> Iterator[str]:
    """`rec` has none of the site's new articles, and is left as it is."""
    news = breaking_news(site, seed)
    story, now = news.story, news.story["published_at"]
    rec = rec.copy(clock=lambda: now.timestamp())
    on_story = news.clicks[news.clicks["item_id"] == story["item_id"]]
    others = sorted(set(site.user_ids) - set(on_story["user_id"]))
    scores = rec.score_matrix(others, [story.to_dict()])[:, 0]
    reader = others[np.argsort(scores, kind="stable")[len(others) * 3 // 4]]

    rows, parts, told = [], [], site.clicks["timestamp"].min()
    for hours in HOURS_SHOWN:
        now = story["published_at"] + pd.Timedelta(hours=hours)
        if len(fresh := news.articles[news.articles["published_at"].between(told, now, "right")]):
            rec.add_items(fresh)
        rec.observe(news.clicks[news.clicks["timestamp"].between(told, now, "right")])
        told, listed = now, rec.recommend(reader, LIST_LENGTH).ids
        place = listed.index(story["item_id"]) + 1 if story["item_id"] in listed else "-"
        explanation = rec.explain(reader, story["item_id"])
        parts.append(explanation.rank_parts)
        rows.append((hours, (on_story["timestamp"] <= now).sum(), place, explanation.rank_score))

    table = pd.DataFrame(parts).fillna(0)
    moved = table[(table.max() - table.min()).nlargest(PARTS_SHOWN).index]
    moved = moved.assign(rest=table.sum(axis=1) - moved.sum(axis=1))
    yield f'BREAKING  "{story["title"]}" is published on a busy day, and the clicks come in.'
    yield f"Its place in the top {LIST_LENGTH} of {reader}, who has only a mild taste for it:"
    yield "  hours  clicks  place  rank score  =" + "".join(f"{name:>12}" for name in moved)
    for (hours, clicks, place, score), own in zip(rows, moved.to_numpy(), strict=True):
        shares = "".join(f"{value:+12.2f}" for value in own)
        yield f"  {hours:5}  {clicks:6}  {place:>5}  {score:+10.2f}   {shares}"
    yield "ALS was not retrained: the lists follow the events that are observed."
