"""What service.py measures with: a site made from a log, running servers, and wrk."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from http.client import HTTPConnection
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from datasets import generate, read_folder

from indirect_rec import wrap
from indirect_rec.cli.base_models import likes_in, trained_on

COMMAND = [sys.executable, "-m", "indirect_rec.cli"]
TRAINED_SHARE = 0.5

# Posts a file's lines in turn, and prints the figures as JSON.
WRK_SCRIPT = """
local requests, turn = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  turn = turn + 1
  return requests[(turn - 1) % #requests + 1]
end
function done(run, latency)
  local e = run.errors
  print(string.format("[%d, %f, %f, %f, %d, %d]", run.requests, run.duration / 1e6,
    latency:percentile(99) / 1e3, latency.max / 1e3,
    e.connect + e.write + e.status + e.timeout + e.read, e.status))
end
"""


@dataclass
class Site:
    """The first half of a log trains the model, and the second half is sent to the service."""

    items: pd.DataFrame
    past: pd.DataFrame
    future: pd.DataFrame
    scratch: Path

    @classmethod
    def of(cls, data: Path | None, scratch: Path) -> Site:
        events, items = read_folder(data) if data else generate(10_000)
        if "timestamp" not in events:
            seconds = np.random.default_rng(0).uniform(0, 30 * 86_400, len(events))
            events["timestamp"] = 1.6e9 + seconds.round()
        # The example of release 0.1.0 takes only texts as ids.
        events = events[["user_id", "item_id", "timestamp"]].sort_values("timestamp", kind="stable")
        events = events.assign(
            user_id="u" + events.user_id.astype(str), item_id="i" + events.item_id.astype(str)
        )
        items = items.assign(item_id="i" + items.item_id.astype(str))
        cut = int(TRAINED_SHARE * len(events))
        return cls(items, events[:cut], events[cut:], scratch)

    @cached_property
    def base(self) -> dict[str, Any]:
        return trained_on(likes_in(self.past, None), seed=0)

    def folder(self, *, with_new_items: bool = True) -> Path:
        """A fresh copy of the saved recommender."""
        saved = self.scratch / f"saved-{with_new_items}"
        if not saved.exists():
            is_kept = self.items.item_id.isin(self.past.item_id) | with_new_items
            wrap(items=self.items[is_kept], **self.base).save(saved)
        return shutil.copytree(saved, Path(tempfile.mkdtemp(dir=self.scratch), "folder"))

    def events(self, count: int) -> list[dict[str, Any]]:
        """The log's second half, and then the same again with other users and later times."""
        future, span = self.future, np.ptp(self.future.timestamp)
        laps = [
            future.assign(
                user_id=future.user_id + "+" * lap, timestamp=future.timestamp + lap * span
            )
            for lap in range(-(-count // len(future)))
        ]
        return pd.concat(laps)[:count].to_dict("records")

    def bodies(self, bodies: Iterable[Any]) -> Path:
        """A file for wrk."""
        with tempfile.NamedTemporaryFile("w", dir=self.scratch, delete=False) as file:
            file.writelines(json.dumps(body) + "\n" for body in bodies)
        return Path(file.name)


def batches(events: list[Any], size: int) -> list[list[Any]]:
    return [events[start : start + size] for start in range(0, len(events), size)]


class Client:
    """One connection to a server on loopback."""

    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=120)

    def __call__(self, path: str, body: Any = None, key: str | None = None) -> Any:
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self._connection.request(method, path, content, headers)
        response = self._connection.getresponse()
        text = response.read().decode()
        if response.status != 200:
            raise RuntimeError(f"{path}: {response.status} {text}")
        return text if path == "/metrics" else json.loads(text)


class Server(NamedTuple):
    pid: int
    port: int

    def metric(self, pattern: str) -> float:
        """The sum of the metrics whose lines match."""
        lines = Client(self.port)("/metrics").splitlines()
        return sum(float(x.split()[-1]) for x in lines if re.match(f"indirect_rec_{pattern}", x))


@contextmanager
def running(*command: Any, **options: Any) -> Iterator[Server]:
    """Run a server that prints its port first, as `127.0.0.1:N` or as `port N`."""
    arguments = list(map(str, command))
    with subprocess.Popen(
        arguments, stdout=subprocess.PIPE, start_new_session=True, **options
    ) as p:
        try:
            yield Server(p.pid, int(re.search(rb"(127.0.0.1:|port )(\d+)", p.stdout.readline())[2]))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(p.pid, signal.SIGKILL)


@contextmanager
def serving(folder: Path, *options: Any) -> Iterator[Server]:
    with running(*COMMAND, "serve", folder, "--port", 0, *options) as server:
        Client(server.port)("/health")
        yield server


class Load(NamedTuple):
    requests: int
    seconds: float
    p99: float  # milliseconds
    slowest: float
    failures: int
    refusals: int  # the failures that were replies with an error status

    @property
    def rate(self) -> float:
        return self.requests / self.seconds


class Wrk:
    """A run of wrk, which goes on in the background until `result` is asked for."""

    def __init__(self, server: Server, path: str, bodies: Path, clients: int, seconds: int) -> None:
        if not (script := bodies.with_name("post.lua")).exists():
            script.write_text(WRK_SCRIPT)
        url = f"http://127.0.0.1:{server.port}{path}"
        options = f"-t1 -c{clients} -d{seconds}s --timeout 30s -s".split()
        self._process = subprocess.Popen(
            ["wrk", *options, script, url, bodies], stdout=subprocess.PIPE
        )

    def result(self, *, now: bool = False) -> Load:
        if now:
            self._process.send_signal(signal.SIGINT)
        return Load(*json.loads(self._process.communicate()[0].splitlines()[-1]))
