"""Memory follows the live items and the kept events, not the number that have passed through."""

import gc
import tracemalloc

import pytest
from live.world import ITEMS, Clock, assert_same_list, every_list, opened, record, reloaded, shop
from storage.trees import data_files

from indirect_rec.catalogue import catalogue
from indirect_rec.data import log
from indirect_rec.errors import ContentError
from indirect_rec.lists.policies.impressions import ImpressionStats
from indirect_rec.serving import journal, writes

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


def test_departed_items_with_clicks_are_neither_copied_nor_searched(monkeypatch):
    monkeypatch.setattr(catalogue, "RECENTLY_RETIRED", 10)
    rec, gone = shop(), range(1000, 3000)
    rec.add_items({number: record(number) for number in gone})
    rec.observe([("visitor", number) for number in gone])
    rec.remove_items(gone)
    archive = rec.state.catalogue.segments[1]
    for turn in range(10):
        replace_by_removal(rec, None, turn)
        segments = rec.state.catalogue.segments
        assert segments[1] is archive
        assert sum(len(each.mips.items) for each in segments[1:]) <= 3 * BATCH
    for ranked in every_list(rec).values():
        assert len(ranked) == len(ITEMS) + BATCH
    assert "index" not in vars(archive) and rec.has_item(1000, departed=True)
    rec.add_items({1000: record(0)})
    assert 1000 in rec.recommend("u0", 500).ids and 1000 not in rec.recommend("visitor", 500).ids


@pytest.mark.parametrize("churn", [replace_by_removal, replace_by_expiry, edit])
def test_unsaved_changes_keep_no_record_that_is_out_of_use(churn, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "RECENTLY_RETIRED", BATCH)
    monkeypatch.setattr(journal, "CALLS_PER_MERGE", 4)
    rec = shop(clock=(clock := Clock()))
    other = reloaded(rec, tmp_path)
    for turn in range(40):
        churn(rec, clock, turn)
    assert sum(len(each.records) for each in rec._live.head.unsaved) < 15 * BATCH
    before = rec.summary()
    other.save(tmp_path)
    assert rec.refresh() and rec.summary() == before


def test_no_reader_indexes_or_scores_more_events_than_are_new_to_it(tmp_path, monkeypatch):
    writer, scored = shop(), []
    writer.add_items({"n0": record(0)})
    worker, of_each = reloaded(writer, tmp_path), ImpressionStats._of_each

    def counted(directory, events, places):
        scored.append(len(events))
        return of_each(directory, events, places)

    monkeypatch.setattr(ImpressionStats, "_of_each", counted)
    for turn in range(12):
        writer.observe([(f"v{turn}-{n}", "n0") for n in range(300)])
        writer.save(tmp_path)
        worker.refresh()
        with monkeypatch.context() as patch:
            patch.setattr(log._Groups, "of", None)  # Indexing would raise.
            for each in (writer, worker):
                each.recommend("u0", explore="thompson")
    assert sum(scored) == 2 * 12 * 300
    lists = [r.recommend("u0", 500, explore="thompson") for r in (worker, opened(tmp_path))]
    assert_same_list(*lists)


def test_a_merge_of_the_log_is_bounded(monkeypatch):
    monkeypatch.setattr(log, "LONGEST_MERGE", 100)
    rec = shop()
    for _ in range(200):
        rec.observe([("visitor", "i0")] * 20)
    sizes = [len(run) for run in rec.state.log.runs]
    assert sum(sizes) == 4000 and max(sizes) <= 4000 / 8 and len(sizes) < 30


def test_the_limit_on_columns_holds_for_the_whole_catalogue(monkeypatch):
    monkeypatch.setattr(writes, "MAX_COLUMNS", 6)
    rec = shop()
    for number in range(3):
        rec.add_items({f"n{number}": record(0) | {f"extra{number}": "x"}})
    with pytest.raises(ContentError, match=r"'extra3'.*7 columns.*limit is 6"):
        rec.add_items({"n3": record(0, extra3="x")})
    assert not rec.has_item("n3")
    rec.add_items({"n3": record(0, extra0="x")})
