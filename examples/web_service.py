"""A news feed served by several worker processes that share one saved recommender.

    python examples/web_service.py model --port 8000 --workers 3

    curl localhost:8000/publish -d '{"item_id": "lions", "title": "Lions at risk in Africa"}'
    curl localhost:8000/click -d '{"user_id": "visitor-1", "item_id": "lions"}'
    curl 'localhost:8000/feed?user_id=visitor-1&n=5'

If the folder doesn't exist, the demo site is saved there first. The service listens on loopback
and has no authentication; the three route functions carry over to any web framework.
"""

from __future__ import annotations

import json
import multiprocessing
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import click
from filelock import FileLock

from indirect_rec import demo, load, wrap
from indirect_rec.errors import StorageError

MAX_BYTES = 1_000_000


class Site:
    def __init__(self, folder: Path) -> None:
        self.folder, self.rec = folder, load(folder)

    def publish(self, article: dict[str, Any]) -> dict[str, Any]:
        with self._writing():
            self.rec.add_items({article["item_id"]: article})
        return {}

    def click(self, event: dict[str, Any]) -> dict[str, Any]:
        with self._writing():
            counts = self.rec.observe([event])
        return {"taken": counts.taken}

    def feed(self, query: dict[str, Any]) -> dict[str, Any]:
        self._catch_up()
        user, n = query.get("user_id"), int(query.get("n", 10))
        return self.rec.recommend(user, n, new_share=0.2, on_unknown="fallback").to_dict()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Workers take turns as the one writer. A busy site would queue clicks and save batches."""
        with FileLock(self.folder / "turn.lock"):
            self._catch_up()
            yield
            self.rec.save(self.folder)

    def _catch_up(self) -> None:
        # A change is unsaved only if its save failed, and then its client was told to try again.
        self.rec.refresh(discard_changes=True)


class Server(HTTPServer):
    request_queue_size = 128
    site: Site


class Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 30

    def do_GET(self) -> None:
        query = dict(parse_qsl(urlsplit(self.path).query))
        self._serve({"/feed": self.server.site.feed}, lambda: query)

    def do_POST(self) -> None:
        site = self.server.site
        self._serve({"/publish": site.publish, "/click": site.click}, self._body)

    def _body(self) -> dict[str, Any]:
        size = int(self.headers.get("Content-Length", 0))
        body = json.loads(self.rfile.read(size)) if 0 < size <= MAX_BYTES else None
        if not isinstance(body, dict) or not isinstance(body.get("item_id"), str):
            raise ValueError(f"Send a JSON object with an item_id, in at most {MAX_BYTES} bytes.")
        return body

    def _serve(self, routes: dict[str, Callable[..., Any]], read: Callable[[], Any]) -> None:
        route = routes.get(urlsplit(self.path).path)
        try:
            status, answer = (200, route(read())) if route else (404, {"error": "No such route."})
        except ValueError as error:  # IndirectRecError is one, and its message gives the remedy
            status, answer = 503 if isinstance(error, StorageError) else 400, {"error": str(error)}
        answer |= {"version": self.server.site.rec.version, "worker": os.getpid()}
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


def save_demo(folder: Path) -> None:
    site = demo.news_site()
    ids: dict[str, Any] = {"user_ids": site.user_ids, "item_ids": site.item_ids}
    wrap(site.train_als(), site.articles, interactions=site.clicks, **ids).save(folder)


@click.command(help="Serve /publish, /click and /feed from a saved recommender.")
@click.argument("folder", type=Path)
@click.option("--port", default=8000, help="0 picks a free one.")
@click.option("--workers", default=3)
def main(folder: Path, port: int, workers: int) -> None:
    if not folder.exists():
        save_demo(folder)
    server = Server(("127.0.0.1", port), Handler)
    server.site = Site(folder)
    server.site.feed({})  # compile the kernels once, for all the workers
    fork = multiprocessing.get_context("fork")
    processes = [fork.Process(target=server.serve_forever, daemon=True) for _ in range(workers)]
    for process in processes:
        process.start()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # an orderly exit stops the workers too
    print(f"Serving with {workers} workers on port {server.server_port}", flush=True)
    for process in processes:
        process.join()


if __name__ == "__main__":
    main()
