"""One `ratchetd serve`, and the ways to talk to it: Slack's webhook, the API and commands."""

import asyncio
import json
import re
import time
from collections.abc import AsyncIterator, Iterable, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from loopback import Client
from outcome import WAIT_TIMEOUT, Failure, holds_within, together
from processes import Process, output_of, running
from service import ENVIRONMENT, Service

LISTENING = re.compile(r'^(?=.*"listening").*"address":"[\d.]+:(\d+)"', re.MULTILINE)
SUBMITTERS = 8


class Daemon(Service):
    def __init__(self, binary: Path, folder: Path, process: Process, port: int) -> None:
        super().__init__(process, port)
        self.binary, self.folder = binary, folder
        self.data_dir = folder / "data"
        self.admin: Client | None = None
        self.token = ""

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

    async def submit(self, task: str) -> str:
        """Gives the first agent a task through the API, and returns the run's ID."""
        return str((await self.api("runs", {"agent": "agent-0", "task": task}))["id"])

    async def submit_all(self, tasks: Iterable[str]) -> None:
        unsent = iter(tasks)

        async def submitter() -> None:
            for task in unsent:
                await self.submit(task)

        # This signs in, which the submitters would otherwise each do.
        await self.api("status")
        await together(submitter() for _ in range(SUBMITTERS))

    async def workload(self) -> tuple[int, int]:
        """Runs in the queue, and runs held by workers, according to the queue's count or the daemon's own."""
        status = await self.api("status")
        (agent,) = status["agents"]
        return agent["waiting"], max(agent["in_hand"], sum(len(it["steps"]) for it in status["daemons"]))

    async def settle(self) -> None:
        """Waits for as long as the queue keeps getting shorter."""
        least, deadline = None, 0.0
        while any(now := await self.workload()):
            if least is None or sum(now) < least:
                least, deadline = sum(now), time.monotonic() + WAIT_TIMEOUT
            elif time.monotonic() > deadline:
                raise Failure(f"{now[1]} runs stay in workers' hands, and {now[0]} in the queue")
            await asyncio.sleep(0.25)


@asynccontextmanager
async def started(binary: Path, folder: Path, timeout: float = WAIT_TIMEOUT) -> AsyncIterator[Daemon]:
    began = time.monotonic()
    command = [str(binary), "serve", "--log-format", "json", "--config", str(folder / "ratchetd.toml")]
    async with running(command, folder, ENVIRONMENT) as process:
        await holds_within(timeout, lambda: LISTENING.search(process.output()))
        if not (listening := LISTENING.search(process.output())):
            raise Failure(f"the daemon did not start in {timeout:.0f} s:\n{process.output()}")
        daemon = Daemon(binary, folder, process, int(listening[1]))
        try:
            await daemon.challenge()
            daemon.seconds_to_ready = time.monotonic() - began
            yield daemon
        except Failure as failure:
            lines = [line for line in process.log.read_text().splitlines() if '"INFO"' not in line]
            raise Failure("\n".join([str(failure), *lines[-5:]])) from None
        finally:
            daemon.hooks.close()
            if daemon.admin:
                daemon.admin.close()
