"""The JSON that the routes return, and the status that each error gets."""

from __future__ import annotations

from typing import Any, Literal

from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel
from pydantic_core import to_json
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse

from indirect_rec.errors import IndirectRecError, StorageError, UnknownIdError, quoted
from indirect_rec.server.bodies import Id

# The library's remedies name Python calls. These take their place, by the error's code.
REMEDIES = {
    "departed_item": "Bring it back with POST /items.",
    "seen_unknown": 'Retrain with the interactions, or accept repeats with "exclude_seen": false.',
    "unknown_item": "A new item needs POST /items first. With many ids, on_unknown may be skip.",
    "unknown_user": "Check the id, or set on_unknown: fallback for a list, skip for a write.",
}


class Json(JSONResponse):
    """A response that is written directly, since the classes below only describe it."""

    def render(self, content: Any) -> bytes:
        return to_json(content, inf_nan_mode="null", fallback=str)


class Listed(BaseModel):
    """One list, best first."""

    ids: list[Id]
    scores: list[float | None]
    sources: list[str]
    reasons: list[str]


class ListedFor(Listed):
    """One user's list."""

    user_id: Id | None


class Scores(BaseModel):
    """A score for each item, in the order asked."""

    scores: list[float | None]


class Taken(BaseModel):
    """How many events were stored, and how many were skipped for their unknown items."""

    taken: int
    skipped: int


class Done(BaseModel):
    """The write is on disk. A warning means that it deserves a look."""

    warnings: list[str]


class Health(BaseModel):
    """Lists are served in any case. `read_only` refuses writes, and `stale` misses others'."""

    status: Literal["ok", "read_only", "stale"]
    version: int


class Refusal(BaseModel):
    """Why a request was refused. It changed nothing."""

    error: str
    code: str


def refusal(status: int, code: str, message: str, headers: Any = None) -> Json:
    """The response to a request that was refused."""
    return Json({"error": message, "code": code}, status, headers)


async def refusal_for(_request: object, error: Exception) -> Json:
    """The response for an error of the library's, or of the framework's."""
    if isinstance(error, RequestValidationError):
        return refusal(422, "bad_input", _first_fault(error))
    if isinstance(error, HTTPException):
        code = {400: "bad_json", 404: "no_route", 405: "no_route", 413: "too_large"}.get(
            error.status_code
        )
        return refusal(error.status_code, code or "bad_input", error.detail, error.headers)
    assert isinstance(error, IndirectRecError)
    if isinstance(error, StorageError):
        return refusal(503, error.code or "unreadable", str(error), {"Retry-After": "1"})
    status = (
        404 if isinstance(error, UnknownIdError) else 409 if error.code == "key_reused" else 422
    )
    message = f"{error.problem} {REMEDIES.get(error.code or '', error.remedy)}".rstrip()
    return refusal(status, error.code or "bad_input", message)


def _first_fault(error: RequestValidationError) -> str:
    fault = error.errors()[0]
    place = "".join(f"[{at}]" if isinstance(at, int) else f".{at:.80}" for at in fault["loc"])[1:]
    if fault["type"] == "extra_forbidden":
        return f"{place} is not a field of this route. /openapi.json lists its fields."
    if fault["type"] == "missing":
        return f"{place} is missing."
    return f"{place} is {quoted(fault['input'])}. {fault['msg']}."
