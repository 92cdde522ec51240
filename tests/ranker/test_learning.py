"""`wrap` learns a ranker from whatever it is given, or says why lists follow the score."""

import json
import pickle
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from planted import best_of_matrix, fit_als
from ranker.news import (
    DAY,
    HOUR,
    NOW,
    QUIET,
    SITE,
    START,
    USERS,
    accuracy,
    as_matrix,
    assert_same_lists,
    burst,
    fresh,
    lists,
    model,
    run_until,
    story,
    trending,
    untimed,
    wrapped,
)

from indirect_rec import Factors, IndirectRecError, ItemSimilarities, Predictor, RankSignal, wrap
from indirect_rec.parts import part

PAST = SITE.between(START, NOW)
pytestmark = pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")


def assert_follows_the_score(rec, ids, because):
    summary = rec.summary()
    assert summary.ranking == "score"
    assert because in summary.ranker["reason"] and because in repr(summary)
    listed = rec.recommend(0, 5, exclude_seen=False)
    assert_allclose(listed.scores, best_of_matrix(rec, 0, ids, 5), atol=1e-5)
    why = rec.explain(0, listed.ids[0])
    assert (why.rank_score, why.rank_parts) == (why.score, why.parts)


@pytest.mark.parametrize("at", [NOW, NOW + 12 * HOUR, NOW + 1.5 * DAY])
def test_the_default_beats_trending_and_the_score(at):
    rec = run_until(fresh(), at)
    assert accuracy(rec, at) > 1.1 * max(trending(at), accuracy(rec, at, ranking="score"))


def test_the_summary_says_what_was_learned_and_gained():
    summary = fresh().summary()
    report = json.loads(json.dumps(summary.to_dict()))["ranker"]
    assert summary.ranking == "auto" and "learned" in repr(summary)
    assert report["ndcg"] > report["score_ndcg"] > 0
    assert sum(report["signals"].values()) == pytest.approx(1)
    assert report["signals"]["popularity"] > report["signals"]["score"]
    assert 60 < report["tick_seconds"] < DAY


def test_ranking_by_score_changes_the_default_and_nothing_else():
    rec, ids = wrapped(ranking="score"), SITE.published(0, NOW).item_id
    assert rec.summary().ranking == "score"
    listed = rec.recommend(0, exclude_seen=False)
    assert_allclose(listed.scores, best_of_matrix(rec, 0, ids, 10), atol=1e-5)
    assert lists(rec) == lists(fresh(), ranking="score") != lists(fresh())
    assert lists(rec, ranking="auto") == lists(fresh())
    with pytest.raises(IndirectRecError, match="ranking is 'best'"):
        rec.recommend(0, ranking="best")


def test_a_signal_cannot_take_the_name_of_the_baseline():
    @part("test_baseline_signal")
    @dataclass(frozen=True)
    class Baseline(RankSignal):
        name = "baseline"

        def values(self, visits, shortlists):
            return np.zeros((1, 1, 1))

    with pytest.raises(IndirectRecError, match="named 'baseline'"):
        wrapped(signals=[Baseline()])


def test_the_base_model_is_only_read_and_still_gives_the_scores():
    als = fit_als(as_matrix(PAST))
    before = pickle.dumps(als)
    rec, known = run_until(wrapped(als), NOW + DAY), np.unique(PAST.item_id)
    rec.observe(burst(QUIET))
    assert rec.summary().ranking == "auto" and lists(rec)
    products = als.user_factors[USERS] @ als.item_factors[known].T
    assert_allclose(rec.score_matrix(USERS, known), products, atol=1e-5)
    assert pickle.dumps(als) == before


def test_the_order_of_the_logs_rows_does_not_matter():
    shuffled = wrapped(interactions=PAST.sample(frac=1, random_state=0))
    assert_same_lists(shuffled.recommend_many(USERS), fresh().recommend_many(USERS))


def test_without_timestamps_it_learns_what_the_model_misses():
    """A model of two factors can't hold twenty topics, but the log and the content show them."""
    rng, topics = np.random.default_rng(0), np.arange(400) % 20
    chances = np.where(np.arange(500)[:, None] % 20 == topics, 0.3, 0.002)
    matrix = sp.csr_matrix(rng.random(chances.shape) < chances, dtype=np.float32)
    items = pd.DataFrame({"topic": [f"t{topic}" for topic in topics]})
    rec = wrap(fit_als(matrix, 2), items, interactions=matrix)

    def on_topic(**options):
        return np.mean(np.array(lists(rec, **options)) % 20 == np.array(USERS)[:, None] % 20)

    assert on_topic() > 0.8 > 2 * on_topic(ranking="score")
    assert rec.summary().ranker["tick_seconds"] is None
    assert "no timestamps" in repr(rec.summary())


def test_timestamps_that_only_date_an_export_count_as_none():
    rec = wrapped(model(NOW, 2), interactions=PAST.assign(timestamp=NOW - 60))
    assert rec.summary().ranker["tick_seconds"] is None
    assert_same_lists(rec.recommend_many(USERS), untimed().recommend_many(USERS))


