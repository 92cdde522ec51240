"""Wrap and rank 20,000 users by 20,000 items, in a process with no room for all their scores."""

import os
import re
import resource
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
from threadpoolctl import threadpool_limits

from indirect_rec import Factors, Predictor, wrap
from indirect_rec.errors import ContentError, OptionError

SIZE, ROOM = 20_000, 1 << 30


def cap_memory():
    used = re.search(r"VmData:\s+(\d+) kB", Path("/proc/self/status").read_text())
    resource.setrlimit(resource.RLIMIT_DATA, (int(used[1]) * 1024 + ROOM,) * 2)
    with pytest.raises(MemoryError):
        np.empty((SIZE, SIZE), np.float32)


def main():
    rng = np.random.default_rng(0)
    factors = Factors(rng.normal(size=(SIZE, 8)), rng.normal(size=(SIZE, 8)))
    rows = np.repeat(np.arange(SIZE), 3)
    clicks = sp.csr_matrix((np.ones(len(rows)), (rows, rng.permutation(rows))))
    signs = (factors.items > 0) @ 2 ** np.arange(8)
    items = {row: {"tags": [f"a{code % 16}", f"b{code // 16}"]} for row, code in enumerate(signs)}
    new = {SIZE + row: items[row] for row in range(200)}
    cap_memory()

    predictor = Predictor(factors.predict, SIZE, SIZE)
    for model, strategy in [(factors, "auto"), (predictor, "weighted_average")]:
        rec = wrap(model, items | new, interactions=clicks, strategy=strategy)
        lists = rec.recommend_many(range(SIZE), 10, new_share=0.1 if model is factors else None)
        assert len(lists.to_frame()) == 10 * SIZE
        for user in range(0, SIZE, 1999):
            single = rec.recommend(user, 10, new_share=0.1 if model is factors else None)
            np.testing.assert_allclose(lists[user].scores, single.scores, rtol=1e-4, atol=1e-5)
        assert len(rec.recommend_users(SIZE, 10)) == len(rec.similar_items(SIZE, 10)) == 10
        assert len(rec.recommend(0, 1_000_000, exclude_seen=False)) == SIZE + len(new)

    with pytest.raises(OptionError, match="1,000,000"):
        rec.recommend_many(range(SIZE), 10**12)
    with pytest.raises(ContentError, match="limit"):
        rec.add_items({"long": {"tags": "a1 " * 20_000_000}})
    with pytest.raises(ContentError, match="limit"):
        rec.add_items({"wide": dict.fromkeys(range(100_000), "a1")})


if __name__ == "__main__":
    # Each thread has working memory of its own, so the cap is for a stated number of them.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    with threadpool_limits(1):
        main()
