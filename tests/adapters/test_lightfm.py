import numpy as np
import pytest
import scipy.sparse as sp

from indirect_rec import wrap
from indirect_rec.adapters.lightfm import adapt
from indirect_rec.adapting import as_base_model
from indirect_rec.errors import ModelError
from indirect_rec.testing import N_ITEMS, N_USERS, AdapterContract, planted

lightfm = pytest.importorskip("lightfm")


def with_topics(n_rows):
    """An identity feature and a topic feature per row, summing to 1 as Dataset builds them."""
    return sp.hstack([sp.identity(n_rows), np.eye(3)[np.arange(n_rows) % 3]], "csr") / 2


ITEM_FEATURES, USER_FEATURES = with_topics(N_ITEMS), with_topics(N_USERS)


class LightFM(AdapterContract):
    features = {}  # noqa: RUF012

    def fit(self, model, data):
        return model.fit(data.matrix, epochs=30, **self.features)

    def library_scores(self, model, data, users, items):
        return np.array([model.predict(int(user), items, **self.features) for user in users])


class TestBPR(LightFM):
    def create(self, data):
        return lightfm.LightFM(4, loss="bpr", random_state=0)


class TestWARP(LightFM):
    shows_untrained_rows = False  # An item without events is still trained as a negative.

    def create(self, data):
        return lightfm.LightFM(4, loss="warp", random_state=0)


class TestWithFeatures(TestBPR):
    features = {"item_features": ITEM_FEATURES, "user_features": USER_FEATURES}  # noqa: RUF012

    def adapt(self, model, data):
        return adapt(model, **self.features)


@pytest.mark.parametrize("loss", ["logistic", "bpr", "warp", "warp-kos"])
@pytest.mark.parametrize("side", ["item_features", "user_features"])
def test_a_feature_matrix_is_asked_for_only_when_training_had_one(loss, side):
    features = {side: TestWithFeatures.features[side]}
    plain = lightfm.LightFM(4, loss=loss, random_state=0).fit(planted().matrix, epochs=3)
    hybrid = lightfm.LightFM(4, loss=loss, random_state=0).fit(planted().matrix, **features)
    for base in (as_base_model(plain), adapt(hybrid, **features)):
        assert (base.n_users, base.n_items) == (N_USERS, N_ITEMS)
    with pytest.raises(ModelError, match=r"adapt\(model, item_features="):
        as_base_model(hybrid)


def test_the_second_feature_matrix_is_asked_for():
    model = TestWithFeatures().fit(lightfm.LightFM(4, random_state=0), planted())
    with pytest.raises(ModelError, match="user_features="):
        adapt(model, item_features=ITEM_FEATURES)


def test_interactions_reveal_features_that_left_no_other_trace():
    model = lightfm.LightFM(4, learning_schedule="adadelta", random_state=0)
    model.fit(planted().matrix, item_features=ITEM_FEATURES)
    with pytest.raises(ModelError, match=r"(?s)\(90, 60\).*63 item rows.*item_features="):
        as_base_model(model).with_interactions(planted().matrix)


def test_a_feature_matrix_of_the_wrong_width_is_refused():
    model = lightfm.LightFM(4, random_state=0).fit(planted().matrix, item_features=ITEM_FEATURES)
    with pytest.raises(ModelError, match=r"\(63, 60\).*63 item features"):
        adapt(model, item_features=ITEM_FEATURES.T)


def test_feature_rows_past_the_interactions_are_new_items():
    data, features = planted(), with_topics(N_ITEMS + 3)
    model = lightfm.LightFM(4, loss="bpr", random_state=0)
    model.fit(data.matrix, item_features=features, epochs=30)
    titles = [*data.items["title"], *data.items["title"][:3]]
    items = {row: {"title": title} for row, title in enumerate(titles)}
    rec = wrap(adapt(model, item_features=features), items, interactions=data.matrix)
    own = model.predict(0, np.arange(5), item_features=features)
    np.testing.assert_allclose(rec.score_matrix([0], range(5))[0], own, atol=1e-5)
    assert rec.explain(0, N_ITEMS).source == "content"
