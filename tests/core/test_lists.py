import json
import math
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from planted import best_of_matrix, shop

from indirect_rec import Factors, IndirectRecError, wrap

SHOP = shop()
ALL = SHOP.items.item_id.tolist()
SOME_IDS = st.lists(st.sampled_from(ALL), max_size=40)


@pytest.fixture(scope="module", params=["als", "biased", "predictor"])
def rec(request):
    models = {"biased": SHOP.factors(item_bias=np.cos(np.arange(150)), global_bias=-3.0)}
    rec = SHOP.wrap((models | {"als": SHOP.als, "predictor": SHOP.predictor()})[request.param])
    rec.add_items(SHOP.items.iloc[[3, 160]])
    rec.observe([(0, 155), (0, 9), ("visitor", 3)])
    return rec


def seen_by(user):
    stored = SHOP.matrix[user].indices.tolist() if isinstance(user, int) else []
    return {*stored, *{0: [155, 9], "visitor": [3]}.get(user, [])}


@settings(max_examples=60)
@given(
    user=st.sampled_from([0, 1, 7, "visitor", None]),
    n=st.integers(0, 200),
    candidates=st.none() | SOME_IDS,
    exclude=SOME_IDS,
    history=st.none() | SOME_IDS,
    exclude_seen=st.booleans(),
)
def test_a_list_is_the_best_eligible_entries(
    rec, user, n, candidates, exclude, history, exclude_seen
):
    options = {"candidates": candidates, "exclude": exclude, "exclude_seen": exclude_seen}
    listed = rec.recommend(user, n, history=history, ranking="score", **options)
    eligible = set(ALL if candidates is None else candidates) - set(exclude)
    eligible -= (seen_by(user) | set(history or [])) if exclude_seen else set()
    assert set(listed.ids) <= eligible and len(set(listed.ids)) == min(n, len(eligible))
    assert_allclose(
        listed.scores, best_of_matrix(rec, user, eligible, n, history=history), atol=1e-4
    )
    assert_allclose(
        listed.scores, rec.score_matrix([user], listed.ids, history=history)[0], atol=1e-4
    )


@settings(max_examples=30)
@given(seed=st.integers(0, 99), width=st.integers(1, 9), n_items=st.integers(2, 400))
@pytest.mark.filterwarnings("ignore:The items' content")
def test_pruning_never_loses_an_item(seed, width, n_items):
    rng = np.random.default_rng(seed)
    items = rng.normal(1, 1, (n_items, width)) * rng.lognormal(0, 2, (n_items, 1))
    model = Factors(rng.normal(size=(40, width)), items, item_bias=rng.normal(size=n_items))
    rec = wrap(model, rng.normal(size=(n_items, 3)), strategy="nearest")
    expected = -np.sort(-model.predict(np.arange(40), np.arange(n_items)))[:, :5]
    lists = rec.recommend_many(range(40), 5, exclude_seen=False)
    assert_allclose([each.scores for each in lists], expected, rtol=1e-3, atol=1e-3)


def test_a_batch_gives_the_single_calls_answers(rec):
    users = [0, "visitor", None, 5, 0] * 120
    history, exclude = {5: [151], "visitor": {8: 2.0}}, {0: ALL[:40]}
    lists = rec.recommend_many(users, 7, history=history, exclude=exclude, new_share=0.4)
    for user, listed in zip(users[-5:], lists[-5:], strict=True):
        single = rec.recommend(
            user, 7, history=history.get(user), exclude=exclude.get(user), new_share=0.4
        )
        assert (listed.sources, listed.reasons) == (single.sources, single.reasons)
        assert_allclose(listed.scores, single.scores, atol=1e-5)
    frame = lists.to_frame()
    assert frame["rank"].tolist() == [*range(1, 8)] * len(users)
    assert frame.item_id.tolist()[:7] == lists[0].ids


@pytest.mark.parametrize("ranking", ["auto", "score"])
def test_each_user_of_a_batch_may_have_their_own_candidates(rec, ranking):
    users, options = [0, "stranger", 5, "visitor", 7], {"on_unknown": "skip", "ranking": ranking}
    offered = {0: ALL[140:165], 5: rec.candidates(ALL[:30]), "visitor": [], "stranger": [1]}
    for given_ in (offered, [offered.get(user) for user in users]):
        lists = rec.recommend_many(users, 6, candidates=given_, **options)
        assert [len(listed) for listed in lists] == [6, 6, 0, 6]
        for user, listed in zip([0, 5, "visitor", 7], lists, strict=True):
            assert listed.ids == rec.recommend(user, 6, candidates=offered.get(user), **options).ids
    assert set(lists[0].ids) <= set(offered[0])
    assert len(rec.recommend_many(["stranger"], candidates=offered, **options)) == 0
    with pytest.raises(IndirectRecError, match="only recommend_many"):
        rec.recommend(0, candidates=offered, **options)


@pytest.mark.parametrize(
    "option", ["n", "new_share", "ranking", "on_unknown", "where", "policies", "exclude_seen"]
)
def test_a_huge_or_deeply_nested_option_is_refused_by_name(rec, option):
    nested = []
    for _ in range(100_000):
        nested = [nested]
    for value in (10**5000, nested):
        with pytest.raises(IndirectRecError, match=option):
            rec.recommend(0, **{option: value})


