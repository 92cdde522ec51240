from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from planted import fit_als, shop

from indirect_rec import Auto, Factors, Nearest, wrap
from indirect_rec.model.also_chosen import WarmUpStrength
from indirect_rec.numerics.sparse import SparseRows
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.evidence import DONOR_SIGNALS, ITEM_SIGNALS, Inputs
from indirect_rec.strategies.auto.facts import facts_and_targets
from indirect_rec.strategies.auto.folds import make_folds
from indirect_rec.strategies.auto.proxy import proxy_models
from indirect_rec.strategies.auto.regression import Regression
from indirect_rec.strategies.auto.tuning import Choices
from indirect_rec.strategies.auto.validation import Validation

SHOP = shop()


@pytest.fixture(scope="module")
def staged():
    views, rng = [], np.random.default_rng(0)

    class Spy(Nearest):
        def fit(self, known, seed, kept=None):
            views.append(known)
            return super().fit(known, seed)

    SHOP.wrap(strategy=Spy())
    (known,) = views
    folds = make_folds(known, rng)
    hidden = np.concatenate([fold.hidden for fold in folds])
    return (
        known,
        folds[0],
        Regression.of(known, hidden, np.any([fold.is_absent for fold in folds], axis=0)),
        rng,
    )


def test_hidden_predictions_equal_a_fit_that_never_saw_the_items(staged):
    known, fold, regression, rng = staged
    targets = rng.normal(size=(len(known), 3)).astype(np.float32)
    similarity, rest = known.kernel(known.index.exact.cosines(known.features)), ~fold.is_absent
    weights = np.linalg.solve(similarity[rest][:, rest] + np.eye(rest.sum()), targets[rest])
    predicted = regression.predict_hidden(
        targets[regression.landmarks], fold.is_absent, fold.hidden
    )
    assert_allclose(predicted, similarity[fold.hidden][:, rest] @ weights, atol=1e-4)


def test_a_validation_fold_leaks_nothing_and_its_gradient_is_right(staged):
    known, fold, regression, rng = staged
    model = proxy_models(known, fold, rng)[0]
    validation = Validation.of(
        known, fold, model, regression, Inputs(ITEM_SIGNALS, DONOR_SIGNALS, np.arange(2), ())
    )
    nearest = validation.evidence.nearest
    assert np.abs(model.items[fold.hidden]).max() < 1e-3
    assert not fold.is_absent[
        [*validation.preferences.indices, *nearest.rows[nearest.similarity > 0]]
    ].any()

    blend = Blend.default(2, has_regression=True)
    choices = Choices.sample(validation, validation.scores(blend), rng)

    def loss(values):
        return choices.losses(blend.with_flat(values)).mean()

    steps = 0.005 * np.eye(len(blend.flat))
    numeric = [(loss(blend.flat + step) - loss(blend.flat - step)) / 0.01 for step in steps]
    assert_allclose(choices.gradient_and_hessian(blend)[0], numeric, rtol=0.03, atol=2e-3)


def test_with_timestamps_the_newest_items_are_hidden(staged):
    known = staged[0]
    # An item's events start on the day of its position, and the newest fifth starts late.
    positions = known.histories.indices
    times = np.where(
        positions >= 120,
        300.0 + positions,
        np.random.default_rng(0).uniform(0, 600, len(positions)),
    )
    timed = type(known)(**{**known.__getstate__(), "times": times})
    fold = make_folds(timed, np.random.default_rng(0))[0]
    assert (
        fold.hidden.min() >= 120
        and fold.past_times.max() < times[np.isin(positions, fold.hidden)].min()
    )


def test_new_items_get_slots_when_content_is_telling_and_few_when_it_is_not():
    def new_share(items):
        lists = wrap(big.als, items, interactions=big.matrix).recommend_many(big.users, 20)
        return (lists.to_frame().source == "content").mean()

    big = shop(400, 500, 125)
    assert 0.05 < new_share(big.items) < 0.6
    with pytest.warns(match="shuffled"):
        assert new_share(big.items.assign(item_id=np.random.default_rng(0).permutation(625))) < 0.02


