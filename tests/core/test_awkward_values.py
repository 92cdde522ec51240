"""A value is refused at the door with no change, or else it breaks no later call."""

import datetime as dt
from decimal import Decimal
from functools import reduce

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from live import world
from live.world import IDS, ITEMS, START, Clock, clicks, record, records, wrap_shop

from indirect_rec import Factors, IndirectRecError, IndirectRecWarning, load, wrap
from indirect_rec.arguments import flag
from indirect_rec.errors import ContentError, EventError, IdError, OptionError

pytestmark = pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")

PAST_THE_LIMITS = {
    "huge": 10**5000,
    "deep list": reduce(lambda inner, _: [inner], range(3000), []),
    "deep dict": reduce(lambda inner, _: {"a": inner}, range(3000), {}),
    "deep tuple": reduce(lambda inner, _: (inner,), range(3000), ()),
    "far date": np.datetime64("300000-01-01"),
}
AWKWARD = PAST_THE_LIMITS | {
    "list": [1],
    "dict": {"a": 1},
    "matrix": np.ones((2, 2)),
    "large": 10**30,
    "infinite": float("inf"),
    "decimal": Decimal("1e999"),
    "duration": dt.timedelta(3),
    "surrogate": "\ud800",
}
EVENT = {"user_id": "u1", "item_id": "i1"}


@pytest.fixture(scope="module")
def fitted():
    items = {id_: record(n, price=n * 1.7 % 11, shape=[n, 1.5]) for n, id_ in enumerate(ITEMS)}
    return wrap_shop(items, strategy="nearest", clock=Clock())


@pytest.mark.parametrize("name", AWKWARD)
def test_any_value_in_any_field(fitted, tmp_path, name):
    rec, value, refused = fitted.copy(), AWKWARD[name], set()
    writes = [(rec.observe, EVENT, key) for key in (*EVENT, "weight", "timestamp", "kind", "event")]
    writes += [
        (rec.add_items, record(0, item_id=f"with {key}"), key)
        for key in ("item_id", "title", "topic", "price", "shape", "expires_at", "extra")
    ]
    for write, fields, key in writes:
        before = rec.state
        try:
            write([fields | {key: value}])
        except IndirectRecError:
            assert rec.state is before
            refused.add(key)
    assert name == "large" or {"weight", "kind"} <= refused
    assert name not in PAST_THE_LIMITS or {"timestamp", "title", "extra"} <= refused

    rec = world.reloaded(rec, tmp_path).rewrap(
        world.factorise(clicks()), interactions=clicks(), keep_settings=True, **IDS
    )
    assert rec.observe([EVENT]).taken == 1
    assert np.isfinite(rec.recommend("u1", 100).scores).all()


def test_a_stray_cell_in_an_extra_column_does_not_block_a_retrain():
    rec = world.shop(strategy="nearest")
    added = {f"n{n}": record(n, stock=n % 4) for n in range(12)}
    rec.add_items(added | {"odd": record(0, stock="sold out")})
    matrix = sp.hstack([clicks(), clicks()[:, :12]], "csr")
    ids = IDS | {"item_ids": [*ITEMS, *added]}
    rec = rec.rewrap(world.factorise(matrix), interactions=matrix, **ids)
    assert rec.summary().columns["stock"] == "number" and rec.explain("u0", "odd").donors


@pytest.mark.parametrize("width", [60_000, 200_000])
def test_a_sparse_matrix_too_large_to_hold_is_refused_unopened(width):
    model = Factors(np.ones((2, 2)), np.ones((20_000, 2)))
    with pytest.raises(ContentError, match="TruncatedSVD"):
        wrap(model, sp.eye(20_000, width, format="csr"))


