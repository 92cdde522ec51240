"""Ranked lists obey every rule of a call, and say how they were ordered."""

import json
import math
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from ranker.news import (
    HOUR,
    NOW,
    QUIET,
    SITE,
    START,
    USERS,
    Clock,
    assert_same_lists,
    burst,
    fresh,
    lists,
    on_topic,
    run_until,
    story,
    untimed,
)

from indirect_rec import Answers, Filter

AT = NOW + 12 * HOUR
ODD_IDS = ["a", ("shop", 1), 2**70, *range(1000, 1300)]
IDS = [*SITE.published(0, AT).item_id.tolist(), *ODD_IDS]
KNOWN = set(SITE.between(START, NOW).item_id)
SECTIONS = {id_: story(id_)["section"] for id_ in IDS if id_ not in ODD_IDS}
SECTIONS |= {id_: story(number)["section"] for number, id_ in enumerate(ODD_IDS)}
VISITORS = {"stranger": [QUIET, "a"], ("app", 7): [("shop", 1)], 3: [2**70]}
EVERYONE = [0, 3, 11, None, "stranger", ("app", 7)]


class Outside(Filter):
    def __init__(self, sections):
        self.sections = sections

    def allowed(self, records):
        return np.array([cell not in self.sections for cell in records.column("section")], bool)


@cache
def _busy(make):
    rec = run_until(make(), AT)
    rec.add_items({id_: story(number) for number, id_ in enumerate(ODD_IDS)})
    rec.observe([(user, item) for user, items in VISITORS.items() for item in items])
    return rec


def busy(make=fresh):
    """Half a day after training, with ids of every type."""
    return _busy(make).copy(clock=Clock(AT))


def seen_by(user):
    events = SITE.between(START, AT)
    own = events.item_id[events.user_id == user] if isinstance(user, int) else []
    return {*own, *VISITORS.get(user, ())}


@st.composite
def some_ids(draw):
    """None, a few, most or all, drawn at random or from the end, where the best items are."""
    rng = np.random.default_rng(draw(st.integers(0, 99)))
    size = draw(st.sampled_from([0, 3, 40, 300, 500, len(IDS) - 5, len(IDS)]))
    order = rng.permutation(len(IDS)) if draw(st.booleans()) else np.arange(len(IDS))[::-1]
    return [IDS[row] for row in order[:size]]


FEW_OR_NONE = st.one_of(st.just([]), st.just([]), some_ids())


@settings(max_examples=60)
@given(
    make=st.sampled_from([fresh, untimed]),
    n=st.sampled_from([0, 1, 10, 10, 80, 400, 10**6]),
    candidates=st.none() | some_ids(),
    closed=st.none() | st.sets(st.sampled_from(sorted({*SECTIONS.values()})), max_size=4),
    exclude=FEW_OR_NONE,
    removed=FEW_OR_NONE,
    edited=st.lists(st.sampled_from(IDS), max_size=30, unique=True),
    expired=st.lists(st.sampled_from(IDS[380:440]), max_size=30, unique=True),
    exclude_seen=st.booleans(),
    new_share=st.sampled_from([None, None, 0.5, 1.0]),
    explore=st.sampled_from([None, None, "ucb1"]),
)
def test_a_list_obeys_every_rule_and_is_short_only_if_too_few_items_qualify(
    make, n, candidates, closed, exclude, removed, edited, expired, exclude_seen, new_share, explore
):
    rec, sections = busy(make), SECTIONS | dict.fromkeys(edited, story(0)["section"])
    rec.add_items({id_: story(0) for id_ in edited})
    rec.add_items({id_: story(0, expires_at=AT + 1) for id_ in expired})
    rec.remove_items(removed)
    rec.clock.now += 2
    options = {
        "candidates": candidates,
        "where": None if closed is None else Outside(closed),
        "exclude": exclude,
        "exclude_seen": exclude_seen,
        "new_share": new_share,
        "explore": explore,
    }
    allowed = IDS if candidates is None else candidates
    allowed = {id_ for id_ in allowed if sections[id_] not in (closed or ())}
    allowed -= {*exclude, *removed, *expired}

    batch = rec.recommend_many(EVERYONE, n, **options)
    assert_same_lists(batch, [rec.recommend(user, n, **options) for user in EVERYONE])
    for user, listed in zip(EVERYONE, batch, strict=True):
        eligible = allowed - seen_by(user) if exclude_seen else allowed
        assert len({*listed.ids}) == len(listed) == min(n, len(eligible))
        assert {*listed.ids} <= eligible
        assert (np.diff(listed.scores[np.array(listed.reasons, str) == "rank"]) <= 0).all()
        owed = min(math.ceil((new_share or 0) * n), len(eligible - KNOWN))
        assert len({*listed.ids} - KNOWN) >= owed
        if explore and n and eligible - KNOWN - {*listed.ids}:
            assert listed.reasons[-1] == "explore"
        if len(listed):
            why = rec.explain(user, listed.ids[-1])
            assert why.rank_score == pytest.approx(listed.scores[-1], abs=1e-3)


