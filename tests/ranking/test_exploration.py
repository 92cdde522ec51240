from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indirect_rec import (
    UCB1,
    EpsilonGreedy,
    Factors,
    IndirectRecError,
    LinUCB,
    Predictor,
    Thompson,
    load,
    wrap,
)
from indirect_rec.lists.policies.exploration import POLICIES

TOPICS = ["lions zebras", "rockets orbit", "bonds shares"]
USERS, N_KNOWN = list(range(60)), 30
NEW = {f"new-{number}": TOPICS[number % 3] for number in range(6)}
every_policy = pytest.mark.parametrize("name", POLICIES)


def planted(new=NEW, as_function=False, **options):
    """User u and item i both have the topic of their number modulo 3."""
    rng = np.random.default_rng(0)
    users, items = (
        np.eye(3)[np.arange(n) % 3] + rng.normal(0, 0.05, (n, 3)) for n in (len(USERS), N_KNOWN)
    )
    model = Factors(users, items)
    return wrap(
        Predictor(model.predict, len(USERS), N_KNOWN) if as_function else model,
        {item: TOPICS[item % 3] for item in range(N_KNOWN)} | new,
        interactions=[(user, item) for user in USERS for item in (user % 30, (user + 3) % 30)],
        strategy="weighted_average",
        **options,
    )


def show(rec, users, item, kind="shown"):
    rec.observe([{"user_id": user, "item_id": item, "kind": kind} for user in users])


def tried(rec, users, explore, **filters):
    return [listed.ids[0] for listed in rec.recommend_many(users, 1, explore=explore, **filters)]


@cache
def busy():
    rec = planted(NEW | {"expired": {"text": TOPICS[0], "expires_at": 1}, "removed": TOPICS[0]})
    rec.remove_items(["removed"])
    show(rec, USERS, "new-1")
    show(rec, [0, 1, "visitor"], "new-0", "click")
    return rec


@every_policy
@pytest.mark.parametrize("as_function", [False, True])
def test_the_first_trials_follow_the_content(name, as_function):
    items = tried(planted(as_function=as_function), USERS, name)
    assert np.mean([NEW[item] == TOPICS[user % 3] for user, item in enumerate(items)]) > 0.85


@every_policy
def test_showings_and_clicks_decide_between_twins(name):
    for loved, ignored in (("new-0", "new-3"), ("new-3", "new-0")):
        rec = planted()
        show(rec, USERS[:30:3] * 10, ignored)
        show(rec, USERS[:30:3] * 4, loved, "click")
        assert tried(rec, USERS[30::3], name).count(loved) >= 9


def test_only_a_contextual_policy_learns_whom_an_item_is_for():
    rec = planted({"a": "", "b": ""})
    for item, fans, others in (("a", 0, 1), ("b", 1, 0)):
        show(rec, USERS[fans:30:3] * 5, item, "click")
        show(rec, USERS[others:30:3] * 5, item)
    assert tried(rec, [30, 31], "linucb") == tried(rec, [30, 31], "linear_thompson") == ["a", "b"]
    assert len(set(tried(rec, [30, 31], "ucb1"))) == 1


def test_optimism_favours_the_less_shown_of_two_equals():
    for familiar, rare in (("a", "b"), ("b", "a")):
        rec = planted({"a": "", "b": ""})
        for item, times in ((familiar, 20), (rare, 1)):
            show(rec, [3] * times, item, "click")
            show(rec, [3] * 4 * times, item)
        assert tried(rec, [0], UCB1()) == tried(rec, [0], LinUCB()) == [rare]


def test_an_item_without_content_gets_its_turn():
    rec = planted({"described": TOPICS[0], "blank": ""})
    show(rec, USERS[::3] * 5, "described")
    assert tried(rec, [0], "ucb1") == ["blank"]


def test_a_showing_is_not_seen_and_changes_no_score():
    rec = planted()
    before = rec.recommend(0, 40)
    show(rec, [0], "new-0")
    assert rec.recommend(0, 40) == before
    assert set(before.reasons) == {"rank"}


@settings(max_examples=40)
@given(
    name=st.sampled_from(list(POLICIES)),
    n=st.integers(0, 12),
    slots=st.integers(1, 4),
    share=st.sampled_from([None, 0.3, 1.0]),
    candidates=st.none() | st.lists(st.sampled_from([0, 1, 6, 7, *NEW, "expired", "removed"])),
    exclude=st.lists(st.sampled_from([6, *NEW])),
)
def test_filters_and_the_quota_hold_and_batches_agree(name, n, slots, share, candidates, exclude):
    rec, users = busy(), [0, 5, "visitor", None]
    policy, filters = (
        POLICIES[name](slots=slots, seed=1),
        {"candidates": candidates, "new_share": share},
    )
    batch = rec.recommend_many(users, n, explore=policy, exclude=[exclude] * 4, **filters)
    for user, listed in zip(users, batch, strict=True):
        assert listed.ids == rec.recommend(user, n, explore=policy, exclude=exclude, **filters).ids
        plain = rec.recommend(user, n, exclude=exclude, **filters)
        eligible = rec.recommend(user, 99, exclude=exclude, candidates=candidates).ids
        head = max(n - slots, 0)
        explored = [i for i, why in zip(listed, listed.reasons, strict=True) if why == "explore"]
        untried = (set(eligible) & set(NEW)) - set(plain.ids[:head])
        assert set(explored) <= untried and len(explored) == min(len(untried), slots, n)
        assert len(set(listed)) == len(plain) and set(listed) <= set(eligible)
        assert len(set(listed) & set(NEW)) >= len(set(plain) & set(NEW))
        assert listed.scores == pytest.approx([rec.score(user, item) for item in listed], abs=1e-4)


def test_draws_follow_the_seed_and_not_the_order_of_the_items():
    def draws(rec, seed=None, users=USERS):
        return tried(rec, users, EpsilonGreedy(1.0, seed=seed))

    rec = planted()
    assert draws(rec) == draws(planted(dict(reversed(NEW.items()))))
    assert draws(rec) != draws(planted(seed=1)) == draws(rec, seed=1)
    assert set(draws(rec)) == set(NEW)
    assert len(set(draws(rec, users=[None] * 60))) > 1
    before = draws(rec)
    show(rec, [0], "new-0")
    assert draws(rec) != before


@every_policy
def test_a_loaded_recommender_explores_as_the_original_does(name, tmp_path):
    rec = planted()
    for user in USERS[:20]:
        show(rec, [user], tried(rec, [user], name)[0], "click" if user % 4 else "shown")
    rec.save(tmp_path)
    assert tried(load(tmp_path), USERS, name) == tried(rec, USERS, name)
    assert tried(rec, USERS, name) != tried(planted(), USERS, name)


@pytest.mark.parametrize(
    ("explore", "message"),
    [
        (lambda: "ucb", "'ucb1'"),
        (lambda: True, "explore is True"),
        (lambda: EpsilonGreedy(1.5), "epsilon is 1.5"),
        (lambda: UCB1(np.nan), "alpha is nan"),
        (lambda: Thompson(slots=0), "slots is 0"),
        (lambda: Thompson(seed=-1), "seed is -1"),
    ],
)
def test_bad_policies_are_refused(explore, message):
    with pytest.raises(IndirectRecError, match=message):
        busy().recommend(0, explore=explore())
