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
from ratchetd import Daemon, started
from service import SIGNING_SECRET, Service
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
    def __init__(self, binary: Path, folder: Path, script: Script) -> None:
        self.binary, self.folder = binary, folder
        self.ledger = Ledger()
        self.model = Model(script)
        self.slack = Slack(self.ledger.note_post)
        self.model_url = self.slack_url = ""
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
        shared = SETTINGS.format(model=self.model_url, slack=self.slack_url, secret=SIGNING_SECRET)
        (folder / "ratchetd.toml").write_text(shared + settings)
        async with started(self.binary, folder, timeout) as daemon:
            yield daemon
            await asyncio.sleep(LINGER)

    async def send(self, service: Service, job: Job) -> None:
        began = time.monotonic()
        await service.webhook(job.event())
        self.acknowledgements.append(time.monotonic() - began)

    async def ask(self, service: Service, job: Job) -> None:
        await self.send(service, job)
        await self.ledger.await_answer(job)

    async def queue(self, service: Service, unanswered: Sequence[Job]) -> None:
        """Sends the jobs as fast as they are acknowledged, and waits for no answer."""
        unsent = iter(unanswered)

        async def sender() -> None:
            for job in unsent:
                await self.send(service, job)

        await together(sender() for _ in range(OUTSTANDING))

    async def feed(self, service: Service, count: int, rate: float) -> None:
        """Has `count` jobs answered. They go at a fixed rate, so a slow service gets no less work."""
        began = time.monotonic()
        sent = []
        for number in range(count):
            await asyncio.sleep(began + number / rate - time.monotonic())
            sent.append(self.ledger.open())
            await self.send(service, sent[-1])
        for job in sent:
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
async def staged(
    binary: Path, pages: int = jobs.READS, script: Script = jobs.script, checks_answers: bool = True
) -> AsyncIterator[Stage]:
    """With `checks_answers`, it fails at the end unless every job was answered once."""
    with tempfile.TemporaryDirectory(prefix="ratchetd-bench-") as folder:
        stage = Stage(binary, Path(folder), script)
        await jobs.make_repository(stage.repository, pages)
        async with serving(stage.model.answer) as model_url, serving(stage.slack.answer) as slack_url:
            stage.model_url = model_url
            stage.slack_url = slack_url
            yield stage
    if checks_answers:
        stage.ledger.check()
