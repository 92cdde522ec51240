"""The thread, fork and pickle contract."""

import itertools
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import joblib
import pytest
from live import world
from live.world import (
    USERS,
    answers,
    every_list,
    needs_fork,
    passes_in_a_fork,
    record,
    reloaded,
    shop,
)

from indirect_rec import load


@pytest.fixture
def eager_threads():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    yield
    sys.setswitchinterval(usual)


def pair(number):
    return {f"n{number}-{side}": record(number) for side in "ab"}


def assert_whole_pairs(ids):
    new = [id_ for id_ in ids if id_.startswith("n")]
    assert sorted(new) == sorted(f"{stem}-{s}" for stem in {id_[:-2] for id_ in new} for s in "ab")


@pytest.mark.parametrize("kind", ["factors", "predictor"])
def test_readers_never_see_half_a_write(kind, eager_threads, tmp_path):
    writer, done = shop(kind), threading.Event()
    follower = reloaded(writer, tmp_path, kind)

    def read(rec):
        while not done.is_set():
            follower.refresh()
            for ranked in every_list(rec).values():
                assert_whole_pairs(ranked.ids)
            assert_whole_pairs(rec.recommend("u0", 500).ids)

    with ThreadPoolExecutor(3) as pool:
        readers = [pool.submit(read, rec) for rec in (writer, follower, follower)]
        try:
            for number in range(20):
                writer.add_items(pair(number))
                assert writer.has_item(f"n{number}-a")
                writer.observe([("u0", id_) for id_ in pair(number // 2)])
                writer.remove_items(list(pair(number // 3)))
                writer.save(tmp_path)
        finally:
            done.set()
        for reader in readers:
            reader.result()
    follower.refresh()
    assert answers(follower) == answers(writer)


def test_writers_on_several_threads_lose_nothing(eager_threads, tmp_path):
    rec = shop()
    rec.save(tmp_path)

    def write(number):
        rec.add_items({f"n{number}": record(number)})
        rec.observe([(USERS[number], f"n{number}")])
        rec.refresh()
        rec.save(tmp_path)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(24)))
    summary = world.opened(tmp_path).summary()
    assert (summary.new_items, summary.events, rec.version) == (24, 24, 25)


def read_and_write(rec):
    rec.add_items({"child": record(0)})
    rec.observe([("u1", "child")])
    assert all("child" in ranked.ids for ranked in every_list(rec).values())
    assert len(rec.recommend_many(USERS * 10)) == 1200  # enough to start threads


@needs_fork
def test_a_forked_child_has_its_own_copy_and_shares_through_the_folder(tmp_path):
    rec = reloaded(shop(), tmp_path)
    rec.recommend_many(USERS * 10)
    assert passes_in_a_fork(lambda: (read_and_write(rec), rec.save(tmp_path)))
    assert not rec.has_item("child")
    assert rec.refresh() and rec.has_item("child")


@needs_fork
@pytest.mark.parametrize("paused_in", ["_advance", "starts", "lookup", "_by_item"])
def test_a_fork_in_the_middle_of_another_threads_write_leaves_no_lock_held(paused_in):
    read_and_write(shop())  # so that no child has kernels to compile
    rec, is_paused, resume = shop(), threading.Event(), threading.Event()

    def pause(frame, event, _):
        if event == "call" and frame.f_code.co_name == paused_in:
            is_paused.set()
            resume.wait()

    def write():
        sys.setprofile(pause)
        rec.add_items({"parent": record(1)})
        rec.observe([("u0", "parent")])

    thread = threading.Thread(target=write)
    thread.start()
    try:
        assert is_paused.wait(30)
        assert passes_in_a_fork(lambda: read_and_write(rec))
    finally:
        resume.set()
        thread.join()


@pytest.mark.parametrize("kind", world.KINDS)
def test_a_pickled_copy_answers_alike_and_outlives_the_folder(kind, tmp_path):
    rec = reloaded(shop(kind), tmp_path, kind)
    rec.add_items({"n0": record(0)})
    rec.observe([("visitor", "n0"), ("u0", "n0")])
    pickled = pickle.dumps(rec)
    shutil.rmtree(tmp_path)
    copy = pickle.loads(pickled)
    assert answers(copy) == answers(rec)
    copy.remove_items(["n0"])
    assert rec.has_item("n0")


def test_a_pickled_reader_still_refreshes(tmp_path):
    writer = shop()
    reader = pickle.loads(pickle.dumps(reloaded(writer, tmp_path)))
    writer.add_items({"n0": record(0)})
    writer.save(tmp_path)
    assert reader.refresh() and reader.has_item("n0")


def test_joblib_workers_give_the_same_lists(tmp_path):
    shop().save(tmp_path)
    rec, halves = load(tmp_path), [USERS[:60], USERS[60:]]
    # A low threshold makes joblib hand over the arrays as its own read-only memory maps.
    with joblib.Parallel(2, max_nbytes=100) as parallel:
        lists = parallel(joblib.delayed(rec.recommend_many)(users) for users in halves)
    assert list(itertools.chain(*lists)) == list(rec.recommend_many(USERS))


FORK_DURING_A_FIRST_CALL = """
import os, signal, sys, threading
from indirect_rec import load
from indirect_rec.extras import import_extra
from indirect_rec.streams import IncrementalMF

rec, stream, is_paused = load(sys.argv[1]), IncrementalMF(), threading.Event()
call = {
    "recommend": lambda: rec.recommend("u0"),
    "stream": lambda: stream.learn("u0", "i0"),
    "import": lambda: import_extra("sched", ""),
}[sys.argv[2]]
is_forking = threading.Event()
os.register_at_fork(before=is_forking.set)

def pause(frame, event, _):
    # Numba holds its lock in the first, and Python a module's lock in the second.
    if frame.f_code.co_name == "load_overload" or frame.f_globals.get("__name__") == "sched":
        is_paused.set()
        is_forking.wait()

threading.Thread(target=lambda: (sys.setprofile(pause), call())).start()
assert is_paused.wait(60)
if not (child := os.fork()):
    signal.alarm(60)
    call()
    os._exit(0)
sys.exit(os.waitpid(child, 0)[1] != 0)
"""


@needs_fork
@pytest.mark.parametrize("call", ["recommend", "stream", "import"])
def test_a_fork_during_another_threads_first_call_leaves_a_working_child(call, tmp_path):
    shop().save(tmp_path)
    subprocess.run([sys.executable, "-c", FORK_DURING_A_FIRST_CALL, tmp_path, call], check=True)
