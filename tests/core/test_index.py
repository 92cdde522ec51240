import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from planted import shop

from indirect_rec import IndirectRecWarning, load, wrap
from indirect_rec.index import choice
from indirect_rec.index.approximate import PrunedIndex
from indirect_rec.index.exact import nearest
from indirect_rec.numerics.ranking import top_n

SHOP = shop()
NEW = SHOP.new.item_id.tolist()
VECTORS = dict(
    enumerate(np.eye(5)[np.arange(175) % 5] + np.random.default_rng(0).normal(0, 0.2, (175, 5)))
)
LIBRARIES = {"annoy": "annoy", "hnsw": "faiss", "pruned": "numpy"}


@given(
    st.lists(st.sampled_from([-0.5, 0, 0.1, 0.1001, 0.7, 1]), min_size=1, max_size=200),
    st.integers(1, 9),
)
def test_selection_is_a_stable_sort_of_the_positive_cosines(cosines, k):
    cosines = np.float32(cosines)
    expected = [row for row in np.argsort(-cosines, kind="stable")[:k] if cosines[row] > 0]
    found = nearest(cosines[None], k)
    assert found.rows[found.similarity > 0].tolist() == expected


@pytest.mark.parametrize(
    ("index", "content"),
    [*((name, "text") for name in LIBRARIES), ("annoy", "vectors"), ("hnsw", "vectors")],
)
def test_each_index_agrees_with_exact_search_and_survives_saving(index, content, tmp_path):
    pytest.importorskip(LIBRARIES[index])
    items = SHOP.items if content == "text" else VECTORS
    exact, rec = (
        wrap(SHOP.als, items, strategy="weighted_average", index=i) for i in ("exact", index)
    )
    assert (rec.summary().index, exact.summary().index) == (index, "exact")
    rec.save(tmp_path / "rec")
    records = SHOP.new if content == "text" else [VECTORS[id_] for id_ in NEW]
    for copy in (rec, load(tmp_path / "rec"), pickle.loads(pickle.dumps(rec))):
        assert_allclose(
            copy.score_matrix([0, 1], records), exact.score_matrix([0, 1], NEW), atol=1e-5
        )


def test_poor_recall_sends_auto_back_to_exact_search_and_warns_a_named_index(monkeypatch):
    monkeypatch.setattr(choice, "LARGE_CATALOGUE", 10)
    assert SHOP.wrap(strategy="nearest").summary().index == "pruned"
    monkeypatch.setattr(PrunedIndex, "POSTINGS", 2)
    assert SHOP.wrap(strategy="nearest").summary().index == "exact"
    with pytest.warns(IndirectRecWarning, match=r"recall of 0\.\d\d"):
        assert SHOP.wrap(strategy="nearest", index="pruned").summary().index == "pruned"


@pytest.mark.parametrize("n", [1, 10, 64, 300])
def test_long_rows_with_ties_and_gaps_are_selected_as_a_stable_sort_would(n):
    rng = np.random.default_rng(n)
    scores = np.float32([rng.normal(size=5003), rng.integers(-2, 3, 5003), np.arange(5003)] * 2)
    scores[3:, rng.random(5003) < 0.99] = -np.inf
    columns, values = top_n(scores, n)
    order = np.argsort(-scores, axis=1, kind="stable")[:, :n]
    assert np.array_equal(values, np.take_along_axis(scores, order, 1))
    assert np.array_equal(columns, np.where(values > -np.inf, order, -1))
