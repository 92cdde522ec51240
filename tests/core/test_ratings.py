"""A rating model's new items and unknown users get believable ratings."""

import pickle
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from planted import best_of_matrix, shop

from indirect_rec import Auto, Factors, load, wrap

surprise = pytest.importorskip("surprise")

SHOP = shop()
USERS, NEW = SHOP.users.tolist(), SHOP.new.item_id.tolist()
STRATEGIES = ["auto", "weighted_average", "nearest", "ridge", Auto(tune=False)]


def planted_ratings():
    """A user's own level, plus a star for the user's topic and half of one for two good topics."""
    rng, topics = np.random.default_rng(0), np.arange(len(SHOP.items)) % 5
    is_own = SHOP.users[:, None] % 5 == topics
    stars = rng.normal(3.2, 0.6, (len(USERS), 1)) + is_own + 0.5 * (topics < 2)
    stars = np.rint(stars + rng.normal(0, 0.4, stars.shape)).clip(1, 5)
    users, items = np.nonzero(rng.random(stars.shape) < np.where(is_own, 0.6, 0.25))
    ratings = pd.DataFrame({"user_id": users, "item_id": items, "rating": stars[users, items]})
    return ratings[items < SHOP.n_known], ratings[items >= SHOP.n_known]


TRAIN, TEST = planted_ratings()


@cache
def trained(kind="SVD"):
    data = surprise.Dataset.load_from_df(TRAIN, surprise.Reader(rating_scale=(1, 5)))
    model = surprise.SVD(8, n_epochs=40, lr_all=0.02, random_state=0)
    return (model if kind == "SVD" else surprise.BaselineOnly(verbose=False)).fit(
        data.build_full_trainset()
    )


@cache
def wrapped(strategy="auto", has_interactions=True, kind="SVD"):
    interactions = TRAIN if has_interactions else None
    return wrap(trained(kind), SHOP.items, interactions=interactions, strategy=strategy)


def rmse(scores):
    errors = scores[TEST.user_id, TEST.item_id - SHOP.n_known] - TEST.rating
    return np.sqrt(np.mean(errors**2))


USERS_MEAN = rmse(np.tile(TRAIN.groupby("user_id").rating.mean().to_numpy()[:, None], len(NEW)))


@pytest.mark.parametrize(
    ("strategy", "has_interactions"),
    [*product(STRATEGIES, [True, False]), ("soft_clusters", True), ("dropoutnet", True)],
    ids=str,
)
def test_new_items_ratings_beat_the_users_mean_within_the_scale(strategy, has_interactions):
    if strategy == "dropoutnet":
        pytest.importorskip("torch")
    scores = wrapped(strategy, has_interactions).score_matrix(USERS, NEW)
    assert rmse(scores) < USERS_MEAN
    assert 1 <= scores.min() < 2.5 and 4.5 < scores.max() <= 5


def test_so_do_those_of_a_model_without_factors():
    scores = wrapped(kind="BaselineOnly").score_matrix(USERS, NEW)
    assert rmse(scores) < USERS_MEAN and scores.min() >= 1 and scores.max() <= 5


@pytest.mark.parametrize("strategy", ["weighted_average", "nearest"])
def test_a_loose_match_gets_the_users_typical_rating(strategy):
    record = {"title": "daily", "tags": "unheard"}
    scores = wrapped(strategy).score_matrix(USERS, [record])[:, 0]
    assert np.abs(scores - TRAIN.groupby("user_id").rating.mean()).mean() < 0.25


@pytest.mark.parametrize("has_interactions", [True, False])
def test_the_fallback_is_a_rating(has_interactions):
    rec = wrapped("auto", has_interactions).copy()
    rec.observe([{"user_id": user, "item_id": NEW[0], "rating": 5} for user in USERS])
    items = SHOP.items.item_id.tolist()
    scores = rec.score_matrix([-1], items, on_unknown="fallback")[0]
    assert np.abs(scores - TRAIN.rating.mean()).max() < 1
    assert scores[0:150:5].mean() > scores[4:150:5].mean()
    assert rec.score(-1, 0, on_unknown="fallback") == pytest.approx(scores[0])


@pytest.mark.parametrize("n", [3, 500])
@pytest.mark.parametrize("stars", [1, 5])
def test_lists_and_explanations_keep_to_the_scale_as_scores_do(stars, n):
    rec, items = wrapped("ridge"), SHOP.items.item_id.tolist()
    history = dict.fromkeys(range(0, 60), stars) | dict.fromkeys(range(0, 60, 5), 3)
    rest = [item for item in items if item not in history]
    served = rec.recommend(None, n, history=history, ranking="score").scores
    assert_allclose(served, best_of_matrix(rec, None, rest, n, history=[history]), atol=1e-5)
    assert min(served) >= 1 and max(served) <= 5

    levels = TRAIN.groupby("user_id").rating.mean()
    user = int(levels.idxmax() if stars == 5 else levels.idxmin())
    served = rec.recommend(user, n, exclude_seen=False, ranking="score").scores
    assert_allclose(served, best_of_matrix(rec, user, items, n), atol=1e-5)
    explanation = rec.explain(user, NEW[user % 5])
    assert sum(explanation.parts.values()) == pytest.approx(explanation.score, abs=1e-4)


def test_known_items_keep_the_models_own_scores():
    own = [[trained().predict(u, i, clip=False).est for i in range(20)] for u in USERS]
    assert np.max(own) > 5
    assert_allclose(wrapped().score_matrix(USERS, range(20)), own, atol=1e-5)


def test_a_model_of_centred_ratings_keeps_its_own_scale():
    base = wrapped().model
    rows = {"user_ids": wrapped().schema.user_ids, "item_ids": wrapped().schema.item_ids}
    centred = Factors(base.users, base.items, base.user_bias, base.item_bias, feedback="ratings")
    rec = wrap(centred, SHOP.items, interactions=TRAIN, **rows)
    assert abs(rec.score_matrix(USERS, NEW).mean()) < 0.3
    assert abs(rec.score(-1, 0, on_unknown="fallback")) < 0.5


def test_the_ratings_survive_saving_and_pickling(tmp_path):
    wrapped().save(tmp_path / "rec")
    for rec in (load(tmp_path / "rec"), pickle.loads(pickle.dumps(wrapped()))):
        assert_allclose(rec.score_matrix(USERS, NEW), wrapped().score_matrix(USERS, NEW))


def test_other_users_events_without_ratings_are_not_taken_for_one_star():
    base = wrapped().model
    plain = Factors(
        np.column_stack([base.users, base.user_bias + base.global_bias, np.ones(base.n_users)]),
        np.column_stack([base.items, np.ones(base.n_items), base.item_bias]),
        feedback="ratings",
    )
    ids = {"user_ids": wrapped().schema.user_ids, "item_ids": wrapped().schema.item_ids}
    rec = wrap(plain, SHOP.items, interactions=TRAIN, strategy="ridge", **ids)
    others = rec.with_users(ids["user_ids"], plain.users, interactions=TRAIN.drop(columns="rating"))
    assert rmse(others.score_matrix(USERS, NEW)) < USERS_MEAN


def test_ratings_beyond_the_librarys_default_range_set_the_scale():
    doubled = TRAIN.assign(rating=2 * TRAIN.rating)
    data = surprise.Dataset.load_from_df(doubled, surprise.Reader())
    model = surprise.SVD(8, lr_all=0.02, random_state=0).fit(data.build_full_trainset())
    rec = wrap(model, SHOP.items, interactions=doubled, strategy="ridge")
    assert rmse(rec.score_matrix(USERS, NEW) / 2) < USERS_MEAN
