"""A nightly retrain: "learned" has a row in the new model, and "fresh" still has none."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from live import world
from live.world import (
    ITEMS,
    START,
    USERS,
    Clock,
    answers,
    every_list,
    logged,
    record,
    reloaded,
    shop,
)

from indirect_rec import Factors, wrap
from indirect_rec.catalogue import catalogue
from indirect_rec.errors import IdError, OptionError, StorageError

NEW_ITEMS = {"learned": record(0), "fresh": record(1)}
FANS = ["u0", "u6", "u12", "u18"]
BEFORE = [(user, "learned", 1.0, START - 100) for user in FANS]
AFTER = [("u24", "learned", 1.0, START), ("u1", "fresh", 1.0, START), ("u7", "fresh", 1.0, START)]

# The retrain reverses the rows, as nothing may rely on their order.
NEW_IDS = {"user_ids": USERS[::-1], "item_ids": [*ITEMS, "learned"][::-1]}
MATRIX = sp.hstack([world.clicks(), np.isin(USERS, FANS)[:, None]], "csr", np.float32)[::-1, ::-1]
MODEL = world.factorise(MATRIX)


def yesterday(kind="factors", clock=None):
    rec = shop(kind, clock)
    rec.add_items(NEW_ITEMS)
    rec.observe(BEFORE + AFTER)
    return rec


def from_scratch(events, **options):
    rec = wrap(MODEL, world.records() | NEW_ITEMS, clock=Clock(), **NEW_IDS, **options)
    rec.observe(events)
    return rec


def assert_same_scores(found, expected):
    scores = [each.score_matrix(USERS, [*NEW_ITEMS, *ITEMS]) for each in (found, expected)]
    np.testing.assert_allclose(*scores, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("kind", world.KINDS)
def test_learned_items_take_the_models_scores_and_the_rest_are_recomputed(kind):
    old = yesterday(kind)
    before = answers(old)
    new = old.rewrap(MODEL, interactions=MATRIX, **NEW_IDS)
    assert new.score("u0", "learned") == pytest.approx(MODEL.users[-1] @ MODEL.items[0], rel=1e-4)
    assert [new.explain("u2", id_).source for id_ in NEW_ITEMS] == ["base", "events"]
    assert_same_scores(new, from_scratch(AFTER, interactions=MATRIX))
    assert answers(old) == before


@pytest.mark.parametrize("until", [START - 100, pd.Timestamp(START - 50, unit="s")])
def test_events_up_to_trained_until_are_dropped(until):
    old = yesterday()
    old.observe(repeat := [("u0", "learned", 1.0, START)])
    new = old.rewrap(MODEL, interactions=MATRIX, trained_until=until, **NEW_IDS)
    assert new.summary().events == len(AFTER) + 1
    assert_same_scores(new, from_scratch(AFTER + repeat, interactions=MATRIX))


def test_with_no_way_to_tell_events_on_learned_items_only_mark_them_seen(tmp_path):
    old = yesterday()
    old.observe([("visitor", "learned")])
    new = reloaded(old.rewrap(MODEL, **NEW_IDS), tmp_path)
    assert_same_scores(new, from_scratch(AFTER[1:]))
    lists = {user: new.recommend(user, 500, history=[]) for user in [*USERS, "visitor"]}
    listed = {user for user, ranked in lists.items() if "learned" in ranked.ids}
    assert {*USERS, "visitor"} - listed == {*FANS, "u24", "visitor"}


@pytest.mark.parametrize("trained_until", [None, START - 50])
@pytest.mark.parametrize("timed", [False, True])
def test_interactions_that_the_model_lacks_count_once_however_often_it_is_rewrapped(
    trained_until, timed
):
    table = world.table_of(MATRIX, *NEW_IDS.values())
    table.loc[len(table)] = ["u13", "fresh"]
    table = table.assign(timestamp=START - 100) if timed else table
    rec = yesterday()
    for _ in range(2):
        rec = rec.rewrap(MODEL, interactions=table, trained_until=trained_until, **NEW_IDS)
        assert rec.summary().events == len(AFTER) + 1


@pytest.mark.parametrize("is_forgotten", [False, True])
@pytest.mark.parametrize("how", ["removed", "expired"])
def test_departed_items_stay_away_even_if_the_model_learned_them(how, is_forgotten, monkeypatch):
    monkeypatch.setattr(catalogue, "RECENTLY_RETIRED", 1 if is_forgotten else 1000)
    rec, gone = shop(), {"learned": record(0), "fresh": record(1), "i5": record(5), "last": {}}
    if how == "removed":
        rec.add_items(gone)
        rec.remove_items(list(gone))
    else:
        rec.add_items({id_: content | {"expires_at": START} for id_, content in gone.items()})
    rec.add_items({"later": record(2)})
    for _ in range(2):
        rec = rec.rewrap(MODEL, interactions=MATRIX, keep_settings=True, **NEW_IDS)
        for ranked in every_list(rec).values():
            assert set(ranked) == {*ITEMS, "later"} - {"i5"}
    rec.add_items({"learned": record(0)})
    assert rec.explain("u0", "learned").source == "base"


def test_expiry_times_and_edits_carry_over():
    clock = Clock()
    old = yesterday(clock=clock)
    old.add_items({"learned": record(3, expires_at=START + 10), "i0": record(3)})
    new = old.rewrap(MODEL, interactions=MATRIX, **NEW_IDS)
    assert set(new.similar_items("i3", 2, ranking="score")) == {"learned", "i0"}
    clock.now += 10
    assert not new.has_item("learned")


def test_an_expiry_in_milliseconds_holds_beside_other_spellings():
    old = shop()
    old.add_items({"past": record(0, expires_at=(START - 5) * 1000)})
    old.add_items({"future": record(0, expires_at="2100-01-01")})
    new = old.rewrap(MODEL, interactions=world.table_of(world.clicks()), **NEW_IDS)
    assert new.has_item("future") and not new.has_item("past")


def test_an_item_that_the_new_model_dropped_is_served_from_its_content():
    old = yesterday().rewrap(MODEL, interactions=MATRIX, **NEW_IDS)
    new = old.rewrap(world.factorise(world.clicks()), interactions=world.clicks(), **world.IDS)
    assert new.explain("u30", "learned").source in ("content", "events")
    assert new.score("u30", "learned") > new.score("u31", "learned")


def test_tuned_settings_can_be_kept():
    old = yesterday()
    new = old.rewrap(MODEL, interactions=MATRIX, keep_settings=True, **NEW_IDS).summary()
    assert new.column_weights == pytest.approx(old.summary().column_weights)
    assert new.settings == old.summary().settings


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({}, IdError),
        ({"item_ids": NEW_IDS["item_ids"]}, IdError),
        ({"user_ids": NEW_IDS["user_ids"]}, IdError),
        (NEW_IDS | {"trained_until": "last night"}, OptionError),
        (NEW_IDS | {"stratgy": "auto"}, OptionError),
    ],
)
def test_ids_are_never_inherited_and_bad_options_are_refused(options, error):
    with pytest.raises(error):
        yesterday().rewrap(MODEL, interactions=MATRIX, **options)


def test_a_retrain_reaches_readers_but_never_buries_a_newer_save(tmp_path):
    writer = yesterday()
    reader = reloaded(writer, tmp_path)
    late = writer.rewrap(MODEL, interactions=MATRIX, **NEW_IDS)
    writer.add_items({"meanwhile": record(2)})
    writer.save(tmp_path)
    with pytest.raises(StorageError, match="stale"):
        late.save(tmp_path)
    writer = writer.rewrap(MODEL, interactions=MATRIX, **NEW_IDS)
    writer.save(tmp_path)
    assert reader.refresh() and reader.has_item("meanwhile")
    assert answers(reader) == answers(writer)


def kept_events(events, before, after, global_bias=0.0):
    """The events that outlast a retrain, where ("u0", "i0") goes from `before` to `after`."""
    trained, table = world.factorise(world.clicks()), world.table_of(world.clicks())
    model = Factors(trained.users, trained.items, global_bias=global_bias)
    table = table[(table.user_id != "u0") | (table.item_id != "i0")]
    table = table.assign(weight=1.0 + np.arange(len(table)) % 5, timestamp=START - 1000)

    def given(rows):
        own = pd.DataFrame(rows).assign(user_id="u0", item_id="i0")
        return {"interactions": pd.concat([table[own.columns], own]), **world.IDS}

    rec = wrap(model, world.records(), strategy="nearest", clock=Clock(), **given(before))
    rec.observe([("u0", "i0", *event) for event in events])
    return [weight for *_, weight in logged(rec.rewrap(model, **given(after)))]


def timed(*events):
    return [{"weight": weight, "timestamp": START - age} for weight, age in events]


@pytest.mark.parametrize(
    ("events", "after", "kept"),
    [
        ([(2, START - 50)], timed((1, 900)), [2]),
        ([(2, START - 50)], timed((1, 900), (2, 50)), []),
        ([(2, START - 50), (3, START - 10)], timed((1, 900), (2, 50)), [3]),
        ([(3, START - 10)], timed((1, 900), (2, 50)), [3]),
        ([(2,)], timed((1, 900)), [2]),
        ([(2,)], timed((1, 900), (2, 50)), []),  # It was observed late, without its time.
        ([(2, START - 50), (3,)], timed((1, 900), (2, 50)), [3]),
    ],
)
def test_events_later_than_the_interactions_are_kept(events, after, kept):
    assert kept_events(events, timed((1, 900)), after) == kept


@pytest.mark.parametrize(
    ("global_bias", "events", "after", "kept"),
    [
        (0, [(2,)], 5, [2]),
        (0, [(2,)], 7, []),
        (0, [(2, START + 10)], 7, [2]),
        (3, [(1,)], 5, [1]),
        (3, [(1,)], 1, []),
        (3, [(1,), (5,)], 5, []),
    ],
)
def test_without_times_an_event_that_left_no_mark_is_kept(global_bias, events, after, kept):
    assert kept_events(events, [{"weight": 5}], [{"weight": after}], global_bias) == kept
