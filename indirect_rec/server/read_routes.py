"""The routes that change nothing: lists, scores, explanations and records."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Body
from starlette.concurrency import run_in_threadpool

from indirect_rec.data.ids import json_id
from indirect_rec.errors import OptionError
from indirect_rec.limits import MAX_SERVED_ENTRIES
from indirect_rec.lists.policies.exploration import POLICIES
from indirect_rec.server import bodies
from indirect_rec.server.folder import ServedFolder, Snapshot
from indirect_rec.server.metrics import Metrics
from indirect_rec.server.replies import Json, Listed, ListedFor, Scores
from indirect_rec.server.writer import Writer

# Up to this length a list takes less time than handing it to a thread and back.
SHORT_LIST = 100
_LIST_OPTIONS = frozenset(bodies.ListOptions.model_fields)
T = TypeVar("T")


def add_read_routes(
    router: APIRouter, folder: ServedFolder, writer: Writer, metrics: Metrics
) -> None:
    """Add the routes. FastAPI runs those that aren't `async` on other threads."""
    post = partial(router.post, tags=["Reads"])
    snapshot_for = writer.snapshot_for

    @post("/recommend", response_model=Listed)
    async def recommend(body: bodies.Recommend) -> Json:
        """A user's best items, known and new together."""
        now = await snapshot_for(body.user_id)
        user, options = _user(now, body), _list_options(now, body)
        call = partial(now.rec.recommend, user, history=_history(now, body.history), **options)
        listed = await _run(call, body)
        metrics.count_list(None if body.profile is not None else user, listed)
        return Json(listed.to_dict())

    @post("/recommend-many", response_model=list[ListedFor])
    async def recommend_many(body: bodies.RecommendMany) -> Json:
        """A list for each user. With `"on_unknown": "skip"`, unknown users get none."""
        if len(body.user_ids) * body.n > MAX_SERVED_ENTRIES:
            raise OptionError(
                f"{len(body.user_ids):,} lists of {body.n:,} are over the limit of "
                f"{MAX_SERVED_ENTRIES:,} entries. Ask for fewer users at a time."
            )
        now = await snapshot_for(*body.user_ids)
        users, options = now.users.many(body.user_ids), _list_options(now, body)
        many = await run_in_threadpool(now.rec.recommend_many, users, **options)
        lists = list(zip(many.users.tolist(), many, strict=True))
        for user, listed in lists:
            metrics.count_list(user, listed)
        return Json([{"user_id": user and json_id(user), **each.to_dict()} for user, each in lists])

    @post("/similar", response_model=Listed)
    async def similar(body: bodies.Similar) -> Json:
        """The items most related to one, by content and by what users choose with it."""
        now = await snapshot_for(body.user_id)
        user, options = now.users.one(body.user_id), _list_options(now, body)
        listed = await _run(
            partial(now.rec.similar_items, _item(now, body), user=user, **options), body
        )
        metrics.count_list(user, listed)
        return Json(listed.to_dict())

    @post("/recommend-users", response_model=Listed)
    def recommend_users(body: bodies.RecommendUsers) -> Json:
        """The users who score an item highest."""
        now = folder.snapshot
        listed = now.rec.recommend_users(
            _item(now, body),
            body.n,
            candidates=now.users.many(body.candidates),
            exclude=now.users.many(body.exclude),
            exclude_seen=body.exclude_seen,
            on_unknown=body.on_unknown,
        )
        return Json(listed.to_dict())

    @post("/score", response_model=Scores)
    async def score(body: bodies.Score) -> Json:
        """How much a user would like each of some items."""
        now = await snapshot_for(body.user_id)
        history = _history(now, body.history)
        matrix = await run_in_threadpool(
            now.rec.score_matrix,
            [_user(now, body)],
            now.items.many(body.items),
            history=None if history is None else [history],
            on_unknown=body.on_unknown,
        )
        return Json({"scores": matrix[0].tolist()})

    @post("/explain", response_model=dict[str, Any])
    async def explain(body: bodies.Explain) -> Json:
        """The score and the rank score, the parts that add up to each, and the donors."""
        now = await snapshot_for(body.user_id)
        explanation = await run_in_threadpool(
            now.rec.explain,
            _user(now, body),
            _item(now, body),
            history=_history(now, body.history),
            ranking=body.ranking,
            on_unknown=body.on_unknown,
        )
        return Json(explanation.to_dict())

    @post("/items/get", response_model=list[bodies.Record])
    def get_items(
        ids: Annotated[bodies.Ids, Body()], on_unknown: bodies.Skipping = "error"
    ) -> Json:
        """The stored record of each item, removed and expired ones included."""
        now = folder.snapshot
        records = now.rec.get_items(now.items.many(ids), on_unknown=on_unknown)
        return Json([{now.id_column: json_id(id_), **each} for id_, each in records.items()])


async def _run(call: Callable[[], T], body: bodies.ListOptions) -> T:
    """A long list goes to a thread, so that it doesn't hold up the short ones."""
    return call() if body.n <= SHORT_LIST else await run_in_threadpool(call)


def _list_options(now: Snapshot, body: bodies.ListOptions) -> dict[str, Any]:
    options = {name: getattr(body, name) for name in body.model_fields_set & _LIST_OPTIONS}
    for name in options.keys() & ("candidates", "exclude"):
        options[name] = now.items.many(options[name])
    if isinstance(explore := body.explore, bodies.Exploring):
        policy, settings = POLICIES[explore.policy], explore.model_dump(exclude_none=True)
        del settings["policy"]
        if strays := settings.keys() - {field.name for field in fields(policy)}:
            raise OptionError(f"The policy {explore.policy} has no {min(strays)}. Leave it out.")
        options["explore"] = policy(**settings)
    return options


def _user(now: Snapshot, body: bodies.Recommend | bodies.Score | bodies.Explain) -> Any:
    if body.profile is None:
        return now.users.one(body.user_id)
    if body.user_id is not None:
        raise OptionError("Give either user_id or profile, not both.")
    return body.profile


def _item(now: Snapshot, body: bodies.Similar | bodies.RecommendUsers | bodies.Explain) -> Any:
    if (body.item_id is None) == (body.item is None):
        raise OptionError("Give either item_id, or a record as item.")
    return now.items.one(body.item_id) if body.item is None else body.item


def _history(now: Snapshot, history: list[Any] | None) -> Any:
    if history and isinstance(history[0], bodies.Weighted):
        return {now.items.one(each.item_id): each.weight for each in history}
    return now.items.many(history)
