from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from evaluation.planted_news import HOUR, START, news

from indirect_rec import Factors, Predictor, Recommender, evaluate
from indirect_rec.evaluation.metrics import EMPTY, Interval, clustered_interval, mean_interval
from indirect_rec.evaluation.replay import rivals, site
from indirect_rec.evaluation.replay.schedule import MAX_BATCHES, Schedule
from indirect_rec.evaluation.replay.timeline import Timeline
from indirect_rec.evaluation.training import train_als
from indirect_rec.wrapping import fitting

CLICKS, STORIES, PUBLISHED = news()
small_als = partial(train_als, factors=8, regularization=10, alpha=3)
quick = partial(
    evaluate, train=small_als, strategies="weighted_average", shots=(), split="time", n=5
)
by_score = partial(quick, ranking="score")


def schedule_of(clicks, stories=STORIES, cutoff=None, most=5000):
    rng = np.random.default_rng(0)
    return Schedule.of(Timeline.of(clicks, stories, None, rng), cutoff, most, rng)


@pytest.fixture(scope="module")
def result():
    return evaluate(CLICKS, STORIES, split="time", strategies="auto", shots=(), n=5)


def test_the_default_lists_pass_on_news_and_the_verdict_names_trending(result):
    verdict, table = result.verdict, result.replay.table
    assert verdict
    assert verdict.strongest_baseline == "trending"
    assert verdict.headline.startswith("PASS: auto beats trending")
    assert table["ndcg"].idxmax() == "auto"
    for name, gain in verdict.gains.items():
        assert gain.value == pytest.approx(table.loc["auto", "ndcg"] - table.loc[name, "ndcg"])
    assert table.loc["auto", "new_share_low"] > 0.5
    assert table.loc["base model alone", "new_share"] == 0
    assert table.loc["trending", "coverage"] < table.loc["auto", "coverage"]
    assert f"{table.loc['trending', 'ndcg']:.3f} +/-" in str(result)


@pytest.mark.parametrize("split", ["time", None])
def test_lists_by_score_fail_on_news_though_they_beat_the_base_model(split):
    verdict = by_score(CLICKS, STORIES, strategies="auto", split=split).verdict
    assert not verdict
    assert "lose to trending, the strongest baseline" in verdict.headline
    assert verdict.gains["base model alone"].low > 0


def test_the_closer_looks_add_up_to_the_table(result):
    replay = result.replay
    periods = replay.over_time.loc["auto"]
    assert periods["trained"].sum() == 3
    assert periods["start"].is_monotonic_increasing
    overall = np.average(periods["ndcg"], weights=periods["visits"])
    assert overall == pytest.approx(replay.table.loc["auto", "ndcg"])
    recall = replay.by_item_age["recall"]
    assert recall["base model alone"].iloc[0] == 0
    assert recall["auto"].iloc[0] > recall["trending"].iloc[0]
    assert recall["trending", "under 1 d"] > recall["trending", "older"]


def test_the_report_plots_the_replay(result):
    page = result.to_html()
    assert all(title in page for title in ["Accuracy over time", "Accuracy by item age"])
    assert page.count("<path") == 2 * len(result.replay.table)
    assert page.count(">retrain<") == 2
    assert "nan" not in page.lower()


@pytest.mark.parametrize(
    ("trending", "alone", "headline"),
    [
        ((0.1, 0.05, 0.15), (0.05, 0.01, 0.09), "PASS: auto beats the base model alone, the str"),
        ((0.01, -0.01, 0.03), (0.2, 0.1, 0.3), "don't clearly beat trending, the strongest"),
        ((0.1, 0.05, 0.15), (-0.1, -0.2, -0.01), "lose to the base model alone, the strongest"),
        ((0.01, 0.005, 0.015), (0.02, -0.01, 0.05), "don't clearly beat the base model alone."),
    ],
)
def test_the_lists_must_clearly_beat_both_baselines(result, trending, alone, headline):
    gains = {"trending": Interval(*trending), "base model alone": Interval(*alone)}
    verdict = replace(result.verdict, gains=gains)
    assert headline in verdict.headline
    assert verdict.passed == headline.startswith("PASS")


def test_a_base_model_that_finds_nothing_does_not_fail_lists_that_win_the_replay(result):
    verdict = replace(result.verdict, mixed_ratio=Interval(np.nan, np.nan, np.nan))
    assert verdict.passed
    assert "nan" not in str(verdict)
    assert not replace(verdict, gains={})
    assert not replace(verdict, mixed_ratio=Interval(0.9, 0.85, 0.95))


def test_a_users_repeated_visits_do_not_narrow_an_interval():
    values = np.random.default_rng(0).random(50)
    repeated = clustered_interval(values.repeat(9), np.arange(50).repeat(9))
    assert repeated == pytest.approx(mean_interval(values))


