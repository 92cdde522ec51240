import gc
import os
import pickle
import shutil
import weakref
from dataclasses import replace

import numpy as np
import pytest
from filelock import FileLock
from storage.trees import Box, assert_same, data_files, number_of, numbered

from indirect_rec.errors import StorageError
from indirect_rec.storage import is_current, read, write


def test_versions_count_saves_and_a_reader_notices_each(tmp_path):
    folder, writer = tmp_path / "models" / "news", None
    for version in (1, 2, 3):
        writer = write(folder, numbered(version), writer)
        tree, reader = read(folder)
        assert writer.version == reader.version == number_of(tree) == version
        assert is_current(reader) and is_current(writer)
    write(folder, numbered(4), writer)
    assert not is_current(reader)


@pytest.mark.parametrize("loaded", [False, True])
def test_a_small_change_writes_only_itself(loaded, tmp_path):
    tree = Box({"ids": [f"id{i}" for i in range(50_000)], "model": Box(np.ones(500_000))})
    checkout = write(tmp_path, tree, None)
    if loaded:
        tree, checkout = read(tmp_path)
    before = data_files(tmp_path)
    model = replace(tree.value["model"], label="a new part around the same array")
    changed = Box({**tree.value, "model": model, "new": np.arange(3)})
    write(tmp_path, changed, checkout)
    assert sum(size for name, size in data_files(tmp_path).items() if name not in before) < 2000
    assert_same(read(tmp_path)[0], changed)


def test_neither_a_save_nor_a_refresh_looks_inside_what_it_already_holds(tmp_path):
    old = Box([np.ones(500_000)])
    writer = write(tmp_path, (old,), None)
    (held,), reader = read(tmp_path)
    costly = held.costly
    old.value.append(len)  # would be refused, if it were serialised again
    largest = max(tmp_path.glob("*.data"), key=os.path.getsize)
    with open(largest, "r+b") as stream:  # would be refused, if it were hashed again
        stream.write(b"x")
    for number in range(3):
        writer = write(tmp_path, (old, Box(number)), writer)
    (same, new), reader = read(tmp_path, reader)
    assert same is held and same.costly is costly and new.value == 2
    with pytest.raises(StorageError, match=largest.name):
        read(tmp_path)


def test_an_object_that_comes_back_after_its_file_went_is_written_again(tmp_path):
    first, checkout = numbered(1), None
    for tree in (first, numbered(2), first):
        checkout = write(tmp_path, tree, checkout)
    assert number_of(read(tmp_path)[0]) == 1


def test_churn_leaves_neither_files_nor_objects_behind(tmp_path):
    model, writer, reader, departed = Box(np.ones(100)), None, None, []
    for number in range(30):
        writer = write(tmp_path, (model, tree := numbered(number)), writer)
        (_, seen), reader = read(tmp_path, reader)
        departed += [weakref.ref(tree), weakref.ref(seen)]
    gc.collect()
    assert not any(reference() for reference in departed[:-2])
    assert len(data_files(tmp_path)) == 3


def test_a_reader_keeps_its_whole_state_when_the_folder_is_replaced(tmp_path):
    write(tmp_path, numbered(1), None)
    tree, _ = read(tmp_path)
    before = data_files(tmp_path)
    assert write(tmp_path, numbered(2), None).version == 2
    assert before.keys().isdisjoint(data_files(tmp_path))
    assert number_of(tree) == 1


def test_a_stale_writer_is_refused_until_it_refreshes_or_overwrites(tmp_path):
    stale = write(tmp_path, numbered(1), None)
    write(tmp_path, numbered(2), stale)
    with pytest.raises(StorageError, match=r"stale.*version 2.*refresh\(\)"):
        write(tmp_path, numbered(3), stale)
    tree, fresh = read(tmp_path, stale)
    assert number_of(tree) == 2
    assert write(tmp_path, numbered(3), fresh).version == 3
    assert write(tmp_path, numbered(4), stale, overwrite=True).version == 4
    assert number_of(read(tmp_path)[0]) == 4


def test_staleness_survives_a_backup_a_pickle_and_another_name_for_the_folder(tmp_path):
    live, link = tmp_path / "live", tmp_path / "link"
    stale = write(live, numbered(1), None)
    write(live, numbered(2), stale)
    link.symlink_to(live)
    backed_up = write(tmp_path / "backup", numbered(1), stale)
    assert backed_up.version == 1
    for path, since in [
        (live, backed_up),
        (live, pickle.loads(pickle.dumps(stale))),
        (link, stale),
    ]:
        with pytest.raises(StorageError, match="stale"):
            write(path, numbered(3), since)


def test_a_folder_made_anew_is_not_mistaken_for_the_same_version(tmp_path):
    old = write(tmp_path / "model", numbered(1), None)
    shutil.rmtree(old.path)
    assert not is_current(old)
    assert write(old.path, numbered(2), None).version == old.version
    assert not is_current(old)
    with pytest.raises(StorageError, match="stale"):
        write(old.path, numbered(3), old)


@pytest.mark.parametrize("pattern", ["*", "*.data"])
def test_a_save_puts_back_files_that_were_deleted(pattern, tmp_path):
    checkout = write(tmp_path, tree := numbered(1), None)
    for file in sorted(tmp_path.glob(pattern))[: None if pattern == "*" else 1]:
        file.unlink()
    write(tmp_path, tree, checkout)
    assert number_of(read(tmp_path)[0]) == 1


def test_a_loaded_tree_saves_whole_to_another_folder(tmp_path):
    write(tmp_path / "a", numbered(1), None)
    write(tmp_path / "b", *read(tmp_path / "a"))
    shutil.rmtree(tmp_path / "a")
    assert number_of(read(tmp_path / "b")[0]) == 1


def test_a_pickled_checkout_is_small_and_still_works(tmp_path):
    pickled = pickle.dumps(write(tmp_path, numbered(1), None))
    checkout = pickle.loads(pickled)
    assert len(pickled) < 1000 and is_current(checkout)
    assert number_of(read(tmp_path, checkout)[0]) == 1
    assert write(tmp_path, numbered(2), checkout).version == 2


def test_a_relative_path_outlives_a_change_of_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    checkout = write("model", numbered(1), None)
    monkeypatch.chdir(tmp_path.parent)
    assert is_current(checkout)


def test_a_second_writer_at_the_same_time_is_refused(tmp_path):
    checkout = write(tmp_path, numbered(1), None)
    with FileLock(tmp_path / "writer.lock"), pytest.raises(StorageError, match="Another writer"):
        write(tmp_path, numbered(2), checkout, overwrite=True)
    assert is_current(checkout)


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", "train.data"])
def test_someone_elses_folder_is_left_untouched(name, tmp_path):
    (tmp_path / name).write_text("{}")
    with pytest.raises(StorageError, match=f"not a saved recommender.*{name}"):
        write(tmp_path, numbered(1), None, overwrite=True)
    with pytest.raises(StorageError, match=name):
        write(tmp_path / name, numbered(1), None, overwrite=True)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "{}"}


def test_someone_elses_file_in_our_folder_stays(tmp_path):
    write(tmp_path, numbered(1), None)
    (tmp_path / "train.data").write_text("mine")
    write(tmp_path, numbered(2), None)
    assert (tmp_path / "train.data").read_text() == "mine"
