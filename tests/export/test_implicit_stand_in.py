import inspect

import numpy as np
import pytest
import scipy.sparse as sp
from implicit.evaluation import ranking_metrics_at_k
from numpy.testing import assert_allclose, assert_array_equal
from ranker import news

from indirect_rec import IndirectRecError, wrap
from indirect_rec.evaluation.training import train_als
from indirect_rec.export.implicit import ImplicitStandIn
from indirect_rec.testing import ACTIVE_ITEMS, ACTIVE_USERS, N_ITEMS, N_USERS, TOPICS, planted

DATA = planted()
MATRIX, TITLES = DATA.matrix, DATA.items["title"].tolist()
ALS = train_als(MATRIX, factors=4, regularization=2.0, alpha=3.0)
NEW = [N_ITEMS, N_ITEMS + 1, N_ITEMS + 2]


def by_rows():
    rec = wrap(ALS, TITLES, interactions=MATRIX)
    rec.add_items(dict(zip(NEW, TOPICS, strict=True)))
    return ImplicitStandIn(rec)


def by_names():
    names = [f"item-{number}" for number in range(N_ITEMS + 3)]
    rec = wrap(ALS, TITLES, interactions=MATRIX, user_ids=DATA.user_ids, item_ids=names[:N_ITEMS])
    rec.add_items(dict(zip([*names[N_ITEMS:], "unnumbered"], [*TOPICS, TOPICS[0]], strict=True)))
    return ImplicitStandIn(rec, names)


@pytest.fixture(scope="module", params=[by_rows, by_names])
def model(request):
    return request.param()


@pytest.mark.parametrize("method", ["recommend", "similar_items"])
def test_the_signatures_are_implicits(model, method):
    ours, theirs = (inspect.signature(getattr(m, method)).parameters for m in (model, ALS))
    assert [(p.name, p.default) for p in ours.values()] == [
        (p.name, p.default) for p in theirs.values()
    ]


@pytest.mark.parametrize("users", [3, ACTIVE_USERS])
@pytest.mark.parametrize("recalculate", [False, True])
@pytest.mark.parametrize("filter_liked", [False, True])
def test_known_items_come_back_as_from_implicit(model, users, recalculate, filter_liked):
    options = {"N": 5, "recalculate_user": recalculate, "filter_already_liked_items": filter_liked}
    ids, scores = model.recommend(users, MATRIX[users], filter_items=[0, 7, *NEW], **options)
    own_ids, own_scores = ALS.recommend(users, MATRIX[users], filter_items=[0, 7], **options)
    assert_array_equal(ids, own_ids, strict=True)
    assert_allclose(scores, own_scores, atol=1e-4, strict=True)


def test_implicits_evaluation_finds_the_new_items(model):
    test = sp.csr_matrix((np.ones(N_USERS), (range(N_USERS), N_ITEMS + np.arange(N_USERS) % 3)))
    found = ranking_metrics_at_k(model, MATRIX, test, K=20, show_progress=False)["precision"]
    assert found > 0.9
    assert ranking_metrics_at_k(ALS, MATRIX, test, K=20, show_progress=False)["precision"] == 0


def test_only_a_batch_is_padded(model):
    assert model.recommend(1, MATRIX[1], items=NEW[:2])[0].tolist() == [NEW[1], NEW[0]]
    ids, scores = model.recommend([1], MATRIX[1], N=3, items=NEW[:2])
    assert ids.tolist() == [[NEW[1], NEW[0], -1]]
    assert scores[0, 2] < -1e38


def test_a_new_item_in_user_items_is_filtered_and_counts_as_history(model):
    liked = sp.csr_matrix(([1.0], ([0], [NEW[2]])))
    ids, _ = model.recommend(999, liked, N=5, recalculate_user=True)
    assert NEW[2] not in ids
    assert (ids % 3 == 2).all()


def test_similar_items_start_with_the_item_unless_it_is_filtered(model):
    ids, scores = model.similar_items([NEW[1], 2], N=4)
    assert ids[:, 0].tolist() == [NEW[1], 2]
    assert (ids % 3 == [[1], [2]]).all()
    assert_allclose(scores[:, 0], 1)
    for filters in ({"filter_items": [NEW[1]]}, {"items": ACTIVE_ITEMS}):
        ids, _ = model.similar_items(NEW[1], N=4, **filters)
        assert len(ids) == 4 and NEW[1] not in ids


def test_it_follows_the_live_catalogue():
    model = by_rows()
    model.rec.remove_items([NEW[0]])
    model.rec.add_items({500: TOPICS[0]})
    ids, _ = model.recommend(0, MATRIX[0], N=100)
    assert 500 in ids and NEW[0] not in ids
    model.rec.add_items({"named": TOPICS[0]})
    with pytest.raises(IndirectRecError, match=r"'named'.*item_ids="):
        model.recommend(0, MATRIX[0], N=100)


def test_lists_follow_the_score_unless_the_ranker_is_asked_for():
    rec, seen = news.fresh(), news.as_matrix(news.SITE.between(news.START, news.NOW))
    plain, ranked = ImplicitStandIn(rec), ImplicitStandIn(rec, ranking="auto")
    assert plain.recommend(3, seen[3])[0].tolist() == rec.recommend(3, ranking="score").ids
    assert ranked.recommend(3, seen[3])[0].tolist() == rec.recommend(3).ids
    assert rec.recommend(3).ids != rec.recommend(3, ranking="score").ids
    with pytest.raises(IndirectRecError, match="ranking"):
        ImplicitStandIn(rec, ranking="best")


def test_own_ids_must_be_numbered_in_row_order():
    rec = by_names().rec
    for item_ids in (None, ["item-1", "item-0"]):
        with pytest.raises(IndirectRecError, match="item_ids="):
            ImplicitStandIn(rec, item_ids)


@pytest.mark.parametrize(
    ("call", "fact"),
    [
        (lambda model: model.recommend(-1, MATRIX[0]), "userid is -1"),
        (lambda model: model.recommend("0", MATRIX[0]), "userid is '0'"),
        (lambda model: model.recommend(N_USERS, MATRIX[0]), "userid holds 90"),
        (lambda model: model.recommend(0, MATRIX), "one row for each"),
        (lambda model: model.recommend(0, None), "one row for each"),
        (lambda model: model.recommend(0, MATRIX[0], N=-1), "N is -1"),
        (lambda model: model.recommend(0, MATRIX[0], items=[999]), "999"),
        (lambda model: model.similar_items(999), "999"),
        (lambda model: model.similar_items(0, recalculate_item=True), "observe"),
    ],
)
def test_bad_input_is_named(model, call, fact):
    with pytest.raises(IndirectRecError, match=fact):
        call(model)