def test_the_shortlist_misses_little_of_what_ranking_every_item_would_list():
    rec = run_until(fresh(), AT)
    short, whole = rec.recommend_many(USERS), rec.recommend_many(USERS, 10**6)
    found = [len({*a.ids} & {*b.ids[:10]}) for a, b in zip(short, whole, strict=True)]
    assert np.mean(found) > 9.5


@pytest.mark.parametrize("make", [fresh, untimed])
def test_a_batch_of_many_chunks_equals_single_calls(make):
    rec, users = busy(make), [*range(300), *EVERYONE, Answers({300: True, 301: False}), "unknown"]
    histories = [[QUIET, "a"][: place % 3] or None for place in range(len(users))]
    excluded = [[400 + place % 30] for place in range(len(users))]
    batch = rec.recommend_many(users, history=histories, exclude=excluded, on_unknown="fallback")
    singles = [
        rec.recommend(user, history=history, exclude=exclude, on_unknown="fallback")
        for user, history, exclude in zip(users, histories, excluded, strict=True)
    ]
    assert_same_lists(batch, singles)


def test_empty_calls_give_empty_answers():
    rec = busy()
    assert len(rec.recommend_many([])) == 0
    assert len(rec.recommend_many(["unknown"], on_unknown="skip")) == 0
    assert len(rec.recommend("unknown", on_unknown="skip")) == 0
    before = rec.recommend(0)
    rec.observe([])
    rec.observe([(0, "no such item")], on_unknown="skip")
    assert rec.recommend(0, history=[]) == before


@pytest.mark.parametrize("make", [fresh, untimed])
@pytest.mark.parametrize("history", [None, [QUIET, "a"], {QUIET: -1}])
def test_rank_score_is_the_lists_score_and_its_parts_add_up(make, history):
    rec = busy(make)
    for user in [*EVERYONE, Answers({300: True})]:
        listed = rec.recommend(user, 4, history=history, new_share=0.5)
        explained = [rec.explain(user, item, history=history) for item in listed.ids]
        assert_allclose([why.rank_score for why in explained], listed.scores, atol=1e-3)
        assert_allclose([sum(why.rank_parts.values()) for why in explained], listed.scores, 0, 1e-3)
        scores = rec.score_matrix([user], listed.ids, history=history and [history])[0]
        assert_allclose([why.score for why in explained], scores, atol=1e-4)


@pytest.mark.filterwarnings("ignore:These items lack")
@pytest.mark.parametrize("make", [fresh, untimed])
@pytest.mark.parametrize("record", [story(1), story(2, published_at=START), {"title": "unheard"}])
def test_a_record_is_explained_as_it_would_rank_once_added(make, record):
    rec = busy(make)
    before, why = rec.recommend(1), rec.explain(1, record)
    assert rec.recommend(1) == before
    assert sum(why.rank_parts.values()) == pytest.approx(why.rank_score, abs=1e-3)
    rec.add_items({"added": record})
    assert rec.recommend(1, candidates=["added"]).scores == pytest.approx(
        [why.rank_score], abs=1e-3
    )


def test_an_explanation_names_what_lifted_the_item():
    rec = fresh()
    before = rec.explain(0, QUIET)
    rec.observe(burst(QUIET, 300))
    why = rec.explain(0, QUIET)
    gains = {name: part - before.rank_parts[name] for name, part in why.rank_parts.items()}
    assert max(gains, key=gains.get) in ("popularity", "attention", "surge")
    assert why.score == before.score == rec.explain(0, QUIET, ranking="score").rank_score
    assert json.loads(json.dumps(why.to_dict()))["rank_parts"] == why.rank_parts
    assert "popularity" in repr(why)


def test_a_history_or_answers_given_with_the_call_steer_the_list():
    liked = [[item + topic for item in (300, 320, 340, 360)] for topic in range(5)]
    assert on_topic(lists(fresh(), [None] * 5, 5, history=liked)) > 0.4
    assert on_topic(lists(fresh(), [Answers(dict.fromkeys(own, True)) for own in liked], 5)) > 0.4