@pytest.mark.parametrize("duration", [3600, 86400.0, "7200", 7 * 86_400_000, 2030, -1, 0, "0"])
def test_a_duration_is_no_expiry_time(duration):
    offer = {"offer": record(0, expires_at=duration)}
    with pytest.raises(ContentError, match="in expires_at is, as Unix time, in 19"):
        world.shop().add_items(offer)
    with pytest.raises(ContentError, match="in expires_at"):
        wrap_shop(records() | offer, clock=Clock())


@pytest.mark.parametrize("compact", [20300131, "20300131", 20300131000000])
def test_a_compact_date_is_a_date(compact):
    rec = world.shop(clock=(clock := Clock()))
    rec.add_items({"offer": record(0, expires_at=compact)})
    clock.now = pd.Timestamp("2030-01-31", tz="UTC").timestamp() - 1
    assert rec.has_item("offer")
    clock.now += 1
    assert not rec.has_item("offer")


def test_small_times_are_refused_only_after_real_ones():
    def trained(first):
        events = world.table_of(clicks()).assign(timestamp=lambda table: first + table.index)
        model, options = world.factorise(clicks()), {"strategy": "nearest", "clock": Clock()}
        return wrap(model, records(), interactions=events, **IDS, **options)

    assert trained(0).observe([EVENT | {"timestamp": 3600}]).taken == 1
    rec = trained(START - 10_000)
    with pytest.raises(EventError, match="3600 in the events' timestamp"):
        rec.observe([EVENT | {"timestamp": 3600}])
    with pytest.raises(ContentError, match="2026 in published_at"):
        rec.add_items({"new": record(0, published_at=2026)})


def published(rec, ids):
    return rec.state.catalogue.published(np.array(ids, object), np.nan).tolist()


@pytest.mark.parametrize("stray", ["0000-00-00", "unknown", "2019-02-30", "01/02/2019", [1]])
def test_an_unreadable_publication_date_costs_only_its_own_item(stray, tmp_path):
    rec = world.shop(strategy="nearest", clock=Clock())
    batch = {"old": record(0, published_at="2019-03-01"), "odd": record(1, published_at=stray)}
    with pytest.warns(IndirectRecWarning, match="in published_at .* 1 of 2 items"):
        rec.add_items(batch)
    rec.save(tmp_path)
    loaded = load(tmp_path, clock=Clock())
    rewrapped = loaded.rewrap(world.factorise(clicks()), interactions=clicks(), **IDS)
    for each in (rec, loaded, rewrapped, wrap_shop(records() | batch, clock=Clock())):
        assert published(each, ["old", "odd"]) == [1551398400, START]


@pytest.mark.parametrize("seconds", [-152_668_800, 31_536_000, 100_000_000, 631_152_000])
def test_an_item_may_have_been_published_long_ago(seconds):
    rec = world.shop(clock=Clock())
    rec.add_items({"old": record(0, published_at=seconds)})
    assert published(rec, ["old"]) == [seconds]


@pytest.mark.parametrize("value", [pd.NA, np.ones(2), np.nan, "no", [True]], ids=repr)
def test_a_choice_or_a_flag_of_another_type_is_refused_by_name(value):
    with pytest.raises(OptionError, match="on_unknown is"):
        world.shop().recommend("u0", on_unknown=value)
    with pytest.raises(OptionError, match="exclude_seen is"):
        flag("exclude_seen", value)


def test_a_flag_may_be_spelt_as_numpy_and_sql_do():
    assert [flag("a", value) for value in (np.True_, 1, 0, None)] == [True, True, False, False]


def test_an_id_of_the_wrong_type_is_not_skipped():
    rec = world.shop()
    rec.add_items({"22662": record(0)})
    for call in (
        rec.remove_items,
        rec.candidates,
        rec.get_items,
        lambda ids, **skip: rec.recommend("u0", candidates=ids, **skip),
        lambda ids, **skip: rec.recommend(None, history=ids, **skip),
    ):
        with pytest.raises(IdError, match="There is '22662'"):
            call(["absent", 22662], on_unknown="skip")
        call(["absent", 22663], on_unknown="skip")
