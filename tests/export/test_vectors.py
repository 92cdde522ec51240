import numpy as np
import pytest
from implicit.cpu.lmf import LogisticMatrixFactorization
from numpy.testing import assert_allclose

from indirect_rec import ItemSimilarities, wrap
from indirect_rec.errors import ModelError
from indirect_rec.testing import ACTIVE_USERS, NEW_ITEMS, planted

DATA = planted()
IDS = {"user_ids": DATA.user_ids, "item_ids": DATA.item_ids}


@pytest.mark.parametrize("interactions", [None, DATA.matrix])
def test_products_are_the_scores_less_the_history_part(interactions):
    model = LogisticMatrixFactorization(4, random_state=0, num_threads=1)
    model.fit(DATA.matrix, show_progress=False)
    rec = wrap(model, DATA.items, interactions=interactions, **IDS)
    rec.add_items(NEW_ITEMS)
    rec.remove_items([DATA.item_ids[0]])
    users, items = rec.user_vectors(np.take(DATA.user_ids, ACTIVE_USERS[:3])), rec.item_vectors()
    assert set(items.ids) == {*DATA.item_ids[1:], *NEW_ITEMS}

    history = [[rec.explain(u, i).parts.get("history", 0) for i in items.ids] for u in users.ids]
    expected = rec.score_matrix(users.ids, items.ids) - history
    assert_allclose(users.vectors @ items.vectors.T, expected, atol=1e-4)


def test_a_model_without_factors_has_no_vectors():
    model = ItemSimilarities(DATA.matrix.T @ DATA.matrix)
    rec = wrap(model, DATA.items, interactions=DATA.matrix, **IDS)
    for export in (rec.item_vectors, rec.user_vectors):
        with pytest.raises(ModelError, match="no factors"):
            export()