def test_timestamps_that_are_rounded_to_six_hours_still_teach():
    rec = wrapped(interactions=PAST.assign(timestamp=PAST.timestamp // (DAY / 4) * (DAY / 4)))
    assert accuracy(rec) > trending()


def test_without_interactions_lists_follow_the_score():
    rec = wrapped(interactions=None)
    rec.observe(burst(QUIET))
    assert_follows_the_score(rec, SITE.published(0, NOW).item_id, "no interactions")


@pytest.mark.parametrize(("n_users", "n_items"), [(2, 3), (600, 6), (3, 600)])
@pytest.mark.parametrize("is_timed", [False, True])
def test_a_tiny_catalogue_or_audience_still_gets_full_lists(n_users, n_items, is_timed):
    rng = np.random.default_rng(0)
    is_chosen = rng.random((n_users, n_items)) < 0.6
    is_chosen[0] = is_chosen[:, 0] = True
    events = pd.DataFrame(np.argwhere(is_chosen), columns=["user_id", "item_id"])
    if is_timed:
        events["timestamp"] = START + DAY * rng.random(len(events))
    base = Factors(rng.normal(size=(n_users, 2)), rng.normal(size=(n_items, 2)))
    rec = wrap(base, {item: story(item) for item in range(n_items)}, interactions=events)
    rec.add_items({"new": story(0)})
    rec.observe([("stranger", "new")])
    assert rec.recommend(0).ids == ["new"]
    assert sorted(rec.recommend("stranger", 1000).ids) == list(range(n_items))


@pytest.mark.parametrize("is_timed", [False, True])
def test_on_pure_noise_lists_follow_the_score(is_timed):
    """Chance alone passes the ranker's test now and then, so one of three logs may."""

    def on_noise(rng):
        pairs = {"user_id": rng.integers(300, size=4000), "item_id": rng.integers(200, size=4000)}
        events = pd.DataFrame(pairs).drop_duplicates()
        if is_timed:
            events["timestamp"] = rng.uniform(START, NOW, len(events))
        items = dict(enumerate(map(story, rng.integers(5, size=200))))
        return wrap(fit_als(as_matrix(events)), items, interactions=events)

    recs = (on_noise(np.random.default_rng(seed)) for seed in range(3))
    unranked = [*islice((rec for rec in recs if rec.summary().ranking == "score"), 2)]
    assert len(unranked) == 2
    assert_follows_the_score(unranked[0], range(200), "beat the score")


def test_where_the_score_says_all_there_is_to_know_lists_follow_it():
    """Users choose evenly within one topic, at any time, and the model has a factor for each."""
    rng, topics = np.random.default_rng(0), np.arange(150) % 5
    is_chosen = (np.arange(400)[:, None] % 5 == topics) & (rng.random((400, 150)) < 0.5)
    events = pd.DataFrame(np.argwhere(is_chosen), columns=["user_id", "item_id"])
    events["timestamp"] = rng.uniform(START, NOW, len(events))
    items = dict(enumerate(map(story, topics)))
    rec = wrap(fit_als(as_matrix(events), 5), items, interactions=events)
    assert_follows_the_score(rec, range(150), "beat the score")


def test_ratings_teach_by_their_likes_alone():
    """Every other story is disliked by all who open it, however many those are."""
    events = PAST.assign(rating=np.where(PAST.item_id % 2, 1.0, 5.0))
    base = model()
    rated = Factors(base.users, base.items, global_bias=3.0, feedback="ratings")
    rec = wrapped(rated, interactions=events)
    assert rec.summary().ranking == "auto"
    listed = np.ravel(lists(rec))
    opened = listed[np.isin(listed, events.item_id.value_counts().loc[lambda n: n >= 10].index)]
    assert np.mean(opened % 2 == 0) > 0.8

    before = rec.explain(0, QUIET).rank_score
    rec.observe(burst(QUIET, rating=1.0))
    assert rec.explain(0, QUIET).rank_score == before
    rec.observe(burst(QUIET, rating=5.0))
    assert rec.explain(0, QUIET).rank_score > before + 1


@pytest.mark.parametrize("kind", ["predict function", "item similarities"])
def test_a_model_without_factors_gets_a_ranker(kind):
    users, items = model().users, model().items
    if kind == "predict function":
        base = Predictor(lambda u, i: users[u] @ items[i].T, len(users), len(items))
    else:
        base = ItemSimilarities(items @ items.T)
    rec = wrapped(base, user_ids=range(len(users)))
    assert accuracy(rec) > trending()
    rec.observe(burst(QUIET, 1))
    everyone = [0, None, "stranger-0", 8]
    singles = [rec.recommend(user) for user in everyone]
    assert_same_lists(rec.recommend_many(everyone), singles)
    for user, listed in zip(everyone, singles, strict=True):
        explained = [rec.explain(user, item).rank_score for item in listed.ids]
        assert_allclose(explained, listed.scores, atol=1e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"freshness": True, "warm_tail": 10},
        {"strategy": "ridge", "users": {user: {"club": f"c{user % 5}"} for user in range(405)}},
    ],
    ids=["freshness and warm tail", "ridge and profiles"],
)
def test_other_options_work_under_the_ranker(options):
    rec, at = wrapped(**options), NOW + 6 * HOUR
    run_until(rec, at)
    assert accuracy(rec, at) > trending(at)
    everyone = [0, None, *([402, {"club": "c3"}] if "users" in options else [])]
    batch = rec.recommend_many(everyone)
    assert_same_lists(batch, [rec.recommend(user) for user in everyone])
    for user, listed in zip(everyone, batch, strict=True):
        explained = [rec.explain(user, item) for item in listed.ids]
        assert_allclose([why.rank_score for why in explained], listed.scores, atol=1e-3)
        assert_allclose([sum(why.rank_parts.values()) for why in explained], listed.scores, 0, 1e-3)
    assert_array_equal([len(listed) for listed in batch], 10)
