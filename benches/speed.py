"""Start-up, throughput and a burst against a slow model, compared with the limit that the disk sets."""

import asyncio
import time
from collections import Counter
from pathlib import Path
from statistics import median

from disk import synced_appends_a_second
from jobs import MODEL_CALLS
from outcome import milliseconds, note, print_table, together
from ratchetd import Daemon
from stage import OUTSTANDING, Stage, staged
from streams import streams

PROBE_EVERY = 0.05
Rows = dict[str, str]


async def benchmark(binary: Path, starts: int, seconds: float, in_flight: int, delay: float) -> None:
    note("Starting and idling.")
    rows = await start_up(binary, starts)
    note(f"Keeping {OUTSTANDING} runs outstanding.")
    loaded, appends = await throughput(binary, seconds)
    rows |= loaded | floor(appends, seconds / 5)
    note(f"Sending {in_flight} at once.")
    rows |= await burst(binary, in_flight, delay)
    print_table(["Measure", "ratchetd"], rows.items())


def p99(samples: list[float]) -> str:
    return milliseconds(sorted(samples)[int(len(samples) * 0.99)])


async def start_up(binary: Path, starts: int) -> Rows:
    times, sizes = [], []
    for _ in range(starts):
        async with staged(binary) as stage, stage.daemon(f"worker.concurrency = {OUTSTANDING}") as daemon:
            await asyncio.sleep(0.5)
            times.append(daemon.seconds_to_ready)
            sizes.append(sum(daemon.process.resident_mib()))
    return {
        f"Start to ready, median of {starts}": milliseconds(median(times)),
        "Memory, idle": f"{median(sizes):.0f} MiB",
    }


async def keep_busy(stage: Stage, daemon: Daemon, seconds: float) -> list[float]:
    """Returns when every run has ended. Gives the times taken to acknowledge an event that is sent again.

    A new event goes out just as a run ends, which is when the daemon has room. So repeats are sent on a
    timer instead.
    """
    deadline, repeats = time.monotonic() + seconds, []

    async def asker() -> None:
        while time.monotonic() < deadline:
            await stage.ask(daemon, stage.ledger.open())

    async def repeat(after: float) -> None:
        await asyncio.sleep(after)
        began = time.monotonic()
        await daemon.webhook(stage.ledger.jobs[0].event())
        repeats.append(time.monotonic() - began)

    probes = [repeat(tick * PROBE_EVERY) for tick in range(int(seconds / PROBE_EVERY) + 1)]
    await together([*(asker() for _ in range(OUTSTANDING)), *probes])
    return repeats


async def appends_so_far(daemon: Daemon) -> Counter[str]:
    # The last reply's receipt is written after Slack has the reply.
    await asyncio.sleep(0.3)
    return Counter({name: stream.appends for name, stream in (await streams(daemon.data_dir)).items()})


async def throughput(binary: Path, seconds: float) -> tuple[Rows, dict[str, float]]:
    """Also gives each stream's appends for a run."""
    async with staged(binary) as stage, stage.daemon(f"worker.concurrency = {OUTSTANDING}") as daemon:
        await keep_busy(stage, daemon, min(2, seconds))
        stage.acknowledgements.clear()
        appends, calls = await appends_so_far(daemon), stage.model.calls
        cpu, own_cpu, began = daemon.process.cpu_seconds(), time.process_time(), time.monotonic()
        repeats = await keep_busy(stage, daemon, seconds)
        elapsed, runs = time.monotonic() - began, len(stage.acknowledgements)
        cpu, own_cpu = daemon.process.cpu_seconds() - cpu, time.process_time() - own_cpu
        appends = await appends_so_far(daemon) - appends
    return {
        f"Runs a second, {OUTSTANDING} outstanding": f"{runs / elapsed:.1f}",
        "CPU for a run": milliseconds(cpu / runs),
        "Cores in use: ratchetd, and this benchmark": f"{cpu / elapsed:.2f}, {own_cpu / elapsed:.2f}",
        "Model calls for a run": f"{(stage.model.calls - calls) / runs:.2f}",
        "Acknowledgement under that load, p99": p99(stage.acknowledgements),
        "The same for a repeated event, sent by the clock": p99(repeats),
    }, {name: count / runs for name, count in sorted(appends.items())}


def floor(appends: dict[str, float], seconds: float) -> Rows:
    total = sum(appends.values())
    spread = ", ".join(f"{name} {count:.1f}" for name, count in appends.items())
    rows = {"Synced appends for a run": f"{total:.1f} ({spread})"}
    # Each stream is a file of its own, so that is how many syncs can overlap.
    for files, where in [(1, "one file"), (len(appends), f"{len(appends)} files at once")]:
        rate = synced_appends_a_second(files, seconds)
        rows[f"The disk's synced appends a second, {where}"] = f"{rate:,.0f}"
        rows[f"Runs a second that allows, {where}"] = f"{rate / total:,.0f}"
    return rows


async def burst(binary: Path, count: int, delay: float) -> Rows:
    async with staged(binary) as stage, stage.daemon(f"worker.concurrency = {count}") as daemon:
        stage.model.delay = delay
        began, peak = time.monotonic(), 0.0
        load = asyncio.create_task(stage.load([daemon], count, outstanding=count))
        while not load.done():
            peak = max(peak, sum(daemon.process.resident_mib()))
            await asyncio.wait([load], timeout=0.05)
        await load
    elapsed, least = stage.ledger.last_answer_at - began, MODEL_CALLS * delay
    return {
        f"Peak memory, {count} runs in flight": f"{peak:.0f} MiB",
        "Most model calls at once": str(stage.model.most_in_flight),
        f"Time to answer those, of which the model takes {least:g} s": f"{elapsed:.2f} s",
        "Acknowledgement in that burst, p99": p99(stage.acknowledgements),
    }
