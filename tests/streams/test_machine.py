import threading

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from indirect_rec import IndirectRecError, load, wrap
from indirect_rec.demo import news_site
from indirect_rec.streams import IncrementalFM, IncrementalMF

GOODS = {"umbrella": "rain", "boots": "rain", "sun hat": "sun", "sandals": "sun"}


def shop(**options):
    """Everyone buys what suits the weather."""
    rng = np.random.default_rng(0)
    items = rng.choice(list(GOODS), 600)
    events = pd.DataFrame({"user_id": rng.integers(5, size=600), "item_id": items})
    model = IncrementalFM(**options)
    model.add_items({item: {"suits": weather} for item, weather in GOODS.items()})
    return model.fit(events.assign(weather=events["item_id"].map(GOODS)), context=["weather"])


@pytest.fixture(scope="module")
def site():
    return news_site()


def news_model(site):
    model = IncrementalFM()
    model.add_items(pd.concat([site.articles, site.new_articles]).drop(columns="title"))
    return model.fit(site.clicks, epochs=2)


def test_the_context_decides_even_for_a_stranger_and_an_unclicked_item():
    model = shop()
    model.add_items({"raincoat": {"suits": "rain"}, "shades": {"suits": "sun"}})
    for user in (0, "stranger", None):
        wet, dry = (set(model.recommend(user, 3, context={"weather": w})) for w in ("rain", "sun"))
        assert wet == {"umbrella", "boots", "raincoat"}
        assert dry == {"sun hat", "sandals", "shades"}


def test_a_feature_that_appears_mid_stream_is_learned():
    model = shop()
    for _ in range(100):
        model.learn(0, "sledge", {"weather": "snow"})
        model.learn(0, "umbrella", {"weather": "rain"})
    assert model.recommend(0, 1, context={"weather": "snow"}) == ["sledge"]
    assert model.recommend(0, 1, context={"weather": "rain"}) == ["umbrella"]


def test_matrix_factorization_takes_the_published_step():
    model = IncrementalMF(4, learning_rate=0.02, regularization=0.1, negatives=0)
    model.learn("ann", "tea")
    (p,), (q,) = model.freeze().users, model.freeze().items
    model.learn("ann", "tea")
    error, after = 1 - p @ q, model.freeze()
    assert_allclose(after.users[0], p + 0.04 * (error * q - 0.1 * p), rtol=1e-5)
    assert_allclose(after.items[0], q + 0.04 * (error * p - 0.1 * q), rtol=1e-5)
    assert model.score("ann", ["tea"]) == pytest.approx(after.users[0] @ after.items[0])


def test_every_penalty_adapts_unless_told_not_to():
    assert (shop(regularization=0.05).penalties != 0.05).all()
    assert (shop(regularization=0.05, adaptive=False).penalties == 0.05).all()


def test_the_highest_rate_stays_finite():
    assert np.abs(shop(learning_rate=0.5).score(0, GOODS, {"weather": "sun"})).max() < 10


def test_scoring_changes_nothing():
    asked, left_alone = shop(), shop()
    asked.score("stranger", ["boots", "kite"], {"weather": "fog"})
    for model in (asked, left_alone):
        model.learn("newcomer", "sledge")
    assert repr(asked) == repr(left_alone)
    assert_array_equal(asked.score(0, asked.item_ids), left_alone.score(0, asked.item_ids))


@given(st.integers(0, 40), st.sets(st.integers(-3, 30)))
def test_a_list_is_the_best_of_the_scores(n, excluded):
    model = IncrementalMF().fit([(item % 3, item) for item in range(30)])
    eligible = np.array([item for item in range(30) if item not in excluded], int)
    expected = eligible[np.argsort(-model.score(1, eligible))][:n]
    assert model.recommend(1, n, exclude=excluded) == expected.tolist()


def test_replacing_a_record_changes_that_item_alone():
    model = shop()
    before = model.score(0, GOODS)
    model.add_items({"boots": {"suits": "sun|snow", "size": 0.4, "look": [0, 0.5]}})
    assert (model.score(0, GOODS) != before).tolist() == [False, True, False, False]
    model.add_items({"boots": {"suits": "rain"}})
    assert_array_equal(model.score(0, GOODS), before)


