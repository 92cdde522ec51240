import subprocess
import sys
from functools import cache

import numpy as np
import pandas as pd
import pytest
from methods.shop import KNOWN, N_KNOWN, NEW, TOPICS, USERS, on_topic, shop, topic
from numpy.testing import assert_allclose, assert_array_equal

from indirect_rec import (
    DropoutNet,
    Factors,
    ProtoCF,
    Ridge,
    SessionGRU,
    SoftClusters,
    evaluate,
    load,
)
from indirect_rec.errors import ModelError, OptionError

QUICK = {"ridge": "ridge", "soft_clusters": "soft_clusters", "dropoutnet": DropoutNet(75, 32)}


@pytest.fixture(params=QUICK)
def strategy(request):
    if request.param == "dropoutnet":
        pytest.importorskip("torch")
    return QUICK[request.param]


@cache
def wrapped(strategy, ratings=False):
    return shop(ratings).wrap(strategy=strategy)


@pytest.mark.parametrize("ratings", [False, True])
def test_new_items_reach_the_users_of_their_topic(strategy, ratings):
    lists = wrapped(strategy, ratings).recommend_many(USERS, 4, candidates=NEW)
    assert on_topic(lists, topic(USERS)) > 0.95


def test_lists_hold_the_best_scores_and_known_items_keep_theirs(strategy):
    rec = wrapped(strategy, True)
    scores = rec.score_matrix(USERS[:5], [*KNOWN, *NEW])
    assert_allclose(scores[:, :N_KNOWN], shop(True).model.predict(USERS[:5], KNOWN), atol=1e-5)
    for user in range(5):
        listed = rec.recommend(user, 40, exclude_seen=False).scores
        assert_allclose(listed, np.sort(scores[user])[::-1][:40], atol=1e-4)


def test_a_later_item_scores_as_if_it_had_been_there(strategy):
    items, expected = shop().items, wrapped(strategy).score_matrix(USERS, NEW)
    rec = shop().wrap(items=items[:N_KNOWN].sample(frac=1, random_state=0), strategy=strategy)
    records = items[N_KNOWN:].drop(columns="item_id")
    assert_allclose(rec.score_matrix(USERS, records), expected, atol=1e-4)
    rec.add_items(items[N_KNOWN:])
    assert_allclose(rec.score_matrix(USERS, NEW), expected, atol=1e-4)


def test_saving_rewrapping_and_events(strategy, tmp_path):
    rec = shop().wrap(strategy=strategy)
    before = rec.score(1, 150)
    rec.observe([{"user_id": user, "item_id": 150} for user in range(1, 100, 5)])
    assert rec.score(1, 150) > before
    rec.save(tmp_path / "rec")
    loaded, expected = load(tmp_path / "rec"), rec.score_matrix(USERS, NEW)
    assert_array_equal(loaded.score_matrix(USERS, NEW), expected)
    again = loaded.rewrap(shop().model, interactions=shop().events, keep_settings=True)
    assert_allclose(again.score_matrix(USERS, NEW), expected, atol=1e-4)


def test_visitors_and_unfamiliar_items(strategy):
    rec = wrapped(strategy)
    assert set(topic(rec.recommend(None, 3, history=[2, 7, 152], candidates=NEW).ids)) == {2}
    assert set(rec.recommend(None, 3, candidates=NEW).sources) == {"fallback"}
    assert rec.explain(0, {"topic": "never seen"}).source == "fallback"
    explanation = rec.explain(0, 150)
    assert sum(explanation.parts.values()) == pytest.approx(rec.score(0, 150), abs=1e-5)


def test_vectors_as_content(strategy):
    rows = np.r_[KNOWN, NEW]
    vectors = np.eye(5)[topic(rows)] + np.random.default_rng(0).normal(0, 0.05, (len(rows), 5))
    rec = shop().wrap(items=dict(enumerate(vectors)), strategy=strategy)
    assert on_topic(rec.recommend_many(USERS, 4, candidates=NEW), topic(USERS)) > 0.95


def test_evaluate_finds_it_better_than_random(strategy):
    table = evaluate(shop().events, shop().items, strategies={"ours": strategy}, n=5).table
    assert table.loc[("new", "ours"), "ndcg"] > 2 * table.loc[("new", "random"), "ndcg"]


