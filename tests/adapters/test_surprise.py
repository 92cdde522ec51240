import numpy as np
import pytest

from indirect_rec import wrap
from indirect_rec.errors import ModelError
from indirect_rec.testing import AdapterContract, planted

surprise = pytest.importorskip("surprise")


class Surprise(AdapterContract):
    feedback = "ratings"

    def fit(self, model, data):
        dataset = surprise.Dataset.load_from_df(data.events, surprise.Reader(rating_scale=(1, 5)))
        return model.fit(dataset.build_full_trainset())

    def library_scores(self, model, data, users, items):
        pairs = [(data.user_ids[user], data.item_ids[item]) for user in users for item in items]
        scores = [model.predict(*pair, clip=False).est for pair in pairs]
        return np.reshape(scores, (len(users), len(items)))


class TestSVD(Surprise):
    def create(self, data):
        return surprise.SVD(n_factors=4, lr_all=0.02, random_state=0)


class TestUnbiasedSVD(Surprise):
    def create(self, data):
        return surprise.SVD(n_factors=4, lr_all=0.02, biased=False, random_state=0)


class TestSVDpp(Surprise):
    def create(self, data):
        return surprise.SVDpp(n_factors=4, lr_all=0.02, n_epochs=10, random_state=0)


class TestNMF(Surprise):
    def create(self, data):
        return surprise.NMF(n_factors=4, random_state=0)


class TestKNN(Surprise):
    def create(self, data):
        return surprise.KNNBasic(k=5, verbose=False)


def test_a_model_that_scores_at_random_is_refused():
    data = planted("ratings")
    with pytest.raises(ModelError, match="must repeat"):
        wrap(TestSVD().fit(surprise.NormalPredictor(), data), data.items)
