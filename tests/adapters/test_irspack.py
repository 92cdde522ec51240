import pytest

from indirect_rec.testing import AdapterContract

irspack = pytest.importorskip("irspack")


class Irspack(AdapterContract):
    def fit(self, model, data):
        return model.learn()

    def library_scores(self, model, data, users, items):
        return model.get_score(users)[:, items]


class TestIALS(Irspack):
    loss = "IALSPP"

    def create(self, data):
        settings = {"alpha0": 0.3, "reg": 0.05, "nu": 0.7, "solver_type": "CHOLESKY"}
        return irspack.IALSRecommender(data.matrix, 4, loss_type=self.loss, n_threads=1, **settings)


class TestOriginalIALS(TestIALS):
    loss = "ORIGINAL"


class TestTruncatedSVD(Irspack):
    def create(self, data):
        return irspack.TruncatedSVDRecommender(data.matrix, 4)


class TestNMF(Irspack):
    def create(self, data):
        return irspack.NMFRecommender(data.matrix, 3, alpha=1e-4)


class TestBPR(Irspack):
    def create(self, data):
        pytest.importorskip("lightfm")
        return irspack.BPRFMRecommender(data.matrix, 4, n_threads=1, train_epochs=30)


class TestEASE(Irspack):
    def create(self, data):
        return irspack.DenseSLIMRecommender(data.matrix, reg=100)


class TestRP3beta(Irspack):
    def create(self, data):
        return irspack.RP3betaRecommender(data.matrix, n_threads=1)


class TestUserKNN(Irspack):
    def create(self, data):
        return irspack.CosineUserKNNRecommender(data.matrix, normalize=True, top_k=20, n_threads=1)
