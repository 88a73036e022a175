"""The server that a careful LangGraph user would write instead: FastAPI over `get_state`.

    THREADDESK_API_KEY=... python benches/peer.py LOAD.sqlite --port 8000

Tuning: handlers run on the event loop, since the work is CPU-bound and a thread pool only adds hand-overs;
replies skip FastAPI's encoder; there is no access log; start-up objects are frozen out of the garbage
collector. There is no cache and no side index, so every answer is current.

Where it differs from Threaddesk, it does less: a thread has fewer fields, and a search for `interrupted`
finds only threads with a question, which lets SQL narrow the candidates.
"""

import argparse
import gc
import hmac
import os
import sqlite3
from pathlib import Path
from typing import Any, Literal

import orjson
import uvicorn
from fastapi import FastAPI, HTTPException, Request, Response
from graphs import Graphs
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import StateSnapshot
from pydantic import BaseModel, Field

Status = Literal["idle", "busy", "interrupted", "error"]

MARKER_CHANNELS: dict[Status | None, str] = {"interrupted": "__interrupt__", "error": "__error__"}
NEWEST_FIRST = """
    SELECT thread_id, max(checkpoint_id) AS latest FROM checkpoints
    WHERE checkpoint_ns = '' GROUP BY thread_id ORDER BY latest DESC
"""
NEWEST_FIRST_WITH_MARKER = f"""
    SELECT thread_id FROM ({NEWEST_FIRST}) AS head
    WHERE EXISTS (
        SELECT 1 FROM writes
        WHERE writes.thread_id = head.thread_id AND checkpoint_ns = ''
          AND checkpoint_id = head.latest AND idx < 0 AND channel = ?
    )
    ORDER BY latest DESC
"""


class Search(BaseModel):
    status: Status | None = None
    limit: int = Field(default=10, ge=1, le=1000)


def status_of(state: StateSnapshot) -> Status:
    if any(task.error for task in state.tasks):
        return "error"
    if state.interrupts:
        return "interrupted"
    return "busy" if state.next else "idle"


def describe(thread_id: str, state: StateSnapshot) -> dict[str, Any]:
    return {
        "thread_id": thread_id,
        "status": status_of(state),
        "updated_at": state.created_at,
        "metadata": state.metadata,
        "values": state.values,
        "interrupts": {one.id: [one] for one in state.interrupts},
    }


def json_response(body: Any) -> Response:
    """Encode with orjson; messages go by their fields, faster than `model_dump`."""
    return Response(orjson.dumps(body, default=vars), media_type="application/json")


def create_app(database: Path, key: bytes) -> FastAPI:
    conn = sqlite3.connect(database.resolve().as_uri() + "?mode=rw", uri=True, check_same_thread=False)
    conn.execute("PRAGMA cache_size = -16000")
    graphs = Graphs(SqliteSaver(conn))
    app = FastAPI(openapi_url=None)

    # A plain call: `Depends` and middleware both cost more.
    def authorize(request: Request) -> None:
        if not hmac.compare_digest(request.headers.get("x-api-key", "").encode(), key):
            raise HTTPException(401, "wrong key")

    @app.get("/v1/fleet/threads/{thread_id}")
    async def get_thread(request: Request) -> Response:
        authorize(request)
        thread_id = request.path_params["thread_id"]
        state = graphs.state(thread_id)
        if state.created_at is None:
            raise HTTPException(404, "no such thread")
        return json_response(describe(thread_id, state))

    @app.get("/v1/ai/workflow/chat/snapshot")
    async def get_snapshot(request: Request) -> Response:
        authorize(request)
        state = graphs.state(request.query_params.get("conversationId", ""))
        data = {
            "isActive": status_of(state) == "busy",
            "mode": state.values.get("mode"),
            "pendingInterrupt": state.interrupts[0].value if state.interrupts else None,
        }
        return json_response({"code": 200, "message": "success", "data": data})

    @app.post("/v1/fleet/threads/search")
    async def search(request: Request, query: Search) -> Response:
        authorize(request)
        if marker := MARKER_CHANNELS.get(query.status):
            candidates = conn.execute(NEWEST_FIRST_WITH_MARKER, (marker,)).fetchall()
        else:
            candidates = conn.execute(NEWEST_FIRST).fetchall()
        found = []
        for thread_id, *_ in candidates:
            state = graphs.state(thread_id)
            if query.status in (None, status_of(state)):
                found.append(describe(thread_id, state))
                if len(found) == query.limit:
                    break
        return json_response(found)

    @app.get("/ok")
    async def ok() -> Response:
        return json_response({"ok": True})

    return app


def main() -> None:
    parser = argparse.ArgumentParser(description="Serve a load file with FastAPI.")
    parser.add_argument("database", type=Path, help="a file made by make_load.py")
    parser.add_argument("--port", type=int, default=8000)
    args = parser.parse_args()
    app = create_app(args.database, os.environ["THREADDESK_API_KEY"].encode())
    gc.collect()
    gc.freeze()
    uvicorn.run(
        app,
        host="127.0.0.1",
        port=args.port,
        loop="uvloop",
        http="httptools",
        access_log=False,
        proxy_headers=False,
        log_level="warning",
    )


if __name__ == "__main__":
    main()
