"""What a call accepted is kept, exactly once, whatever else happens to the folder."""

import itertools
import os
import pickle
import shutil
import threading

import pytest
from live import world
from live.world import (
    Clock,
    answers,
    is_interrupted,
    logged,
    needs_fork,
    opened,
    passes_in_a_fork,
    record,
    reloaded,
    retrained,
    shop,
)
from storage.trees import data_files

from indirect_rec import Predictor, load
from indirect_rec.catalogue import catalogue
from indirect_rec.errors import StorageError
from indirect_rec.serving import journal
from indirect_rec.streams import IncrementalMF

CLICK = ("u0", "i18", 1.0)  # Its pair is in the training data.


def write(rec):
    rec.add_items({"n0": record(0)})
    rec.observe([CLICK, ("visitor", "n0", 1.0)])
    rec.remove_items(["i1"])


def assert_written_once(rec):
    assert rec.has_item("n0") and not rec.has_item("i1")
    assert logged(rec) == [CLICK, ("visitor", "n0", 1.0)]


def another_writer_saves(folder):
    other = opened(folder)
    other.add_items({"theirs": record(1)})
    other.save(folder)


def merge_and_save(rec, folder):
    with pytest.raises(StorageError, match="stale"):
        rec.save(folder)
    assert rec.refresh()
    return reloaded(rec, folder)


@pytest.fixture
def rec(tmp_path):
    return reloaded(shop(strategy="nearest"), tmp_path)


@pytest.mark.parametrize("stranger", ["wrap", "copy", "other folder", "damaged"])
def test_a_folder_is_replaced_by_a_stranger_only_on_request(stranger, rec, tmp_path_factory):
    write(rec)
    rec.save(folder := tmp_path_factory.mktemp("live"))
    other = rec.copy() if stranger == "copy" else shop()
    if stranger == "other folder":
        other.save(tmp_path_factory.mktemp("other"))
    if stranger == "damaged":
        (folder / "manifest.json").write_text("{")
    before = data_files(folder)
    with pytest.raises(StorageError, match="overwrite=True"):
        other.save(folder)
    assert data_files(folder) == before
    other.save(folder, overwrite=True)
    assert answers(opened(folder)) == answers(other)


def test_a_stream_model_never_replaces_a_recommender(rec, tmp_path):
    with pytest.raises(StorageError, match="holds a saved recommender"):
        IncrementalMF().save(tmp_path)
    assert not rec.refresh()


def test_a_save_interrupted_at_any_moment_can_be_repeated(rec, tmp_path):
    for count, step in enumerate(itertools.count(0, 37), 1):
        rec.observe([CLICK])
        was_cut = is_interrupted(lambda: rec.save(tmp_path), step)
        # No lock may be left held, which only another thread would notice.
        (thread := threading.Thread(target=rec.save, args=[tmp_path], daemon=True)).start()
        thread.join(30)
        assert logged(opened(tmp_path)) == [CLICK] * count
        if not was_cut:
            break
    assert count > 30


@pytest.mark.parametrize("is_first_save", [False, True])
def test_a_save_that_took_effect_unnoticed_is_not_applied_again(is_first_save, rec, tmp_path):
    rec, folder = (shop(), tmp_path / "new") if is_first_save else (rec, tmp_path)
    write(rec)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        world.interrupt_after_commit(patch)
        rec.save(folder)
    another_writer_saves(folder)
    assert_written_once(merge_and_save(rec, folder))


@pytest.mark.parametrize("copied_by", ["pickle", pytest.param("fork", marks=needs_fork)])
def test_unsaved_changes_that_two_copies_hold_are_saved_once(copied_by, rec, tmp_path):
    write(rec)

    def edit_and_save(copy):
        copy.add_items({"n0": record(3)})
        copy.save(tmp_path)

    if copied_by == "fork":
        assert passes_in_a_fork(lambda: edit_and_save(rec))
    else:
        edit_and_save(pickle.loads(pickle.dumps(rec)))
    rec.remove_items(["i2"])
    saved = merge_and_save(rec, tmp_path)
    assert_written_once(saved)
    assert saved.get_items(["n0"])["n0"] == record(3) and not saved.has_item("i2")


@pytest.mark.parametrize("is_retrained", [False, True])
def test_changes_that_only_a_backup_holds_can_still_be_merged(is_retrained, rec, tmp_path_factory):
    rec.save(live := tmp_path_factory.mktemp("live"))
    rec.save(live)
    rec = retrained(rec, strategy="weighted_average") if is_retrained else rec
    write(rec)
    for name in ("monday", "tuesday"):
        assert_written_once(reloaded(rec, tmp_path_factory.mktemp(name)))
    another_writer_saves(live)
    saved = merge_and_save(rec, live)
    assert_written_once(saved)
    assert saved.has_item("theirs")
    assert saved.summary().strategy == ("weighted_average" if is_retrained else "nearest")


