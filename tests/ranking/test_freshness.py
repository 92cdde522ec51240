from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from indirect_rec import Factors, Freshness, IndirectRecError, IndirectRecWarning, load, wrap

DAY, N_USERS, N_ITEMS = 86_400, 300, 200
RNG = np.random.default_rng(0)
TOPICS = RNG.normal(size=(7, 4))[np.arange(N_ITEMS) % 7]
MODEL = Factors(RNG.normal(size=(N_USERS, 4)), RNG.normal(TOPICS, 0.5))
SCORES = MODEL.users @ MODEL.items.T
ITEMS = pd.DataFrame(
    {
        "item_id": range(N_ITEMS),
        "topic": [f"topic{item % 7}" for item in range(N_ITEMS)],
        "published_at": np.arange(N_ITEMS) * DAY / 2,
    }
)
UNDATED, TODAY, STATED = ITEMS.drop(columns="published_at"), 100 * DAY, Freshness(2, 3)
OPTIONS = {"strategy": "weighted_average", "item_ids": range(N_ITEMS)}


class Clock:
    now = TODAY

    def __call__(self):
        return self.now


def clicks(half_life_days, strength):
    """People choose by exp(standard score + the age term) among what has been published."""
    rng = np.random.default_rng(1)
    users, times = rng.integers(N_USERS, size=3000), rng.uniform(DAY, TODAY, 3000)
    ages = times[:, None] - ITEMS["published_at"].to_numpy()
    merits = SCORES[users] / SCORES[users].std(axis=1, keepdims=True)
    odds = merits + strength * 0.5 ** (ages.clip(0) / DAY / half_life_days)
    items = np.where(ages > 0, odds + rng.gumbel(size=odds.shape), -np.inf).argmax(axis=1)
    return pd.DataFrame({"user_id": users, "item_id": items, "timestamp": times})


def lift(rec, item):
    """The age term of user 0, in standard deviations."""
    return rec.explain(0, item).parts["freshness"] / SCORES[0].std()


@pytest.mark.parametrize(("half_life_days", "strength"), [(2, 4), (10, 2)])
def test_the_term_is_recovered_from_timestamps(half_life_days, strength):
    events = clicks(half_life_days, strength)
    rec = wrap(MODEL, ITEMS, interactions=events, freshness=True, **OPTIONS)
    learned = rec.summary().settings["freshness"]
    assert learned == pytest.approx({"half_life_days": half_life_days, "strength": strength}, 0.4)


@pytest.mark.parametrize("items", [ITEMS, UNDATED], ids=["dated", "dated by first click"])
def test_timestamps_that_show_nothing_leave_the_scores_alone(items):
    with pytest.warns(IndirectRecWarning, match="no preference"):
        rec = wrap(MODEL, items, interactions=clicks(1, 0), freshness=True, **OPTIONS)
    assert rec.explain(0, 100).parts == pytest.approx({"base": SCORES[0, 100]})


def test_the_lift_halves_with_age_and_is_labelled_and_saved(tmp_path):
    clock = Clock()
    wrap(MODEL, ITEMS, freshness=STATED, **OPTIONS).save(tmp_path)
    rec = load(tmp_path, clock=clock)
    assert [lift(rec, item) for item in (196, 192, 0)] == pytest.approx([1.5, 0.75, 0], abs=0.02)
    clock.now += 2 * DAY
    why = rec.explain(0, 196)
    assert lift(rec, 196) == pytest.approx(0.75, abs=0.02)
    assert (why.source, why.parts["base"]) == ("freshness", pytest.approx(SCORES[0, 196]))
    assert sum(why.parts.values()) == pytest.approx(rec.score(0, 196))
    best = rec.recommend_users(196, 1, exclude_seen=False)
    assert best.scores[0] == pytest.approx(rec.score(best.ids[0], 196))


def test_an_undated_item_ages_from_its_arrival_through_edits_clicks_and_rewrap():
    clock, events = Clock(), clicks(2, 4)
    rec = wrap(MODEL, UNDATED, interactions=events, freshness=STATED, clock=clock, **OPTIONS)
    first_click = events[events["item_id"] == 196]["timestamp"].min()
    assert lift(rec, 196) == pytest.approx(3 * 0.5 ** ((TODAY - first_click) / 2 / DAY), abs=0.02)
    rec.add_items({"new": {"topic": "topic1"}})
    assert lift(rec, "new") == pytest.approx(3, abs=0.02)
    clock.now += 2 * DAY
    rec.add_items({"new": {"topic": "topic2"}})
    rec.observe([(1, "new")])
    later = rec.rewrap(MODEL, interactions=events, item_ids=range(N_ITEMS))
    assert [lift(rec, "new"), lift(later, "new")] == pytest.approx([1.5, 1.5], abs=0.02)


@pytest.mark.parametrize("date", [{}, {"published_at": TODAY - DAY}, {"published_at": 2 * TODAY}])
def test_a_record_scores_as_it_would_once_added(date):
    rec = wrap(MODEL, ITEMS, freshness=STATED, clock=Clock(), **OPTIONS)
    record = {"topic": "topic1", **date}
    rec.add_items({"new": record})
    assert_allclose(rec.score_matrix([0], [record, "new"]), rec.score(0, record), rtol=1e-5)
    assert 2 < lift(rec, "new") <= 3


@cache
def live():
    rec = wrap(MODEL, ITEMS, interactions=clicks(2, 4), freshness=STATED, clock=Clock(), **OPTIONS)
    rec.add_items({"young": {"topic": "topic1"}, "old": {"topic": "topic2", "published_at": 0}})
    rec.add_items(ITEMS[190:192])
    rec.remove_items([199])
    return rec, [*range(199), "young", "old"]


@settings(max_examples=40)
@given(st.none() | st.integers(0, 20), st.integers(0, 210), st.lists(st.integers(150, 199)))
def test_a_list_is_the_best_of_the_scores(user, n, exclude):
    rec, items = live()
    eligible = [item for item in items if item not in exclude]
    expected = np.sort(rec.score_matrix([user], eligible)[0])[::-1][:n]
    listed = rec.recommend(user, n, exclude=exclude, exclude_seen=False, ranking="score")
    assert_allclose(listed.scores, expected, atol=1e-4)
    assert len(set(listed) & set(eligible)) == len(expected)


@pytest.mark.parametrize(
    ("freshness", "message"),
    [
        (lambda: True, "timestamp column"),
        (lambda: "yes", "freshness is 'yes'"),
        (lambda: Freshness(0, 1), "half_life_days is 0"),
        (lambda: Freshness(1, -1), "strength is -1"),
        (lambda: Freshness(1, 1, column="date"), "column 'date'"),
        (lambda: Freshness(1, 1, column="topic"), "is not a time"),
    ],
)
def test_bad_options_are_refused(freshness, message):
    with pytest.raises(IndirectRecError, match=message):
        wrap(MODEL, ITEMS, freshness=freshness(), **OPTIONS)
