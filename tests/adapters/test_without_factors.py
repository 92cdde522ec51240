import tracemalloc

import numpy as np
import pytest
import scipy.sparse as sp
from implicit.nearest_neighbours import CosineRecommender

from indirect_rec import wrap

N_USERS, N_ITEMS, N_TOPICS = 6000, 3000, 100


@pytest.mark.filterwarnings("ignore:Method expects CSR")
def test_an_item_item_model_serves_new_items_in_memory_that_does_not_grow_with_the_users():
    users = np.repeat(np.arange(N_USERS), 8)
    draws = np.random.default_rng(0).integers(N_ITEMS // N_TOPICS, size=len(users))
    clicks = sp.csr_matrix((np.ones(len(users)), (users, draws * N_TOPICS + users % N_TOPICS)))
    model = CosineRecommender()
    model.fit(clicks, show_progress=False)
    records = [{"item_id": row, "topic": f"t{row % N_TOPICS}"} for row in range(N_ITEMS + N_TOPICS)]
    rec = wrap(model, records, interactions=clicks, strategy="weighted_average")

    def peak_bytes(n_users):
        tracemalloc.start()
        lists = rec.recommend_many(range(n_users), 2, new_share=0.5).to_frame()
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (lists["item_id"] % N_TOPICS == lists["user_id"] % N_TOPICS).all()
        assert lists.query("source == 'content'")["user_id"].nunique() == n_users
        return peak

    assert peak_bytes(N_USERS) < 1.2 * peak_bytes(N_USERS // 4)
