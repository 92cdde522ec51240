import numpy as np
import pandas as pd
import pytest

from indirect_rec import IndirectRecError, wrap
from indirect_rec.demo import news_site
from indirect_rec.evaluation.clicks import ad_clicks
from indirect_rec.evaluation.prequential import Popularity, evaluate_stream, plot_streams
from indirect_rec.streams import IncrementalFM, IncrementalMF

PAST = [(1, "a"), (2, "a"), (3, "a"), (1, "b"), (2, "b"), (1, "c")]


class Constant:
    def __init__(self, value):
        self.value = value

    def score(self, user, items, context):
        return np.full(len(items), self.value)

    def learn(self, user, item, context):
        pass


@pytest.fixture(scope="module")
def ads():
    return ad_clicks()


def test_a_stream_worked_by_hand():
    model = Popularity(PAST)
    events = [(4, "c"), (5, "c"), (3, "c"), (4, "d")]
    result = evaluate_stream(model, events, past=PAST, n=1, window=2)
    clicks = result.clicks
    assert clicks["candidates"].tolist() == [3, 3, 2, 3]
    assert clicks["place"].tolist() == [2, 1.5, 0, 2]
    assert clicks["moving_recall"].tolist() == [0, 0, 0.5, 0.5]
    assert (result.recall, result.mean_percentile_rank) == (0.25, (100 + 75 + 0 + 100) / 4)
    assert model.clicks["c"] == 1

    static = evaluate_stream(model, events, past=PAST, learn=False, repeats=True).clicks
    assert static["candidates"].tolist() == [3, 3, 3, 4]
    assert static["place"].tolist() == [2, 2, 2, 3]


def test_ties_earn_chance():
    result = evaluate_stream(Constant(0), [(9, "a")], past=PAST, n=1)
    assert (result.recall, result.mean_percentile_rank) == (pytest.approx(1 / 3), 50)


def test_the_generated_clicks_follow_their_rules(ads):
    events = ads.events
    assert 3500 < len(events) < 3850
    for half, popular in ((events.timestamp < ads.change, 2), (events.timestamp >= ads.change, 3)):
        counts = events[half]["item_id"].value_counts()
        assert counts[popular] == pytest.approx(1100, rel=0.1)
        assert counts[5 - popular] == pytest.approx(100, rel=0.3)
    year = (1930 + 70 * events["birth_year"]).round()
    niche = events[(events["state"] == "32") & year.between(1980, 1989)]
    assert len(niche) > 100 and (niche["item_id"] == 0).mean() > 0.85


@pytest.mark.parametrize("kind", [IncrementalFM, IncrementalMF])
def test_only_a_model_that_learns_survives_the_change_of_rules(kind, ads):
    past, events = ads.events[:1000], ads.events[1000:]
    model = kind().fit(past, context=ads.context)
    options = {"past": past, "context": ads.context, "n": 1, "window": 500, "repeats": True}
    learning, static = (evaluate_stream(model, events, learn=x, **options) for x in (True, False))
    assert learning.clicks["moving_recall"].iloc[-1] > 0.5
    assert static.clicks["moving_recall"].iloc[-1] < 0.3


def test_the_wrapper_learns_a_newcomers_taste_on_a_copy():
    site = news_site()
    ids = {"user_ids": site.user_ids, "item_ids": site.item_ids}
    rec = wrap(site.train_als(), site.articles, interactions=site.matrix, **ids)
    rec.remove_items(site.item_ids[:1])
    past = site.clicks.drop(columns="timestamp")
    twins = past[past["user_id"].isin(site.user_ids[:12])].assign(user_id=lambda t: t.user_id + "b")
    learning, static = (evaluate_stream(rec, twins, past=past, learn=x) for x in (True, False))
    assert learning.mean_percentile_rank < static.mean_percentile_rank - 10
    assert not rec.has_user(twins["user_id"].iloc[0])


def test_the_plot_draws_each_result(tmp_path):
    pytest.importorskip("matplotlib")
    result = evaluate_stream(Popularity(PAST), [(4, "c"), (5, "a")], past=PAST, n=1)
    figure = plot_streams({"$1 \\ $2": result, "other": result}, tmp_path / "plot.png")
    assert [list(axes.lines[1].get_ydata()) for axes in figure.axes] == [[0, 0.5], [100, 50]]
    assert (tmp_path / "plot.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("model", "events", "message"),
    [
        (Popularity(), [], "no click"),
        (Popularity(), [(1, "a", 1, 5)], "seen the future"),
        (object(), [(1, "a")], "can't learn"),
        (Constant(np.nan), [(1, "a")], "one number for each"),
    ],
)
def test_bad_input_is_refused(model, events, message):
    past = pd.DataFrame(PAST, columns=["user_id", "item_id"]).assign(timestamp=10)
    with pytest.raises(IndirectRecError, match=message):
        evaluate_stream(model, events, past=past)
