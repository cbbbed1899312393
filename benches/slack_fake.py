"""A fake of Slack's Web API, as far as a run needs it. It lists the app's replies, and no other history."""

import json
from collections import defaultdict
from collections.abc import Callable
from typing import Any
from urllib.parse import parse_qsl

from loopback import Caller, after, encode

TEAM = "T0BENCH"
PERSON = "U0PERSON"
APP = {"user": "U0APP", "bot_id": "B0APP"}


class Slack:
    def __init__(self, on_post: Callable[[str | None, str], None]) -> None:
        """`on_post` gets each message's thread and text."""
        self.on_post = on_post
        # A post counts as soon as it arrives, and is acknowledged this many seconds later.
        self.delay = 0.0
        self.posts = 0
        self.threads: dict[str | None, list[dict[str, Any]]] = defaultdict(list)

    def answer(self, caller: Caller, target: str, body: bytes) -> None:
        path, _, query = target.partition("?")
        method = path.rpartition("/")[2]
        fields = json.loads(body) if body.startswith(b"{") else dict(parse_qsl(body.decode() or query))
        result = encode({"ok": True, **self.perform(method, fields)})
        after(self.delay if method == "chat.postMessage" else 0, lambda: caller.respond(result))

    def perform(self, method: str, fields: dict[str, Any]) -> dict[str, object]:
        match method:
            case "chat.postMessage":
                self.posts += 1
                ts = f"1900000000.{self.posts:06}"
                self.threads[fields.get("thread_ts")].append({**fields, **APP, "ts": ts})
                self.on_post(fields.get("thread_ts"), fields["text"])
                return {"channel": fields["channel"], "ts": ts}
            case "conversations.replies":
                return {"messages": self.threads.get(fields["ts"], [])}
            case "auth.test":
                return {"user_id": APP["user"], "bot_id": APP["bot_id"], "team_id": TEAM}
            case "users.info":
                return {"user": {"id": PERSON, "team_id": TEAM}}
            case _:
                return {"messages": []}
