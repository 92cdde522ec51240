"""`where` means the same however a column is stored."""

from datetime import UTC, date, datetime
from functools import cache

import numpy as np
import pandas as pd
import pytest
from live import world
from live.world import ITEMS, START, every_list, record

from indirect_rec import IndirectRecError
from indirect_rec.lists.where import read_where

NUMBERS = range(len(ITEMS))
COLUMNS = {
    "price": lambda i: None if i % 9 == 0 else i / 2,
    "single": lambda i: np.float32(i + 0.95),
    "listed": lambda i: "n/a" if i % 9 == 0 else f"{i * 20:,.2f} USD",
    "piped": lambda i: f"red|Size {i % 3}" if i % 2 else "blue",
    "tags": lambda i: ["sale", f"t{i % 4}"] if i % 3 else [],
    "shelf_ids": lambda i: [i % 5, 10 + i % 2],
    "aisle": lambda i: i % 4,
    "day": lambda i: f"2026-03-{1 + i % 28:02}",
    "spelt": lambda i: f"{1 + i % 28:02}/03/2026",
    "moment": lambda i: datetime(2026, 3, 1 + i % 28, 12, tzinfo=UTC),
    "unix": lambda i: int(START) + i,
    "In Stock": lambda i: i % 2 == 0,
    "flag": lambda i: "yes" if i % 2 else "no",
    "maker": lambda i: None if i % 5 == 0 else ["Acme, Inc.", "Bolt"][i % 2],
}
CASES = [
    ({"price": {"gte": 5, "lt": 10}}, lambda i: i % 9 and 10 <= i < 20),
    ({"PRICE": {"not": {"gt": 5}}}, lambda i: i % 9 == 0 or i <= 10),
    ({"price": [1, 2.5, {"gt": 35}]}, lambda i: i in (2, 5, 71)),
    ({"price": range(30, 20_000)}, lambda i: i % 9 and i >= 60 and i % 2 == 0),
    ({"price": None}, lambda i: i % 9 == 0),
    ({"price": {"not": None}}, lambda i: i % 9),
    ({"single": {"lte": 2.95}}, lambda i: i <= 2),
    ({"single": 2.95}, lambda i: i == 2),
    ({"listed": {"gt": 1000}}, lambda i: i % 9 and i > 50),
    ({"listed": {"lt": "60.00 USD"}}, lambda i: i in (1, 2)),
    ({"listed": [20, "40.00 USD"]}, lambda i: i in (1, 2)),
    ({"piped": "size 1"}, lambda i: i % 2 and i % 3 == 1),
    ({"piped": {"not": ["blue", "Size 0"]}}, lambda i: i % 2 and i % 3),
    ({"tags": {"t1", "t2"}}, lambda i: i % 3 and i % 4 in (1, 2)),
    ({"tags": {"not": "sale"}}, lambda i: i % 3 == 0),
    ({"tags": []}, lambda i: False),
    ({"shelf_ids": np.array([3, 11])}, lambda i: i % 5 == 3 or i % 2),
    ({"aisle": np.int64(2)}, lambda i: i % 4 == 2),
    ({"day": {"gte": "2026-03-27"}}, lambda i: i % 28 >= 26),
    ({"day": date(2026, 3, 2)}, lambda i: i % 28 == 1),
    ({"spelt": {"lt": pd.Timestamp("2026-03-03")}}, lambda i: i % 28 < 2),
    ({"moment": {"lt": "2026-03-02T13:00+02:00"}}, lambda i: i % 28 == 0),
    ({"moment": {"gt": datetime(2026, 3, 28, tzinfo=UTC).timestamp()}}, lambda i: i % 28 == 27),
    ({"unix": {"gt": datetime.fromtimestamp(START + 69, UTC)}}, lambda i: i > 69),
    ({"in_stock": True, "flag": False}, lambda i: i % 2 == 0),
    ({"maker": "acme, inc."}, lambda i: i % 5 and i % 2 == 0),
    ({"maker": {"not": "Bolt"}}, lambda i: i % 5 == 0 or i % 2 == 0),
    ({"maker": "Inc."}, lambda i: False),
    ({"not": {"aisle": 0, "topic": "lions"}}, lambda i: i % 12),
    ({"item_id": {"not": ["i0", "i1"]}}, lambda i: i > 1),
    ({}, lambda i: True),
]
MISTAKES = [
    ({"prise": 3}, "'prise'.*Did you mean 'price'"),
    ({"price": {"<": 3}}, "operator '<'"),
    ({"price": {"lt": "cheap"}}, "'price' with 'cheap'"),
    ({"price": "3"}, "'price' with '3'"),
    ({"price": {"lt": None}}, "'price' with None"),
    ({"price": {"lt": [1]}}, "'price' with"),
    ({"price": True}, "'price' with True"),
    ({"price": {"gt": date(2026, 1, 1)}}, "'price' with datetime.date"),
    ({"price": float("nan")}, "holds nan"),
    ({"maker": 3}, "'maker' with 3"),
    ({"maker": {"gt": 3}}, "'maker' with 3"),
    ({"maker": {"gt": "A"}}, "'maker' with 'A'"),
    ({"day": {"gt": "yesterday"}}, "'day' with 'yesterday'"),
    ({"day": {"gt": 2026}}, "'day' with 2026"),
    ({"In Stock": "true"}, "'In Stock' with 'true'"),
    ({"maker": len}, "holds <built-in"),
    ("price < 3", "Give a dict"),
    ({"price": range(10**9)}, "past the limits"),
]


