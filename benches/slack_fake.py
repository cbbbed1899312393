"""A fake of Slack's Web API, as far as a run needs it. Every channel's history is empty."""

import json
from collections.abc import Callable

TEAM = "T0BENCH"
PERSON = "U0PERSON"


class Slack:
    def __init__(self, on_post: Callable[[str | None, str], None]) -> None:
        """`on_post` gets each message's thread and text."""
        self.on_post = on_post
        self.posts = 0

    async def answer(self, target: str, body: bytes) -> object:
        match target.partition("?")[0].rpartition("/")[2]:
            case "chat.postMessage":
                message = json.loads(body)
                self.on_post(message.get("thread_ts"), message["text"])
                self.posts += 1
                return {"ok": True, "channel": message["channel"], "ts": f"1900000000.{self.posts:06}"}
            case "auth.test":
                return {"ok": True, "user_id": "U0APP", "bot_id": "B0APP", "team_id": TEAM}
            case "users.info":
                return {"ok": True, "user": {"id": PERSON, "team_id": TEAM}}
            case _:
                return {"ok": True, "messages": []}
