"""Any mix of rules, against an answer that is worked out item by item."""

import math
from collections import Counter
from functools import cache

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from live import world
from planted import shop

from indirect_rec import IndirectRecError, wrap

SHOP = shop(n_known=400, n_new=40)  # More than the ranker takes without a shortlist.
ALL, USERS = SHOP.items.item_id.tolist(), [0, 1, 7, "visitor"]
SHOWN = {(user, item): item % 4 for user in (0, "visitor") for item in range(0, 440, 5)}
FILTERS = [
    ({"price": {"lt": 20}}, lambda r: r["price"] < 20),
    ({"price": {"lt": 2}}, lambda r: r["price"] < 2),
    ({"brand": ["b0", "b1"]}, lambda r: r.get("brand") in ("b0", "b1")),
    ({"brand": {"not": "b2"}}, lambda r: r.get("brand") != "b2"),
    ({"tags": "space"}, lambda r: "space" in r["tags"].split("|")),
    ({"stock": {"gt": 0}, "size": "s"}, lambda r: r["stock"] > 0 and r["size"] == "s"),
]
RULES = st.fixed_dictionaries(
    {"n": st.integers(0, 30), "exclude_seen": st.booleans()},
    optional={
        "where": st.sampled_from(FILTERS),
        "candidates": st.lists(st.sampled_from(ALL), min_size=20, max_size=80),
        "exclude": st.lists(st.sampled_from(ALL), max_size=30),
        "max_per": st.dictionaries(st.sampled_from(["brand", "tags", "size"]), st.integers(1, 4)),
        "boost": st.lists(
            st.tuples(st.sampled_from(FILTERS), st.sampled_from([-3, 0.5, 9])), max_size=6
        ),
        "max_showings": st.integers(1, 3),
        "diversity": st.sampled_from([0, 0.3, 0.9]),
        "new_share": st.sampled_from([0.2, 1.0]),
        "explore": st.just("ucb1"),
    },
)


@cache
def _rec(kind):
    numbers = SHOP.items.item_id
    items = SHOP.items.assign(
        brand=[None if i % 11 == 0 else f"b{i % 7}" for i in numbers],
        size=[["s", "m", "l"][i % 3] for i in numbers],
        stock=numbers % 4,
    )
    ratings = SHOP.factors(item_bias=np.cos(np.arange(400)) / 9, global_bias=3.0)
    model = {"als": SHOP.als, "ratings": ratings, "predictor": SHOP.predictor()}[kind]
    # The ranker is only used if it beats the score, as it does where each item has its day.
    users, chosen = SHOP.matrix.nonzero()
    times = world.START - 600 * (chosen + np.random.default_rng(0).uniform(0, 30, len(users)))
    events = pd.DataFrame({"user_id": users, "item_id": chosen, "timestamp": times})
    rec = wrap(model, items, interactions=events, columns={"stock": "ignore"}, clock=world.Clock())
    rec.update_items({i: {"brand": "b1", "stock": 0} for i in (0, 5, 10, 405)})
    rec.observe([("visitor", 5), ("visitor", 15), (0, 410)])
    shown = [pair for pair, count in SHOWN.items() for _ in range(count)]
    rec.observe([{"user_id": user, "item_id": item, "kind": "shown"} for user, item in shown])
    return rec, rec.get_items(ALL)


def as_options(rules):
    options = dict(rules)
    if "where" in rules:
        options["where"] = rules["where"][0]
    if "boost" in rules:
        options["boost"] = [(where, strength) for (where, _), strength in rules["boost"]]
    return options


def eligible(records, user, rules):
    trained = SHOP.matrix[user].indices.tolist() if user != "visitor" else []
    seen = {*trained, *{"visitor": [5, 15], 0: [410]}.get(user, [])}
    return [
        item
        for item in dict.fromkeys(rules.get("candidates", ALL))
        if item not in rules.get("exclude", [])
        and ("where" not in rules or rules["where"][1](records[item]))
        and not (rules["exclude_seen"] and item in seen)
        and (item in seen or SHOWN.get((user, item), 0) < rules.get("max_showings", 99))
    ]


def fits(records, items, rules):
    for name, most in rules.get("max_per", {}).items():
        values = [records[item][name] for item in items if name in records[item]]
        if max(Counter(tag for v in values for tag in v.split("|")).values(), default=0) > most:
            return False
    return True


def greedy(records, ordered, rules, n, first=()):
    chosen = list(first)
    for item in ordered:
        if len(chosen) < n and item not in chosen and fits(records, [*chosen, item], rules):
            chosen.append(item)
    return chosen


def check_obeys(records, ids, allowed, rules):
    assert len(set(ids)) == len(ids) <= rules["n"] and set(ids) <= set(allowed)
    assert fits(records, ids, rules)
    assert greedy(records, allowed, rules, rules["n"], ids) == ids, "it is short without cause"


@pytest.mark.parametrize("kind", ["als", "ratings", "predictor"])
@settings(max_examples=100)
@given(rules=RULES, ranking=st.sampled_from(["auto", "score"]))
def test_a_list_obeys_every_rule_is_full_and_equals_its_batch(kind, rules, ranking):
    (rec, records), options = _rec(kind), as_options(rules) | {"ranking": ranking}
    for user, in_batch in zip(USERS, rec.recommend_many(USERS, **options), strict=True):
        listed, allowed = rec.recommend(user, **options), eligible(records, user, rules)
        check_obeys(records, listed.ids, allowed, rules)
        world.assert_same_list(in_batch, listed)
        if "max_per" not in rules:
            floor = math.ceil(round(rules.get("new_share", 0) * rules["n"], 6))
            assert sum(i >= 400 for i in listed) >= min(floor, sum(i >= 400 for i in allowed))


