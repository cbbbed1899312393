"""How long the commands that total and list runs take, with many stored and a daemon running."""

import time
from pathlib import Path
from statistics import median

from outcome import Rows, milliseconds
from ratchetd import Daemon
from stage import staged

TOTALLED = 3000
LISTED = 100_000
TRIES = 3
SETTINGS = "worker.concurrency = 64"


async def timed(daemon: Daemon, commands: list[str], runs: int) -> Rows:
    rows = {}
    for command in commands:
        times = []
        for _ in range(TRIES):
            began = time.monotonic()
            await daemon.cli(*command.split())
            times.append(time.monotonic() - began)
        title = f"`{command}` at {runs:,} runs: median of {TRIES}; the first"
        rows[title] = f"{milliseconds(median(times))}; {milliseconds(times[0])}"
    return rows


async def totals(binary: Path, size: float) -> Rows:
    count = max(1, round(TOTALLED * size))
    async with staged(binary) as stage, stage.daemon(SETTINGS) as daemon:
        await stage.load([daemon], count, outstanding=64)
        return await timed(daemon, ["spend", "grades"], count)


async def lists(binary: Path, size: float) -> Rows:
    """These runs are of the cheapest kind: one model call, with no repository, judge or reply."""
    count = max(1, round(LISTED * size))
    agent = {"agent.toml": 'model = "main"', "prompt.md": "Answer."}
    async with staged(binary) as stage, stage.daemon(SETTINGS, [agent]) as daemon:
        await daemon.submit_all(
            "Find the needle" if number == 0 else f"Task {number}" for number in range(count)
        )
        await daemon.settle()
        # No run is dead and only one has the word, so each filter has to consider every run.
        commands = ["runs list", "runs list --status dead", "runs list --search needle"]
        return await timed(daemon, commands, count)
