from dataclasses import replace
from functools import partial
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

from indirect_rec import Factors, IndirectRecError, Predictor, WeightedAverage, evaluate, wrap
from indirect_rec.demo import news_site
from indirect_rec.evaluation import protocol
from indirect_rec.evaluation.metrics import Interval
from indirect_rec.evaluation.splits import split_at_random
from indirect_rec.evaluation.training import train_als
from indirect_rec.evaluation.trial import Trial

SITE = news_site()
small_als = partial(train_als, factors=16, regularization=10, alpha=3)
quick = partial(
    evaluate,
    train=small_als,
    strategies="weighted_average",
    shots=(),
    split="random",
    ranking="score",
)


@pytest.fixture(scope="module")
def result():
    return evaluate(SITE.clicks, SITE.articles)


def test_true_content_passes_and_clearly_beats_random(result):
    assert result.verdict
    assert str(result).startswith("PASS: auto beats trending")
    new = result.table.loc["new"]
    assert (new["ndcg_low"].drop("random") > 2 * new.loc["random", "ndcg_high"]).all()
    assert result.verdict.shuffled_ndcg == pytest.approx(new.loc["random", "ndcg"], rel=0.15)


def test_known_items_rank_as_the_base_model_ranks_them(result):
    known = result.table.loc["known"]
    assert known.loc["auto"].tolist() == pytest.approx(known.loc["base model alone"].tolist())
    assert "base model alone" not in result.table.loc["new"].index
    assert result.table.loc[("mixed", "base model alone"), "new_share"] == 0


def test_the_mixed_list_is_judged_as_served_and_shown_by_score_too(result):
    mixed = result.table.loc["mixed", "ndcg"]
    assert result.verdict.mixed_ratio.value == pytest.approx(
        mixed["auto"] / mixed["base model alone"]
    )
    plain = evaluate(SITE.clicks, SITE.articles, strategies="auto", ranking="score", split="random")
    assert mixed["auto"] > mixed["auto, by score"] == plain.table.loc["mixed", "ndcg"]["auto"]
    assert result.table.loc["new", "auto"].equals(plain.table.loc["new", "auto"])


def test_the_share_curve_starts_at_the_served_list_and_honours_each_floor(result):
    curve = result.share_curve.loc["weighted_average"]
    assert curve.iloc[0].equals(result.table.loc["mixed", "weighted_average"].rename(0.0))
    assert (curve["new_share"] >= curve.index).all()


def test_recall_by_popularity_shows_what_the_base_model_misses(result):
    base = result.recall_by_popularity.loc["base model alone"]
    assert base["new"] == 0 < result.recall_by_popularity.loc["auto", "new"]
    assert base[10] > 3 * base[1]


def test_samples_and_columns_speak_of_the_original_items(result):
    articles = SITE.articles.set_index("item_id")
    for sample in result.samples:
        nearest = sample.donors[0]["item_id"]
        assert sample.label == articles.loc[sample.item_id, "title"]
        assert articles.loc[nearest, "subcategory"] == articles.loc[sample.item_id, "subcategory"]
    assert set(result.columns.index) == set(articles)


@pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")
@pytest.mark.parametrize("seed", range(3))
def test_shuffled_content_shows_no_gain(seed):
    ids = np.random.default_rng(seed).permutation(SITE.item_ids)
    result = quick(SITE.clicks, SITE.articles.assign(item_id=ids), strategies="auto", seed=seed)
    assert not result.verdict
    assert "better than chance" in result.verdict.headline
    assert result.verdict.mixed_ratio.low <= 1


@pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")
def test_first_events_teach_what_content_cannot():
    ids = np.random.default_rng(0).permutation(SITE.item_ids)
    curve = quick(SITE.clicks, SITE.articles.assign(item_id=ids), shots=(2, 8), strategies="auto")
    curve = curve.warm_up.loc["auto"]
    assert curve.index.tolist() == [0, 2, 8]
    assert curve["users"].nunique() == 1
    assert curve.loc[8, "ndcg_low"] > curve.loc[0, "ndcg_high"]


def test_a_flood_of_new_items_fails_the_mixed_list():
    def below_zero(matrix):  # The recipe shrinks scores towards zero, which is then the top.
        als = small_als(matrix)
        return Factors(als.user_factors, als.item_factors, user_bias=np.full(matrix.shape[0], -3))

    verdict = quick(SITE.clicks, SITE.articles, train=below_zero).verdict
    assert not verdict
    assert not verdict.mixing_is_safe


@pytest.mark.parametrize("options", [{}, {"split": "time"}])
def test_training_never_sees_a_hidden_item(options):
    shapes = []

    def train(matrix):
        shapes.append((matrix.shape[1], matrix.getnnz(axis=0).min()))
        als = small_als(matrix)
        scores = als.user_factors @ als.item_factors.T
        return Predictor(lambda users, items: scores[np.ix_(users, items)], *matrix.shape)

    assert quick(SITE.clicks, SITE.articles, train=train, **options).verdict.content_helps
    assert shapes[0][0] == 320
    assert all(fewest_events > 0 for _, fewest_events in shapes)