def test_any_number_of_unsaved_changes_can_be_merged(rec, tmp_path):
    rec.add_items({number: record(number) for number in range(1000, 1500)})
    rec.observe([("visitor", 1000 + number % 500) for number in range(30_000)])
    for _ in range(2 * journal.CALLS_PER_MERGE + 1):
        rec.observe([CLICK, ("u0", "typo")], on_unknown="skip")
    expected = logged(rec)
    another_writer_saves(tmp_path)
    saved = merge_and_save(rec, tmp_path)
    assert logged(saved) == expected and saved.summary().new_items == 501


def test_a_skipped_event_or_removal_stays_skipped_when_its_item_arrives(rec, tmp_path):
    rec.observe([CLICK, ("u0", "theirs")], on_unknown="skip")
    rec.remove_items(["i1", "theirs"], on_unknown="skip")
    another_writer_saves(tmp_path)
    saved = merge_and_save(rec, tmp_path)
    assert logged(saved) == [CLICK] and saved.has_item("theirs")


def test_a_click_outlasts_another_writers_forgetting_its_item(rec, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue, "RECENTLY_RETIRED", 1)
    rec.add_items(brief := {f"n{number}": record(number) for number in range(5)})
    other = reloaded(rec, tmp_path)
    other.remove_items(list(brief))
    assert not reloaded(other, tmp_path).has_item("n0", departed=True)
    rec.observe([("visitor", "n0", 1.0)])
    saved = merge_and_save(rec, tmp_path)
    assert logged(saved) == [("visitor", "n0", 1.0)] and not saved.has_item("n0")


@pytest.mark.parametrize("interactions", [None, world.clicks()], ids=["without", "with"])
@pytest.mark.parametrize("is_saved_meanwhile", [False, True])
def test_writes_during_a_rewrap_reach_both(is_saved_meanwhile, interactions, rec, tmp_path):
    def meanwhile():
        write(rec)
        if is_saved_meanwhile:
            rec.save(tmp_path)

    new = retrained(rec, meanwhile, interactions=interactions)
    for each in (rec, new, reloaded(new, tmp_path)):
        assert_written_once(each)
    assert rec.refresh()
    assert_written_once(rec)


def test_a_write_just_after_a_rewrap_is_taken_by_its_save_or_refresh(rec, tmp_path):
    new, unsaved = retrained(rec), shop(strategy="nearest")
    write(rec)
    assert not new.has_item("n0")
    assert_written_once(reloaded(new, tmp_path))

    new = retrained(unsaved)
    write(unsaved)
    assert new.refresh() and not new.refresh()
    assert_written_once(new)


def test_a_retrain_takes_up_what_other_processes_saved_meanwhile(rec, tmp_path):
    rec.observe([CLICK])  # which the retrain learns
    rec.save(tmp_path)
    other = opened(tmp_path, clock=Clock(world.START + 60))
    new = retrained(rec, lambda: (write(other), other.save(tmp_path)), strategy="weighted_average")
    new.add_items({"ours": record(2)})
    saved = merge_and_save(new, tmp_path)
    assert_written_once(saved)
    assert saved.has_item("ours") and saved.summary().strategy == "weighted_average"


def test_unsaved_events_that_another_process_trained_on_are_not_applied_again(rec, tmp_path):
    rec.observe([(*CLICK, world.START - 9), ("u1", "i0", 1.0, world.START)])
    retrained(opened(tmp_path), trained_until=world.START - 5).save(tmp_path)
    assert logged(merge_and_save(rec, tmp_path)) == [("u1", "i0", 1.0)]


def test_a_worker_keeps_its_writes_when_it_is_given_a_new_predict_function(tmp_path):
    worker = reloaded(shop("predictor"), tmp_path, "predictor")
    scores = world.factorise(world.clicks()).predict
    model = Predictor(lambda users, items: 2 * scores(users, items), 120, 72)
    options = {"interactions": world.clicks(), "trained_until": world.START - 5, **world.IDS}
    opened(tmp_path, "predictor").rewrap(model, keep_settings=True, **options).save(tmp_path)
    write(worker)
    with pytest.raises(StorageError, match=r"refresh\(model=\)"):
        worker.refresh()
    assert worker.refresh(model=model) and worker.model is model
    assert_written_once(worker)


@pytest.mark.parametrize("is_damaged", [False, True])
def test_a_link_can_be_moved_back_to_a_copy_and_forward_again(is_damaged, tmp_path):
    live, backup, link = (tmp_path / name for name in ("live", "backup", "current"))

    def point_at(folder):
        (tmp_path / "next").symlink_to(folder)
        os.replace(tmp_path / "next", link)

    rec = shop()
    rec.save(live)
    before = answers(rec)
    shutil.copytree(live, backup)
    write(rec)
    rec.save(live)
    point_at(live)
    worker = load(link, clock=Clock())
    point_at(backup)
    if is_damaged:
        (file,) = backup.glob("*.data")
        file.write_bytes(file.read_bytes().replace(b"lions", b"loins"))
        with pytest.raises(StorageError, match="checksum"):
            worker.refresh()
    else:
        assert worker.refresh() and answers(worker) == before
        point_at(live)
        assert worker.refresh()
    assert answers(worker) == answers(rec)
