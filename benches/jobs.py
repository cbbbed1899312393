"""The job that every load is made of, and the ledger that checks that each gets exactly one answer.

A job is a signed Slack event, an agent call for each read and one to answer, a judge call and a reply.
"""

import asyncio
import re
import time
from dataclasses import dataclass, field
from pathlib import Path

from model_fake import Message, calls, says
from outcome import WAIT_TIMEOUT, Failure
from processes import output_of
from slack_fake import PERSON, TEAM

READS = 3
MODEL_CALLS = READS + 2
TASK = re.compile(r"Job (\d+): check (\d+) pages")
ANSWER = re.compile(r"Job (\d+) is done")
PAGE_TITLE = "A page of the manual"
PAGE = f"# {PAGE_TITLE}\n\n" + "Each line of it says something true, in some sixty characters.\n" * 32
RUBRIC = """
criteria = [
    { id = "accurate", judge = "The answer agrees with the pages." },
    { id = "complete", judge = "Every page was read." },
    { id = "brief", judge = "The answer is short." },
]
"""


def channel(agent: int) -> str:
    return f"C0BENCH{agent:04}"


def agent_settings(repository: Path, number: int) -> str:
    return f"""
model = "main"
repo = {{ path = "{repository}" }}
tools = ["read_file", "write_file", "edit_file"]
on.slack = [{{ channel = "{channel(number)}" }}]
"""


async def make_repository(folder: Path, pages: int) -> None:
    (folder / "docs").mkdir(parents=True)
    await output_of(["git", "init", str(folder)])
    await commit(folder, {f"docs/{number}.md": PAGE for number in range(pages)})


async def commit(folder: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (folder / name).write_text(text)
    git = ["git", "-C", str(folder), "-c", "user.name=bench", "-c", "user.email=bench@localhost"]
    await output_of([*git, "add", "docs"])
    await output_of([*git, "commit", "--no-gpg-sign", "--no-verify", "--message", "Add to the manual"])


def script(messages: list[Message]) -> Message:
    """Reads a page a turn, and says that the job is done only if it has seen them all."""
    pages = []
    for message in reversed(messages):
        if message["role"] == "tool":
            pages.append(message["content"])
        elif message["role"] == "user" and (tasks := TASK.findall(message["content"])):
            number, reads = tasks[-1]
            if len(pages) < int(reads):
                return calls("read_file", {"path": f"docs/{len(pages)}.md"}, len(messages))
            if all(PAGE_TITLE in page for page in pages):
                return says(f"Job {number} is done.")
            break
    return says("The task or a page is missing.")


@dataclass
class Job:
    number: int
    reads: int
    agent: int
    ts: str
    # A schedule's answer is in no thread.
    thread: str | None
    answers: int = 0
    is_answered: asyncio.Event = field(default_factory=asyncio.Event)

    def task(self) -> str:
        return f"Job {self.number}: check {self.reads} pages."

    def event(self) -> dict[str, object]:
        message = {"type": "message", "channel": channel(self.agent), "user": PERSON, "text": self.task()}
        message |= {"ts": self.ts, "event_ts": self.ts}
        if self.thread and self.thread != self.ts:
            message["thread_ts"] = self.thread
        return {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{self.number}", "event": message}


class Ledger:
    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.last_answer_at = 0.0
        self.last_other_post = "none"

    def open(self, reads: int = READS, agent: int = 0, thread: str | None = None) -> Job:
        number = len(self.jobs)
        ts = f"{int(time.time())}.{number % 1_000_000:06}"
        self.jobs.append(Job(number, reads, agent, ts, thread or ts))
        return self.jobs[number]

    def note_post(self, thread: str | None, text: str) -> None:
        answer = ANSWER.search(text)
        if answer and (job := self.jobs[int(answer[1])]).thread == thread:
            job.answers += 1
            job.is_answered.set()
            self.last_answer_at = time.monotonic()
        else:
            self.last_other_post = text

    async def await_answer(self, job: Job) -> None:
        """Waits for as long as other jobs are being answered, since this one may be far back in the queue."""
        while not job.answers:
            try:
                async with asyncio.timeout(WAIT_TIMEOUT):
                    await job.is_answered.wait()
            except TimeoutError:
                if time.monotonic() - self.last_answer_at >= WAIT_TIMEOUT:
                    raise Failure(
                        f"job {job.number} was lost; last other post: {self.last_other_post}"
                    ) from None

    def check(self) -> None:
        lost, twice = sum(job.answers == 0 for job in self.jobs), sum(job.answers > 1 for job in self.jobs)
        if lost or twice:
            raise Failure(f"of {len(self.jobs)} runs, {lost} were lost and {twice} answered twice")