def test_a_random_split_keeps_time_from_the_wrapper_and_says_so(monkeypatch):
    columns = []

    def spy(*arguments, **options):
        columns.append(set(options["interactions"]))
        return wrap(*arguments, **options)

    monkeypatch.setattr(protocol, "wrap", spy)
    result, _ = (quick(SITE.clicks, SITE.articles, split=split) for split in ("random", "time"))
    assert ["timestamp" in names for names in columns] == [False, True]
    assert "split by time" in result.description


@pytest.mark.parametrize(
    ("ratio", "passes"),
    [((0.99, 0.985, 0.995), True), ((0.96, 0.9, 1.02), True), ((0.96, 0.95, 0.97), False)],
)
def test_only_a_loss_that_is_both_large_and_clear_fails(result, ratio, passes):
    assert replace(result.verdict, mixed_ratio=Interval(*ratio)).passed == passes


def test_an_oracle_is_perfect_on_the_mixed_list():
    """It would not be if a new item's unsampled events counted as misses."""
    rated = SITE.clicks.assign(weight=SITE.clicks.index % 5 + 1.0)
    split = split_at_random(rated, SITE.articles, min_weight=3)
    stars = rated.pivot_table("weight", "user_id", "item_id").fillna(0)
    stars = stars.loc[split.user_ids, split.item_ids].to_numpy()
    trial = Trial(split)
    lists = trial.ranked(lambda users: stars[users])["mixed"]
    assert trial.measure("mixed", lists)["ndcg"] == pytest.approx(1)
    met = split.passed[:, split.new_rows].nnz / np.count_nonzero(stars[:, split.new_rows])
    assert met == pytest.approx(0.8, abs=0.03)


def test_every_form_of_input_gives_the_same_table():
    clicks = SITE.clicks.drop(columns="timestamp")
    expected = quick(clicks, SITE.articles).table
    records = SITE.articles.set_index("item_id").to_dict("index")
    ids = {"user_ids": SITE.user_ids, "item_ids": SITE.item_ids}
    expired = SITE.articles.assign(expires_at="2000-01-01")[::-1].rename(columns={"item_id": "sku"})
    for other in (
        quick(SITE.matrix, records, **ids),
        quick(clicks.sample(frac=1, random_state=1), expired, id_column="sku"),
    ):
        pd.testing.assert_frame_equal(other.table, expected)


@pytest.mark.filterwarnings("error::indirect_rec.IndirectRecWarning")
@pytest.mark.parametrize("train", [None, small_als])
def test_ratings_are_evaluated_without_a_warning(train):
    ratings = SITE.clicks.assign(rating=SITE.clicks.index % 5 + 1)
    assert not quick(ratings, SITE.articles, train=train, shots=(1,)).warm_up.empty


def test_vectors_named_strategies_and_a_sample_of_users():
    vectors = pd.get_dummies(SITE.articles["subcategory"]).to_numpy(float)
    strategies = {"wide": WeightedAverage(k=40), "narrow": "nearest"}
    result = quick(SITE.matrix, vectors, strategies=strategies, max_users=200)
    assert (result.verdict.strategy, result.verdict.content_helps) == ("wide", True)
    assert 150 < result.table["users"].max() <= 200
    assert result.table.loc[("new", "content similarity"), "ndcg"] > 0.3


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes |= {name for name, _ in attrs}

    def handle_data(self, data):
        self.text += data


def test_the_report_shows_the_figures_and_loads_nothing(result):
    page = Page(result.to_html())
    assert result.verdict.headline in page.text
    assert all(f"{value:.3f}" in page.text for value in result.table["ndcg"])
    assert page.tags.count("polyline") == 6
    assert not page.attributes & {"src", "href"}


def test_markup_in_items_stays_text_in_the_report():
    articles = SITE.articles.assign(title="<img src=x> & " + SITE.articles["title"])
    result = quick(SITE.clicks, articles.rename(columns={"tags": "<script>"}))
    page = Page(result.to_html())
    assert not {"img", "script"} & set(page.tags)
    assert all(text in page.text for text in ["<img src=x> & ", "<script>", "Not measured"])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"train": SITE.train_als()}, "has seen the hidden items"),
        ({"strategies": ["magic"]}, "'magic'.*'auto'"),
        ({"strategies": []}, "at least one"),
        ({"split": "random", "cutoff": "2026-02-01"}, "without a cutoff"),
        ({"ranking": "best"}, "ranking is 'best'"),
        ({"strategies": {"trending": "nearest"}}, "baseline's name"),
        ({"n": 0}, "n is 0"),
        ({"shots": [1.5]}, "shots is 1.5"),
        ({"items": SITE.articles.rename(columns={"item_id": "sku"})}, "id_column="),
        ({"interactions": SITE.clicks[:0]}, "empty"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(IndirectRecError, match=message):
        quick(**{"interactions": SITE.clicks, "items": SITE.articles, **options})
