"""A real `indirect-rec serve` on loopback, and ways to look into its folder."""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import pytest

from indirect_rec.data.events import Events

COMMAND = [sys.executable, "-m", "indirect_rec.cli"]


class Answer(NamedTuple):
    status: int
    body: Any
    headers: Any


class Service:
    def __init__(self, folder, *options, token=None):
        pytest.importorskip("fastapi")
        self.folder, self._log = folder, tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.headers = {"Content-Type": "application/json"}
        environment = {k: v for k, v in os.environ.items() if k != "INDIRECT_REC_TOKEN"}
        if token:
            self.headers["Authorization"] = f"Bearer {token}"
            environment["INDIRECT_REC_TOKEN"] = token
        self.process = subprocess.Popen(
            [*COMMAND, "serve", folder, "--port", "0", *map(str, options)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment,
            start_new_session=True,
        )
        announced = re.search(rb"127.0.0.1:(\d+)", self.process.stdout.readline())
        assert announced, self.log
        self.port = int(announced[1])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._log.close()

    def kill(self):
        if self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        self.process.stdout.close()

    @property
    def log(self):
        return os.pread(self._log.fileno(), 1 << 20, 0).decode()

    @property
    def workers(self):
        children = Path(f"/proc/{self.process.pid}/task/{self.process.pid}/children")
        return list(map(int, children.read_text().split()))

    def ask(self, path, body=None, headers=None, *, raw=None):
        """POST a body, or GET without one. A header of None is left out."""
        headers = {k: v for k, v in (self.headers | (headers or {})).items() if v is not None}
        content = raw if body is None else json.dumps(body)
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=60)) as connection:
            connection.request("GET" if content is None else "POST", path, content, headers)
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.headers["Content-Type"] == "application/json"
        return Answer(response.status, json.loads(text) if is_json else text, response.headers)

    def __call__(self, path, body=None, headers=None):
        answer = self.ask(path, body, headers)
        assert answer.status == 200, (answer.body, self.log)
        return answer.body

    def metrics(self):
        lines = (line.rpartition(" ") for line in self("/metrics").splitlines() if line[0] != "#")
        return {name.removeprefix("indirect_rec_"): float(value) for name, _, value in lines}


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "It didn't happen."
        time.sleep(0.05)


def event(user, item=1, **fields):
    return {"user_id": user, "item_id": item, **fields}


def observed(rec):
    """How many events each user has in the log."""
    return Counter(Events.stack(rec.state.log.runs).users.tolist())


def holds_text(folder, text):
    for file in folder.iterdir():
        with suppress(FileNotFoundError):
            if text.encode() in file.read_bytes():
                return True
    return False
