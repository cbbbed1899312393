"""A temporary folder with a repository and configurations, the fakes around it, and the load."""

import asyncio
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path

import jobs
from jobs import Job, Ledger
from loopback import serving
from model_fake import Model, Script
from outcome import WAIT_TIMEOUT, together
from ratchetd import SIGNING_SECRET, Daemon, started
from slack_fake import Slack

OUTSTANDING = 32
# For a second answer that is already on its way.
LINGER = 0.3
SETTINGS = """
listen = "127.0.0.1:0"
admin_listen = "127.0.0.1:0"
models.main = {{ api = "openai-chat", name = "fake", base_url = "{model}/v1" }}
slack = {{ api_url = "{slack}/api", bot_token = "bench-bot-token", signing_secret = "{secret}" }}
"""


class Stage:
    def __init__(self, binary: Path, folder: Path, settings: str, model: Model, ledger: Ledger) -> None:
        self.binary, self.folder, self.settings = binary, folder, settings
        self.model, self.ledger = model, ledger
        self.repository = folder / "repository"
        self.acknowledgements: list[float] = []

    def agent(self, more: str = "", number: int = 0) -> dict[str, str]:
        """The files of an agent that does jobs."""
        settings = jobs.agent_settings(self.repository, number) + more
        return {"agent.toml": settings, "rubric.toml": jobs.RUBRIC, "prompt.md": "You check the manual."}

    @asynccontextmanager
    async def daemon(
        self,
        settings: str = "",
        agents: Sequence[dict[str, str]] = (),
        name: str = "daemon",
        timeout: float = WAIT_TIMEOUT,
    ) -> AsyncIterator[Daemon]:
        """Its agents are `agent-0` and so on. One with an earlier daemon's name gets its store."""
        folder = self.folder / name
        for number, files in enumerate(agents or [self.agent()]):
            (agent := folder / f"agents/agent-{number}").mkdir(parents=True, exist_ok=True)
            for file, text in files.items():
                (agent / file).write_text(text)
        (folder / "ratchetd.toml").write_text(self.settings + settings)
        async with started(self.binary, folder, timeout) as daemon:
            yield daemon
            await asyncio.sleep(LINGER)

    async def send(self, daemon: Daemon, job: Job) -> None:
        began = time.monotonic()
        await daemon.webhook(job.event())
        self.acknowledgements.append(time.monotonic() - began)

    async def ask(self, daemon: Daemon, job: Job) -> None:
        await self.send(daemon, job)
        await self.ledger.await_answer(job)

    async def load(
        self,
        daemons: Sequence[Daemon],
        count: int,
        outstanding: int = OUTSTANDING,
        make: Callable[[], Job] | None = None,
    ) -> None:
        """Has `count` jobs answered, sending the next as each ends, to the daemons in turn."""
        numbers = iter(range(count))

        async def asker() -> None:
            for number in numbers:
                await self.ask(daemons[number % len(daemons)], (make or self.ledger.open)())

        await together(asker() for _ in range(outstanding))


@asynccontextmanager
async def staged(binary: Path, pages: int = jobs.READS, script: Script = jobs.script) -> AsyncIterator[Stage]:
    """Fails at the end unless every job was answered once."""
    model, ledger = Model(script), Ledger()
    with tempfile.TemporaryDirectory(prefix="ratchetd-bench-") as folder:
        async with serving(model.answer) as model_url, serving(Slack(ledger.note_post).answer) as slack_url:
            settings = SETTINGS.format(model=model_url, slack=slack_url, secret=SIGNING_SECRET)
            stage = Stage(binary, Path(folder), settings, model, ledger)
            await jobs.make_repository(stage.repository, pages)
            yield stage
    ledger.check()
