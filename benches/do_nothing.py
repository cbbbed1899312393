"""Makes the calls of a real run from canned requests, and stores nothing. It shows the rig's own limits."""

import asyncio
import json
import os
from urllib.parse import urlsplit

import outcome
from jobs import PAGE, READS
from loopback import Caller, Client, encode, serving
from model_fake import calls

# A run starts this many seconds late, so that it need not compete with the acknowledgements of a burst.
WAIT = float(os.environ.get("WAIT", "0"))
COMPLETIONS = "/v1/chat/completions"
PLACEHOLDER = "@TASK@"
READ = [calls("read_file", {"path": "docs/0.md"}, 0), {"role": "tool", "content": PAGE}]
TURNS = [
    encode({"model": "fake", "messages": [{"role": "user", "content": PLACEHOLDER}, *READ * reads]})
    for reads in range(READS + 1)
]
GRADING = encode(
    {"model": "fake", "response_format": {"json_schema": {"schema": {}}}, "messages": READ * READS}
)


async def serve() -> None:
    model = Client(urlsplit(os.environ["MODEL_BASE_URL"]).port or 80)
    slack = Client(urlsplit(os.environ["SLACK_API_URL"]).port or 80)
    seen: set[str] = set()

    async def run(event: dict[str, str]) -> None:
        if WAIT:
            await asyncio.sleep(WAIT)
        for turn in TURNS:
            reply = await model.ask(
                COMPLETIONS, {}, turn.replace(PLACEHOLDER.encode(), event["text"].encode())
            )
        await model.ask(COMPLETIONS, {}, GRADING)
        text = reply["choices"][0]["message"]["content"]
        post = {"channel": event["channel"], "thread_ts": event["ts"], "text": text}
        await slack.ask("/api/chat.postMessage", {}, encode(post))

    def receive(caller: Caller, _target: str, body: bytes) -> None:
        caller.respond(b"")
        payload = json.loads(body)
        if "event" in payload and payload["event_id"] not in seen:
            seen.add(payload["event_id"])
            runs.create_task(run(payload["event"]))

    async with asyncio.TaskGroup() as runs, serving(receive, int(os.environ["PORT"])):
        await asyncio.Event().wait()


if __name__ == "__main__":
    outcome.run(serve())
