"""examples/web_service.py, over loopback, with three worker processes."""

import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

import pytest
from live.world import needs_fork

from indirect_rec import load

pytestmark = needs_fork
EXAMPLE = Path(__file__).parents[2] / "examples" / "web_service.py"
LIONS = {"category": "nature", "subcategory": "wildlife", "title": "Lions at risk in Africa"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("site") / "model"


@pytest.fixture(scope="module")
def port(folder):
    command = [sys.executable, EXAMPLE, folder, "--port", "0", "--workers", "3"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
        try:
            yield int(service.stdout.readline().split()[-1])
        finally:
            service.terminate()


def connect(port):
    connection = HTTPConnection("127.0.0.1", port, timeout=120)
    connection.connect()
    return connection


def ask(connection, path, body=None):
    with closing(connection):
        connection.request("GET" if body is None else "POST", path, body and json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)


def from_every_worker(port, path):
    """A worker that holds a silent connection takes no other, so three connections reach all."""
    connections = [connect(port) for _ in range(3)]
    answers = [ask(connection, path)[1] for connection in reversed(connections)]
    assert len({answer["worker"] for answer in answers}) == 3
    return answers


def test_a_publish_and_a_click_reach_every_worker_at_once(port):
    assert ask(connect(port), "/publish", {"item_id": "lions", **LIONS})[0] == 200
    for feed in from_every_worker(port, "/feed?user_id=visitor&n=500"):
        assert "lions" in feed["ids"] and set(feed["sources"]) == {"fallback"}

    status, click = ask(connect(port), "/click", {"user_id": "visitor", "item_id": "lions"})
    assert (status, click["taken"]) == (200, 1)
    for feed in from_every_worker(port, "/feed?user_id=visitor&n=500"):
        assert "lions" not in feed["ids"] and "fallback" not in feed["sources"]
        assert feed["version"] == click["version"]


def test_no_write_is_lost_when_all_workers_are_busy(port, folder):
    before = load(folder).summary()

    def visit(number):
        id_, user = f"story-{number}", f"reader-{number:03}"
        return [
            ask(connect(port), "/publish", {"item_id": id_, **LIONS})[0],
            ask(connect(port), "/click", {"user_id": user, "item_id": id_})[0],
            ask(connect(port), f"/feed?user_id={user}")[0],
        ]

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(visit, range(20))) == [[200] * 3] * 20
    after = load(folder).summary()
    assert (after.new_items - before.new_items, after.events - before.events) == (20, 20)


@pytest.mark.parametrize(
    ("path", "body", "status", "hint"),
    [
        ("/click", {"user_id": "visitor", "item_id": "absent"}, 400, "'absent'"),
        ("/click", {"item_id": "article-001"}, 400, "user_id"),
        ("/publish", LIONS, 400, "item_id"),
        ("/publish", {"item_id": "x", "expires_at": "soon"}, 400, "'soon'"),
        ("/feed?n=-1", None, 400, "n is -1"),
        ("/other", None, 404, "route"),
    ],
)
def test_a_bad_request_is_explained_and_changes_nothing(path, body, status, hint, port, folder):
    version = load(folder).version
    found, answer = ask(connect(port), path, body)
    assert found == status and hint in answer["error"]
    assert load(folder).version == version
