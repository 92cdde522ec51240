import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from planted import fit_als, shop

from indirect_rec import Factors, Nearest, wrap
from indirect_rec.strategies.auto.blend import Blend
from indirect_rec.strategies.auto.evidence import DONOR_SIGNALS, ITEM_SIGNALS, Inputs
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
        Regression.of(known, hidden, folds[0].is_absent | folds[1].is_absent),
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
