import pytest

from indirect_rec.testing import AdapterContract, FoldInContract

irspack = pytest.importorskip("irspack")


class Irspack(AdapterContract):
    def fit(self, model, data):
        return model.learn()

    def library_scores(self, model, data, users, items):
        return model.get_score(users)[:, items]


class WithFoldIn(Irspack, FoldInContract):
    def library_fold_in(self, model, data, histories):
        return model.get_score_cold_user(histories)


class TestIALS(WithFoldIn):
    loss = "IALSPP"

    def create(self, data):
        settings = {"alpha0": 0.3, "reg": 0.05, "nu": 0.7, "solver_type": "CHOLESKY"}
        return irspack.IALSRecommender(data.matrix, 4, loss_type=self.loss, n_threads=1, **settings)


class TestOriginalIALS(TestIALS):
    loss = "ORIGINAL"


class TestTruncatedSVD(WithFoldIn):
    def create(self, data):
        return irspack.TruncatedSVDRecommender(data.matrix, 4)


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
class TestNMF(Irspack):
    def create(self, data):
        return irspack.NMFRecommender(data.matrix, 3, alpha=1e-4)


class TestBPR(Irspack):
    def create(self, data):
        pytest.importorskip("lightfm")
        return irspack.BPRFMRecommender(data.matrix, 4, n_threads=1, train_epochs=30)


class TestEASE(WithFoldIn):
    def create(self, data):
        return irspack.DenseSLIMRecommender(data.matrix, reg=100)


class TestRP3beta(WithFoldIn):
    def create(self, data):
        return irspack.RP3betaRecommender(data.matrix, n_threads=1)


class TestUserKNN(Irspack):
    def create(self, data):
        return irspack.CosineUserKNNRecommender(data.matrix, normalize=True, top_k=20, n_threads=1)
