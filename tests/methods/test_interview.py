import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from methods.shop import KNOWN, NEW, USERS, on_topic, shop, topic
from numpy.testing import assert_allclose

from indirect_rec import Answers, load
from indirect_rec.errors import EventError, ModelError, OptionError, UnknownIdError
from indirect_rec.users.interview import MIN_GROWTH, representatives


@pytest.fixture(scope="module")
def rec():
    return shop().wrap()


@given(st.integers(0, 1000), st.integers(1, 8))
def test_no_swap_enlarges_the_volume_and_each_addition_enlarges_it_most(seed, rank):
    vectors, others = np.random.default_rng(seed).normal(size=(2, 60, rank))
    *square, added = representatives(vectors, others, rank + 1)
    mix = vectors @ np.linalg.inv(vectors[square])
    assert np.abs(mix).max() <= MIN_GROWTH + 1e-6
    assert added == np.delete(np.arange(60), square)[np.delete((mix**2).sum(1), square).argmax()]


def test_representatives_cover_the_topics(rec):
    # Four answers settle which of five topics it is.
    assert len(set(topic(rec.representative_items(4)))) == 4
    assert len(set(topic(rec.representative_users(4)))) == 4
    assert len(set(topic(rec.representative_items(12)))) == 5


def test_only_live_known_candidates_are_asked_about():
    rec = shop().wrap()
    rec.remove_items([0])
    assert sorted(rec.representative_items(10, candidates=[0, 1, 2, 150])) == [1, 2]
    assert sorted(rec.representative_users(10, candidates=[5, 6])) == [5, 6]
    assert rec.representative_items(0) == rec.representative_items(3, candidates=[]) == []
    assert sorted(rec.representative_items(999)) == KNOWN[1:].tolist()


@pytest.mark.parametrize("ratings", [False, True])
def test_answers_lead_to_known_and_new_items_of_the_topic(ratings):
    rec = shop(ratings).wrap()
    questions, (yes, no) = rec.representative_items(12), (5, 1) if ratings else (True, False)
    users = [Answers({q: yes if topic(q) == own else no for q in questions}) for own in range(5)]
    assert on_topic(rec.recommend_many(users, 4, candidates=NEW), range(5)) == 1
    assert on_topic(lists := rec.recommend_many(users), range(5)) == 1
    assert lists[2].ids == rec.recommend(users[2]).ids
    assert not set(questions) & set(lists.to_frame()["item_id"])


def test_noes_alone_are_informative(rec):
    answers = Answers({item: False for item in range(40) if topic(item) != 3})
    assert set(topic(rec.recommend(answers).ids)) == {3}


def test_decoding_is_ridge_regression_on_the_known_users(rec, tmp_path):
    from sklearn.linear_model import Ridge

    bought = np.zeros((len(USERS), len(KNOWN)))
    bought[shop().events["user_id"], shop().events["item_id"]] = 1
    regression = Ridge(10).fit(bought[:, [4, 9, 11]], shop().model.predict(USERS, KNOWN))
    rec.save(tmp_path / "rec")
    scores = load(tmp_path / "rec").score_matrix([Answers({4: True, 9: 0, 11: 1})], KNOWN)
    assert_allclose(scores, regression.predict([[1, 0, 1]]), atol=1e-4)


def test_later_events_and_new_items_count_too(rec):
    assert set(topic(rec.recommend(Answers({0: True}), 5, history=KNOWN[1:50:5]).ids)) == {1}
    assert set(topic(rec.recommend(Answers({152: True}), 5).ids)) == {2}
    assert set(rec.recommend(Answers({})).sources) == {"fallback"}


def test_mistakes_are_named(rec):
    with pytest.raises(EventError, match="Give a dict"):
        Answers([1, 2])
    with pytest.raises(EventError, match="must be numbers"):
        rec.recommend(Answers({1: "yes"}))
    with pytest.raises(UnknownIdError, match="999"):
        rec.recommend(Answers({999: True}))
    with pytest.raises(OptionError, match="interactions="):
        shop().wrap(interactions=None).recommend(Answers({1: True}))
    with pytest.raises(ModelError, match="vectors"):
        shop().wrap(shop().predictor, strategy="nearest").representative_items()
