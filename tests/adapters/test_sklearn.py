import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.decomposition import NMF, PCA, TruncatedSVD

from indirect_rec import wrap
from indirect_rec.adapting import as_base_model
from indirect_rec.errors import IdError, ModelError
from indirect_rec.testing import AdapterContract, FoldInContract, planted


class Sklearn(AdapterContract):
    def fit(self, model, data):
        return model.fit(data.matrix)

    def library_scores(self, model, data, users, items):
        return model.inverse_transform(model.transform(data.matrix))[users][:, items]


class TestNMF(Sklearn):
    def create(self, data):
        return NMF(3, random_state=0)


class TestTruncatedSVD(Sklearn, FoldInContract):
    def create(self, data):
        return TruncatedSVD(4, random_state=0)

    def library_fold_in(self, model, data, histories):
        return model.inverse_transform(model.transform(histories))


def test_the_interactions_are_asked_for():
    with pytest.raises(ModelError, match="interactions="):
        as_base_model(TruncatedSVD(4).fit(planted().matrix)).with_interactions(None)


def test_a_model_fitted_on_the_transpose_is_refused():
    matrix = planted().matrix
    with pytest.raises(ModelError, match=r"90 columns.*\(90, 60\).*transpose"):
        as_base_model(TruncatedSVD(4).fit(matrix.T)).with_interactions(matrix)


def test_nmf_refuses_negative_weights():
    matrix = planted().matrix
    with pytest.raises(ModelError, match=r"-3.*negative"):
        as_base_model(NMF(3).fit(matrix)).with_interactions(-matrix)


@pytest.mark.filterwarnings("error")
def test_a_tables_column_names_are_the_item_ids():
    data = planted()
    table = pd.DataFrame(data.matrix.toarray(), columns=[f"sku-{id}" for id in data.item_ids])
    model = TruncatedSVD(4).fit(table)
    assert as_base_model(model).with_interactions(data.matrix).item_ids == list(table.columns)
    assert hasattr(model, "feature_names_in_")


def test_other_estimators_are_refused():
    with pytest.raises(ModelError, match=r"(?s)PCA.*Factors\("):
        as_base_model(PCA())


@pytest.mark.parametrize("n_new", [0, 3])
def test_integer_column_names_are_not_mistaken_for_row_numbers(n_new):
    data = planted()
    ids = np.setdiff1d(np.arange(63 + n_new), [10, 20, 30])
    table = pd.DataFrame(data.matrix.toarray(), columns=ids[:60])
    model = TruncatedSVD(4, random_state=0).fit(table)
    items = pd.DataFrame({"item_id": ids, "title": np.resize(data.items["title"], len(ids))})
    with pytest.raises(IdError, match=r"integer column names.*lacks 10, 20, 30.*item_ids="):
        wrap(model, items, interactions=data.matrix)
    rec = wrap(model, items, interactions=data.matrix, item_ids=table.columns)
    own = model.inverse_transform(model.transform(table))
    assert rec.score(0, 41) == pytest.approx(own[0, table.columns.get_loc(41)], abs=1e-5)


@pytest.mark.parametrize("everywhere", [False, True])
def test_a_model_that_outputs_tables_is_read(everywhere):
    matrix = planted().matrix
    model = TruncatedSVD(4, random_state=0).fit(matrix)
    expected = model.transform(matrix)
    if not everywhere:
        model.set_output(transform="pandas")
    with config_context(transform_output="pandas" if everywhere else "default"):
        base = as_base_model(model).with_interactions(matrix)
        assert isinstance(model.transform(matrix), pd.DataFrame)
    np.testing.assert_allclose(base.users, expected, atol=1e-5)
