import copy

import numpy as np
import pytest

from indirect_rec import load, wrap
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


def training_set(data):
    return cornac.data.Dataset.from_uir(list(data.events.itertuples(index=False)), seed=0)


@pytest.mark.parametrize("variant", ["non_linear", "linear"])
def test_a_visitor_scores_as_the_pmf_user_with_the_same_ratings(variant):
    data = planted("ratings")
    model = cornac.models.PMF(k=4, learning_rate=0.01, max_iter=50, variant=variant, seed=0)
    rec = wrap(model.fit(training_set(data)), data.items, interactions=data.events)
    users, items = list(model.uid_map)[:20], list(model.iid_map)
    histories = [data.events.query(f"user_id == {u}").set_index("item_id").weight for u in users]
    own = rec.score_matrix(users, items)
    visitors = rec.score_matrix([None] * 20, items, history=histories)
    assert np.abs(visitors - own).mean() < 0.3 * own.std()
    assert abs(rec.score_matrix([None], items).mean() - own.mean()) < 0.3 * own.std()


def test_a_model_with_its_own_ranking_is_read_by_it():
    data = planted("ratings")
    rows = list(data.events.itertuples(index=False))
    opinions = [(u, i, [(f"aspect{i % 5}", "so", stars - 3)]) for u, i, stars in rows]
    sentiment = cornac.data.SentimentModality(data=opinions)
    split = cornac.eval_methods.BaseMethod.from_splits(rows, rows[:1], sentiment=sentiment, seed=0)
    model = cornac.models.EFM(4, 4, num_most_cared_aspects=2, max_iter=20, seed=0)
    rec = wrap(model.fit(split.train_set), data.items, interactions=data.events)
    items = list(model.iid_map)
    for user in list(model.uid_map)[:5]:
        ours = rec.recommend(user, 10, candidates=items, exclude_seen=False).ids
        assert ours == list(model.recommend(user, k=10))


def test_an_approximate_model_is_read_through_to_its_factors():
    pytest.importorskip("annoy")
    train = training_set(planted())
    model = TestBPR().create(None).fit(train)
    index = cornac.models.AnnoyANN(model, seed=0)
    index.build_index()
    np.testing.assert_array_equal(as_base_model(index).items, model.i_factors)
    with pytest.raises(ModelError, match="dropped its model"):
        as_base_model(copy.deepcopy(index))


@pytest.mark.filterwarnings("ignore:The items' content predicts")
def test_recvae_is_read_without_its_dropout(tmp_path):
    pytest.importorskip("torch")
    data = planted()
    model = cornac.models.RecVAE(hidden_dim=16, latent_dim=4, n_epochs=2, seed=0, verbose=False)
    model.fit(training_set(data)).recvae_model.eval()
    user, item = data.user_ids[0], data.item_ids[0]
    own = model.score(model.uid_map[user], model.iid_map[item])
    model.recvae_model.train()
    wrap(model, data.items, strategy="nearest").save(tmp_path / "rec")
    assert load(tmp_path / "rec", model).score(user, item) == pytest.approx(own)
    assert model.recvae_model.training
