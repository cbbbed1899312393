"""The CPU for a run that retention also removes, against one that is kept, at a steady rate."""

import asyncio
import time
from pathlib import Path

from outcome import WAIT_TIMEOUT, Failure, Rows, holds_within, milliseconds
from ratchetd import Daemon
from stage import staged
from streams import streams

RUNS = 2000
RATE = 100
WAITING_RUNS = 8
# A removal waits for a lease, so a short one shortens the measurement.
KEEPING = 'worker.lease = "5s"\nmissed_events.look_back = "0s"\n'
REMOVING = KEEPING + 'retention = { runs = "10s", keys = "10s" }'
# A daemon also stores a few values of its own as it goes, such as its census.
OWN_MESSAGES = 40


async def measure(binary: Path, size: float) -> Rows:
    count = max(1, round(RUNS * size))
    kept = await cpu_for_a_run(binary, count, KEEPING)
    rows = {"CPU for a run that is kept": milliseconds(kept)}
    for title, waiting in [
        ("CPU for a run that is also removed", 0),
        (f"The same behind {WAITING_RUNS} runs that wait for an approval", WAITING_RUNS),
    ]:
        removed = await cpu_for_a_run(binary, count, REMOVING, waiting)
        rows[title] = f"{milliseconds(removed)}, or {removed / kept:.2f} times"
    return rows


async def cpu_for_a_run(binary: Path, count: int, settings: str, waiting: int = 0) -> float:
    """Runs that wait are kept, so they stand at the front of each stream while the others are removed."""
    async with staged(binary, checks_answers=not waiting) as stage:
        agents = [stage.agent(), stage.agent('approvals.tools = ["read_file"]', number=1)]
        async with stage.daemon(settings, agents) as daemon:
            await stage.queue(daemon, [stage.ledger.open(agent=1) for _ in range(waiting)])
            if not await holds_within(WAIT_TIMEOUT, lambda: stage.slack.posts >= waiting):
                raise Failure("the runs that should wait did not ask for approval")
            lasting = sum((await messages(daemon)).values()) + OWN_MESSAGES
            before = daemon.process.cpu_seconds()
            await stage.feed(daemon, count, RATE)
            if settings == REMOVING:
                await until_at_most(daemon, lasting)
            return (daemon.process.cpu_seconds() - before) / count


async def messages(daemon: Daemon) -> dict[str, int]:
    return {name: stream.messages for name, stream in (await streams(daemon.data_dir)).items()}


async def until_at_most(daemon: Daemon, count: int) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT
    while sum((held := await messages(daemon)).values()) > count:
        if time.monotonic() > deadline:
            raise Failure(f"retention has left these messages: {held}")
        await asyncio.sleep(1)