@pytest.mark.parametrize("are_dated", [False, True])
def test_nothing_reaches_the_site_before_its_time(monkeypatch, are_dated):
    stories = STORIES.assign(number=STORIES["item_id"])
    arrivals = CLICKS.groupby("item_id")["timestamp"].min()
    if are_dated:
        stories, arrivals = stories.assign(published_at=PUBLISHED), pd.Series(PUBLISHED)
    told, published, n_trained, n_served = [], [], [], []

    def check(now, events=None, records=None):
        if events is not None:
            assert events["timestamp"].max() < now
        if records is not None:
            published.extend(records["number"])
        assert sorted(published) == arrivals.index[arrivals < now].tolist()

    def spy(owner, name, before):
        real = getattr(owner, name)

        def call(*arguments, **options):
            if told or owner is site:  # The replay has begun.
                before(*arguments, **options)
            return real(*arguments, **options)

        monkeypatch.setattr(owner, name, call)

    def wrapped(model, records, interactions, clock, **_):
        check(clock(), interactions, records)
        told.extend(interactions["timestamp"])
        assert n_trained[-1] == len(told)

    def observed(rec, events):
        check(rec.clock(), events)
        told.extend(events["timestamp"])

    def retrained(rec, model, interactions):
        check(rec.clock(), interactions)
        assert n_trained[-1] == len(told) == len(interactions)

    def served(rec, users, *_, **__):
        check(rec.clock())
        n_served.append(len(users))

    def train(matrix):
        n_trained.append(matrix.sum())
        assert matrix.getnnz(axis=0).all()
        return small_als(matrix)

    spy(site, "wrap", wrapped)
    spy(Recommender, "add_items", lambda rec, records: check(rec.clock(), records=records))
    spy(Recommender, "observe", observed)
    spy(Recommender, "rewrap", retrained)
    spy(Recommender, "recommend_many", served)
    replay = by_score(CLICKS, stories, train=train, max_users=300).replay
    assert told == CLICKS["timestamp"][: len(told)].tolist()
    assert (len(n_trained), sum(n_served), replay.table["visits"].max()) == (4, 300, 300)


def test_a_visit_knows_only_its_past_and_wants_only_its_future():
    schedule = schedule_of(CLICKS, most=300)
    line, visits = schedule.line, schedule.visits
    firsts = line.events[line.is_first]
    for row, (user, now) in enumerate(zip(visits.users, visits.moments, strict=True)):
        own = firsts[firsts["user_id"] == user].set_index("item_id")["timestamp"]
        start, stop = schedule.edges[visits.batches[row] :][:2]
        earlier = own[own.between(line.times[start], now, "left")]
        later = own[own.between(now, line.times[stop - 1])]
        assert set(visits.seen[row].indices) == set(own.index[own < now])
        assert set(visits.liked[row].indices) == set(earlier.index)
        assert set(visits.wanted[row].indices) == {i for i in later.index if line.arrivals[i] < now}
    assert visits.liked.nnz


@pytest.mark.filterwarnings("ignore:The items. content predicts")
def test_no_method_beats_chance_where_the_past_says_nothing():
    rng = np.random.default_rng(0)
    noise = CLICKS.assign(item_id=rng.integers(len(STORIES), size=len(CLICKS)))
    result = quick(noise, STORIES, n=20)
    unseen = len(STORIES) - 0.85 * len(CLICKS) / CLICKS["user_id"].nunique()
    assert result.replay.table["recall"].tolist() == pytest.approx(
        [20 / unseen] * len(result.replay.table), abs=0.025
    )
    assert not result.verdict.beats_baselines


def test_trending_counts_each_delivered_like_once_and_lets_it_fade():
    schedule = schedule_of(CLICKS, most=40)
    line, visits = schedule.line, schedule.visits
    for row, listed in enumerate(rivals.trending(schedule, 3 * HOUR, 5)):
        told = line.events[: schedule.edges[visits.batches[row]]]
        told = told.drop_duplicates(["user_id", "item_id"])
        heat = 0.5 ** ((visits.moments[row] - told["timestamp"]) / (3 * HOUR))
        heat = heat.groupby(told["item_id"]).sum().drop(visits.seen[row].indices, errors="ignore")
        assert listed.tolist() == heat.nlargest(5).index.tolist()


