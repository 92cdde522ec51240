"""How a request's body reaches its handler."""

from __future__ import annotations

from collections.abc import Callable, Coroutine
from inspect import iscoroutinefunction
from typing import Any, get_type_hints

from fastapi import Request, Response
from fastapi.routing import APIRoute
from pydantic import ValidationError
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
    """Parses strictly, and calls a handler that takes only a `body` directly.

    FastAPI's search for each argument takes a good part of the time of a list.
    """

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        usual, hints = super().get_route_handler(), get_type_hints(self.endpoint)
        is_direct = hints.keys() == {"body", "return"} and iscoroutinefunction(self.endpoint)

        async def handle(given: Request) -> Response:
            request = _JsonRequest(given.scope, given.receive)
            if not is_direct:
                return await usual(request)
            try:
                body = hints["body"].model_validate(await request.json())
            except ValidationError:
                return await usual(request)  # which refuses it in its own form
            return await self.endpoint(body)

        return handle
