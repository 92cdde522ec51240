import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import fit_als, shop

from indirect_rec import Auto, Factors, IndirectRecWarning, WeightedAverage, wrap
from indirect_rec.numerics import parallel

SHOP = shop()
ALL, NEW = SHOP.items.item_id.tolist(), SHOP.new.item_id.tolist()
MODELS = {
    "als": SHOP.als,
    "biased": SHOP.factors(user_bias=SHOP.users / 100, item_bias=np.cos(np.arange(150)) / 20),
    "predictor": SHOP.predictor(),
}


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return MODELS[request.param]


@pytest.fixture(scope="module", params=["auto", "weighted_average"])
def rec(request, model):
    return SHOP.wrap(model, strategy=request.param)


@pytest.mark.parametrize("told", [True, False], ids=["interactions", "model alone"])
@pytest.mark.parametrize("strategy", ["auto", "nearest", "weighted_average", Auto(tune=False)])
def test_new_items_go_to_the_users_of_their_topic(model, strategy, told):
    rec = SHOP.wrap(model, strategy=strategy, interactions=SHOP.matrix if told else None)
    assert SHOP.hit_rate(rec) > 0.95


def test_known_items_keep_the_base_models_scores(rec, model):
    known = np.arange(SHOP.n_known)
    own = (SHOP.factors() if model is SHOP.als else model).predict(SHOP.users, known)
    assert_allclose(rec.score_matrix(SHOP.users, known), own, atol=1e-5)
    assert rec.explain(3, 7).parts == {"base": pytest.approx(own[3, 7], abs=1e-5)}


def test_no_call_changes_the_model_or_the_callers_data():
    als, matrix, items = fit_als(SHOP.matrix), SHOP.matrix.copy(), SHOP.items.copy()
    before = pickle.dumps((als, matrix.data, matrix.indices, matrix.indptr))
    rec = wrap(als, items, interactions=matrix)
    calls = [
        lambda: rec.recommend(0, candidates=ALL[::2], new_share=0.5),
        lambda: rec.recommend_many(SHOP.users),
        lambda: rec.recommend(None, history=[1, 151]),
        lambda: rec.observe([(0, 151), ("visitor", 3)]),
        lambda: rec.add_items(items.iloc[:9]),
        lambda: (rec.similar_items(3), rec.recommend_users(151), rec.explain(0, 152)),
        lambda: rec.rewrap(als, interactions=matrix),
    ]
    for call in calls:
        call()
        assert pickle.dumps((als, matrix.data, matrix.indices, matrix.indptr)) == before
        pd.testing.assert_frame_equal(items, SHOP.items)


def test_retraining_the_model_in_place_leaves_the_wrapper_alone():
    als = fit_als(SHOP.matrix)
    rec = SHOP.wrap(als, strategy="nearest")
    before = rec.score_matrix([0, 1], ALL)
    als.user_factors[:], als.item_factors[:] = 1, 2
    assert_allclose(rec.score_matrix([0, 1], ALL), before)


def test_a_record_scores_as_it_does_once_added(rec):
    records = SHOP.new.drop(columns="item_id")
    stored = rec.score_matrix([4, 5], NEW)
    assert_allclose(rec.score_matrix([4, 5], records), stored, atol=1e-4)
    assert rec.score(4, records.iloc[2]) == pytest.approx(stored[0, 2], abs=1e-4)
    mixed = [records.iloc[1].to_dict(), NEW[0], records.iloc[3].to_dict()]
    assert_allclose(rec.score_matrix([4, 5], mixed), stored[:, [1, 0, 3]], atol=1e-4)


def test_wrapping_all_equals_wrapping_the_known_then_adding_one_by_one():
    grown = wrap(SHOP.als, SHOP.known, interactions=SHOP.matrix)
    for record in SHOP.new.to_dict("records")[::-1]:
        grown.add_items([record])
    whole = SHOP.wrap().score_matrix(SHOP.users, ALL)
    assert_allclose(grown.score_matrix(SHOP.users, ALL), whole, atol=1e-4)


def test_editing_an_item_changes_no_other():
    rec = SHOP.wrap()
    before = rec.score_matrix(SHOP.users, ALL)
    rec.add_items({0: {"title": "comet orbit"}, 150: {"title": "comet orbit"}})
    moved = np.abs(rec.score_matrix(SHOP.users, ALL) - before).max(axis=0) > 1e-5
    assert np.flatnonzero(moved).tolist() == [150]


