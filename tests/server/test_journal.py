"""The journal file under `load`, `refresh`, `save` and `rewrap`, with no HTTP in between."""

import random
import sqlite3
from collections import Counter
from contextlib import closing
from functools import partial
from uuid import UUID

import numpy as np
import pytest
from planted import shop
from ranker import news
from server.running import event, holds_text, observed

from indirect_rec import load
from indirect_rec.errors import IdError, StorageError, UnknownIdError
from indirect_rec.server.folder import ServedFolder
from indirect_rec.server.group import Observation, Write, apply_group
from indirect_rec.server.turns import save_in_turn
from indirect_rec.serving import durable, lineage, writes
from indirect_rec.serving.learned import WHOLE_LOG
from indirect_rec.storage import journal_file
from indirect_rec.storage.journal_file import JOURNAL, JournalFile, visit


def click(worker, user, item=1, gathers=False, **fields):
    worker.transact(lambda t: t.rec.observe([event(user, item, **fields)]), gathers=gathers)


def rewrapped(rec, **options):
    return rec.rewrap(shop().als, interactions=shop().matrix, keep_settings=True, **options)


def n_entries(folder):
    return visit(folder, JournalFile.backlog).entries


def test_load_and_refresh_bring_every_kind_of_write(folder):
    worker, reader, odd = ServedFolder(folder), load(folder), (UUID(int=7), 2**70)

    def write(transaction):
        rec = transaction.rec
        rec.add_items({odd: {"title": "lion zebra", "tags": "animals", "price": 3.0}})
        rec.update_items({odd: {"price": None}, 3: {"price": 5.0}})
        rec.observe([(0, odd), ("gone", 2)])
        rec.remove_items([4])
        rec.forget_users(["gone", 9])

    worker.transact(write)
    assert reader.refresh() and not reader.refresh()
    for rec in (worker.snapshot.rec, reader, load(folder)):
        assert rec.get_items([odd]) == {odd: {"title": "lion zebra", "tags": "animals"}}
        assert rec.get_items([3])[3]["price"] == 5.0
        assert not (rec.has_item(4) or rec.has_user(9))
        assert observed(rec) == {0: 1}
        assert rec.recommend(0).ids == worker.snapshot.rec.recommend(0).ids