def test_fit_takes_clicks_alone_and_oldest_first():
    events = pd.DataFrame(
        {
            "user_id": 1,
            "item_id": ["late", "shown", "disliked", "early"],
            "timestamp": [4, 3, 2, 1],
            "kind": ["click", "shown", "click", "click"],
            "weight": [1, 1, -1, 1],
        }
    )
    assert IncrementalFM().fit(events).item_ids == ["early", "late"]


@pytest.mark.parametrize("kind", [IncrementalFM, IncrementalMF])
def test_a_loaded_model_goes_on_as_the_original_does(kind, tmp_path):
    model = kind().fit([(user, (user % 7, "x")) for user in range(50)])
    model.save(tmp_path)
    loaded = kind.load(tmp_path)
    for each in (model, loaded):
        each.learn("new", (3, "x"), {"day": "Mon"})
        each.learn(3, "newer")
    assert_array_equal(loaded.score(3, model.item_ids), model.score(3, model.item_ids))


def test_wrap_serves_a_frozen_copy_and_rewrap_catches_up(site, tmp_path):
    model, reader = news_model(site), site.user_ids[0]
    rec = wrap(model, pd.concat([site.articles, site.new_articles]), interactions=site.clicks)
    known, new = site.item_ids[:20], site.new_articles["item_id"][0]
    before = model.score(reader, known)
    assert rec.explain(reader, new).source == "content"

    for item in [*known, new]:
        model.learn(reader, item)
    rec.save(tmp_path)
    assert_allclose(load(tmp_path).score_matrix([reader], known)[0], before, atol=1e-5)
    later = rec.rewrap(model, interactions=site.clicks, keep_settings=True)
    assert_allclose(later.score_matrix([reader], known)[0], model.score(reader, known), atol=1e-5)
    assert later.explain(reader, new).source == "base"


def test_rerank_follows_the_context_and_leaves_reserved_and_unknown_entries():
    model = shop()
    items = {item: {"suits": weather} for item, weather in GOODS.items()}
    rec = wrap(model, items | {"kite": {"suits": "sun"}}, strategy="nearest")
    listed = rec.recommend(0, 5, exclude_seen=False)
    for weather in ("rain", "sun"):
        reranked = model.rerank(0, listed, {"weather": weather})
        assert reranked.ids.index("kite") == listed.ids.index("kite")
        assert [GOODS[item] for item in reranked if item != "kite"][:2] == [weather] * 2
        assert dict(zip(reranked, reranked.scores, strict=True)) == dict(
            zip(listed, listed.scores, strict=True)
        )
    listed.reasons[:] = ["quota"] * 5
    assert all(model.rerank(0, listed, {"weather": w}) == listed for w in ("rain", "sun"))
    assert not model.rerank(0, rec.recommend(0, 0, exclude_seen=False), None).ids


def test_threads_may_learn_and_score_at_once():
    model = shop()

    def work(name):
        for number in range(300):
            model.learn((name, number), (name, number), {"tag": f"{name}{number}"})
            model.recommend((name, number))

    threads = [threading.Thread(target=work, args=(name,)) for name in "abc"]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert model.n_items == len(set(model.recommend(0, 1000))) == 904


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.learn("new", None), "None in item is not an id"),
        (lambda m: m.learn(["new"], "kite"), "is not an id"),
        (lambda m: m.learn("new", "kite", {"day": "Mon", "year": 1990}), "'year' is 1990"),
        (lambda m: m.learn("new", "kite", "rain"), "Pass a mapping"),
        (lambda m: m.add_items({"a": {"x": "ok"}, "b": {"x": np.inf}}), "scale it"),
        (lambda m: m.add_users(pd.DataFrame({"age": [1]})), "user_id column"),
        (lambda m: m.fit([("new", "kite")], context=["weather"]), "context is"),
        (lambda m: m.fit([("new", "kite", 1, 5), ("new", "kite", 1, None)]), "no timestamp"),
        (lambda m: m.score(0, "boots"), "list of ids"),
        (lambda m: m.rerank(0, ["boots"], None), "recommend"),
        (lambda m: IncrementalFM(learning_rate=0), "learning_rate is 0"),
        (lambda m: IncrementalFM(regularization=(1, 2)), "one number or three"),
        (lambda m: wrap(IncrementalFM(), {"a": "text"}), "has learned no event"),
    ],
)
def test_bad_input_is_refused_and_changes_nothing(call, message):
    model = shop()
    before = repr(model)
    with pytest.raises(IndirectRecError, match=message):
        call(model)
    assert repr(model) == before
