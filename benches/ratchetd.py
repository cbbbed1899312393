"""One `ratchetd serve`, and the ways to talk to it: Slack's webhook, the API and commands."""

import hmac
import json
import os
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from loopback import HOST, Client
from outcome import WAIT_TIMEOUT, Failure, holds_within
from processes import Process, output_of, running

SIGNING_SECRET = "bench-signing-secret"
LISTENING = re.compile(r'^(?=.*"listening").*"address":"[\d.]+:(\d+)"', re.MULTILINE)
# The caller's log filter could hide the line that has the port, and a proxy must not take loopback calls.
ENVIRONMENT = {
    **{name: value for name, value in os.environ.items() if not name.startswith(("RUST_LOG", "RATCHETD_"))},
    "NO_PROXY": HOST,
    "no_proxy": HOST,
}


class Daemon:
    def __init__(self, binary: Path, folder: Path, process: Process, port: int) -> None:
        self.binary, self.folder, self.process = binary, folder, process
        self.data_dir = folder / "data"
        self.hooks = Client(port)
        self.admin: Client | None = None
        self.token = ""
        self.seconds_to_ready = 0.0

    async def webhook(self, payload: Mapping[str, object]) -> Any:
        body, sent = json.dumps(payload).encode(), str(int(time.time()))
        signature = hmac.digest(SIGNING_SECRET.encode(), f"v0:{sent}:".encode() + body, "sha256").hex()
        headers = {"X-Slack-Request-Timestamp": sent, "X-Slack-Signature": f"v0={signature}"}
        return await self.hooks.ask("/hooks/slack", headers, body)

    async def cli(self, *words: str) -> str:
        config = str(self.folder / "ratchetd.toml")
        return await output_of([str(self.binary), *words, "--config", config], ENVIRONMENT)

    async def api(self, path: str, body: Mapping[str, str] | None = None) -> Any:
        if self.admin is None:
            printed = await self.cli("dashboard")
            if not (link := re.search(r"http://[\d.]+:(\d+)\S*token=([\w-]+)", printed)):
                raise Failure(f"`dashboard` printed no link: {printed}")
            self.admin, self.token = Client(int(link[1])), link[2]
        data = None if body is None else json.dumps(body).encode()
        return await self.admin.ask(f"/api/{path}", {"Authorization": f"Bearer {self.token}"}, data)


@asynccontextmanager
async def started(binary: Path, folder: Path, timeout: float = WAIT_TIMEOUT) -> AsyncIterator[Daemon]:
    """It is ready once it has answered Slack's signed challenge."""
    began = time.monotonic()
    command = [str(binary), "serve", "--log-format", "json", "--config", str(folder / "ratchetd.toml")]
    async with running(command, folder, ENVIRONMENT) as process:
        await holds_within(timeout, lambda: LISTENING.search(process.output()))
        if not (listening := LISTENING.search(process.output())):
            raise Failure(f"the daemon did not start in {timeout:.0f} s:\n{process.output()}")
        daemon = Daemon(binary, folder, process, int(listening[1]))
        try:
            await daemon.webhook({"type": "url_verification", "challenge": "ready"})
            daemon.seconds_to_ready = time.monotonic() - began
            yield daemon
        except Failure as failure:
            lines = [line for line in process.log.read_text().splitlines() if '"INFO"' not in line]
            raise Failure("\n".join([str(failure), *lines[-5:]])) from None
        finally:
            daemon.hooks.close()
            if daemon.admin:
                daemon.admin.close()