@pytest.mark.parametrize("n_items", [2, 6])
def test_a_tiny_catalogue_gets_fixed_settings(n_items):
    vectors = np.eye(2)[np.arange(n_items) % 2]
    texts = [f"{['lion safari', 'tomato soup'][row % 2]} {row}" for row in range(n_items)]
    rec = wrap(Factors(np.eye(2), vectors), texts, interactions=sp.csr_matrix(vectors.T))
    assert rec.summary().validated_gain is None
    assert rec.score(0, {"text": "lion"}) > rec.score(1, {"text": "lion"})


def test_kept_settings_are_not_tuned_again():
    rec = SHOP.wrap()
    als = fit_als(SHOP.matrix, factors=6)
    kept, tuned = (
        rec.rewrap(als, interactions=SHOP.matrix, keep_settings=k) for k in (True, False)
    )
    assert kept.summary().settings == rec.summary().settings != tuned.summary().settings
    assert SHOP.hit_rate(kept) > 0.95


@pytest.mark.parametrize("told", [True, False], ids=["interactions", "model alone"])
@pytest.mark.parametrize("form", ["als", "predictor"])
def test_events_move_an_item_step_by_step_to_its_real_audience(form, told):
    model = SHOP.als if form == "als" else SHOP.predictor()
    rec, leads = SHOP.wrap(model, interactions=SHOP.matrix if told else None), []
    real, apparent = SHOP.users[1::5], SHOP.users[::5]  # Item 150 reads as topic 0.
    for clickers in np.split(real, [0, 3, 10, 20]):
        rec.observe(pd.DataFrame({"user_id": clickers, "item_id": 150}))
        leads.append(
            rec.score_matrix(real, [150]).mean() - rec.score_matrix(apparent, [150]).mean()
        )
    assert leads[1:] == sorted(leads[1:]) and leads[1] < 0 < leads[-1]
    explanation = rec.explain(1, 150)
    assert explanation.source == "events" and explanation.parts["events"] > 0
    assert sum(explanation.parts.values()) == pytest.approx(explanation.score)


def test_a_dislike_lowers_an_item_for_like_minded_users():
    rec = SHOP.wrap()
    before = rec.score(5, 150)
    rec.observe([(user, 150, -1.0) for user in (0, 10, 15)])
    assert rec.score(5, 150) < before


def test_tail_items_are_rescored_only_on_request():
    counts = SHOP.matrix.getnnz(axis=0)
    rec = SHOP.wrap(warm_tail=13)
    sources = np.array([rec.explain(0, item).source for item in range(150)])
    assert (sources == np.where(counts < 13, "events", "base")).all() and "events" in sources


@pytest.mark.parametrize("told", [True, False], ids=["interactions", "model alone"])
def test_visitors_move_an_item_through_their_histories_in_any_order(told):
    rec, visitors = SHOP.wrap(interactions=SHOP.matrix if told else None), "abcdefghijkl"
    real, apparent = SHOP.users[1::5], SHOP.users[::5]  # Item 150 reads as topic 0.
    histories = [(user, 1 + 5 * (n + k)) for n, user in enumerate(visitors) for k in range(6)]
    clicks = [(user, 150) for user in visitors]

    def scores(*batches):
        copy = rec.copy()
        for batch in batches:
            copy.observe(batch)
        return copy.score_matrix(SHOP.users, [150])[:, 0]

    before, after = scores(clicks), scores(histories, clicks)
    assert_allclose(before, scores(), atol=1e-6)
    assert after[real].mean() > before[real].mean() + 0.2 * before[apparent].mean()
    assert_allclose(scores(clicks, histories), after, atol=1e-5)
    assert_allclose(scores(clicks + histories), after, atol=1e-5)


def planted_site(weights, items):
    """Users choose by `weights`, users by items. The last fifth of the items is new."""
    clicks = np.random.default_rng(0).random(weights.shape) < weights
    matrix = sp.csr_matrix(clicks[:, : int(0.8 * len(items))], dtype=np.float32)
    return wrap(fit_als(matrix), items, interactions=matrix, ranking="score")


