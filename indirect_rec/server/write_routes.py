"""The routes that change the recommender. Each replies only once its write is on disk."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from hashlib import blake2b
from typing import Annotated, Any

from fastapi import APIRouter, Body, Request

from indirect_rec.errors import EventError, IdError, OptionError
from indirect_rec.recommender import Recommender
from indirect_rec.server import bodies
from indirect_rec.server.bodies import Skipping
from indirect_rec.server.folder import ServedFolder, Snapshot
from indirect_rec.server.group import Observation, Reply, Write
from indirect_rec.server.logs import collected_warnings
from indirect_rec.server.metrics import Metrics
from indirect_rec.server.replies import Done, Json, Taken
from indirect_rec.server.writer import Writer

KEY_HEADER = {
    "name": "Idempotency-Key",
    "in": "header",
    "schema": {"type": "string", "minLength": 1},
    "description": "Any text that is unique to this request. For a day, a retry with the same "
    "key gets the first reply again, and changes nothing.",
}
Ids = Annotated[bodies.Ids, Body()]


def add_write_routes(
    router: APIRouter, folder: ServedFolder, writer: Writer, metrics: Metrics
) -> None:
    """Add the routes."""
    post = partial(router.post, tags=["Writes"], openapi_extra={"parameters": [KEY_HEADER]})

    async def submitted(request: Request, change: Any) -> tuple[Reply, bool]:
        write = Write(change)
        if (key := request.headers.get("idempotency-key")) is not None:
            if not key:
                raise OptionError("The Idempotency-Key is empty. Give a unique text, or no key.")
            # Either may name a user, and receipts outlast the forgetting of one.
            target = f"{request.scope['path']}?{request.scope['query_string']}\n".encode()
            write.key, write.request = _digest(key.encode()), _digest(target + await request.body())
        await writer.submit(write)
        if isinstance(write.outcome, Exception):
            raise write.outcome
        assert write.outcome is not None
        return write.outcome, write.is_retry

    async def done(request: Request, call: Callable[[Recommender], None]) -> Json:
        def change(rec: Recommender) -> Reply:
            with collected_warnings() as warnings:
                call(rec)
            return {"warnings": warnings}

        return _response(*await submitted(request, change))

    @post("/events", response_model=Taken)
    async def observe(
        request: Request, body: bodies.Events, on_unknown: Skipping = "error"
    ) -> Json:
        """Take in clicks, ratings and impressions. `skip` passes over those on unknown items."""
        _prepare(folder.snapshot, body)
        reply, is_retry = await submitted(request, Observation(body, on_unknown))
        if not is_retry:
            metrics.count_choices(body)
            for outcome, count in reply.items():
                metrics.count("events", outcome, by=count)
        return _response(reply, is_retry)

    @post("/items", response_model=Done)
    async def add_items(request: Request, items: bodies.Records) -> Json:
        """Add items, or replace their records. Each needs an `item_id`."""
        column = _typed(folder.snapshot, items)
        return await done(
            request, lambda rec: rec.add_items(items, id_column=column) if items else None
        )

    @post("/items/update", response_model=Done)
    async def update_items(
        request: Request, items: bodies.Records, on_unknown: Skipping = "error"
    ) -> Json:
        """Change some fields of stored items, and keep the rest. `null` clears a field."""
        options: Any = {"id_column": _typed(folder.snapshot, items), "on_unknown": on_unknown}
        return await done(
            request, lambda rec: rec.update_items(items, **options) if items else None
        )

    @post("/items/remove", response_model=Done)
    async def remove_items(request: Request, ids: Ids, on_unknown: Skipping = "error") -> Json:
        """Stop recommending items. They still count in histories and as donors."""
        items = folder.snapshot.items.many(ids)
        return await done(request, lambda rec: rec.remove_items(items, on_unknown=on_unknown))

    @post("/users/forget", response_model=Done)
    async def forget_users(request: Request, ids: Ids, on_unknown: Skipping = "error") -> Json:
        """Erase users. A checkpoint follows at once, and takes them out of the folder's files."""
        users = folder.snapshot.users.many(ids)
        return await done(request, lambda rec: rec.forget_users(users, on_unknown=on_unknown))


def _response(reply: Reply, is_retry: bool) -> Json:
    return Json(reply, headers={"Idempotent-Replayed": "true"} if is_retry else None)


def _digest(content: bytes) -> bytes:
    return blake2b(content, digest_size=16).digest()


def _prepare(now: Snapshot, events: list[Any]) -> None:
    """Give all requests' events the same fields and types, so that they can share one call."""
    are_plain = now.users.is_plain and now.items.is_plain
    for event in events:
        user, item = event["user_id"], event["item_id"]
        if not are_plain or type(user) is list or type(item) is list:
            event["user_id"], event["item_id"] = now.users.one(user), now.items.one(item)
        if "rating" in event and (rating := event.pop("rating")) is not None:
            if event.get("weight") is not None:
                raise EventError("An event has both a weight and a rating. Give one of them.")
            event["weight"] = rating


def _typed(now: Snapshot, records: list[bodies.Record]) -> str:
    """Give the records' ids their type, and return the name of their field."""
    column = now.id_column if records and now.id_column in records[0] else "item_id"
    for number, record in enumerate(records):
        if record.get(column) is None:
            raise IdError(f"body[{number}] has no {column}. Give each record one.")
        record[column] = now.items.one(record[column])
    return column