def test_the_base_model_gives_a_stranger_its_most_liked_items():
    schedule = schedule_of(CLICKS.assign(user_id=CLICKS.index // 3), most=50)
    past, visits = schedule.line.events[: schedule.edges[0]], schedule.visits
    model = Factors(*(np.ones((past[name].max() + 1, 2)) for name in ("user_id", "item_id")))
    lists = rivals.base_model_alone(model, past, visits, np.arange(50), 5)
    best = past["item_id"].value_counts().idxmax()
    assert (lists != EMPTY).all()
    assert (lists[:, 0] == best).mean() > 0.9


def test_stated_dates_bring_items_early_but_never_late():
    dates = pd.Series(PUBLISHED).mask(STORIES.index == 50, START + 9999 * HOUR)
    unread = pd.DataFrame({"item_id": [-1, -2], "topic": "t0", "published_at": [START, None]})
    stories = pd.concat([STORIES.assign(published_at=dates), unread])
    line = schedule_of(CLICKS, stories.assign(number=stories["item_id"])).line
    items = line.items.assign(arrival=line.arrivals[line.items["item_id"]]).set_index("number")
    assert items.loc[[49, -1], "arrival"].tolist() == [PUBLISHED[49], START]
    assert items.loc[50, "arrival"] == CLICKS["timestamp"][CLICKS["item_id"] == 50].min()
    assert pd.isna(items.loc[50, "published_at"])
    assert -2 not in items.index


def test_the_replay_follows_the_logs_tempo_and_not_the_order_of_its_rows():
    slow = CLICKS.assign(timestamp=START + 30 * (CLICKS["timestamp"] - START))
    plain, slowed = (by_score(c, STORIES).replay for c in (CLICKS, slow.sample(frac=1)))
    pd.testing.assert_frame_equal(plain.table, slowed.table)
    assert schedule_of(slow).batch_seconds == 30 * schedule_of(CLICKS).batch_seconds


def test_the_work_is_bounded_and_starts_at_the_cutoff():
    rng = np.random.default_rng(0)
    columns = {"user_id": 20_000, "item_id": len(STORIES), "timestamp": 10**7}
    clicks = pd.DataFrame({name: rng.integers(n, size=60_000) for name, n in columns.items()})
    schedule = schedule_of(clicks, cutoff=10**6, most=100)
    assert (schedule.n_batches, len(schedule.visits.users)) == (MAX_BATCHES, 100)
    assert schedule.starts[0] == pytest.approx(10**6, rel=0.01)


def as_function(matrix):
    als = small_als(matrix)
    scores = als.user_factors @ als.item_factors.T
    return Predictor(lambda users, items: scores[np.ix_(users, items)], *matrix.shape)


TIMES, RANKED = CLICKS["timestamp"], {"ranking": "auto"}
ODD_LOGS = {
    "whole days": (CLICKS.assign(timestamp=TIMES // 86_400 * 86_400), {}),
    "a counter": (CLICKS.assign(timestamp=CLICKS.index), {}),
    "strays": (CLICKS.assign(timestamp=TIMES.replace({TIMES[9]: 4e9, TIMES[99]: np.nan})), RANKED),
    "an outage": (CLICKS.assign(timestamp=TIMES + 3e7 * (CLICKS.index > 8000)), {}),
    "ratings": (CLICKS.assign(rating=CLICKS.index % 5 + 1), {"train": None}),
    "repeats": (pd.concat([CLICKS, CLICKS.assign(timestamp=TIMES + HOUR)]), {"train": None}),
    "a predict function": (CLICKS, {"train": as_function, **RANKED}),
}


@pytest.mark.filterwarnings("ignore:The items. content predicts")
@pytest.mark.parametrize("name", ODD_LOGS)
def test_odd_logs_are_replayed(name):
    clicks, options = ODD_LOGS[name]
    result = by_score(clicks, STORIES, max_users=500, **options)
    ndcg = result.replay.table["ndcg"]
    assert ndcg["trending"] > 2 * ndcg["base model alone"]
    assert ndcg["weighted_average"] > ("ranking" in options) * 0.8 * ndcg["trending"]
    assert "nan" not in (str(result.replay) + result.to_html()).lower()


@pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")
def test_a_late_item_with_an_unreadable_cell_is_still_published():
    def table(cell):
        words = [cell if item == 230 else 100 + item % 7 for item in STORIES["item_id"]]
        stories = STORIES.assign(words=pd.Series(words, dtype=object))
        return by_score(CLICKS, stories, columns={"words": "number"}, max_users=300).replay.table

    pd.testing.assert_frame_equal(table("ask us"), table(None))


def test_a_log_with_too_few_visitors_fails_by_time_and_says_why():
    result = by_score(CLICKS.assign(user_id=CLICKS["user_id"] % 24), STORIES)
    assert (result.replay, result.verdict.passed) == (None, False)
    assert "can't be replayed, as only 24 users" in result.verdict.headline
    assert "can&#39;t be replayed" in result.to_html()


def test_timestamps_that_only_date_an_export_leave_the_default_as_it_is_without_them():
    dated = by_score(CLICKS.assign(timestamp=START), STORIES, split=None)
    assert "isn't replayed: all its likes have the same timestamp" in str(dated)
    assert dated.replay is dated.verdict.strongest_baseline is None
    assert dated.verdict == by_score(CLICKS.drop(columns="timestamp"), STORIES, split=None).verdict


@pytest.mark.parametrize(("ranking", "n_learned"), [("auto", 1), ("score", 0)])
def test_a_ranker_is_learned_only_for_the_lists_that_use_it(monkeypatch, ranking, n_learned):
    calls, fit_ranker = [], fitting.fit_ranker
    monkeypatch.setattr(fitting, "fit_ranker", lambda *a: calls.append(1) or fit_ranker(*a))
    strategies = ["weighted_average", "nearest"]
    result = quick(CLICKS, STORIES, strategies=strategies, split="random", ranking=ranking)
    assert (len(calls), result.replay) == (n_learned, None)
