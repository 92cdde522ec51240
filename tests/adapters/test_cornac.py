import copy

import numpy as np
import pytest

from indirect_rec.adapting import as_base_model
from indirect_rec.base_model import Factors, ItemSimilarities, Predictor
from indirect_rec.errors import ModelError
from indirect_rec.testing import AdapterContract, planted

cornac = pytest.importorskip("cornac")


class Cornac(AdapterContract):
    read_as = Factors

    def fit(self, model, data):
        rows = list(data.events.itertuples(index=False))
        return model.fit(cornac.data.Dataset.from_uir(rows, seed=0))

    def library_scores(self, model, data, users, items):
        columns = [model.iid_map[data.item_ids[item]] for item in items]
        rows = [model.uid_map[data.user_ids[user]] for user in users]
        return np.array([np.ravel(model.score(row))[columns] for row in rows])

    def test_it_is_read_in_its_most_capable_form(self, base):
        assert type(base) is self.read_as


class TestMF(Cornac):
    feedback = "ratings"

    def create(self, data):
        return cornac.models.MF(k=4, learning_rate=0.03, seed=0)


class TestNMF(Cornac):
    feedback = "ratings"

    def create(self, data):
        return cornac.models.NMF(k=4, seed=0)


class TestPMF(Cornac):
    feedback = "ratings"

    def create(self, data):
        return cornac.models.PMF(k=4, learning_rate=0.01, max_iter=20, seed=0)


class TestBPR(Cornac):
    def create(self, data):
        return cornac.models.BPR(k=4, learning_rate=0.05, seed=0)


class TestEASE(Cornac):
    read_as = ItemSimilarities

    def create(self, data):
        return cornac.models.EASE(lamb=100, verbose=False)


class TestItemKNN(Cornac):
    feedback, read_as = "ratings", Predictor

    def create(self, data):
        return cornac.models.ItemKNN(k=5, verbose=False, seed=0)


def test_items_that_only_the_test_set_has_are_left_out():
    rows = list(planted().events.itertuples(index=False))
    split = cornac.eval_methods.BaseMethod.from_splits(
        rows, [(rows[0].user_id, "test-only", 1.0)], exclude_unknowns=False
    )
    model = TestBPR().create(None).fit(split.train_set)
    assert "test-only" in model.iid_map
    base = as_base_model(model)
    assert "test-only" not in base.item_ids
    assert base.n_items == len(base.item_ids)


def test_a_model_without_its_training_set_is_read():
    model = TestMF().fit(TestMF().create(None), planted("ratings"))
    as_saved = copy.deepcopy(model)
    assert not hasattr(as_saved, "train_set")
    assert as_base_model(as_saved).item_ids == as_base_model(model).item_ids


def test_vectors_that_are_not_the_whole_score_give_way_to_predictions():
    class Squashed(cornac.models.PMF):
        def score(self, user_idx, item_idx=None):
            return np.tanh(super().score(user_idx, item_idx) * 100)

    model = TestPMF().fit(Squashed(k=4, max_iter=5, seed=0), planted("ratings"))
    scores = as_base_model(model).predict(np.array([2]), np.arange(5))
    np.testing.assert_allclose(scores[0], model.score(2)[:5])


def test_a_sequence_model_is_refused():
    with pytest.raises(ModelError, match="sequences"):
        as_base_model(cornac.models.SPop())
