"""The service's processes: workers that share one socket, and a main one that looks after them."""

from __future__ import annotations

import gc
import multiprocessing
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.process import BaseProcess
from pathlib import Path

import uvicorn
from threadpoolctl import threadpool_limits

from indirect_rec.constructors import load
from indirect_rec.errors import OptionError, StorageError
from indirect_rec.server.app import make_app
from indirect_rec.server.guard import is_loopback
from indirect_rec.server.logs import described, divert_warnings, log
from indirect_rec.server.metrics import Metrics
from indirect_rec.server.warming import compile_kernels
from indirect_rec.storage.journal_file import JournalFile

SHORTEST_TOKEN = 16
TICK, GRACE = 0.25, 10  # seconds: between rounds of the main process, and for requests at a stop
BACKLOG = 2048
# Longer than a load balancer keeps an idle connection, or it would send requests to a closed one.
KEEP_ALIVE_SECONDS = 75
# A list lets go of the interpreter several times, and by default the writer could keep it for 5 ms.
SWITCH_SECONDS = 0.0002


def serve(
    folder: Path,
    *,
    host: str,
    port: int,
    token: str | None,
    workers: int,
    checkpoint_seconds: float,
    announce: Callable[[str], None],
) -> None:
    """Serve a saved folder until SIGTERM or SIGINT. Call it from the main thread.

    Args:
        folder: What `Recommender.save` wrote. A symbolic link is followed once, at the start.
        host: The address to listen on. Any but a loopback address needs a token.
        port: The port, or 0 for a free one.
        token: What every request but those to `/health` must then carry.
        workers: The number of processes that answer requests.
        checkpoint_seconds: The longest time for which a write stays in the journal alone.
        announce: Gets the service's URL, once it takes connections.

    Raises:
        OptionError: The address can't be used, or the token is missing or weak.
        StorageError: The folder can't be loaded.
    """
    folder, metrics = folder.expanduser().resolve(), Metrics(1 + workers)
    with _bound(host, port, token) as listener, threadpool_limits(1):
        divert_warnings()
        compile_kernels(load(folder))
        with suppress(StorageError):  # The workers will say so, and serve reads all the same.
            JournalFile(folder, "rwc").close()
        listener.listen(BACKLOG)
        address, port = listener.getsockname()[:2]
        url = f"http://[{address}]:{port}" if ":" in address else f"http://{address}:{port}"
        worker = _Worker(folder, listener, token, checkpoint_seconds, metrics, os.getpid())
        _supervise(worker, workers, lambda: announce(url))


def _bound(host: str, port: int, token: str | None) -> socket.socket:
    if token is not None and not (
        len(token) >= SHORTEST_TOKEN and all("!" <= c <= "~" for c in token)
    ):
        raise OptionError(
            f"The token must be at least {SHORTEST_TOKEN} ASCII characters, with no spaces. "
            "Make one with `openssl rand -hex 32`."
        )
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found)  # IPv4, where the name has both
        if token is None and not is_loopback(str(address[0])):
            raise OptionError(
                f"Other machines can reach {host}, so it needs a token. Set INDIRECT_REC_TOKEN, "
                "or pass --token-file."
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except OSError as error:
        raise OptionError(
            f"Can't listen on {host}, port {port}: {error}. Choose another --host or --port."
        ) from None
    return listener


@dataclass(frozen=True)
class _Worker:
    folder: Path
    listener: socket.socket
    token: str | None
    checkpoint_seconds: float
    metrics: Metrics
    parent: int

    def start(self, row: int) -> BaseProcess:
        """A fork shares the imported libraries and the compiled kernels."""
        gc.collect()
        process = multiprocessing.get_context("fork").Process(target=self._run, args=(row,))
        process.start()
        return process

    def _run(self, row: int) -> None:
        for stop in (signal.SIGINT, signal.SIGTERM):
            signal.signal(stop, signal.SIG_DFL)
        self.metrics.use_row(row)
        sys.setswitchinterval(SWITCH_SECONDS)
        gc.freeze()  # A full collection would walk every library's objects, and stall requests.
        try:
            app = make_app(self.folder, self.token, self.checkpoint_seconds, self.metrics)
        except Exception as error:
            log.error("A worker couldn't start: %s", described(error))
            time.sleep(GRACE / 2)  # Its successor will likely fare no better at once.
            sys.exit(1)
        config = uvicorn.Config(
            app,
            ws="none",
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            backlog=BACKLOG,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=GRACE,
        )
        server = uvicorn.Server(config)
        threading.Thread(target=self._stop_with_parent, args=(server,), daemon=True).start()
        server.run([self.listener])

    def _stop_with_parent(self, server: uvicorn.Server) -> None:
        while os.getppid() == self.parent:
            time.sleep(TICK)
        server.should_exit = True


def _supervise(worker: _Worker, count: int, announce: Callable[[], None]) -> None:
    stops: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: stops.append(number))
    processes = {row: worker.start(row) for row in range(1, 1 + count)}
    try:
        announce()
        while not stops:
            for row, process in processes.items():
                if not (process.is_alive() or stops):
                    log.error("A worker ended with status %s, and is replaced.", process.exitcode)
                    worker.metrics.count("worker_restarts")
                    processes[row] = worker.start(row)
            time.sleep(TICK)
    finally:
        for process in processes.values():
            process.terminate()
        worker.listener.close()
        for process in processes.values():
            process.join(6 * GRACE)  # It ends with a checkpoint.
            process.kill()
