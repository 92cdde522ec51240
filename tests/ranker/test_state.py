"""The ranker's state through copies, folders, retrains and churn."""

import pickle

import numpy as np
import pandas as pd
import pytest
from ranker.news import (
    DAY,
    HOUR,
    N_USERS,
    NOW,
    QUIET,
    SITE,
    START,
    USERS,
    YEAR,
    Clock,
    accuracy,
    as_matrix,
    assert_same_lists,
    burst,
    fresh,
    lists,
    model,
    overlap,
    reach,
    run_until,
    story,
    untimed,
    wrapped,
)

from indirect_rec import load
from indirect_rec.catalogue import catalogue

LATER = NOW + DAY
EVERYONE = [*USERS, None, "stranger-0"]


def running(make=fresh):
    rec = run_until(make(), LATER)
    rec.observe(burst(QUIET, 300))
    return rec


def assert_agree(ours, theirs, users=EVERYONE):
    assert_same_lists(ours.recommend_many(users), theirs.recommend_many(users))


@pytest.mark.parametrize("make", [fresh, untimed])
def test_saved_and_pickled_copies_give_the_same_lists_also_after_more_writes(make, tmp_path):
    rec = running(make)
    rec.save(tmp_path)
    copies = [load(tmp_path, clock=Clock(LATER)), pickle.loads(pickle.dumps(rec))]
    for copy in copies:
        assert copy.summary() == rec.summary()
        assert_agree(copy, rec)
    run_until(rec, LATER + 6 * HOUR)
    for copy in copies:
        assert_agree(run_until(copy, LATER + 6 * HOUR), rec)


def test_a_refresh_brings_in_the_writers_trends_and_keeps_the_readers_own(tmp_path):
    writer = fresh()
    writer.save(tmp_path)
    reader = load(tmp_path, clock=writer.clock)
    for stop in NOW + 4 * HOUR * np.arange(1, 4):
        run_until(writer, stop).save(tmp_path)
        assert reader.refresh()
        assert_agree(reader, writer, USERS)

    reader.add_items({"own": story(1)})
    reader.observe(burst("own", 50))
    run_until(writer, LATER).save(tmp_path)
    assert reader.refresh()
    reader.save(tmp_path)
    assert writer.refresh()
    assert_agree(reader, writer)
    assert reach(writer, "own") > 0.2


def test_writes_to_a_copy_leave_the_original_as_it_was():
    rec = run_until(fresh(), NOW + HOUR)
    before = pickle.dumps(rec.state.ranker)
    copy = run_until(rec.copy(clock=Clock(NOW + HOUR)), LATER)
    copy.add_items({QUIET: story(1)})
    copy.explain(0, story(2))
    assert pickle.dumps(rec.state.ranker) == before


def test_events_one_by_one_give_the_lists_of_one_batch():
    at, singly = NOW + 2 * HOUR, fresh(NOW + 2 * HOUR)
    singly.add_items(SITE.published(NOW, at))
    events = SITE.between(NOW, at)
    for row in range(len(events)):
        singly.observe(events.iloc[[row]])
    assert overlap(lists(singly), lists(run_until(fresh(), at))) > 0.97


EVENTS = SITE.between(START, LATER)
RETRAINS = {
    "a table": {"interactions": EVENTS},
    "a matrix, which has no times": {"interactions": as_matrix(EVENTS)},
    "no interactions": {},
    "keep_settings": {"interactions": EVENTS, "keep_settings": True},
}


@pytest.mark.parametrize("given", RETRAINS)
def test_a_retrain_is_no_cliff(given):
    """The model learns the last day's items, and none of the strangers' events."""
    old = running()
    new = old.rewrap(model(LATER), **RETRAINS[given])
    assert new.summary().ranker["tick_seconds"]
    before, after = (lists(rec, exclude_seen=False) for rec in (old, new))
    assert overlap(before, after) > 0.65
    is_recent = [np.isin(each, SITE.published(NOW, LATER).item_id) for each in (before, after)]
    assert is_recent[1].mean() == pytest.approx(is_recent[0].mean(), rel=0.3)
    assert is_recent[0].mean() > 0.4
    scores = [accuracy(rec, LATER, exclude_seen=False) for rec in (old, new)]
    assert scores[1] > 0.9 * scores[0]
    assert reach(new, QUIET, exclude_seen=False) > 0.5 * reach(old, QUIET, exclude_seen=False) > 0.1
    assert (new.summary().ranker == old.summary().ranker) == (given == "keep_settings")


def test_an_event_that_only_the_matrix_holds_does_not_make_a_story_old():
    old = run_until(fresh(), LATER)
    recent = SITE.published(NOW, LATER).item_id
    unobserved = pd.DataFrame({"user_id": 1, "item_id": recent[recent.isin(EVENTS.item_id)]})
    matrix = as_matrix(pd.concat([EVENTS, unobserved]))
    new = old.rewrap(model(LATER), interactions=matrix, keep_settings=True)
    assert overlap(lists(old), lists(new)) > 0.7


