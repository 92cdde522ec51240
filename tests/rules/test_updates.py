import pandas as pd
import pytest
from live import world
from live.world import START, answers, record

from indirect_rec import IndirectRecError, IndirectRecWarning
from indirect_rec.content.encoder import Encoder


@pytest.mark.parametrize("kind", world.KINDS)
def test_an_update_equals_sending_the_whole_record(kind):
    updated, replaced = world.shop(kind), world.shop(kind)
    for rec in updated, replaced:
        rec.add_items({"new": record(1, stock=1)})
        rec.observe([("u1", "new"), ("u7", "new")])
    updated.update_items(
        [{"item_id": "new", "Title": "grand lions"}, {"item_id": "i3", "stock": 2}]
    )
    replaced.add_items({"new": record(1, stock=1, title="grand lions"), "i3": record(3, stock=2)})
    assert updated.get_items(["new", "i3"]) == replaced.get_items(["new", "i3"])
    assert answers(updated) == answers(replaced)


def test_a_field_that_is_no_content_is_changed_without_encoding_anything(monkeypatch):
    rec = world.shop()
    rec.add_items({"new": record(1)})
    before = rec.score("u1", "new")
    monkeypatch.setattr(Encoder, "encode", None)
    rec.update_items({"new": {"stock": 0}, "i0": {"expires_at": START - 1}})
    assert rec.score("u1", "new") == before and not rec.has_item("i0")
    rec.update_items({"item_id": "i0", "expires_at": None})
    assert rec.has_item("i0")


def test_none_clears_a_field_and_an_empty_cell_keeps_it():
    rec = world.shop()
    rec.update_items({"i0": {"stock": 1, "note": "a"}, "i1": {"stock": 2, "note": "b"}})
    rec.update_items(pd.DataFrame([{"item_id": "i0", "stock": 5}, {"item_id": "i1", "note": "c"}]))
    rec.update_items(iter([{"item_id": "i0", "brand": None}, {"item_id": "i1", "STOCK": 3}]))
    found = rec.get_items(["i0", "i1"])
    assert found["i0"] | {"brand": "brand 0"} == record(0, stock=5, note="a")
    assert "brand" not in found["i0"] and found["i1"] == record(1, stock=3, note="c")


def test_a_removed_item_stays_removed():
    rec = world.shop()
    rec.remove_items(["i0"])
    rec.update_items({"i0": {"title": "lions again"}})
    assert not rec.has_item("i0") and rec.get_items(["i0"])["i0"]["title"] == "lions again"


def test_bad_updates_change_nothing_and_a_likely_typo_warns():
    rec = world.shop()
    before = rec.state
    for bad in {"typo": {"stock": 1}}, {"i1": {"expires_at": "soon"}}, {"i1": {"expires_at": 60}}:
        with pytest.raises(IndirectRecError):
            rec.update_items({"i0": {"stock": 1}} | bad)
    assert rec.state is before
    rec.update_items({"i0": {"stock": 1}, "typo": {"stock": 1}}, on_unknown="skip")
    assert rec.get_items(["i0"])["i0"]["stock"] == 1 and not rec.has_item("typo", departed=True)
    with pytest.warns(IndirectRecWarning, match="Was 'brand' meant"):
        rec.update_items({"i0": {"brands": "x"}})