def test_every_reader_has_the_very_lists_of_the_same_calls_in_one_process(tmp_path):
    news.fresh().save(folder := tmp_path / "news")
    alone, workers = load(folder).copy(), [ServedFolder(folder) for _ in "ab"]
    site, end = news.SITE, news.NOW + 6 * news.HOUR
    items, events = site.published(news.NOW, end), site.between(news.NOW, end)
    alone.add_items(items)
    workers[0].transact(lambda t: t.rec.add_items(items))
    for number, rows in enumerate(np.array_split(np.arange(len(events)), 12)):
        alone.observe(batch := events.iloc[rows])
        workers[number // 8].transact(lambda t, batch=batch: t.rec.observe(batch))
        if number == 3:
            assert workers[0].save(remap=False)
    workers[0].follow()
    users = events["user_id"].unique()[:20]
    for rec in (load(folder), *(worker.snapshot.rec for worker in workers)):
        assert list(rec.recommend_many(users)) == list(alone.recommend_many(users))


def test_gathered_events_are_checked_and_durable_at_once_and_applied_later(folder):
    worker, other = ServedFolder(folder), ServedFolder(folder)
    other.transact(lambda t: t.rec.add_items({"new": t.rec.get_items([1])[1]}))
    click(worker, 1000, "new", gathers=True)
    click(worker, 1001, gathers=True)
    for user, item in [(1002, "absent"), ("7", 1), (1002, "1")]:
        with pytest.raises(IdError):
            click(worker, user, item, gathers=True)
    assert worker.waiting_users == {1000, 1001} and not observed(worker.snapshot.rec)
    assert observed(load(folder)) == {1000: 1, 1001: 1}
    click(worker, 1003)
    assert observed(worker.snapshot.rec) == {1000: 1, 1001: 1, 1003: 1}
    assert not worker.waiting_users


def test_a_long_backlog_goes_in_as_a_few_calls(folder, monkeypatch):
    worker, calls, observe = ServedFolder(folder), [], writes.observe
    for user in range(6):
        click(worker, user)
    for price in (1.0, 2.0):
        worker.transact(lambda t, price=price: t.rec.update_items({3: {"price": price}}))
    monkeypatch.setattr(durable, "MOST_SINGLY", 4)
    monkeypatch.setattr(writes, "observe", lambda *given: calls.append(1) or observe(*given))
    rec = load(folder)
    assert len(calls) == 1 and observed(rec) == dict.fromkeys(range(6), 1)
    assert rec.get_items([3])[3]["price"] == 2.0


@pytest.mark.parametrize("seed", range(4))
def test_workers_programs_checkpoints_and_retrains_lose_and_double_nothing(folder, seed):
    rng, expected = random.Random(seed), Counter()
    workers, programs = [ServedFolder(folder) for _ in "ab"], [load(folder) for _ in "ab"]
    retrain = None
    for step in range(60):
        user, program = f"user-{step}", rng.choice(programs)
        match rng.choice(["serve"] * 4 + ["observe", "save", "refresh", "checkpoint", "retrain"]):
            case "serve":
                click(rng.choice(workers), user, rng.randrange(175), gathers=rng.random() < 0.6)
                expected[user] = 1
            case "observe":
                program.observe([(user, rng.randrange(175))])
                expected[user] = 1
            case "save":
                save_in_turn(program, folder)
            case "refresh":
                program.refresh()
            case "checkpoint":
                rng.choice(workers).save(remap=rng.random() < 0.5)
            case "retrain" if retrain:
                save_in_turn(retrain, folder)
                retrain = None
            case "retrain":
                retrain = rewrapped(load(folder))
    for program in programs:
        save_in_turn(program, folder)
    assert observed(load(folder)) == expected
    for worker in workers:
        worker.follow()
        assert observed(worker.snapshot.rec) == expected


def test_a_save_takes_the_journal_over_and_trims_it(folder):
    worker, program = ServedFolder(folder), load(folder)
    click(worker, "served")
    program.observe([("own", 1)])
    program.save(folder)
    assert n_entries(folder) == 0
    click(worker, "later")
    assert observed(load(folder)) == {"served": 1, "own": 1, "later": 1}


def test_entries_that_a_killed_save_left_count_once(folder, monkeypatch):
    click(ServedFolder(folder), "served")
    monkeypatch.setattr(JournalFile, "trim", lambda *_: None)
    monkeypatch.setattr(lineage, "MAX_WRITERS", 2)
    for number in range(3):  # Later writers mustn't push the journal out of the lineage.
        rec = load(folder)
        rec.observe([(number, 1)])
        rec.save(folder)
    assert n_entries(folder) == 1
    assert observed(load(folder)) == {"served": 1, 0: 1, 1: 1, 2: 1}


def test_a_checkpoint_in_the_middle_of_a_load_hides_nothing(folder, monkeypatch):
    click(ServedFolder(folder), "served")
    checkpoint, opened = load(folder), journal_file._opened

    def overtaken(path):
        monkeypatch.setattr(journal_file, "_opened", opened)
        checkpoint.save(folder)
        return opened(path)

    monkeypatch.setattr(journal_file, "_opened", overtaken)
    assert observed(load(folder)) == {"served": 1}


def test_a_retrain_keeps_what_its_predecessor_took_in_and_saved_meanwhile(folder):
    worker, old = ServedFolder(folder), load(folder)

    def ids_that_take_a_while():
        click(worker, "meanwhile")
        old.save(folder)
        yield from range(200)

    save_in_turn(rewrapped(old, user_ids=ids_that_take_a_while()), folder)
    assert observed(load(folder)) == {"meanwhile": 1}


@pytest.mark.parametrize("until", [2e9, WHOLE_LOG], ids=["a time", "the whole log"])
def test_an_event_that_arrives_during_a_retrain_stays_whatever_its_time(folder, until):
    worker = ServedFolder(folder)
    click(worker, 0, timestamp=1.7e9)
    retrain = rewrapped(load(folder), trained_until=until)
    click(worker, 0, timestamp=1.7e9)
    click(worker, 1, timestamp=1.6e9)
    load(folder).save(folder)
    click(worker, 2, timestamp=1.6e9)
    save_in_turn(retrain, folder)
    assert observed(load(folder)) == {0: 1, 1: 1, 2: 1}


def test_overwriting_discards_the_journal_and_a_backup_holds_it(folder, tmp_path):
    worker, stranger = ServedFolder(folder), load(folder).copy()
    click(worker, "before")
    load(folder).save(tmp_path / "backup")
    stranger.save(folder, overwrite=True)
    click(worker, "after")
    assert observed(load(folder)) == {"after": 1}
    click(ServedFolder(tmp_path / "backup"), "restored")
    assert observed(load(tmp_path / "backup")) == {"before": 1, "restored": 1}


@pytest.mark.parametrize("by_worker", [True, False])
def test_a_forgotten_user_leaves_every_file(folder, by_worker):
    worker = ServedFolder(folder)
    click(worker, "private-person")
    load(folder).save(folder)
    click(worker, "private-person", 2)
    program = load(folder)
    click(worker, "private-person", 3)
    if by_worker:
        worker.transact(lambda t: t.rec.forget_users(["private-person"]))
    else:
        program.forget_users(["private-person"])
    assert holds_text(folder, "private-person")
    program.save(folder)
    assert not holds_text(folder, "private-person")
    click(worker, "private-person", 4)
    assert observed(load(folder)) == {"private-person": 1}


def test_an_entry_that_a_save_contradicts_is_left_out_alone(folder, caplog, monkeypatch):
    monkeypatch.setattr(durable, "MOST_SINGLY", 0)
    worker, program = ServedFolder(folder), load(folder)
    program.observe([(5000, 1)])
    for user in ("before", "5000", "after"):
        click(worker, user)
    program.save(folder)
    assert observed(load(folder)) == {5000: 1, "before": 1, "after": 1}
    assert "Write 2 in the journal" in caplog.text and "'5000'" not in caplog.text


def test_a_damaged_journal_is_refused_by_name(folder):
    click(ServedFolder(folder), "served")
    with closing(sqlite3.connect(folder / JOURNAL)) as database, database:
        (content,) = database.execute("SELECT content FROM entries").fetchone()
        database.execute("UPDATE entries SET content = ?", [content.replace(b"served", b"Served")])
    with pytest.raises(StorageError, match=r"journal\.sqlite is damaged"):
        load(folder)


def test_a_write_that_misses_the_disk_is_never_seen(folder, monkeypatch):
    def full(*_):
        raise StorageError("The disk is full.")

    worker = ServedFolder(folder)
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(JournalFile, "append", full)
        click(worker, "refused")
    click(worker, "taken")
    assert observed(worker.snapshot.rec) == observed(load(folder)) == {"taken": 1}


def test_a_group_is_one_write_and_its_bad_request_fails_alone(folder):
    def write(*events, on_unknown="error", **more):
        return Write(Observation(events, on_unknown), **more)

    worker = ServedFolder(folder)
    worker.transact(partial(apply_group, [write(event(user)) for user in range(8)]))
    assert n_entries(folder) == 1
    writes = [
        write(event("a"), key=b"1", request=b"a"),
        write(event("b"), event("b", "absent"), key=b"2"),
        write(event("a"), key=b"1", request=b"a"),
        write(event("c"), key=b"1", request=b"c"),
        write(event("d"), event("d", "absent"), on_unknown="skip"),
        write(event("e"), on_unknown="skip"),
    ]
    worker.transact(partial(apply_group, writes))
    first, bad, retry, reused, skipping, whole = (each.outcome for each in writes)
    assert first == retry == whole == {"taken": 1, "skipped": 0} and writes[2].is_retry
    assert isinstance(bad, UnknownIdError) and reused.code == "key_reused"
    assert skipping == {"taken": 1, "skipped": 1}
    assert observed(load(folder)) == dict.fromkeys([*range(8), *"ade"], 1)