def test_events_that_a_retrain_has_learned_count_once():
    new = run_until(fresh(), LATER).rewrap(model(LATER), interactions=EVENTS, keep_settings=True)
    bare = fresh(LATER)
    bare.add_items(SITE.published(NOW, LATER))
    assert_agree(new, bare.rewrap(model(LATER), interactions=EVENTS, keep_settings=True), USERS)


@pytest.mark.parametrize("has_interactions", [True, False])
def test_a_ranker_without_timestamps_outlasts_a_few_dated_events(has_interactions):
    old, at = run_until(untimed(), NOW + HOUR), NOW + HOUR
    matrix = as_matrix(SITE.between(START, at)) if has_interactions else None
    new = old.rewrap(model(at, 2), interactions=matrix, keep_settings=True)
    assert new.summary().ranker == old.summary().ranker
    assert overlap(*(lists(rec, exclude_seen=False) for rec in (old, new))) > 0.6


def test_a_ranker_without_timestamps_learns_trends_from_the_events_it_has_observed():
    at = NOW + 1.75 * DAY
    old = run_until(untimed(), at)
    new = old.rewrap(model(at), interactions=as_matrix(SITE.between(START, at)))
    assert new.summary().ranker["tick_seconds"]
    assert accuracy(new, at) > 1.3 * accuracy(old, at)


def test_churn_adds_no_size_and_a_forgotten_item_comes_back_as_new(monkeypatch):
    monkeypatch.setattr(catalogue, "RECENTLY_RETIRED", 50)
    rec, sizes = fresh(), []
    for turn in range(40):
        rec.add_items({(turn, number): story(number) for number in range(100)})
        rec.remove_items([(turn - 1, number) for number in range(100)], on_unknown="skip")
        assert all(map(rec.has_item, rec.recommend(turn, 30, new_share=0.5).ids))
        sizes.append(len(pickle.dumps(rec.state.ranker)))
    assert max(sizes[20:]) < 1.05 * max(sizes[:20])

    assert not rec.has_item((0, 1), departed=True) and not rec.has_item((35, 1), departed=True)
    rec.add_items(dict.fromkeys([(0, 1), (35, 1), "never seen"], story(1)))
    listed = rec.recommend(1, candidates=[(0, 1), (35, 1), "never seen"])
    assert len(listed) == 3 and np.ptp(listed.scores) < 1e-4
    rec.observe(burst((0, 1)))
    assert (0, 1) in rec.recommend(1).ids


def test_the_size_levels_off_under_ever_more_events_from_the_same_users():
    rec, rng, sizes = fresh(), np.random.default_rng(0), []
    known = np.unique(SITE.between(START, NOW).item_id)
    for _ in range(10):
        rec.clock.now += DAY
        events = {
            "user_id": rng.integers(N_USERS, size=15_000),
            "item_id": rng.choice(known, 15_000),
        }
        sizes.append(len(pickle.dumps(rec.state.ranker)))
        rec.observe(pd.DataFrame(events))
    assert sizes[-1] - sizes[-2] < 0.1 * (sizes[1] - sizes[0])


PAST = SITE.between(START, NOW)


@pytest.mark.parametrize("make", [fresh, untimed])
def test_a_copy_for_some_users_gives_their_lists(make):
    rec, some = running(make), USERS[::-1]
    rec.observe(burst(10, 1, NOW - DAY, user_id=[some[0]]))  # late
    rec.observe(burst(11, 1, NOW + YEAR, user_id=[some[0]]))  # stray
    events = PAST[PAST.user_id.isin(some)].sample(frac=1, random_state=0)
    assert_agree(rec.with_users(some, rec.model.users[some], interactions=events), rec)


def test_a_copy_for_other_users_goes_by_their_events_and_not_by_their_ids():
    rec, events = fresh(), PAST[PAST.user_id.isin([1, 2])]
    swapped = events.assign(user_id=events.user_id.map({1: "new", 2: 1}))
    copy = rec.with_users(["new", 1], model().users[[1, 2]], interactions=swapped)
    assert_same_lists(copy.recommend_many(["new", 1, None]), rec.recommend_many([1, 2, None]))
    for each, user in ((copy, "new"), (rec, 1)):
        each.observe([(user, QUIET), ("stranger", QUIET)])
    assert_same_lists(copy.recommend_many(["new", "stranger"]), rec.recommend_many([1, "stranger"]))


def test_a_copy_reads_strays_and_events_on_new_items_as_wrap_does():
    newest = SITE.published(0, NOW).item_id.max()
    odd = pd.DataFrame({"user_id": 0, "item_id": [3, newest], "timestamp": [NOW + YEAR, NOW - 9]})
    events = pd.concat([PAST, odd])
    rec = wrapped(interactions=events)
    own = events[events.user_id.isin(USERS)]
    assert_agree(rec.with_users(USERS, model().users[USERS], interactions=own), rec, USERS)


@pytest.mark.parametrize("columns", [None, ["user_id", "item_id"]])
def test_a_copy_without_times_or_events_still_follows_the_trends(columns):
    events = columns and PAST.loc[PAST.user_id.isin(USERS), columns]
    copy = fresh().with_users(USERS, model().users[USERS], interactions=events)
    assert overlap(*(lists(rec, exclude_seen=False) for rec in (copy, fresh()))) > 0.4
