import numpy as np
import pandas as pd
import pytest
from methods.shop import CITIES, KNOWN, NEW, USERS, on_topic, shop, topic
from numpy.testing import assert_allclose, assert_array_equal

from indirect_rec import DropoutNet, Factors, IndirectRecWarning, load
from indirect_rec.errors import ContentError, IdError, OptionError, UnknownIdError

NEWCOMERS = pd.DataFrame({"user_id": 1000 + np.arange(5), "city": CITIES, "age": 30})
EVERYONE = pd.concat([shop().users, NEWCOMERS])


@pytest.fixture(scope="module")
def rec():
    return shop().wrap(users=EVERYONE)


@pytest.mark.parametrize("ratings", [False, True])
@pytest.mark.parametrize(
    "strategy", ["ridge", "auto", "weighted_average", "soft_clusters", DropoutNet(75, 32)], ids=str
)
def test_every_strategy_finds_the_topic_of_a_city(strategy, ratings):
    if isinstance(strategy, DropoutNet):
        pytest.importorskip("torch")
    rec = shop(ratings).wrap(users=EVERYONE, user_strategy=strategy)
    for candidates in (KNOWN, NEW):
        lists = rec.recommend_many(NEWCOMERS["user_id"], 4, candidates=candidates)
        assert on_topic(lists, range(5)) >= 0.9


def test_a_profile_predicts_ratings_on_the_models_scale():
    rec = shop(True).wrap(users=EVERYONE)
    neighbours = shop(True).model.predict(USERS[topic(USERS) == 3], KNOWN).mean(axis=0).clip(1, 5)
    assert np.abs(rec.score_matrix([1003], KNOWN)[0] - neighbours).mean() < 0.2


def test_a_record_scores_as_the_stored_profile_does(rec):
    record = {"city": "Cusco", "age": 30}
    scores = rec.score_matrix([1002, record, 7, pd.Series(record), None], KNOWN)
    assert_allclose(scores[[1, 3]], scores[[0, 0]], atol=1e-5)
    assert_allclose(scores[2], shop().model.predict([7], KNOWN)[0], atol=1e-6)
    assert rec.recommend(record).ids == rec.recommend_many([record, 7])[0].ids
    assert rec.explain(record, 2).score == pytest.approx(scores[0, 2], abs=1e-5)


def test_a_row_that_nothing_trained_uses_its_profile():
    users = shop().model.users * (USERS != 4)[:, None]
    events = shop().events.query("user_id != 4")
    rec = shop().wrap(Factors(users, shop().model.items), interactions=events, users=shop().users)
    assert set(topic(rec.recommend(4).ids)) == {4}


def test_events_displace_the_profile(rec):
    assert set(topic(rec.recommend(1000, 5, history=KNOWN[1::5][:10]).ids)) == {1}
    assert set(topic(rec.recommend(1000, 40, history=[1]).ids)) == {0, 1}


def test_users_without_a_usable_profile(rec):
    assert rec.has_user(1000) and not rec.has_user(2000)
    assert set(rec.recommend({"city": "Atlantis"}).sources) == {"fallback"}
    assert rec.recommend(None, history=[3]) == shop().wrap().recommend(None, history=[3])
    with pytest.raises(UnknownIdError):
        rec.recommend(2000)
    crowd = rec.recommend_many([1000, *[None] * 400], 1)
    assert crowd[0].sources != ["fallback"] == crowd[400].sources


def test_a_few_trained_users_profiles_are_enough():
    rec = shop().wrap(users=shop().users[:30], user_columns={"age": "ignore"})
    assert on_topic(rec.recommend_many([{"city": city} for city in CITIES]), range(5)) == 1


def test_profiles_survive_saving_and_rewrapping(rec, tmp_path):
    rec.save(tmp_path / "rec")
    loaded, users = load(tmp_path / "rec"), [1001, {"city": "Delhi"}]
    assert_array_equal(loaded.score_matrix(users, KNOWN), rec.score_matrix(users, KNOWN))
    again = loaded.rewrap(shop().model, interactions=shop().events)
    assert_allclose(again.score_matrix(users, KNOWN), rec.score_matrix(users, KNOWN), atol=1e-5)
    assert not loaded.rewrap(shop().model, users=shop().users).has_user(1001)
    assert not loaded.rewrap(shop().model, users=None).has_user(1001)


def test_profiles_that_say_nothing_draw_a_warning():
    with pytest.warns(IndirectRecWarning, match="The users' content predicts"):
        shop().wrap(users=shop().users.assign(city=np.take(CITIES, USERS // 40), age=None))


def test_mistakes_are_named(rec):
    with pytest.raises(OptionError, match="users="):
        shop().wrap().recommend({"city": "Accra"})
    with pytest.raises(ContentError, match=r"profiles.*'town'"):
        rec.recommend({"town": "Accra"})
    with pytest.raises(IdError, match="none of the trained users"):
        shop().wrap(users=NEWCOMERS)
    with pytest.raises(IdError, match="ids keep their type"):
        shop().wrap(users=shop().users.astype({"user_id": str}))
