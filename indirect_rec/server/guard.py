"""What every request passes before its route: who may ask, and how much."""

from __future__ import annotations

import hmac
import re
import time
from base64 import b64decode
from contextlib import suppress
from ipaddress import ip_address

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indirect_rec.limits import MAX_BODY_BYTES
from indirect_rec.server.logs import described, log
from indirect_rec.server.metrics import Metrics
from indirect_rec.server.replies import Json, refusal

_LOCAL_HOST = re.compile(rb"(localhost|127(\.\d{1,3}){3}|\[::1\])(:\d+)?", re.IGNORECASE)
_TOO_LARGE = f"The body is over the limit of {MAX_BODY_BYTES:,} bytes. Send smaller batches."


def is_loopback(address: str) -> bool:
    """Whether only this machine can reach a numeric address."""
    return ip_address(address).is_loopback


class Guard:
    """ASGI middleware that checks each request, and counts it."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._token, self._metrics = app, token and token.encode(), metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        began, status, size = time.perf_counter(), 0, 0

        async def receive_within_limit() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def send_noting_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            app = self._refusal(scope) or self._app
            await app(scope, receive_within_limit, send_noting_status)
        except Exception as error:  # The server would log its message, which may quote an id.
            log.error("A request failed: %s", described(error))
            if not status:
                failure = refusal(500, "internal", "The service failed. Its log says where.")
                await failure(scope, receive, send_noting_status)
        self._metrics.count_request(scope["path"], status, time.perf_counter() - began)

    def _refusal(self, scope: Scope) -> Json | None:
        if scope["path"] == "/health" and scope["method"] in ("GET", "HEAD"):
            return None
        headers = dict(scope["headers"])
        host, origin = headers.get(b"host", b""), headers.get(b"origin")
        if self._token:
            if not hmac.compare_digest(_token_in(headers.get(b"authorization", b"")), self._token):
                message = "Send the service's token, as `Authorization: Bearer TOKEN`."
                return refusal(
                    401, "bad_token", message, {"WWW-Authenticate": 'Basic realm="token"'}
                )
        elif not _LOCAL_HOST.fullmatch(host):  # A web page can point its own name at loopback.
            message = "Without a token, the Host header must be localhost or a loopback address."
            return refusal(403, "bad_host", message)
        if origin is not None and origin.partition(b"://")[2] != host:
            message = "Another site's pages may not call this service. Call it from your server."
            return refusal(403, "bad_origin", message)
        if scope["method"] != "POST":
            return None
        # A page can send a form or plain text anywhere without asking first, but not JSON.
        if (
            headers.get(b"content-type", b"").partition(b";")[0].strip().lower()
            != b"application/json"
        ):
            return refusal(415, "not_json", "Send JSON, with `Content-Type: application/json`.")
        if int(headers.get(b"content-length", 0)) > MAX_BODY_BYTES:
            return refusal(413, "too_large", _TOO_LARGE)
        return None


def _token_in(authorization: bytes) -> bytes:
    """A browser can send the token only as a password, which lets it open the OpenAPI page."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        with suppress(ValueError):
            return b64decode(credentials).partition(b":")[2]
    return credentials.strip() if scheme.lower() == b"bearer" else b""
