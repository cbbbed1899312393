"""Any running program that takes Slack's events at /hooks/slack, seen from outside."""

import hmac
import os
import time
from collections.abc import Mapping
from typing import Any

from loopback import HOST, Client, encode
from processes import Process

HOOK = "/hooks/slack"
SIGNING_SECRET = "bench-signing-secret"
# The caller's log filter could hide the line that has the port, and a proxy must not take loopback calls.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(("RUST_LOG", "RATCHETD_"))},
    "NO_PROXY": HOST,
    "no_proxy": HOST,
}


def signature_headers(body: bytes, secret: str = SIGNING_SECRET, age: int = 0) -> dict[str, str]:
    sent = int(time.time()) - age
    signature = hmac.digest(secret.encode(), b"v0:%d:%b" % (sent, body), "sha256").hex()
    return {"X-Slack-Request-Timestamp": str(sent), "X-Slack-Signature": f"v0={signature}"}


class Service:
    def __init__(self, process: Process, port: int) -> None:
        self.process = process
        self.hooks = Client(port)
        self.seconds_to_ready = 0.0

    async def webhook(self, payload: Mapping[str, object]) -> Any:
        body = encode(payload)
        return await self.hooks.ask(HOOK, signature_headers(body), body)

    async def challenge(self) -> None:
        """A service is ready once it has answered this."""
        await self.webhook({"type": "url_verification", "challenge": "ready"})
