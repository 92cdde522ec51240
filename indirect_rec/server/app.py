"""One worker's ASGI application."""

from __future__ import annotations

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse

from indirect_rec.errors import IndirectRecError
from indirect_rec.server.checkpoints import Checkpoints
from indirect_rec.server.folder import ServedFolder
from indirect_rec.server.guard import Guard
from indirect_rec.server.metrics import Metrics
from indirect_rec.server.read_routes import add_read_routes
from indirect_rec.server.replies import Health, Json, Refusal, refusal_for
from indirect_rec.server.route import JsonRoute
from indirect_rec.server.write_routes import add_write_routes
from indirect_rec.server.writer import Writer

_REFUSALS: dict[int | str, dict[str, Any]] = {
    "4XX": {"model": Refusal, "description": "Bad input. Nothing was changed."},
    503: {"model": Refusal, "description": "The folder can't take the write now. Send it again."},
}


def make_app(path: Path, token: str | None, checkpoint_seconds: float, metrics: Metrics) -> FastAPI:
    """Load the folder, start its writer, and return the application that serves it."""
    folder = ServedFolder(path)
    writer = Writer(folder, Checkpoints(folder, checkpoint_seconds, metrics))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        yield
        writer.close()

    app = FastAPI(
        title="indirect-rec",
        summary="Lists, scores and durable writes for one saved recommender.",
        version="1",
        lifespan=lifespan,
        responses=_REFUSALS,
        exception_handlers=dict.fromkeys(
            (IndirectRecError, RequestValidationError, HTTPException), refusal_for
        ),
        generate_unique_id_function=lambda route: route.name,
        redirect_slashes=False,
        redoc_url=None,
    )
    app.router.route_class = JsonRoute
    app.add_middleware(Guard, token=token, metrics=metrics)
    add_read_routes(app.router, folder, writer, metrics)
    add_write_routes(app.router, folder, writer, metrics)
    get = partial(app.get, tags=["Monitoring"])

    @get("/health", response_model=Health)
    async def health() -> Json:
        """Whether the service is up. It needs no token."""
        status = "stale" if writer.following else "read_only" if writer.writing else "ok"
        return Json({"status": status, "version": folder.snapshot.version})

    @get("/metrics", response_class=PlainTextResponse)
    def prometheus_metrics() -> Response:
        """All workers' metrics, for Prometheus."""
        now = folder.snapshot
        text = metrics.exposition(now.rec.summary(), now.version)
        return Response(text, media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @get("/info", response_model=dict[str, Any])
    def info() -> Json:
        """What the recommender holds, and the settings that it chose."""
        now = folder.snapshot
        return Json({"version": now.version, **now.rec.summary().to_dict()})

    return app
