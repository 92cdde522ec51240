import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import ndcg_score

from indirect_rec.evaluation import metrics
from indirect_rec.evaluation.metrics import EMPTY


def random_case(seed, n_items=30):
    rng = np.random.default_rng(seed)
    relevant = rng.random((25, n_items)) < rng.random((25, 1)) ** 2
    relevant[0, 0] = True
    return rng.permuted(np.tile(np.arange(n_items), (25, 1)), axis=1), sp.csr_matrix(relevant)


@given(st.integers(0, 1000), st.integers(1, 40))
def test_metrics_equal_trec_eval(seed, n):
    pytrec_eval = pytest.importorskip("pytrec_eval")
    scores, truth = random_case(seed)
    qrels = {str(u): {str(i): 1 for i in row.indices} for u, row in enumerate(truth) if row.nnz}
    run = {str(u): {str(i): float(s) for i, s in enumerate(row)} for u, row in enumerate(scores)}
    names = {"ndcg": "ndcg_cut", "recall": "recall", "precision": "P", "map": "map_cut"}
    theirs = pytrec_eval.RelevanceEvaluator(qrels, {f"{m}.{n}" for m in names.values()})
    expected = theirs.evaluate(run)

    ours = metrics.ranking_metrics(metrics.top_lists(scores, n), truth)
    assert {str(user) for user in ours.index} == set(expected)
    for name, trec_name in names.items():
        values = [expected[str(user)][f"{trec_name}_{n}"] for user in ours.index]
        assert ours[name].tolist() == pytest.approx(values)


def test_ndcg_equals_scikit_learn():
    scores, truth = random_case(0)
    judged = truth.getnnz(axis=1) > 0
    expected = ndcg_score(truth.toarray()[judged], scores[judged], k=7)
    assert metrics.ndcg(metrics.top_lists(scores, 7), truth) == pytest.approx(expected)


def test_excluded_items_leave_a_short_list_that_scores_nothing():
    lists = metrics.top_lists(np.array([[3.0, 2.0, 1.0]]), 3, sp.csr_matrix([[1, 0, 1]]))
    assert lists.tolist() == [[1, EMPTY, EMPTY]]
    assert not metrics.find_hits(lists, sp.csr_matrix([[1, 0, 1]])).any()


def test_cold_items_precision_and_coverage_count_only_filled_slots():
    lists = np.array([[0, 3], [3, EMPTY]])
    assert metrics.cold_items_precision(lists, np.array([False, False, True, True])) == 0.5
    assert metrics.coverage(lists, 4) == 0.5


def test_recall_by_popularity_decile():
    deciles = metrics.popularity_deciles(np.arange(20)[::-1])
    assert deciles.tolist() == np.repeat(np.arange(10, 0, -1), 2).tolist()
    truth = sp.csr_matrix(([1, 1, 1], ([0, 1, 1], [0, 1, 19])), shape=(2, 20))
    recall = metrics.recall_by_group(np.array([[0, 19], [5, 6]]), truth, deciles)
    assert recall.to_dict() == {1: 0.0, 10: 0.5}


def test_intervals_hold_the_truth_95_times_in_100():
    rng = np.random.default_rng(0)
    baselines = rng.beta(1, 3, (2000, 150))
    values = baselines * rng.uniform(0.6, 1.8, baselines.shape)
    means = [metrics.mean_interval(row) for row in baselines]
    ratios = [metrics.ratio_interval(*rows) for rows in zip(values, baselines, strict=True)]
    assert np.mean([low < 0.25 < high for _, low, high in means]) == pytest.approx(0.95, abs=0.015)
    assert np.mean([low < 1.2 < high for _, low, high in ratios]) == pytest.approx(0.95, abs=0.015)
