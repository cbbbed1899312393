#!/usr/bin/env python3
"""Measures what a ratchetd binary pays for its store, and prints a Markdown table. Linux only.

CPU includes nats-server's. The store is under TMPDIR, so point that at a real disk.
"""

import argparse
import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

import edits
import listings
import outcome
import removal
from options import add_binary, add_size
from outcome import Rows, milliseconds, note, print_table
from stage import staged

QUEUED = 2000
IDLE = 10.0


async def paused(binary: Path, size: float) -> Rows:
    count = max(1, round(QUEUED * size))
    async with staged(binary, checks_answers=False) as stage, stage.daemon() as daemon:
        await daemon.cli("agents", "pause", "agent-0")
        await stage.queue(daemon, [stage.ledger.open() for _ in range(count)])
        await asyncio.sleep(2)
        before = daemon.process.cpu_seconds()
        await asyncio.sleep(IDLE)
        used = (daemon.process.cpu_seconds() - before) / IDLE
        if stage.model.calls:
            raise outcome.Failure("the paused agent called its model")
    return {f"A paused agent with {count:,} requests queued: CPU for a second": milliseconds(used)}


MEASURES: dict[str, Callable[[Path, float], Awaitable[Rows]]] = {
    "removal": removal.measure,
    "paused": paused,
    "edits": edits.measure,
    "totals": listings.totals,
    "lists": listings.lists,
}


async def benchmark(binary: Path, names: list[str], size: float) -> None:
    rows: Rows = {}
    for name in names or MEASURES:
        found = await MEASURES[name](binary, size)
        note(f"{name}: {', '.join(found.values())}")
        rows |= found
    print_table(["Measure", "ratchetd"], rows.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary(parser)
    parser.add_argument("names", nargs="*", help=f"any of {', '.join(MEASURES)} (default: all)")
    add_size(parser, "--size", float, 1, "a factor for every count of runs and edits")
    options = parser.parse_intermixed_args()
    if unknown := set(options.names) - set(MEASURES):
        parser.error(f"cannot measure {', '.join(sorted(unknown))}; choose from {', '.join(MEASURES)}")
    outcome.run(benchmark(options.binary, options.names, options.size))


if __name__ == "__main__":
    main()
