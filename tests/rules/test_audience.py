import pickle

import numpy as np
import pytest
from live import world
from live.world import record
from numpy.testing import assert_allclose

from indirect_rec import Factors, wrap
from indirect_rec.lists import roster


def assert_ranks_everyone(rec, clicks):
    seen = {*map(tuple, world.table_of(world.clicks()).to_numpy()), *clicks}
    users = list(dict.fromkeys([*world.USERS, *(user for user, _ in clicks)]))
    for item in ("i3", "tent", "stove"):
        scores = dict(zip(users, rec.score_matrix(users, [item])[:, 0], strict=True))
        everyone = rec.recommend_users(item, 999)
        assert set(everyone) == {user for user in users if (user, item) not in seen}
        assert_allclose(everyone.scores, [scores[user] for user in everyone], atol=1e-4)
        assert rec.recommend_users(item, 5).ids == everyone.ids[:5]
        assert rec.recommend_users(item, 5, exclude=everyone.ids[:2]).ids == everyone.ids[2:7]


@pytest.mark.parametrize("kind", world.KINDS)
def test_audiences_follow_events_edits_and_merging_segments(kind):
    rec, rng, clicks = world.shop(kind), np.random.default_rng(0), []
    rec.add_items({"tent": record(0), "stove": record(3)})
    users, items = [*world.USERS[:20], *(f"v{n}" for n in range(30))], ["tent", "stove", "i3", "i8"]
    for step in range(12):
        fresh = list(zip(*(rng.choice(ids, 6).tolist() for ids in (users, items)), strict=True))
        rec.observe(fresh)
        clicks += fresh
        if step % 4 == 3:
            rec.add_items({"tent": record(step), f"more {step}": record(1)})
        assert_ranks_everyone(rec, clicks)


def test_a_write_works_out_only_its_own_users(monkeypatch):
    rec, built, batch_of = world.shop(), [], roster.batch_of
    rec.observe([(f"v{n}", f"i{n}") for n in range(50)])
    rec.recommend_users("i0")
    monkeypatch.setattr(
        roster, "batch_of", lambda d, users: built.extend(users.ids) or batch_of(d, users)
    )
    for n in range(20):
        rec.observe([(f"w{n}", "i1"), ("u5", f"i{n}")])
        rec.recommend_users("i0")
        assert sorted(built) == ["u5", f"w{n}"]
        built.clear()


def test_copies_that_diverge_keep_their_own_users_and_the_forgotten_leave_no_trace():
    rec = world.shop()
    rec.recommend_users("i0")
    other = rec.copy()
    rec.observe([("only here", "i6")])
    other.observe([("only there", "i6")])
    for each, visitor in [(rec, "only here"), (other, "only there"), (rec, "only here")]:
        assert set(each.recommend_users("i0", 999)) - set(world.USERS) == {visitor}
    rec.forget_users(["only here"])
    assert b"only here" not in pickle.dumps(roster.roster_of(rec.state.users))


def test_skipping_short_vectors_loses_nobody():
    rng = np.random.default_rng(0)
    users = rng.normal(size=(3000, 8)) * rng.lognormal(size=(3000, 1))
    users[1500:1510] = users[np.abs(users).sum(axis=1).argmax()]  # Ties go to the first rows.
    model = Factors(users, rng.normal(size=(60, 8)))
    rec = wrap(model, {n: record(n) for n in range(60)}, strategy="nearest")
    for item in range(20):
        scores = np.vecdot(model.users, model.items[item])
        assert rec.recommend_users(item, 7).ids == np.argsort(-scores, kind="stable")[:7].tolist()
