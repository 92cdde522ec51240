import numpy as np
import pytest
from live import world
from live.world import record
from ranker import news


@pytest.mark.parametrize("kind", world.KINDS)
def test_what_is_chosen_together_is_related_whatever_its_content(kind):
    rec = world.shop(kind)
    rec.add_items({"tent": record(0), "stove": record(3)})
    before = rec.similar_items("tent", 20)
    assert before == rec.similar_items("tent", 20, ranking="score") and "stove" not in before.ids
    rec.observe([(f"camper {n}", item) for n in range(30) for item in ("tent", "stove")])
    after = rec.similar_items("tent", 20)
    assert "stove" in after.ids[:2] and set(after.sources) == {"events"}
    assert "stove" not in rec.similar_items("tent", 20, ranking="score").ids


def test_with_timestamps_what_is_read_next_leads():
    rec = news.fresh()
    rec.add_items({"first": news.story(0), "second": news.story(1), "earlier": news.story(2)})
    for step, item in enumerate(["earlier", "first", "second"]):
        rec.observe(news.burst(item, 20, news.NOW - 9 + step))
    scores = world.by_id(rec.similar_items("first", 200))
    assert next(iter(scores)) == "second" and scores["second"] > scores["earlier"] > 0.4
    rec.remove_items(["second"])
    assert "second" not in rec.similar_items("first", 999).ids


def test_a_filter_does_not_change_the_scores():
    rec = world.shop()
    every = world.by_id(rec.similar_items("i0", 99))
    narrow = rec.similar_items("i0", 5, where={"brand": "brand 1"}, max_per={"topic": 9})
    assert len(narrow) == 5 and np.allclose(narrow.scores, [every[item] for item in narrow])


def test_a_short_list_is_the_start_of_the_whole_one_while_hits_are_lifted():
    rec = news.fresh()
    rec.add_items({"first": news.story(0), "second": news.story(1)})
    for step, item in enumerate(["first", "second"]):
        rec.observe(news.burst(item, 20, news.NOW - 9 + step))
    whole = rec.similar_items("first", 999, where={"title": {"not": "no such title"}})
    assert rec.similar_items("first", 999) == whole
    assert rec.similar_items("first", 4).ids == whole.ids[:4]
    rest = rec.similar_items("first", 4, exclude=whole.ids[:2])
    assert rest.ids == whole.ids[2:6] and np.array_equal(rest.scores, whole.scores[2:6])
