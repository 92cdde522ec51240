from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from methods.shop import KNOWN, N_KNOWN, NEW, USERS, on_topic, shop, topic
from numpy.testing import assert_allclose, assert_array_equal

from indirect_rec import Factors, ProtoCF, load
from indirect_rec.errors import EventError

TAIL = KNOWN[:20]


@pytest.fixture(params=[0, 30], ids=["mean prototype", "trained"])
def updater(request):
    if request.param:
        pytest.importorskip("torch")
    return ProtoCF(episodes=request.param)


def with_a_tail():
    """The first items keep two events each, and the model knows nothing useful about them."""
    events, model = shop().events, shop().model
    is_kept = (events["item_id"] >= len(TAIL)) | (events.groupby("item_id").cumcount() < 2)
    items = model.items.copy()
    items[TAIL] = np.random.default_rng(0).normal(0, 0.05, items[TAIL].shape)
    return replace(shop(), model=Factors(model.users, items), events=events[is_kept])


def test_tail_items_find_their_users_and_the_head_is_untouched(updater):
    data = with_a_tail()
    plain, rec = data.wrap(), data.wrap(updater=updater, warm_tail=3)
    lists = [r.recommend_many(USERS, 4, candidates=TAIL, exclude_seen=False) for r in (plain, rec)]
    assert on_topic(lists[0], topic(USERS)) < 0.4 and on_topic(lists[1], topic(USERS)) > 0.95
    assert set(lists[1][0].sources) == {"events"}
    assert_array_equal(rec.score_matrix(USERS, KNOWN[20:]), plain.score_matrix(USERS, KNOWN[20:]))


@pytest.mark.parametrize("ratings", [False, True])
def test_the_ensemble_runs_from_the_base_model_to_the_few_shot_score(ratings):
    base, half, few_shot = (
        shop(ratings).wrap(updater=ProtoCF(0, weight), warm_tail=999).score_matrix(USERS, KNOWN)
        for weight in (0, 0.5, 1)
    )
    # Estimated ratings bend near the ends of their scale.
    inner = (np.abs(np.stack([base, few_shot]) - 3) < 1.9).all(axis=0) | (not ratings)
    assert inner.mean() > 0.1
    assert_allclose(base[inner], shop(ratings).model.predict(USERS, KNOWN)[inner], atol=1e-5)
    assert_allclose(half[inner], (base + few_shot)[inner] / 2, atol=1e-5)
    assert not np.allclose(base, few_shot, atol=0.01)


@pytest.mark.filterwarnings("ignore:The items' content predicts")
@pytest.mark.parametrize("ratings", [False, True])
def test_first_events_place_items_whose_content_says_nothing(updater, ratings, tmp_path):
    items = shop().items.drop(columns="topic")
    shop(ratings).wrap(items=items, updater=updater).save(tmp_path / "rec")
    rec = load(tmp_path / "rec")
    rec.observe(pd.DataFrame({"user_id": np.r_[NEW, NEW - N_KNOWN], "item_id": np.r_[NEW, NEW]}))
    lists = rec.recommend_many(USERS, 4, candidates=NEW, exclude_seen=False)
    assert on_topic(lists, topic(USERS)) > 0.95
    assert rec.explain(0, 150).parts["events"] > 0
    again = rec.rewrap(shop(ratings).model, interactions=shop(ratings).events)
    assert_allclose(again.score_matrix(USERS, NEW), rec.score_matrix(USERS, NEW), atol=1e-4)


def test_training_learns_to_ignore_axes_that_say_nothing():
    pytest.importorskip("torch")
    users = shop().model.users.copy()
    users[:, 5:] = np.random.default_rng(0).normal(0, 1.5, (len(users), 3))
    accuracies = []
    for episodes in (0, 100):
        rec = shop().wrap(Factors(users, shop().model.items), updater=ProtoCF(episodes, weight=1))
        rec.observe(pd.DataFrame({"user_id": NEW, "item_id": NEW}))
        accuracies.append(on_topic(rec.recommend_many(USERS, 3, candidates=NEW), topic(USERS)))
    assert accuracies[0] < 0.6 and accuracies[1] > 0.9


def test_items_with_one_user_each_teach_nothing():
    with pytest.raises(EventError, match="at least two users"):
        shop().wrap(interactions=shop().events.drop_duplicates("item_id"), updater=ProtoCF())