@pytest.mark.filterwarnings("ignore:The items' content")
def test_first_users_count_for_more_where_they_tell_what_content_cannot():
    big = shop(400, 500, 125)
    shuffled = big.items.assign(item_id=np.random.default_rng(0).permutation(625))
    telling = wrap(big.als, shuffled, interactions=big.matrix).summary().settings["warm_up"]
    assert sum(telling.values()) > sum(WarmUpStrength())


def test_an_authors_track_record_carries_over_to_a_new_item_and_one_hit_does_not():
    rng, authors = np.random.default_rng(0), np.arange(500) % 50
    rates = np.where(authors < 5, 0.3, 0.03)
    rates[7] = 0.3  # the only hit of its author
    items = pd.DataFrame(
        {"author": [f"author {a}" for a in authors], "price": rng.random(500)}
    ).rename_axis("item_id")
    rec = planted_site(np.tile(rates, (300, 1)), items)
    appeal = rec.score_matrix(range(300), range(400, 500)).mean(axis=0)
    steady, lucky, others = (
        appeal[chosen].mean()
        for chosen in (authors[400:] < 5, authors[400:] == 7, authors[400:] > 7)
    )
    assert (authors[400:][appeal.argsort()[-8:]] < 5).all()
    assert lucky - others < 0.4 * (steady - others)


def test_a_recent_items_popularity_allows_for_its_time_on_offer(staged):
    known = staged[0]
    # Item 0 has 100 events over the whole log, and item 1 has them at that rate in its last tenth.
    items, times = np.repeat([0, 1, 2], [100, 10, 10]), np.linspace(0, 1, 100)
    times = np.r_[times, times[-10:], times[::10]]
    histories = SparseRows(np.arange(121), items, np.ones(120))
    everything, vectors = np.ones(len(known), bool), known.base.item_vectors
    facts = facts_and_targets(known, vectors, histories, times, everything, np.arange(3))[0]
    steady, young, rare = facts.popularity[:3]
    assert abs(young - steady) < 0.2 and rare < steady - 2


def test_a_small_catalogue_is_hidden_whole_over_several_folds(staged):
    folds = make_folds(staged[0], np.random.default_rng(0))
    assert len(folds) == 5 and sorted(np.concatenate([f.hidden for f in folds])) == [*range(150)]


@pytest.mark.parametrize("is_telling", [True, False])
def test_pictures_get_their_weight_beside_text_although_a_third_is_missing(is_telling):
    big, rng = shop(400, 500, 125), np.random.default_rng(0)
    topics = np.eye(5, 32)[np.arange(625) % 5] * is_telling
    # As from a network: no number is negative, and unrelated pictures have a cosine near 1.
    pictures = list(5 + topics + 0.3 * rng.normal(size=(625, 32)))
    has_picture = np.arange(625) % 3 > 0
    titles = big.items.title.sample(frac=1, random_state=0) if is_telling else big.items.title
    items = big.items[["item_id"]].assign(
        title=titles.to_numpy(),
        picture=[p if has else None for p, has in zip(pictures, has_picture, strict=True)],
    )
    rec = replace(big, items=items).wrap()
    assert (rec.summary().column_weights["picture"] > 0.5) == is_telling
    assert big.hit_rate(rec) > 0.9


def test_a_small_category_does_not_outweigh_the_one_that_a_user_prefers():
    rng, topics = np.random.default_rng(0), np.repeat([0, 1, 2, 0, 1, 2], [36, 28, 36, 1, 1, 1])
    rates = np.where(np.arange(300)[:, None] % 3 == topics[:100], 0.4, 0.1)
    matrix = sp.csr_matrix(rng.random(rates.shape) < rates, dtype=np.float32)
    items = {item: {"topic": f"topic {topic}"} for item, topic in enumerate(topics)}
    rec = wrap(fit_als(matrix), items, interactions=matrix, strategy=Auto(tune=False))
    best = rec.score_matrix(range(300), [100, 101, 102]).argmax(axis=1)
    assert np.mean(best == np.arange(300) % 3) > 0.95
