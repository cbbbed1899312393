"""What a run that makes many small edits to a large file stores, and what it adds to a page of runs."""

from pathlib import Path

import jobs
from model_fake import Message, Script, calls, says
from outcome import Failure, Rows, milliseconds
from ratchetd import Daemon
from stage import Stage, staged
from streams import streams

EDITS = 100
OTHER_RUNS = 20
FILE = "docs/large.md"
LINES = 16_000


def line(number: int) -> str:
    return f"Line {number:05} of the large page says something true, at some length."


def script(edits: int) -> Script:
    """A job with no pages to read makes the edits."""

    def reply(messages: list[Message]) -> Message:
        asked = "".join(message["content"] for message in messages if message["role"] == "user")
        number, reads = jobs.TASK.findall(asked)[-1]
        if int(reads):
            return jobs.script(messages)
        done = sum(message["role"] == "tool" for message in messages)
        if done == edits:
            return says(f"Job {number} is done.")
        old = line(done * LINES // edits)
        return calls("edit_file", {"path": FILE, "old": old, "new": f"{old} Edit {done}."}, done)

    return reply


async def measure(binary: Path, size: float) -> Rows:
    edits = max(1, round(EDITS * size))
    async with staged(binary, script=script(edits)) as stage:
        await jobs.commit(stage.repository, {FILE: "".join(f"{line(number)}\n" for number in range(LINES))})
        agents = [stage.agent(f"limits.steps = {edits + 10}")]
        async with stage.daemon(agents=agents) as daemon:
            await stage.load([daemon], OTHER_RUNS)
        ordinary_page = await first_page(stage, agents)
        async with stage.daemon(agents=agents) as daemon:
            before = await stored_bytes(daemon)
            await stage.ask(daemon, stage.ledger.open(reads=0))
            stored = await stored_bytes(daemon) - before
            newest = (await daemon.api("runs"))["runs"][0]["id"]
            diff = await daemon.cli("runs", "show", newest, "--diff")
            if diff.count("+Line ") != edits:
                raise Failure(f"the run's diff does not have all {edits} edits:\n{diff[:1000]}")
        page = await first_page(stage, agents)
    return {
        f"Stored for {edits} one-line edits of a 1 MB file": f"{stored / 1e6:.2f} MB",
        "CPU for a page of runs: with that run; without": f"{page}; {ordinary_page}",
    }


async def stored_bytes(daemon: Daemon) -> int:
    return sum(stream.size for stream in (await streams(daemon.data_dir)).values())


async def first_page(stage: Stage, agents: list[dict[str, str]]) -> str:
    """The daemon is new, so no cache has the page."""
    async with stage.daemon(agents=agents) as daemon:
        await daemon.api("status")
        before = daemon.process.cpu_seconds()
        await daemon.api("runs")
        return milliseconds(daemon.process.cpu_seconds() - before)
