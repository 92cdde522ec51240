"""The demo's second part: a story breaks, rises in a reader's list, and fades."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from indirect_rec.demo import NewsSite, breaking_news
from indirect_rec.recommender import Recommender

HOURS_SHOWN = (0, 1, 3, 6, 12, 24, 48, 96, 144)
FRONT_PAGE, LIST_LENGTH, PARTS_SHOWN = 5, 100, 3


def story_lines(rec: Recommender, site: NewsSite, seed: int) -> Iterator[str]:
    """`rec` has none of the site's new articles, and is left as it is."""
    news = breaking_news(site, seed)
    story, now = news.story, news.story["published_at"]
    rec = rec.copy(clock=lambda: now.timestamp())
    on_story = news.clicks[news.clicks["item_id"] == story["item_id"]]
    others = sorted(set(site.user_ids) - set(on_story["user_id"]))
    scores = rec.score_matrix(others, [story.to_dict()])[:, 0]
    reader = others[np.argsort(scores, kind="stable")[len(others) // 2]]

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
        reach = np.mean([story["item_id"] in own for own in rec.recommend_many(others, FRONT_PAGE)])
        clicks = (on_story["timestamp"] <= now).sum()
        rows.append(f"{hours:7}{clicks:8}{reach:7.0%}{place:>7}{explanation.rank_score:+12.2f}   ")

    table = pd.DataFrame(parts).fillna(0)
    moved = table[(table.max() - table.min()).nlargest(PARTS_SHOWN).index]
    moved = moved.assign(rest=table.sum(axis=1) - moved.sum(axis=1))
    yield f'BREAKING  "{story["title"]}" is published on a busy day, and the clicks come in.'
    yield (
        f"Reach is the share of the other readers who get it in their top {FRONT_PAGE}. The place "
        f"and the\nrank score are for {reader}, whose taste for it is only average."
    )
    yield "  hours  clicks  reach  place  rank score  =" + "".join(f"{name:>12}" for name in moved)
    for row, own in zip(rows, moved.to_numpy(), strict=True):
        yield row + "".join(f"{value:+12.2f}" for value in own)
    yield "ALS was not retrained: the lists follow the events that are observed."
