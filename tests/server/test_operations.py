"""Kills, a full disk, retrains and commands, each with a service of its own."""

import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.client import HTTPException
from itertools import count
from pathlib import Path
from uuid import UUID

import pytest
from planted import shop
from server.running import COMMAND, Service, event, eventually, observed

from indirect_rec import load
from indirect_rec.cli import main
from indirect_rec.storage import journal_file

TOKEN = "a-token-for-these-tests"


def command(*arguments):
    return subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)


def send(service, user):
    service("/events", [event(user, 1), event(user, 160)], {"Idempotency-Key": str(user)})


@contextmanager
def clicking(service, round_, n_clients):
    """Yield the users whose two events were acknowledged, and those who got no answer."""
    acknowledged, unanswered, stop = [], [], threading.Event()

    def client(number):
        for user in count((10 * round_ + number + 1) * 1_000_000):
            if stop.wait(0.005):
                return
            try:
                send(service, user)
            except (OSError, HTTPException):
                return unanswered.append(user)
            acknowledged.append(user)

    with ThreadPoolExecutor(n_clients) as pool:
        clients = [pool.submit(client, number) for number in range(n_clients)]
        try:
            eventually(lambda: acknowledged)
            yield acknowledged, unanswered
        finally:
            stop.set()
    for each in clients:
        each.result()


def test_kills_under_load_lose_and_double_nothing(folder):
    rng, expected, unanswered = random.Random(0), {}, []
    for round_ in range(3):
        with Service(folder, "--workers", 2, "--checkpoint-seconds", 0.2) as service:
            for user in [*unanswered, *list(expected)[-3:]]:
                send(service, user)
                expected[user] = 2
            with clicking(service, round_, 6) as (acknowledged, unanswered):
                time.sleep(rng.uniform(0.2, 0.8))
                service.kill()
        expected |= dict.fromkeys(acknowledged, 2)
        found = observed(load(folder))
        assert all(found.pop(user, 0) in (0, 2) for user in unanswered)
        assert found == expected


def test_under_many_clients_a_users_next_list_knows_their_click(folder):
    def visit(user):
        send(service, user)
        return service("/recommend", {"user_id": user, "candidates": [1, 2, 160]})["ids"]

    with Service(folder) as service, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(visit, range(1000, 1200))) == [[2]] * 200
        entries = journal_file.visit(folder, lambda file: file.after(0))
    assert "gathered" in {entry.kind for entry in entries}


def test_a_dead_worker_is_replaced_and_a_stop_saves_everything(folder):
    with Service(folder) as service:
        send(service, "before")
        (worker,) = service.workers
        os.kill(worker, signal.SIGKILL)
        eventually(lambda: worker not in service.workers)
        assert len(service("/recommend", {"user_id": "before"})["ids"]) == 10
        assert service.metrics()["worker_restarts_total"] == 1
        service.process.terminate()
        assert service.process.wait() == 0
    (folder / "journal.sqlite").unlink()
    assert observed(load(folder)) == {"before": 2}


def test_a_full_disk_refuses_writes_and_keeps_serving_reads(folder):
    with Service(folder) as service:
        send(service, "before")
        (worker,), limits = service.workers, resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (1000, limits[1]))  # No file can grow.
        answer = service.ask("/events", [event("refused")], {"Idempotency-Key": "refused"})
        assert (answer.status, answer.body["code"]) == (503, "unwritable")
        assert service("/health")["status"] == "read_only"
        assert service("/recommend", {"user_id": "before"})["ids"]
        assert service.ask("/recommend", {"user_id": "refused"}).status == 404
        resource.prlimit(worker, resource.RLIMIT_FSIZE, limits)
        send(service, "refused")
        assert service("/health")["status"] == "ok"
    assert observed(load(folder)) == {"before": 2, "refused": 2}


def test_retrains_and_commands_beside_a_service_lose_nothing(folder, tmp_path):
    (tmp_path / "events.csv").write_text("user_id,item_id\n7,161\n7,162\n")
    (tmp_path / "dislikes.csv").write_text("user_id,item_id,weight\n7,161,-1\n")
    with Service(folder, "--checkpoint-seconds", 0.3) as service:
        with clicking(service, 0, 2) as (acknowledged, unanswered):
            assert command("observe", folder, tmp_path / "events.csv").returncode == 0
            failed = command("retrain", folder, "--interactions", tmp_path / "dislikes.csv")
            assert "No interaction is a like" in failed.stderr
            assert service("/info")["new_items"] == 25
            done = command("retrain", folder, "--keep-settings")
            assert done.returncode == 0, done.stderr
            eventually(lambda: service("/info")["new_items"] == 22)
        assert not unanswered
        assert not {161, 162} & set(service("/recommend", {"user_id": 7, "n": 200})["ids"])
    rec = load(folder)
    trained, later = set(rec.schema.user_ids.tolist()) - set(range(200)), observed(rec)
    assert trained and later and set(later.values()) == {2}
    assert sorted([*trained, *later]) == sorted(acknowledged)


def test_a_token_guards_all_but_health_and_ids_keep_their_type(tmp_path):
    users = [UUID(int=row) for row in range(200)]
    shop().wrap(user_ids=users, strategy="nearest").save(tmp_path / "shop")
    with Service(tmp_path / "shop", token=TOKEN) as service:
        for path in [*service("/openapi.json")["paths"], "/docs", "/openapi.json", "/nowhere"]:
            for given in (None, "Bearer wrong", TOKEN, "Basic !"):
                status = service.ask(path, None, {"Authorization": given}).status
                assert status == (200 if path == "/health" else 401)
        password = {"Authorization": f"Basic {b64encode(b':' + TOKEN.encode()).decode()}"}
        service("/docs", None, password | {"Host": "recommender.example"})
        service("/events", [event(str(users[3]), 160), event(str(UUID(int=999)), 160)])
        listed = service("/recommend-users", {"item_id": 161, "candidates": [str(users[3])]})
        assert listed["ids"] == [str(users[3])]
    assert observed(load(tmp_path / "shop")) == {users[3]: 1, UUID(int=999): 1}
    assert main(["forget", str(tmp_path / "shop"), str(UUID(int=999))]) == 0
    assert observed(load(tmp_path / "shop")) == {users[3]: 1}


def test_a_format_1_folder_is_served(tmp_path):
    released = Path(__file__).parents[1] / "storage" / "format_1" / "plain"
    rec = load(folder := shutil.copytree(released, tmp_path / "plain"))
    (user,), (item,) = rec.schema.user_ids[:1].tolist(), rec.recommend(None, 1).ids
    with Service(folder) as service:
        assert service("/recommend", {"user_id": user}) == rec.recommend(user).to_dict()
        service("/events", [event("newcomer", item)])
        assert service.metrics()["folder_version"] == rec.version
    assert observed(load(folder)) == observed(rec) | {"newcomer": 1}


@pytest.mark.parametrize(
    ("is_loopback", "token", "cause"), [(False, None, "needs a token"), (True, "", "at least 16")]
)
def test_an_unsafe_start_is_refused(tmp_path, monkeypatch, capsys, is_loopback, token, cause):
    processes = pytest.importorskip("indirect_rec.server.processes")
    assert processes.is_loopback("::1") and not processes.is_loopback("0.0.0.0")
    monkeypatch.setattr(processes, "is_loopback", lambda _: is_loopback)
    monkeypatch.delenv("INDIRECT_REC_TOKEN", raising=False)
    if token is not None:
        monkeypatch.setenv("INDIRECT_REC_TOKEN", token)
    assert main(["serve", str(tmp_path), "--port", "0"]) == 1
    assert cause in capsys.readouterr().err
