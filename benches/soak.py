"""A steady load with retention on. Whatever still grows at the end is a leak."""

import asyncio
import time
from pathlib import Path

from disk import used_mib
from outcome import Failure, milliseconds, note, print_table, together
from ratchetd import Daemon
from stage import Stage, staged
from streams import streams

PARTS = 5
SAMPLES_IN_A_PART = 60
# The last part's peak may be this many times the higher of the second's and the third's, plus the slack.
GROWTH = 1.1
SLACK = {
    "Memory of the daemon, MiB": 2,
    "Memory of nats-server, MiB": 8,
    "File descriptors": 16,
    # nats-server gives space back in blocks of 8 MiB, and the quieter streams take many minutes to fill one.
    "Disk, MiB": 16,
    "Stored messages": 100,
    "Stored messages, MiB": 0.5,
    "Consumers": 2,
}
# Retention must be longer than the search for missed events looks back.
SETTINGS = """
retention = {{ runs = "{0}", keys = "{0}" }}
missed_events.look_back = "0s"
"""


async def benchmark(binary: Path, minutes: float, rate: float, retention: str) -> None:
    peaks: list[dict[str, float]] = []
    work: list[tuple[int, float]] = []
    seconds = minutes * 60 / PARTS

    async def watch(stage: Stage, daemon: Daemon) -> None:
        began = time.monotonic()
        for part in range(PARTS):
            runs, cpu, samples = answered(stage), daemon.process.cpu_seconds(), []
            for tick in range(1, SAMPLES_IN_A_PART + 1):
                await asyncio.sleep(began + (part + tick / SAMPLES_IN_A_PART) * seconds - time.monotonic())
                samples.append(await sample(daemon))
            # Peaks, because a sweep and a freed block make each figure a sawtooth.
            peaks.append({name: max(it[name] for it in samples) for name in SLACK})
            work.append((answered(stage) - runs, daemon.process.cpu_seconds() - cpu))
            note(f"Part {part + 1} of {PARTS}: {answered(stage):,} runs so far.")

    async with staged(binary) as stage, stage.daemon(SETTINGS.format(retention)) as daemon:
        await together([stage.feed(daemon, round(minutes * 60 * rate), rate), watch(stage, daemon)])
        held = {name: stream.messages for name, stream in (await streams(daemon.data_dir)).items()}

    levels = {name: level([peak[name] for peak in peaks], slack) for name, slack in SLACK.items()}
    rows = [[name, *(f"{it[name]:,.{int('MiB' in name)}f}" for it in peaks), levels[name]] for name in SLACK]
    rows.append(["Runs answered", *(f"{runs:,}" for runs, _ in work), ""])
    rows.append(["CPU for a run, with sweeps", *(milliseconds(cpu / max(runs, 1)) for runs, cpu in work), ""])
    print_table(
        ["Peak", *(f"To {minutes * (part + 1) / PARTS:g} min" for part in range(PARTS)), "Level"], rows
    )
    if growing := [name for name in SLACK if levels[name] == "no"]:
        raise Failure(f"these have not levelled off: {'; '.join(growing)}\nmessages at the end: {held}")


def level(peaks: list[float], slack: float) -> str:
    """The first part is for warming up. The fourth is left out, so that slow growth has time to show."""
    excess = peaks[-1] - max(peaks[1:3]) * GROWTH
    return "yes" if excess <= 0 else "too little growth to tell" if excess <= slack else "no"


def answered(stage: Stage) -> int:
    return sum(job.answers for job in stage.ledger.jobs)


async def sample(daemon: Daemon) -> dict[str, float]:
    stored = (await streams(daemon.data_dir)).values()
    own, *children = daemon.process.resident_mib()
    return {
        "Memory of the daemon, MiB": own,
        # The other children are git commands that happen to be running.
        "Memory of nats-server, MiB": max(children),
        "File descriptors": daemon.process.descriptors(),
        "Disk, MiB": used_mib(daemon.data_dir),
        "Stored messages": sum(stream.messages for stream in stored),
        "Stored messages, MiB": sum(stream.size for stream in stored) / 2**20,
        "Consumers": sum(stream.consumers for stream in stored),
    }
