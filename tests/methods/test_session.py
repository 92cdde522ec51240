import numpy as np
import pandas as pd
import pytest
from methods.shop import KNOWN, NEW, USERS, on_topic, shop, topic
from numpy.testing import assert_allclose

from indirect_rec import SessionGRU, load
from indirect_rec.errors import EventError, OptionError

GRU = SessionGRU(steps=60, hidden=16, length=4)


def tours():
    """Everyone moves on from each topic to the next, which a set of items can't show."""
    rng = np.random.default_rng(0)
    steps = [
        (user, 5 * shelf + topic(user + step), step)
        for user in USERS
        for step, shelf in enumerate(rng.choice(30, 10, replace=False))
    ]
    events = pd.DataFrame(steps, columns=["user_id", "item_id", "timestamp"])
    return events.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def rec():
    pytest.importorskip("torch")
    return shop().wrap(interactions=tours(), history_encoder=GRU, ranking="score")


@pytest.mark.parametrize("inputs", [KNOWN, NEW], ids=["from known", "from new"])
@pytest.mark.parametrize("outputs", [KNOWN, NEW], ids=["to known", "to new"])
def test_it_predicts_the_next_topic(rec, inputs, outputs):
    histories = [inputs[start : start + 1 + start % 3].tolist() for start in range(15)]
    lists = rec.recommend_many([None] * 15, 3, history=histories, candidates=outputs)
    assert on_topic(lists, [topic(history[-1] + 1) for history in histories]) > 0.9


def test_a_batch_of_ragged_histories_equals_single_calls(rec):
    histories = [[3], [], list(range(9)), [150, 4]]
    singles = [rec.score_matrix([None], KNOWN, history=history)[0] for history in histories]
    assert_allclose(rec.score_matrix([None] * 4, KNOWN, history=histories), singles, atol=1e-5)


def test_trained_users_keep_the_base_models_scores(rec):
    assert_allclose(rec.score_matrix(USERS, KNOWN), shop().model.predict(USERS, KNOWN), atol=1e-6)


def test_observed_events_are_read_in_time_order_after_saving_and_rewrapping(rec, tmp_path):
    rec.save(tmp_path / "rec")
    loaded = load(tmp_path / "rec")
    loaded.observe(pd.DataFrame({"user_id": "guest", "item_id": [2, 1], "timestamp": [20, 10]}))
    for each in (loaded, loaded.rewrap(shop().model, interactions=tours())):
        assert set(topic(each.recommend("guest", 5).ids)) == {3}


def test_scores_stay_on_a_rating_models_scale():
    pytest.importorskip("torch")
    scores = shop(True).wrap(history_encoder=GRU).score_matrix([None], KNOWN, history=[0, 5, 10])
    usual = shop(True).model.predict(USERS, KNOWN).clip(1, 5)
    assert scores.mean() == pytest.approx(usual.mean(), abs=0.1)
    assert scores.std() == pytest.approx(usual.std(), rel=0.1)
    assert topic(scores.argmax()) == 0


def test_mistakes_are_named():
    with pytest.raises(EventError, match="timestamp"):
        shop().wrap(interactions=tours().drop(columns="timestamp"), history_encoder=GRU)
    with pytest.raises(OptionError, match="SessionGRU"):
        shop().wrap(history_encoder="gru")
