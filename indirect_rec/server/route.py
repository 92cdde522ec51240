"""How a request's body reaches its handler."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from inspect import iscoroutinefunction
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import TypeAdapter, ValidationError
from pydantic_core import from_json
from starlette.exceptions import HTTPException


class _JsonRequest(Request):
    async def json(self) -> Any:
        """Unlike Python's parser, this one refuses NaN, half a character and endless nesting."""
        try:
            return from_json(await self.body(), allow_inf_nan=False)
        except ValueError as error:
            raise HTTPException(400, f"The body is not JSON: {error}.") from None


class JsonRoute(APIRoute):
    """Parses strictly, and calls a handler directly if its `body` is all that was sent.

    FastAPI's search for each argument takes a good part of the time of a list.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual = super().get_route_handler()
        hints = get_type_hints(self.endpoint, include_extras=True)
        is_direct = "body" in hints and iscoroutinefunction(self.endpoint)
        reader = TypeAdapter[Any](hints["body"]) if is_direct else None

        async def handle(given: Request) -> Response:
            request = _JsonRequest(given.scope, given.receive)
            if reader is None or given.scope["query_string"]:
                return await usual(request)
            try:
                arguments = {"body": reader.validate_python(await request.json())}
            except ValidationError:
                return await usual(request)  # which refuses it in its own form
            if "request" in hints:
                arguments["request"] = request
            return await self.endpoint(**arguments)

        return handle