@pytest.mark.parametrize(("n", "share"), [(10, 0.75), (30, 0.1), (3, 0.01), (10, 1), (100, 0.9)])
def test_new_share_is_a_floor_rounded_up(rec, n, share):
    plain, listed = rec.recommend(2, n), rec.recommend(2, n, new_share=share)
    new = [id_ for id_ in listed if id_ >= 150]
    earned = sum(id_ >= 150 for id_ in plain)
    assert len(listed) == n
    assert len(new) == max(earned, min(math.ceil(round(n * share, 6)), 25))
    assert new == rec.recommend(2, len(new), candidates=ALL[150:]).ids
    assert listed.reasons.count("quota") == len(new) - earned
    assert (np.diff(listed.scores) <= 0).all()


def test_a_prepared_candidate_set_follows_the_catalogue():
    rec = SHOP.wrap(strategy="nearest")
    in_stock = rec.candidates([1, 2, 151, "soon"], on_unknown="skip")
    assert set(rec.recommend(None, candidates=in_stock)) == {1, 2, 151}
    rec.remove_items([2])
    rec.add_items({"soon": {"title": "comet"}, 1: {"title": "soup"}, "other": {"title": "comet"}})
    assert set(rec.recommend(None, candidates=in_stock)) == {1, 151, "soon"}


def test_a_user_with_no_history_gets_what_is_popular():
    rec, counts = SHOP.wrap(), SHOP.matrix.getnnz(axis=0)
    for listed in (rec.recommend(None, 5), by_score := rec.recommend(None, 5, ranking="score")):
        assert listed.sources == ["fallback"] * 5
        assert_allclose(counts[listed.ids], np.sort(counts)[:-6:-1])
    assert_allclose(by_score.scores, counts[by_score.ids])


@pytest.mark.parametrize("history", [[2, 7, 12], [152, 157]], ids=["known items", "new items"])
def test_a_history_alone_gives_a_personal_list(rec, history):
    listed = rec.recommend(None, 5, history=history * 3)
    assert "fallback" not in listed.sources
    if rec.state.known.base.factors is None or not rec.state.known.base.has_biases:
        assert sum(id_ % 5 == 2 for id_ in listed) >= 4


def test_an_anonymous_user_is_folded_in_as_implicit_does_it():
    history = SHOP.matrix[3]
    expected = SHOP.als.item_factors @ SHOP.als.recalculate_user(0, history)
    served = SHOP.wrap().score_matrix([None], ALL[:150], history=history.indices)
    assert_allclose(served[0], expected, atol=1e-4)


def test_recommend_needs_to_know_what_is_seen():
    rec = SHOP.wrap(interactions=None, strategy="nearest")
    with pytest.raises(IndirectRecError, match=r"interactions=.*exclude_seen=False"):
        rec.recommend(0)
    assert len(rec.recommend(0, exclude_seen=False)) == len(rec.recommend(0, history=[1])) == 10


def test_one_users_events_say_nothing_of_what_others_have_seen():
    rec = SHOP.wrap(interactions=None, strategy="nearest")
    rec.observe([(1, 5), ("visitor", 5), {"user_id": 0, "item_id": 5, "kind": "shown"}])
    for call in (lambda: rec.recommend(0), lambda: rec.recommend_many([1, 0])):
        with pytest.raises(IndirectRecError, match=r"interactions=.*exclude_seen=False"):
            call()
    assert all(5 not in rec.recommend(user, 500).ids for user in (1, "visitor"))


def test_similar_items_and_audiences_stay_within_the_topic(rec):
    for item in (2, 152, {"title": "comet orbit rocket", "tags": ["space"]}):
        similar = rec.similar_items(item, 5)
        assert {id_ % 5 for id_ in similar} == {2} and item not in similar.ids
    audience = rec.recommend_users(152, 8, exclude=[2])
    assert 2 not in audience.ids
    assert_allclose(audience.scores, rec.score_matrix(audience.ids, [152])[:, 0], atol=1e-5)
    assert 0 not in rec.recommend_users(155, 500).ids
    assert 0 in rec.recommend_users(155, 500, exclude_seen=False).ids


def test_ids_keep_their_type_and_lists_are_ready_for_json():
    ids = [UUID(int=1), ("shelf", 2), "007", *range(2**70, 2**70 + 147)]
    records = dict(zip(ids, SHOP.known.title, strict=True))
    rec = wrap(SHOP.als, records, item_ids=ids, user_ids=[f"u{u}" for u in SHOP.users])
    listed = rec.recommend("u0", 150, exclude_seen=False)
    assert set(listed.ids) == set(ids)
    assert "007" in json.loads(json.dumps(listed.to_dict()))["ids"]


def test_other_forms_of_history_and_events_mean_the_same():
    rec = SHOP.wrap(interactions=SHOP.matrix * 40, strategy="nearest")
    counts = pd.Series([2, 7], name="item_id").value_counts() * 40
    assert rec.recommend(None, history=counts) == rec.recommend(None, history=[2, 7])
    best = rec.recommend(0, ranking="score").ids
    assert not set(best) & set(rec.recommend_many([0, 1], exclude=[tuple(best), (3, 4)])[0])
    rec.observe(list(pd.DataFrame({"item_id": best[:1], "user_id": 0}).itertuples(index=False)))
    rec.observe({"user_id": [0], "item_id": best[1:2], "weight": 2})
    assert rec.recommend(0, 8, ranking="score").ids == best[2:]


def test_a_low_rating_is_a_dislike_even_if_the_interactions_hold_no_ratings():
    rec = SHOP.wrap(SHOP.factors(global_bias=3.0), strategy="nearest")
    low, high = (rec.score(None, 17, history=dict.fromkeys([2, 7, 12], r)) for r in (1, 5))
    assert low < rec.score(None, 16, history=dict.fromkeys([2, 7, 12], 1)) and low < high
