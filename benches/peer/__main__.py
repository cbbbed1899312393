"""Wires the peer together, and serves its webhook."""

import asyncio
import gc
import json
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import aiohttp
import uvicorn
from fastapi import FastAPI, Request, Response
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from openai import DefaultAioHttpClient

from . import slack
from .agent import Agent
from .inbox import Inbox
from .runner import Runner
from .settings import CONCURRENCY, PORT, STATE_DIR


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with (
        AsyncSqliteSaver.from_conn_string(str(STATE_DIR / "checkpoints.db")) as checkpointer,
        DefaultAioHttpClient() as model_client,
        aiohttp.ClientSession(headers={"Authorization": "Bearer bench-bot-token"}) as session,
    ):
        await checkpointer.setup()
        await checkpointer.conn.execute("PRAGMA synchronous=NORMAL")
        runner = Runner(Agent(checkpointer, model_client), Inbox(STATE_DIR / "inbox.db"), session)
        app.state.runner = runner
        workers = [asyncio.create_task(runner.work()) for _ in range(CONCURRENCY)]
        # This keeps the collector from scanning the imported libraries again on every pass.
        gc.freeze()
        gc.set_threshold(50_000, 10, 10)
        yield
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


async def receive(request: Request) -> Response:
    body = await request.body()
    if not slack.is_signed(request.headers, body):
        return Response(status_code=401)
    try:
        payload = json.loads(body)
        if payload["type"] == "url_verification":
            return Response(payload["challenge"], media_type="text/plain")
        event_id = payload["event_id"]
        event = payload["event"]
        is_wanted = event["type"] in ("message", "app_mention") and not {"bot_id", "subtype"} & event.keys()
    except (ValueError, KeyError, TypeError):
        return Response(status_code=400)
    if is_wanted:
        request.app.state.runner.accept(event_id, event)
    return Response()


def main() -> None:
    no_telemetry = {"tracing": False, "metrics": False, "logs": False}
    app = FastAPI(lifespan=lifespan, openapi_url=None, telemetry=no_telemetry)
    app.add_api_route("/hooks/slack", receive, methods=["POST"])
    uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="warning", access_log=False)


if __name__ == "__main__":
    main()
