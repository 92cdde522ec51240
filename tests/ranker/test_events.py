"""What events and new items do to ranked lists, and what they must not do."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from ranker.news import (
    DAY,
    HOUR,
    NOW,
    QUIET,
    SITE,
    START,
    USERS,
    YEAR,
    Clock,
    accuracy,
    burst,
    fresh,
    lists,
    model,
    on_topic,
    overlap,
    reach,
    run_until,
    story,
    trending,
    untimed,
    wrapped,
)

from indirect_rec import wrap

PAST, YEARS_LATER = SITE.between(START, NOW), NOW + 9 * YEAR


@cache
def _notebook():
    return wrapped(clock=Clock(YEARS_LATER))


def notebook():
    """The log ended years before the clock."""
    return _notebook().copy(clock=Clock(YEARS_LATER))


def rank_scores(rec, item=QUIET):
    return np.array([rec.explain(user, item).rank_score for user in (0, 1, None)])


def with_strays(times):
    return pd.concat([PAST, burst(300, len(times), times, user_id=range(len(times)))])


@pytest.mark.parametrize("make", [fresh, notebook])
def test_a_story_breaks_on_strangers_events_alone(make):
    rec = make()
    assert reach(rec, QUIET) < 0.3
    rec.observe(burst(QUIET, 300))
    assert reach(rec, QUIET) > 0.7
    assert QUIET in rec.recommend(None).ids


@pytest.mark.parametrize("make", [fresh, untimed, notebook])
def test_a_single_event_counts_at_once(make):
    rec = make()
    before = rec.explain(0, QUIET).rank_parts["popularity"]
    rec.observe([("stranger", QUIET)])
    assert rec.explain(0, QUIET).rank_parts["popularity"] != before


@pytest.mark.parametrize("make", [fresh, notebook])
def test_a_strangers_own_events_steer_their_list(make):
    rec, topics = make(), range(5)
    rec.observe([(f"fan-{t}", item + t) for t in topics for item in (300, 320, 340, 360)])
    assert on_topic(lists(rec, [f"fan-{t}" for t in topics], 5)) > 0.4


@pytest.mark.parametrize("make", [fresh, notebook, untimed])
def test_an_old_story_comes_back_although_none_did_in_the_log(make):
    rec, old = make(), 100
    assert reach(rec, old) < 0.2
    rec.observe(burst(old, 300))
    assert reach(rec, old) > 0.9


def test_without_timestamps_an_unknown_visitor_gets_the_most_liked_items():
    rec, counts = untimed(), SITE.between(START, NOW).drop_duplicates(["user_id", "item_id"])
    counts = counts.item_id.value_counts()
    assert counts[rec.recommend(None, 30).ids].tolist() == counts[:30].tolist()
    assert sum(rec.explain(None, QUIET).rank_parts.values()) == pytest.approx(
        np.log(counts[QUIET] / counts.sum()), abs=0.1
    )


def test_a_log_dated_to_the_day_still_shows_trends():
    events = SITE.between(START, NOW)
    by_day = events.assign(timestamp=events.timestamp // DAY * DAY)
    rec = wrap(model(), SITE.published(0, NOW), interactions=by_day, clock=Clock())
    assert rec.summary().ranker["tick_seconds"] == DAY
    assert accuracy(rec) > 2 * accuracy(rec, ranking="score")


def test_a_trend_passes():
    rec = fresh()
    rec.observe(burst(QUIET, 300))
    assert reach(rec, QUIET) > 0.7
    assert reach(run_until(rec, NOW + 2 * DAY), QUIET) < 0.2


@pytest.mark.parametrize("make", [fresh, untimed])
def test_one_users_repeats_count_as_one_event(make):
    once, often = make(), make()
    once.observe([("fan", QUIET)])
    often.observe([("fan", QUIET, 1000.0)] * 200)
    for _ in range(20):
        often.observe([("fan", QUIET)])
    assert rank_scores(often) == pytest.approx(rank_scores(once), abs=1e-4)


@pytest.mark.parametrize("make", [fresh, untimed])
def test_a_crawler_makes_no_trend_by_going_round_more_items_than_a_history_holds(make):
    rec, rounds = make(), []
    crawled = np.array_split(np.unique(PAST.item_id), 4)
    for _ in range(3):
        for items in crawled:
            rec.observe([("crawler", item) for item in items])
        rounds.append(rank_scores(rec))
    assert rounds[2] == pytest.approx(rounds[0], abs=1e-4)


@pytest.mark.parametrize("fields", [{"kind": "shown"}, {"weight": -1.0}, {"weight": 0.0}])
def test_impressions_and_dislikes_make_no_trend(fields):
    rec = fresh()
    rec.observe(burst(QUIET, 300, **fields))
    assert rec.recommend_many(USERS).to_frame().equals(fresh().recommend_many(USERS).to_frame())


@pytest.mark.parametrize(
    ("now", "strays"),
    [(NOW, [NOW + 2 * DAY]), (NOW, [NOW + 70 * YEAR] * 200), (YEARS_LATER, [NOW + 2 * YEAR])],
    ids=["ahead of the clock", "many", "ahead of the log, behind the clock"],
)
def test_a_stray_timestamp_in_training_disturbs_nothing(now, strays):
    rec = wrapped(interactions=with_strays(strays), clock=Clock(now))
    clean = fresh() if now == NOW else notebook()
    tick = clean.summary().ranker["tick_seconds"]
    assert rec.summary().ranker["tick_seconds"] == pytest.approx(tick, rel=0.1)
    assert accuracy(rec) > 0.9 * accuracy(clean)


@pytest.mark.parametrize("make", [fresh, notebook])
@pytest.mark.parametrize("hours", [[5], [3, 8, 20]])
def test_training_events_from_hours_ahead_move_neither_trends_nor_ages(make, hours):
    def retrained(events):
        rec = make().rewrap(model(), interactions=events, keep_settings=True)
        rec.add_items({"new": story(1)})
        return rec

    rec, clean = retrained(with_strays(NOW + HOUR * np.array(hours))), retrained(PAST)
    assert overlap(lists(rec), lists(clean)) > 0.97
    for item in (QUIET, "new"):
        assert rank_scores(rec, item)[2] == pytest.approx(rank_scores(clean, item)[2], abs=0.05)


def test_an_event_from_hours_after_an_old_log_moves_no_trend():
    rec = notebook()
    rec.observe(burst(7, 1, NOW + 8 * HOUR))
    assert rank_scores(rec) == pytest.approx(rank_scores(notebook()), abs=0.02)


@pytest.mark.parametrize("make", [fresh, notebook])
@pytest.mark.parametrize("stray", [NOW + 2 * YEAR, NOW + 30 * YEAR])
def test_a_stray_timestamp_in_observe_disturbs_nothing_then_or_later(make, stray):
    rec, clean, later = make(), make(), NOW + DAY
    rec.observe(burst(7, 1, stray))
    assert overlap(lists(rec), lists(clean)) > 0.98
    for each in (rec, clean):
        each.clock.now = max(each.clock.now, later)
        each.add_items(SITE.published(NOW, later))
        each.observe(SITE.between(NOW, later))
    assert overlap(lists(rec), lists(clean)) > 0.98


def test_a_log_that_ended_years_ago_keeps_the_trends_that_it_last_had():
    rec = notebook()
    before = lists(rec)
    assert overlap(before, lists(fresh())) > 0.98
    rec.observe([("someone", 7)])
    assert overlap(lists(rec), before) > 0.98


def test_an_old_log_can_be_continued_with_its_own_dates():
    rec = notebook()
    rec.observe([("someone", 7)])  # dated by the clock
    for start in NOW + 6 * HOUR * np.arange(6):
        rec.add_items(SITE.published(start, start + 6 * HOUR))
        rec.observe(SITE.between(start, start + 6 * HOUR))
    at = NOW + 36 * HOUR
    assert accuracy(rec, at) > trending(at)


def test_an_old_log_can_be_continued_at_the_real_clock():
    rec, shift = notebook(), YEARS_LATER - NOW
    for start in NOW + 6 * HOUR * np.arange(6):
        stop = start + 6 * HOUR
        items, events = SITE.published(start, stop), SITE.between(start, stop)
        rec.clock.now = stop + shift
        rec.add_items(items.assign(published_at=items.published_at + shift))
        rec.observe(events.assign(timestamp=events.timestamp + shift))
    at = NOW + 36 * HOUR
    assert accuracy(rec, at) > trending(at)


@pytest.mark.parametrize("lead", [9 * HOUR, YEAR])
def test_a_log_may_be_ahead_of_the_clock_as_local_times_are(lead):
    rec, clean, later = wrapped(clock=Clock(NOW - lead)), fresh(), NOW + 6 * HOUR
    for each in (rec, clean):
        each.clock.now += later - NOW
        each.add_items(SITE.published(NOW, later))
        each.observe(SITE.between(NOW, later))
        each.add_items({"undated": story(1)})
        each.observe(burst(QUIET, 300))
    assert overlap(lists(rec), lists(clean)) > 0.95
    assert rank_scores(rec, story(2)) == pytest.approx(rank_scores(clean, story(2)), abs=0.3)


def test_one_event_dated_1970_does_not_make_a_story_old():
    rec = fresh()
    rec.add_items({"new": story(1)})
    rec.observe(burst("new", 30))
    rec.observe(burst("new", 1, 0, user_id=["misdated"]))
    assert reach(rec, "new") > 0.7


def test_events_from_long_ago_count_for_less_than_those_of_now():
    old, recent = fresh(), fresh()
    old.observe(burst(QUIET, 50, START - YEAR))
    recent.observe(burst(QUIET, 50))
    assert (rank_scores(old) < rank_scores(recent) - 0.5).all()


@pytest.mark.parametrize("make", [fresh, notebook])
def test_an_item_without_events_reaches_the_users_whom_its_content_suits(make):
    rec = make()
    rec.add_items({"new": story(2)})
    shares = [reach(rec, "new", list(range(topic, 200, 5)), n=5) for topic in range(5)]
    assert shares[2] > 0.7
    assert shares[2] > 2 * np.delete(shares, 2).mean()


@pytest.mark.parametrize("make", [fresh, notebook])
def test_a_bulk_import_does_not_flood_the_lists(make):
    for size in (400, 5000):
        rec = make()
        rec.add_items({("import", number): story(number) for number in range(size)})
        assert np.mean([[isinstance(id_, tuple) for id_ in ids] for ids in lists(rec)]) < 0.3
        assert accuracy(rec) > 0.85 * accuracy(make())
    rec.observe(burst(("import", 9), 100))
    assert reach(rec, ("import", 9)) > 0.7


@pytest.mark.parametrize("make", [fresh, notebook, untimed])
@pytest.mark.parametrize("pause", [0, HOUR], ids=["at once", "slowly"])
def test_one_user_who_opens_a_whole_import_makes_no_trend(make, pause):
    rec, ids = make(), [("import", number) for number in range(300)]
    rec.add_items({id_: story(id_[1]) for id_ in ids})

    def share():
        return np.mean([[isinstance(id_, tuple) for id_ in own] for own in lists(rec)])

    before, accurate = share(), accuracy(rec)
    rec.observe(burst(0, 300, NOW - pause * np.arange(300), user_id="crawler", item_id=ids))
    assert share() < before + 0.1  # Each has one real like, and they are 40% of the catalogue.
    assert accuracy(rec) > 0.9 * accurate


def test_one_user_who_opens_everything_ends_no_surge():
    rec, old = fresh(), 100
    rec.observe(burst(old, 200))
    before = rank_scores(rec, old)
    rec.clock.now += 1
    rec.observe([("crawler", item) for item in np.unique(PAST.item_id)])
    assert rank_scores(rec, old) == pytest.approx(before, abs=0.5)


def test_an_item_that_is_dated_years_ahead_ages_from_its_arrival():
    rec, later = fresh(), NOW + DAY
    ahead = story(1, published_at=NOW + 10 * YEAR)
    rec.add_items({"ahead": ahead, "right": story(1, published_at=NOW)})
    assert rank_scores(rec, ahead) == pytest.approx(rank_scores(rec, "right"), abs=1e-3)
    run_until(rec, later)
    edited = rec.copy(clock=Clock(later))
    edited.add_items({"ahead": ahead})
    retrained = rec.rewrap(model(later), interactions=SITE.between(START, later))
    for each in (rec, edited, retrained):
        ours, right = (each.explain(None, id_).rank_score for id_ in ("ahead", "right"))
        assert ours == pytest.approx(right, abs=1e-3)


def test_an_edit_makes_no_liked_item_younger():
    rec, old = fresh(), PAST.item_id.mode().item()
    before = rank_scores(rec, old)[2]
    rec.add_items(SITE.items.iloc[[old]].assign(published_at=NOW + YEAR))
    assert rank_scores(rec, old)[2] == pytest.approx(before, abs=1e-3)


def test_an_edit_keeps_an_items_trend_and_age():
    rec = fresh()
    rec.add_items({"new": story(1)})
    run_until(rec, NOW + 6 * HOUR).observe(burst("new", 30))
    before = [rank_scores(rec, item) for item in ("new", QUIET)]
    rec.add_items(rec.get_items(["new", QUIET]))
    for item, scores in zip(("new", QUIET), before, strict=True):
        assert rank_scores(rec, item) == pytest.approx(scores, abs=1e-3)