@settings(max_examples=60)
@given(rules=RULES, item=st.sampled_from([2, 402]))
def test_related_items_obey_the_same_rules(rules, item):
    rec, records = _rec("als")
    listed = rec.similar_items(item, user=0, **as_options(rules))
    check_obeys(records, listed.ids, [i for i in eligible(records, 0, rules) if i != item], rules)


@cache
def _cosines(kind, item):
    similar = _rec(kind)[0].similar_items(item, 999, ranking="score")
    return world.by_id(similar)


def diversified(kind, records, ordered, scores, rules):
    weight, pool, chosen = rules["diversity"], ordered[: max(5 * rules["n"], 50)], []
    worst, spread = scores[pool[-1]], max(scores[pool[0]] - scores[pool[-1]], 1e-30)

    def worth(item):
        likeness = max((_cosines(kind, other)[item] for other in chosen), default=0)
        return (1 - weight) * (scores[item] - worst) / spread - weight * likeness

    while pool and len(chosen) < rules["n"]:
        pool.remove(best := max(pool, key=worth))
        chosen += [best] * fits(records, [*chosen, best], rules)
    return chosen


@pytest.mark.parametrize("kind", ["als", "predictor"])
@settings(max_examples=150)
@given(rules=RULES, user=st.sampled_from(USERS))
def test_by_score_a_list_equals_brute_force(kind, rules, user):
    rules.pop("explore", None)
    (rec, records), n = _rec(kind), rules["n"]
    scores = rec.score_matrix([user], ALL)[0].astype(float)
    std = scores[:400].std()
    for (_, passes), strength in rules.get("boost", []):
        scores += strength * std * np.array([passes(records[item]) for item in ALL])
    ordered = sorted(eligible(records, user, rules), key=lambda item: -scores[item])
    first = (
        diversified(kind, records, ordered, scores, rules)
        if ordered and rules.get("diversity")
        else []
    )
    expected = greedy(records, ordered, rules, n, first)
    floor = math.ceil(round(rules.get("new_share", 0) * n, 6))
    if len(new := [item for item in expected if item >= 400]) < floor:
        new = greedy(records, [item for item in ordered if item >= 400], rules, floor, new)
        kept = greedy(records, [*expected, *ordered], rules, n, new)
        expected = [
            item for item in dict.fromkeys([*expected, *kept[len(new) :], *new]) if item in kept
        ]
    listed = rec.recommend(user, ranking="score", **as_options(rules))
    assert listed.ids == expected
    np.testing.assert_allclose(listed.scores, scores[expected], rtol=1e-3, atol=1e-4)


def test_the_ranker_is_in_play_and_a_boost_adds_to_its_scores():
    rec, records = _rec("als")
    assert rec.summary().ranking == _rec("predictor")[0].summary().ranking == "auto"
    boosted = rec.recommend(0, 5, boost=[({"tags": "space"}, 30)])
    assert all("space" in records[item]["tags"] for item in boosted)
    assert boosted.scores[0] == pytest.approx(rec.explain(0, boosted.ids[0]).rank_score + 30, 1e-4)


def test_many_overlapping_boosts_still_add_up():
    rec, _ = _rec("als")
    boosts = [({"item_id": [i for i in ALL if i >> bit & 1]}, 100) for bit in range(8)]
    assert rec.recommend(0, 1, boost=boosts, ranking="score", exclude_seen=False).ids == [255]


def test_a_rest_outlasts_a_retrain_for_a_week():
    rec = world.shop(clock=(clock := world.Clock()))
    best = rec.recommend("u0", 1).ids[0]
    rec.observe([{"user_id": "u0", "item_id": best, "kind": "shown"}] * 2)
    assert best in rec.recommend("u0", 99, max_showings=3).ids
    assert best not in world.retrained(rec).recommend("u0", 99, max_showings=2).ids
    clock.now += 8 * 86_400
    rec.observe([("u1", "i1")])
    assert best in world.retrained(rec).recommend("u0", 99, max_showings=2).ids


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"max_per": 2}, "max_per is 2"),
        ({"max_per": {"brnad": 2}}, "Did you mean 'brand'"),
        ({"max_per": {"brand": 0}}, r"max_per\['brand'\] is 0"),
        ({"diversity": 2}, "diversity is 2"),
        ({"boost": ({"brand": "b1"}, 2)}, "list of pairs"),
        ({"boost": [({"brand": "b1"}, "2")]}, "strength is '2'"),
        ({"boost": [({"bran": "b1"}, 2)]}, "boost's filter names the column 'bran'"),
        ({"boost": [({}, 1)] * 65}, "the limit is 64"),
        ({"max_showings": 0}, "max_showings is 0"),
    ],
)
def test_a_bad_rule_is_named(rules, message):
    with pytest.raises(IndirectRecError, match=message):
        _rec("als")[0].recommend_many([], **rules)


def test_showings_beside_an_item_need_a_user():
    with pytest.raises(IndirectRecError, match="user="):
        _rec("als")[0].similar_items(2, max_showings=1)
