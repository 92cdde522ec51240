import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose

from indirect_rec.numerics import packed
from indirect_rec.numerics.packed import PackedPostings
from indirect_rec.numerics.sparse import Postings, SparseRows


@pytest.mark.parametrize(("n_rows", "most"), [(5, 99), (700, 99), (700, 3)])
def test_packed_products_are_the_plain_ones(n_rows, most, monkeypatch):
    monkeypatch.setattr(packed, "MAX_CELLS", most * n_rows)
    rng = np.random.default_rng(0)
    # Common and rare columns, of either sign, which a row may repeat.
    columns = np.minimum(rng.zipf(1.4, (n_rows, 12)), 300)
    rows = SparseRows.from_padded(columns, rng.normal(size=columns.shape))
    queries = sp.random(40, 400, 0.2, "csr", np.float32, random_state=0)
    index = PackedPostings.of(Postings.of(rows))
    assert (len(index.units) > 0) == (n_rows > 5) and len(index.units) <= most
    expected = (queries @ rows.to_scipy(400).T).toarray()
    found = index.products(SparseRows.of(queries))
    assert_allclose(found, expected, atol=5e-4)
    assert not found[expected == 0].any()
