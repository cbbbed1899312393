#!/usr/bin/env python3
"""Parks many runs at an approval gate, and measures what they cost a daemon. Linux only.

Exits with 1 if a waiting run holds a worker, a fresh run is not answered, or a restart loses a waiting run.
"""

import argparse
import asyncio
import json
import time
from pathlib import Path
from statistics import median

import outcome
from model_fake import Message, calls, says
from outcome import WAIT_TIMEOUT, Failure, milliseconds, note, print_table
from ratchetd import Daemon
from stage import staged

SAMPLES = 5
ANSWER = "Done."
SETTINGS = 'sandbox = "off"'
AGENT = {
    "agent.toml": 'model = "main"\ntools = ["todo"]\napprovals = { tools = ["todo"] }',
    "prompt.md": "Do as you are told.",
}


def script(messages: list[Message]) -> Message:
    """Calls the gated tool once if the task says to park, and otherwise answers."""
    if messages[-1]["role"] == "user" and "Park" in messages[-1]["content"]:
        return calls("todo", {"items": [{"text": "Wait", "status": "done"}]}, len(messages))
    return says(ANSWER)


async def await_answer(daemon: Daemon, run: str, what: str) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT
    while not (ended := await daemon.api(f"runs/{run}"))["stop"]:
        if time.monotonic() > deadline:
            raise Failure(f"{what} was not answered in {WAIT_TIMEOUT:.0f} s")
        await asyncio.sleep(0.005)
    if ended["reply"] != ANSWER:
        raise Failure(f"{what} ended as {ended['status']}: {ended['stop_reason']}")


async def park(daemon: Daemon, count: int) -> None:
    await daemon.submit_all(f"Park {time.time_ns()} {number}" for number in range(count))
    await daemon.settle()


async def measure(daemon: Daemon, count: int, idle: float) -> dict[str, str]:
    """Leaves as many runs waiting as it found."""
    await daemon.settle()
    before = daemon.process.cpu_seconds()
    await asyncio.sleep(idle)
    share = (daemon.process.cpu_seconds() - before) / idle
    memory = daemon.process.resident_mib()
    if in_hand := (await daemon.workload())[1]:
        raise Failure(f"{in_hand} runs are in workers' hands, though all should be waiting")

    began = time.monotonic()
    listed = (await daemon.cli("approvals", "list", "--json")).splitlines()
    listing = time.monotonic() - began
    if len(listed) != count:
        raise Failure(f"{len(listed)} runs wait, and {count} should")

    fresh, approved = [], []
    for _ in range(SAMPLES):
        began = time.monotonic()
        await await_answer(daemon, await daemon.submit(f"Answer {time.time_ns()}"), "a fresh run")
        fresh.append(time.monotonic() - began)
    for pending in map(json.loads, listed[:SAMPLES]):
        began = time.monotonic()
        await daemon.api(f"approvals/{pending['id']}/approve", {})
        await await_answer(daemon, pending["run"], "an approved run")
        approved.append(time.monotonic() - began)
    await park(daemon, len(approved))

    return {
        "Runs in workers' hands": str(in_hand),
        f"Idle CPU over {idle:g} s, of one core": f"{share:.2%}",
        "Memory, daemon + nats-server": " + ".join(f"{size:.0f}" for size in memory) + " MiB",
        "`approvals list`": milliseconds(listing),
        f"A fresh run, median of {SAMPLES}": milliseconds(median(fresh)),
        f"A fresh run, slowest of {SAMPLES}": milliseconds(max(fresh)),
        "From approval to ending, median": milliseconds(median(approved)) if approved else "",
    }


async def benchmark(binary: Path, count: int, idle: float) -> None:
    columns = {}
    async with staged(binary, script=script) as stage:
        async with stage.daemon(SETTINGS, [AGENT]) as daemon:
            columns["None waiting"] = await measure(daemon, 0, idle)
            began = time.monotonic()
            await park(daemon, count)
            note(f"Parked {count:,} runs in {time.monotonic() - began:.1f} s.")
            columns[f"{count:,} waiting"] = await measure(daemon, count, idle)
        async with stage.daemon(SETTINGS, [AGENT]) as daemon:
            note(f"Started again in {daemon.seconds_to_ready:.1f} s.")
            columns["After a restart"] = await measure(daemon, count, idle)
    rows = [[row, *(column[row] for column in columns.values())] for row in columns["None waiting"]]
    print_table(["Measure", *columns], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="such as target/release/ratchetd")
    parser.add_argument("count", type=int, nargs="?", default=10_000, help="runs to park (default: 10,000)")
    parser.add_argument("--idle", type=float, default=30, help="seconds to measure CPU for (default: 30)")
    options = parser.parse_args()
    if options.count < 1 or options.idle <= 0:
        parser.error("count and --idle must be above 0")
    outcome.run(benchmark(options.binary.resolve(), options.count, options.idle))


if __name__ == "__main__":
    main()