def test_row_order_and_thread_count_change_nothing(monkeypatch):
    expected = SHOP.wrap().score_matrix(SHOP.users, ALL)
    monkeypatch.setattr(parallel, "MAX_THREADS", 1)
    users, items = SHOP.matrix.nonzero()
    events = pd.DataFrame({"user_id": users, "item_id": items}).sample(frac=1, random_state=0)
    shuffled = SHOP.items.sample(frac=1, random_state=1).iloc[:, ::-1]
    rec = wrap(SHOP.als, shuffled, interactions=events)
    assert_allclose(rec.score_matrix(SHOP.users, ALL), expected, atol=1e-4)


def test_the_order_of_the_models_users_changes_nothing():
    big = shop(300)  # more users than the warm-up samples
    order = np.random.default_rng(0).permutation(300)
    moved = Factors(big.als.user_factors[order], big.als.item_factors)
    recs = big.wrap(big.factors()), big.wrap(moved, interactions=big.matrix[order], user_ids=order)
    for rec in recs:
        rec.observe(pd.DataFrame({"user_id": big.users, "item_id": 150}))
    assert_allclose(*(rec.score_matrix(big.users, ALL) for rec in recs), atol=1e-4)


@pytest.mark.parametrize("told", [True, False], ids=["interactions", "model alone"])
@pytest.mark.parametrize("form", ["user_bias", "predictor"])
def test_a_constant_added_to_a_users_scores_only_shifts_them(form, told):
    shift = np.random.default_rng(0).normal(0, 5, len(SHOP.users))
    models = {
        "user_bias": (SHOP.factors(), SHOP.factors(user_bias=shift)),
        "predictor": (SHOP.predictor(), SHOP.predictor(shift)),
    }[form]
    plain, shifted = (
        SHOP.wrap(model, interactions=SHOP.matrix if told else None).score_matrix(SHOP.users, ALL)
        for model in models
    )
    assert_allclose(shifted - shift[:, None], plain, atol=2e-3)


def test_the_parts_of_an_explanation_add_up_and_name_similar_donors(rec):
    for user in (0, 1):
        explanation = rec.explain(user, 150)
        assert explanation.score == pytest.approx(rec.score(user, 150))
        assert sum(explanation.parts.values()) == pytest.approx(explanation.score, abs=1e-6)
        from_donors = explanation.parts["donors"] + explanation.parts.get("history", 0)
        assert explanation.to_frame().contribution.sum() == pytest.approx(from_donors, abs=1e-3)
        assert "content" not in explanation.parts, "every signal has its own name"
        assert max(explanation.donors, key=lambda donor: donor.similarity).id % 5 == 0
        assert json.loads(json.dumps(explanation.to_dict()))["source"] == "content"


def test_the_published_recipes_follow_their_formulas():
    angles = np.linspace(0, 1.5, SHOP.n_known)
    vectors = np.column_stack([np.cos(angles), np.sin(angles)])
    similarity, base = vectors[:3] @ [2, -1] / 5**0.5, SHOP.factors().predict([0], [0, 1, 2])[0]
    for strategy, expected in [
        ("nearest", similarity[0] * base[0]),
        (WeightedAverage(k=3), similarity @ base / 3),
        (WeightedAverage(k=3, normalise=True), similarity @ base / similarity.sum()),
    ]:
        with pytest.warns(IndirectRecWarning, match="shuffled"):
            rec = wrap(SHOP.als, vectors, strategy=strategy)
        assert rec.score(0, [2, -1]) == pytest.approx(expected, abs=1e-5)


def test_tied_donors_share_their_place():
    rec = wrap(SHOP.als, {i: {"topic": f"t{i % 5}"} for i in range(150)}, strategy="nearest")
    tied = SHOP.factors().predict([0], np.arange(0, 150, 5))
    assert rec.score(0, {"topic": "t0"}) == pytest.approx(tied.mean(), abs=1e-5)


def test_an_item_like_nothing_is_a_labelled_fallback(rec):
    for record in ({}, {"title": "xqz", "tags": None}):
        explanation = rec.explain(0, record)
        assert (explanation.source, explanation.confidence) == ("fallback", 0)
        assert explanation.score == pytest.approx(rec.score_matrix([0], ALL[:150]).mean(), abs=1e-4)
    assert rec.confidence(NEW[0]) > rec.confidence({"title": "lion xqz wvk jjy"}) > 0
