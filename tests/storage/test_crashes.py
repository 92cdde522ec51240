"""Saves that are killed, interrupted or out of room, and readers in other processes."""

import errno
import itertools
import multiprocessing
import os
import shutil
import signal
import sys
from pathlib import Path

import pytest
from storage.trees import data_files, number_of, numbered

from indirect_rec.errors import StorageError
from indirect_rec.storage import is_current, read, write
from indirect_rec.storage.manifest import read_manifest

resource = pytest.importorskip("resource", reason="these tests fork, and need POSIX")
fork = multiprocessing.get_context("fork")

FILE_SYSTEM_CALLS = {
    "open", "write", "flush", "fsync", "close", "replace", "unlink", "mkdir", "flock", "ftruncate",
}  # fmt: skip


def exit_code(job, *args):
    process = fork.Process(target=job, args=args)
    process.start()
    process.join()
    return process.exitcode


def at_step(step, action):
    """Run `action` at one of the moments just before and just after each file-system call."""
    steps = itertools.count()

    def profile(frame, event, called):
        is_step = event in ("c_call", "c_return") and called.__name__ in FILE_SYSTEM_CALLS
        if is_step and next(steps) == step:
            sys.setprofile(None)
            action()

    sys.setprofile(profile)


def killed_save(folder, since, step):
    at_step(step, lambda: os.kill(os.getpid(), signal.SIGKILL))
    write(folder, numbered(2), since)


def assert_tidy(folder):
    names = {file.name for file in folder.iterdir()} - {"manifest.json", "writer.lock"}
    assert names == read_manifest(folder).files.keys()


def test_a_spare_file_that_cannot_go_does_not_keep_the_others(tmp_path):
    stuck = [tmp_path / f"0-{number:016x}.data" for number in range(0, 40, 2)]
    spare = [tmp_path / f"0-{number:016x}.data" for number in range(1, 40, 2)]
    for folder, file in zip(stuck, spare, strict=True):
        folder.mkdir()  # which unlink refuses, as Windows does a mapped file
        file.touch()
    write(tmp_path, numbered(1), None)
    assert not any(file.exists() for file in spare)


@pytest.mark.parametrize("first_save", [False, True])
def test_a_save_killed_at_any_point_leaves_the_old_copy_or_the_new(first_save, tmp_path):
    folder, outcomes = tmp_path / "model", []
    for step in itertools.count():
        since = None if first_save else write(folder, numbered(1), None)
        code = exit_code(killed_save, folder, since, step)
        if code == 0:
            break
        assert code == -signal.SIGKILL
        saved = (folder / "manifest.json").exists()
        tree, since = read(folder) if saved else (None, None)
        outcomes.append(number_of(tree) if saved else 0)
        write(folder, numbered(3), since)  # no lock or leftover stands in the way
        assert number_of(read(folder)[0]) == 3
        assert_tidy(folder)
        shutil.rmtree(folder)
    assert len(outcomes) > 30
    assert outcomes == sorted(outcomes) and set(outcomes) == {0 if first_save else 1, 2}


@pytest.mark.parametrize("call", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left"), KeyboardInterrupt()])
def test_a_save_that_fails_at_any_flush_leaves_one_whole_copy(call, error, tmp_path, monkeypatch):
    real = getattr(os, call)
    for failing in itertools.count():
        since, calls = write(tmp_path, numbered(1), None), itertools.count()

        def fail_once(*args, calls=calls, failing=failing):
            if next(calls) == failing:
                raise error
            real(*args)

        with monkeypatch.context() as patch:
            patch.setattr(os, call, fail_once)
            try:
                write(tmp_path, numbered(2), since)
                break
            except (StorageError, KeyboardInterrupt):
                pass
        assert number_of(read(tmp_path)[0]) == (1 if is_current(since) else 2)
    assert failing >= 1


def save_with_room_for(size, folder, since):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))
    with pytest.raises(StorageError, match="has room"):
        write(folder, numbered(2), since)


@pytest.mark.parametrize("size", [0, 100, 1_000_000])
def test_a_save_without_room_leaves_the_old_copy_and_nothing_else(size, tmp_path):
    since = write(tmp_path, numbered(1), None)
    assert exit_code(save_with_room_for, size, tmp_path, since) == 0
    assert is_current(since) and number_of(read(tmp_path)[0]) == 1
    assert_tidy(tmp_path)


def test_everything_is_on_disk_before_the_manifest_names_it(tmp_path, monkeypatch):
    since = write(tmp_path, numbered(1), None)
    log, replace, unlink = [], os.replace, Path.unlink
    monkeypatch.setattr(os, "fsync", lambda descriptor: log.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda *paths: (log.append("commit"), replace(*paths)))
    monkeypatch.setattr(Path, "unlink", lambda p, **k: (log.append(p.suffix), unlink(p, **k)))
    write(tmp_path, numbered(2), since)
    commit, folder = log.index("commit"), tmp_path.stat().st_ino
    files = {(tmp_path / name).stat().st_ino for name in [*data_files(tmp_path), "manifest.json"]}
    assert files <= set(log[:commit]) and log[commit - 1] == folder
    assert folder in log[commit : log.index(".data")]


def test_a_reader_overtaken_at_any_point_gets_one_whole_version(tmp_path):
    seen = set()
    for step in range(12):
        write(tmp_path, numbered(1), None)
        at_step(step, lambda: write(tmp_path, numbered(2), None))
        try:
            tree, _ = read(tmp_path)
        finally:
            sys.setprofile(None)
        seen.add(number_of(tree))
    assert seen == {1, 2}


def follow(folder, last, reuse, started):
    tree, checkout = read(folder)
    started.wait()
    while checkout.version < last:
        previous = checkout.version
        tree, checkout = read(folder, checkout if reuse else None)
        assert number_of(tree) == checkout.version >= previous


def test_readers_in_other_processes_never_fail_while_a_writer_runs(tmp_path):
    last, started = 60, fork.Barrier(3, timeout=60)
    checkout = write(tmp_path, numbered(1), None)
    jobs = [(tmp_path, last, reuse, started) for reuse in (False, True)]
    readers = [fork.Process(target=follow, args=job, daemon=True) for job in jobs]
    for reader in readers:
        reader.start()
    started.wait()
    for version in range(2, last + 1):
        checkout = write(tmp_path, numbered(version), checkout)
    for reader in readers:
        reader.join(60)
    assert [reader.exitcode for reader in readers] == [0, 0]


def append_each(folder, values):
    for value in values:
        while True:
            saved, checkout = read(folder)
            try:
                write(folder, [*saved, value], checkout)
                break
            except StorageError as error:
                assert "stale" in str(error) or "Another writer" in str(error)


def test_competing_writers_lose_no_write(tmp_path):
    write(tmp_path, [], None)
    jobs = [(tmp_path, range(start, 45, 3)) for start in range(3)]
    writers = [fork.Process(target=append_each, args=job, daemon=True) for job in jobs]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join(60)
    saved, checkout = read(tmp_path)
    assert sorted(saved) == list(range(45)) and checkout.version == 46