@cache
def _shop(way):
    extra = {id_: {name: make(i) for name, make in COLUMNS.items()} for i, id_ in enumerate(ITEMS)}
    if way == "added later":
        rec = world.shop(strategy="nearest")
        rec.update_items(dict(list(extra.items())[:70]))
        rec.add_items({ITEMS[i]: record(i) | extra[ITEMS[i]] for i in (70, 71)})
        return rec
    items = pd.DataFrame([record(i, item_id=ITEMS[i]) | extra[ITEMS[i]] for i in NUMBERS])
    columns = dict.fromkeys(COLUMNS, "ignore") if way == "ignored" else None
    return world.wrap_shop(items, columns=columns, strategy="nearest")


@pytest.fixture(params=["inferred", "ignored", "added later"])
def rec(request):
    return _shop(request.param).copy()


@pytest.mark.parametrize(("where", "passes"), CASES, ids=lambda each: str(each)[:40].split("<")[0])
def test_a_filter_keeps_what_it_says(rec, where, passes):
    listed = rec.recommend("u0", 500, where=where, exclude_seen=False)
    assert set(listed) == {ITEMS[i] for i in NUMBERS if passes(i)}


@pytest.mark.parametrize(("where", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named(rec, where, message):
    with pytest.raises(IndirectRecError, match=message):
        rec.recommend("u0", where=where)


def test_a_filter_that_holds_itself_is_refused(rec):
    where = {}
    where["not"] = where
    with pytest.raises(IndirectRecError, match="nesting"):
        rec.recommend("u0", where=where)


@pytest.mark.filterwarnings("ignore::indirect_rec.IndirectRecWarning")
def test_it_follows_writes_on_every_path_and_in_every_copy(rec, tmp_path):
    where, expected = {"price": {"lt": 1.2}}, {"i2", "i9", "new"}
    assert set(rec.recommend(None, where=where)) == {"i1", "i2"}
    rec.save(tmp_path)
    worker = world.opened(tmp_path)
    assert len(worker.recommend(None, where=where)) == 2
    rec.update_items({"i1": {"Price": 7}, "i9": {"price": 1}})
    rec.add_items({"new": record(0, PRICE=0.5)})
    rec.save(tmp_path)
    worker.refresh()
    for each in rec, worker, world.opened(tmp_path), world.retrained(rec):
        assert all(set(listed) == expected for listed in every_list(each, where=where).values())
        assert set(each.item_vectors(where=where).ids) == expected
        assert set(each.representative_items(5, where=where)) == {"i2", "i9"}


def test_filters_that_are_used_once_do_not_pile_up_or_push_out_a_regular(rec, monkeypatch):
    monkeypatch.setattr("indirect_rec.lists.where.KEPT_VECTORS", 0)
    items = rec.state.items
    regular, once = read_where({"aisle": 1}, items), read_where({"aisle": 2}, items)
    for bound in range(40):
        read_where({"price": {"lt": bound + 0.25}}, items)
        assert read_where({"aisle": 1}, items) is regular
    assert read_where({"aisle": 2}, items) is not once


def test_an_equal_dict_finds_the_earlier_answers_and_a_changed_one_does_not(rec):
    where = {"aisle": [1], "price": {"lt": 9}}
    first = read_where(where, rec.state.items)
    rec.update_items({"i1": {"aisle": 3}})
    assert read_where({"price": {"lt": 9}, "aisle": [1]}, rec.state.items) is first
    where["aisle"].append(3)
    assert "i1" in rec.recommend(None, 99, where=where).ids
    assert "i1" not in rec.recommend(None, 99, where={"aisle": [1], "price": {"lt": 9}}).ids
