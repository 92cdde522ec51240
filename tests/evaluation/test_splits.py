import pandas as pd
import pytest

from indirect_rec.demo import news_site
from indirect_rec.errors import EventError, IdError, IndirectRecWarning, OptionError
from indirect_rec.evaluation.splits import split_at_random, split_by_time

SITE = news_site()
BOTH = pytest.mark.parametrize("make", [split_at_random, split_by_time])


def pairs(split, events):
    rows = zip(events["user_id"], events["item_id"], strict=True)
    return [(split.user_ids[user], split.item_ids[item]) for user, item in rows]


@BOTH
def test_nothing_that_is_tested_is_trained_on_even_with_repeats(make):
    again = SITE.clicks.assign(timestamp=SITE.clicks["timestamp"] + pd.Timedelta(days=9))
    split = make(pd.concat([SITE.clicks, again]), SITE.articles)
    train, test = pairs(split, split.train_events), pairs(split, split.test_events)
    assert not set(train) & set(test)
    assert len(set(test)) == len(test)
    assert {*train, *test} <= set(zip(again["user_id"], again["item_id"], strict=True))
    assert set(split.train_events["item_id"]) == set(split.known_rows)
    assert len(split.new_rows) == pytest.approx(80, abs=2)


@BOTH
def test_records_follow_their_ids_and_row_order_does_not_matter(make):
    split = make(SITE.clicks, SITE.articles)
    titles = SITE.articles.set_index("item_id")["title"]
    assert split.items["title"].tolist() == titles[split.item_ids].tolist()
    other = make(SITE.clicks.sample(frac=1, random_state=0), SITE.articles[::-1])
    assert other.item_ids == split.item_ids
    assert other.test_events.equals(split.test_events)


def test_the_mixed_truth_samples_known_and_new_items_at_one_rate():
    split = split_at_random(SITE.clicks, SITE.articles)
    mixed, new = split.truth["mixed"], split.truth["new"]
    assert mixed[:, split.new_rows].nnz / new.nnz == pytest.approx(0.2, abs=0.03)
    known = mixed[:, split.known_rows].nnz
    assert known / (known + split.train.nnz) == pytest.approx(0.2, abs=0.03)


@pytest.mark.parametrize("form", ["naive", "zoned", "seconds"])
@pytest.mark.parametrize("cutoff", ["2026-02-10", 1770681600])
def test_training_ends_at_the_cutoff_however_time_is_written(form, cutoff):
    times = SITE.clicks["timestamp"]
    written = {
        "naive": times,
        "zoned": times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"),
        "seconds": times.astype("int64"),
    }
    split = split_by_time(SITE.clicks.assign(timestamp=written[form]), SITE.articles, cutoff=cutoff)
    assert len(split.train_events) == (times < "2026-02-10").sum()
    assert split.train_events["timestamp"].max() < split.test_events["timestamp"].min()


def test_low_ratings_are_trained_on_but_are_never_hits():
    rated = SITE.clicks.assign(weight=SITE.clicks.index % 5 + 1.0)
    split = split_at_random(rated, SITE.articles, min_weight=4)
    assert set(split.test_events["weight"]) == {4, 5}
    assert set(split.train.data) == {1, 2, 3, 4, 5}


def test_first_events_are_the_earliest_and_leave_something_to_find():
    split = split_at_random(SITE.clicks, SITE.articles)
    first = split.first_events(30).groupby("item_id")["timestamp"]
    assert 0 < first.ngroups < len(split.new_rows)
    for item, times in first:
        everything = split.test_events.loc[split.test_events["item_id"] == item, "timestamp"]
        assert len(everything) > 30
        assert times.tolist() == sorted(everything)[:30]


def test_a_few_items_without_a_record_are_left_out_with_a_warning():
    with pytest.warns(IndirectRecWarning, match="article-000"):
        assert "article-000" not in split_at_random(SITE.clicks, SITE.articles[1:]).item_ids


@pytest.mark.parametrize(
    ("make", "clicks", "articles", "options", "error", "message"),
    [
        (split_at_random, SITE.clicks, SITE.new_articles, {}, IdError, "same ids"),
        (split_at_random, SITE.clicks, SITE.articles.iloc[[0, 0]], {}, IdError, "more than once"),
        (split_at_random, SITE.clicks[:3], SITE.articles, {}, EventError, "too few"),
        (split_at_random, SITE.clicks, SITE.articles, {"hidden_share": 20}, OptionError, "0.2"),
        (split_at_random, SITE.clicks, SITE.articles, {"min_weight": 4}, OptionError, "no weight"),
        (split_by_time, SITE.clicks.iloc[:, :2], SITE.articles, {}, EventError, "timestamp"),
        (split_by_time, SITE.clicks, SITE.articles, {"cutoff": 0}, OptionError, "run from"),
        (split_by_time, SITE.clicks, SITE.articles, {"cutoff": "soon"}, OptionError, "not a time"),
    ],
)
def test_bad_input_is_named(make, clicks, articles, options, error, message):
    with pytest.raises(error, match=message):
        make(clicks, articles, **options)