@pytest.mark.filterwarnings("ignore:The items' content predicts")
def test_ridge_is_the_textbook_regression():
    from sklearn.linear_model import Ridge as Textbook

    rng = np.random.default_rng(0)
    content = rng.normal(size=(len(KNOWN) + len(NEW), 12))
    content /= np.linalg.norm(content, axis=1, keepdims=True)
    rec = shop().wrap(items=dict(enumerate(content)), strategy=Ridge(penalty=2))
    expected = Textbook(2).fit(content[KNOWN], shop().model.items).predict(content[NEW])
    assert_allclose(rec.item_vectors(NEW).vectors, expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:The items' content predicts")
def test_ridge_trusts_content_only_as_far_as_it_predicts():
    noise = dict(enumerate(np.random.default_rng(0).normal(size=(N_KNOWN, 40))))
    penalties = [shop().wrap(items=items).summary().settings["penalty"] for items in (None, noise)]
    assert penalties[0] < 1 < penalties[1]


@pytest.mark.parametrize("kind", ["category", "tags", "text"])
def test_clusters_are_named_by_their_attributes(kind):
    items = shop().items[["item_id", "topic"]]
    rec = shop().wrap(items=items, strategy="soft_clusters", columns={"topic": kind})
    for user, name in enumerate(TOPICS):
        parts = rec.explain(user, N_KNOWN + user).parts
        clusters = {part: value for part, value in parts.items() if part.startswith("cluster")}
        assert max(clusters, key=clusters.get).endswith(f"(topic: {name})")


def test_clusters_name_numbers_and_dates():
    prices, days = (
        np.where(topic(KNOWN) < 2, 5, 90),
        np.where(KNOWN % 2, "2020-01-01", "2024-06-01"),
    )
    items = pd.DataFrame({"item_id": KNOWN, "price": prices, "made": days})
    names = repr(shop().wrap(items=items, strategy="soft_clusters").summary())
    assert "price: about 90" in names and "made: about 2024-06-01" in names


def test_soft_clusters_need_no_factors():
    rec = shop().wrap(shop().predictor, strategy="soft_clusters")
    assert on_topic(rec.recommend_many(USERS, 4, candidates=NEW), topic(USERS)) > 0.95


@pytest.mark.parametrize(
    "options",
    [
        {"strategy": "ridge"},
        {"strategy": "dropoutnet"},
        {"updater": ProtoCF()},
        {"history_encoder": SessionGRU()},
        {"users": shop().users},
    ],
)
def test_a_method_that_needs_factors_says_so(options):
    with pytest.raises(ModelError, match="needs user and item vectors"):
        shop().wrap(shop().predictor, **{"strategy": "nearest"} | options)


@pytest.mark.parametrize(
    "options",
    [{"strategy": "soft_clusters"}, {"updater": ProtoCF()}, {"history_encoder": SessionGRU()}],
)
def test_a_method_that_needs_interactions_says_so(options):
    with pytest.raises(OptionError, match="Pass interactions="):
        shop().wrap(interactions=None, **options)


@pytest.mark.parametrize(
    ("method", "name", "value"),
    [
        (Ridge, "penalty", 0),
        (SoftClusters, "clusters", 2.5),
        (DropoutNet, "steps", 0),
        (ProtoCF, "weight", float("nan")),
        (SessionGRU, "length", -1),
    ],
)
def test_bad_settings_are_refused_by_name(method, name, value):
    with pytest.raises(OptionError, match=f"{name} is {value}"):
        method(**{name: value})


def with_every_network(seed=0):
    return shop().wrap(
        strategy=DropoutNet(5, 8),
        updater=ProtoCF(5),
        warm_tail=15,
        history_encoder=SessionGRU(5, 8),
        seed=seed,
    )


def all_scores(rec):
    return rec.score_matrix([0, None], np.r_[KNOWN, NEW], history=[3, 150])


def test_training_is_seeded_and_leaves_global_state_alone():
    torch = pytest.importorskip("torch")
    generator, threads = torch.get_rng_state(), torch.get_num_threads()
    first = all_scores(with_every_network())
    assert torch.equal(generator, torch.get_rng_state()) and threads == torch.get_num_threads()
    with torch.inference_mode():
        assert_array_equal(all_scores(with_every_network()), first)
        assert not torch.is_grad_enabled()
    assert not np.allclose(all_scores(with_every_network(seed=1)), first)


def test_serving_never_imports_torch(tmp_path):
    pytest.importorskip("torch")
    with_every_network().save(tmp_path / "rec")
    script = """
import sys, indirect_rec
rec = indirect_rec.load(sys.argv[1])
rec.add_items({"x": {"topic": "music"}})
rec.observe([{"user_id": 2, "item_id": "x"}])
assert len(rec.recommend(None, 5, history=["x", 3])) == 5
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "rec"], check=True)


def test_a_tiny_catalogue_is_enough(strategy):
    model = Factors(shop().model.users, shop().model.items[:3])
    events, items = shop().events.query("item_id < 3"), shop().items[:8]
    rec = shop().wrap(model, items, interactions=events, strategy=strategy)
    buyer = events.query("item_id == 1")["user_id"].iloc[0]
    assert rec.recommend(buyer, 1, candidates=[5, 6, 7]).ids == [6]


@pytest.mark.parametrize("method", [{"updater": ProtoCF(5)}, {"history_encoder": SessionGRU(5, 8)}])
def test_evaluate_takes_the_other_methods_as_options(method):
    pytest.importorskip("torch")
    events = shop().events
    events = events.assign(timestamp=events["item_id"] + events["user_id"] / 4)
    curve = evaluate(
        events, shop().items, strategies=["ridge"], split="time", n=5, **method
    ).warm_up
    assert curve.loc[("ridge", 3), "ndcg"] > 0.2
