"""Memory follows the live items and the kept events, not the number that have passed through."""

import gc
import tracemalloc

import pytest
from live.world import Clock, record, shop
from storage.trees import data_files

from indirect_rec.catalogue import catalogue

BATCH = 50


def replace_by_removal(rec, clock, turn):
    rec.add_items({(turn, number): record(number) for number in range(BATCH)})
    rec.remove_items([(turn - 1, number) for number in range(BATCH)], on_unknown="skip")


def replace_by_expiry(rec, clock, turn):
    clock.now += 10
    rec.add_items({(turn, n): record(n, expires_at=clock.now + 5) for n in range(BATCH)})


def edit(rec, clock, turn):
    rec.add_items({f"i{number}": record(turn + number) for number in range(BATCH)})


@pytest.mark.parametrize("churn", [replace_by_removal, replace_by_expiry, edit])
def test_memory_and_disk_level_off(churn, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "RECENTLY_RETIRED", BATCH)
    clock, memory, disk = Clock(), [], []
    rec = shop(clock=clock)
    prepared = rec.candidates(["i0", "i1"])
    churn(rec, clock, -1)
    rec.recommend("u0", candidates=prepared)
    tracemalloc.start()
    try:
        for turn in range(40):
            churn(rec, clock, turn)
            rec.recommend("u0", candidates=prepared)
            rec.save(tmp_path)
            if turn % 10 == 9:
                gc.collect()
                memory.append(tracemalloc.get_traced_memory()[0])
                disk.append(sum(data_files(tmp_path).values()))
    finally:
        tracemalloc.stop()
    # A stored item takes over 1,000 bytes; a departed one leaves an 8-byte hash.
    assert memory[-1] - memory[0] < 30 * BATCH * 100
    rec.save(tmp_path / "compact")
    assert max(disk) < 4 * sum(data_files(tmp_path / "compact").values())
    assert len(data_files(tmp_path)) < 10


def test_a_departed_item_with_clicks_still_counts_after_any_churn(monkeypatch):
    monkeypatch.setattr(catalogue, "RECENTLY_RETIRED", 1)
    clock = Clock()
    rec = shop(clock=clock)
    rec.add_items({"clicked": record(2)})
    rec.observe([("visitor", "clicked")])
    rec.remove_items(["clicked"])
    before = rec.score_matrix(["visitor"], ["i2", "i3"])
    for turn in range(5):
        replace_by_expiry(rec, clock, turn)
    assert (rec.score_matrix(["visitor"], ["i2", "i3"]) == before).all()
    assert before[0, 0] > before[0, 1]


def test_adding_one_item_copies_none_of_a_large_catalogue():
    rec = shop()
    rec.add_items({number: record(number) for number in range(1000, 6000)})
    rec.add_items({"first": record(0)})
    rec.observe([("u0", "first")])
    tracemalloc.start()
    try:
        rec.add_items({"second": record(1)})
        rec.observe([("u1", "second"), ("u1", 1001)])
        rec.remove_items([1002])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 5000 * 100
