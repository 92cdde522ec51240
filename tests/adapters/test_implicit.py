import numpy as np
import pytest
import scipy.sparse as sp
from implicit.cpu.als import AlternatingLeastSquares
from implicit.cpu.bpr import BayesianPersonalizedRanking
from implicit.cpu.lmf import LogisticMatrixFactorization
from implicit.nearest_neighbours import BM25Recommender, CosineRecommender, ItemItemRecommender
from numpy.testing import assert_allclose, assert_array_equal

from indirect_rec.adapting import as_base_model
from indirect_rec.errors import ModelError
from indirect_rec.testing import N_ITEMS, N_USERS, AdapterContract, FoldInContract, planted

pytestmark = pytest.mark.filterwarnings("ignore:OpenBLAS", "ignore:Method expects CSR")
SEEDED = {"random_state": 0, "num_threads": 1}


def fitted(model):
    model.fit(planted().matrix, show_progress=False)
    return model


class Implicit(AdapterContract):
    def fit(self, model, data):
        return fitted(model)

    def library_scores(self, model, data, users, items):
        return self.recommended_scores(model, users, data.matrix[users])[:, items]

    def recommended_scores(self, model, users, histories, **options):
        ids, scores = model.recommend(
            users, histories, N=N_ITEMS, filter_already_liked_items=False, **options
        )
        matrix = np.zeros((len(users), N_ITEMS + 1))  # The last column takes the padding id, -1.
        np.put_along_axis(matrix, ids, scores, axis=1)
        return matrix[:, :-1]


class TestALS(Implicit, FoldInContract):
    def create(self, data):
        return AlternatingLeastSquares(4, regularization=2.0, alpha=3.0, **SEEDED)

    def library_fold_in(self, model, data, histories):
        users = np.arange(histories.shape[0])
        return self.recommended_scores(model, users, histories, recalculate_user=True)


class TestBPR(Implicit):
    def create(self, data):
        return BayesianPersonalizedRanking(4, learning_rate=0.05, **SEEDED)


class TestLMF(Implicit):
    def create(self, data):
        return LogisticMatrixFactorization(4, **SEEDED)


class TestItemItem(Implicit):
    def create(self, data):
        return ItemItemRecommender(K=10)


class TestBM25(Implicit, FoldInContract):
    def create(self, data):
        return BM25Recommender()

    library_fold_in = TestALS.library_fold_in


@pytest.mark.parametrize("kind", [BayesianPersonalizedRanking, LogisticMatrixFactorization])
def test_biases_are_split_from_vectors(kind):
    model = fitted(kind(4, **SEEDED))
    base = as_base_model(model)
    assert base.users.shape == (N_USERS, 4)
    assert_array_equal(base.item_bias, model.item_factors[:, 4])


@pytest.mark.parametrize("case", [TestALS, TestBPR, TestLMF, TestBM25])
def test_a_saved_file_reads_as_the_live_model(case, tmp_path):
    model = fitted(case().create(None))
    model.save(tmp_path / "model.npz")
    live, saved = (
        as_base_model(source).with_interactions(planted().matrix)
        for source in (model, str(tmp_path / "model.npz"))
    )
    everything = np.arange(N_USERS), np.arange(N_ITEMS)
    assert_array_equal(saved.predict(*everything), live.predict(*everything))
    assert_array_equal(saved.trained_items, live.trained_items)
    assert getattr(saved, "fold_in", None) == getattr(live, "fold_in", None)


def test_files_without_a_fitted_model_are_refused(tmp_path):
    AlternatingLeastSquares().save(tmp_path / "unfitted.npz")
    sp.save_npz(tmp_path / "matrix.npz", planted().matrix)
    (tmp_path / "cut.npz").write_bytes((tmp_path / "matrix.npz").read_bytes()[:100])
    for name in ("unfitted.npz", "matrix.npz", "cut.npz"):
        with pytest.raises(ModelError, match=name):
            as_base_model(tmp_path / name)


def test_an_approximate_model_is_read_through_to_its_factors():
    pytest.importorskip("annoy")
    from implicit.ann.annoy import AnnoyModel

    model = AnnoyModel(TestALS().create(None), n_trees=2)
    with pytest.raises(ModelError, match="not fitted"):
        as_base_model(model)
    assert_array_equal(as_base_model(fitted(model)).items, model.model.item_factors)


def test_a_float64_model_is_read():
    model = fitted(AlternatingLeastSquares(4, dtype=np.float64, **SEEDED))
    assert_allclose(as_base_model(model).items, model.item_factors, rtol=1e-6)


def test_diverged_factors_are_refused():
    model = fitted(TestALS().create(None))
    model.item_factors[3, 0] = np.nan
    with pytest.raises(ModelError, match=r"NaN.*row 3"):
        as_base_model(model)


def test_a_subclass_that_scores_differently_is_refused():
    class Doubled(CosineRecommender):
        def recommend(self, *args, **options):
            ids, scores = super().recommend(*args, **options)
            return ids, 2 * scores.clip(0)

    with pytest.raises(ModelError, match=r"adapter computes.*Predictor"):
        as_base_model(fitted(Doubled()))


def test_a_float16_model_is_read():
    model = fitted(TestALS().create(None))
    model.user_factors = model.user_factors.astype(np.float16)
    model.item_factors = model.item_factors.astype(np.float16)
    assert_array_equal(as_base_model(model).items, model.item_factors)
    assert model.item_factors.dtype == np.float16


def test_a_file_that_holds_a_random_generator_is_read(tmp_path):
    seeded = SEEDED | {"random_state": np.random.default_rng(0)}
    model = fitted(AlternatingLeastSquares(4, **seeded))
    model.save(tmp_path / "model.npz")
    assert_array_equal(as_base_model(tmp_path / "model.npz").items, model.item_factors)
