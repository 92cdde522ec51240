"""implicit's `recommend(recalculate_user=True)` behind FastAPI and uvicorn, for service.py.

It has no guard, no metrics and no writes, and it runs on the event loop, which is its fastest way.
"""

from __future__ import annotations

import pickle
import socket
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from pydantic import BaseModel
from pydantic_core import to_json
from threadpoolctl import threadpool_limits


class Body(BaseModel):
    user_id: str
    n: int = 10


def main(saved: Path) -> None:
    model, matrix, user_ids, item_ids = pickle.loads(saved.read_bytes())
    rows, app = {user: row for row, user in enumerate(user_ids)}, FastAPI()

    @app.post("/recommend")
    async def recommend(body: Body) -> Response:
        row = rows[body.user_id]
        items, scores = model.recommend(row, matrix[row], body.n, recalculate_user=True)
        listed = {"ids": item_ids[items].tolist(), "scores": scores.tolist()}
        return Response(to_json(listed), media_type="application/json")

    with socket.create_server(("127.0.0.1", 0)) as listener, threadpool_limits(1):
        model.num_threads = 1
        print(f"port {listener.getsockname()[1]}", flush=True)
        config = uvicorn.Config(app, log_level="error", proxy_headers=False, server_header=False)
        uvicorn.Server(config).run([listener])


if __name__ == "__main__":
    main(Path(sys.argv[1]))
