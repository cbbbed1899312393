"""The cost of a unit of work when something is ten times as large. A ratio above 1 is superlinear."""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from jobs import channel
from outcome import Failure, milliseconds, note, print_table, together
from ratchetd import Daemon
from stage import OUTSTANDING, Stage, staged

TIMES = 10
# Few enough that a run's time is its own, and not a wait for the CPU.
SIDE_BY_SIDE = 2
IDLE = 3.0
# Schedules are due this long after they are written, by when the daemon must be idle.
LEAD = 12


@dataclass
class Cost:
    cpu: float
    # Idling takes no time of its own.
    seconds: float | None
    request_bytes: float = 0


@dataclass
class Trial:
    """One size of one dimension, on a fresh store."""

    stage: Stage
    size: int
    base: int
    runs: int
    costs: dict[str, Cost] = field(default_factory=dict)

    @contextmanager
    def measuring(self, unit: str, units: int, daemon: Daemon) -> Iterator[None]:
        sent, cpu, began = self.stage.model.request_bytes, daemon.process.cpu_seconds(), time.monotonic()
        yield
        elapsed, cpu = time.monotonic() - began, daemon.process.cpu_seconds() - cpu
        self.costs[unit] = Cost(cpu / units, elapsed / units, (self.stage.model.request_bytes - sent) / units)

    def note_start(self, each: str, daemon: Daemon) -> None:
        cost = Cost(daemon.process.cpu_seconds() / self.size, daemon.seconds_to_ready / self.size)
        self.costs[f"A start, for each {each}"] = cost

    async def note_idling(self, each: str, daemon: Daemon) -> None:
        cpu = daemon.process.cpu_seconds()
        await asyncio.sleep(IDLE)
        share = (daemon.process.cpu_seconds() - cpu) / IDLE
        self.costs[f"An idle minute, for each {each}"] = Cost(share * 60 / self.size, None)

    async def warm_up(self, daemon: Daemon) -> None:
        await self.stage.load([daemon], min(OUTSTANDING, self.runs))

    def repeats(self) -> int:
        """How many runs or threads of this size make the same work at both sizes."""
        return 2 * SIDE_BY_SIDE * TIMES * self.base // self.size


async def steps(trial: Trial) -> None:
    stage, runs = trial.stage, trial.repeats()
    async with stage.daemon(agents=[stage.agent(f"limits.steps = {trial.size + 10}")]) as daemon:
        await trial.warm_up(daemon)
        with trial.measuring("A step", runs * trial.size, daemon):
            await stage.load([daemon], runs, SIDE_BY_SIDE, lambda: stage.ledger.open(reads=trial.size))


async def turns(trial: Trial) -> None:
    stage, threads = trial.stage, iter(range(trial.repeats()))

    async def converse(daemon: Daemon) -> None:
        for _ in threads:
            thread = None
            for _ in range(trial.size):
                await stage.ask(daemon, job := stage.ledger.open(thread=thread))
                thread = job.thread

    async with stage.daemon(agents=[stage.agent(f"limits.thread_runs_per_hour = {trial.size}")]) as daemon:
        await trial.warm_up(daemon)
        with trial.measuring("A turn", trial.repeats() * trial.size, daemon):
            await together(converse(daemon) for _ in range(SIDE_BY_SIDE))


async def stored(trial: Trial) -> None:
    stage, pages = trial.stage, 20
    async with stage.daemon() as daemon:
        await stage.load([daemon], trial.size)
    async with stage.daemon() as daemon:
        trial.note_start("stored run", daemon)
        # This waits for the list of runs to be built, which would otherwise be charged to what follows.
        await daemon.api("runs")
        await trial.warm_up(daemon)
        with trial.measuring("A page of `/api/runs`", pages, daemon):
            for _ in range(pages):
                await daemon.api("runs")
        with trial.measuring("`runs list`, less the command's own CPU", 1, daemon):
            await daemon.cli("runs", "list")
        with trial.measuring("A run", trial.runs, daemon):
            await stage.load([daemon], trial.runs)


async def backlog(trial: Trial) -> None:
    stage = trial.stage
    async with stage.daemon() as daemon:
        await trial.warm_up(daemon)
        jobs = [stage.ledger.open() for _ in range(trial.size)]
        stage.model.hold()
        try:
            with trial.measuring("Queueing a request", trial.size, daemon):
                await stage.queue(daemon, jobs)
        finally:
            stage.model.release()
        with trial.measuring("A run from the queue", trial.size, daemon):
            for job in jobs:
                await stage.ledger.await_answer(job)


async def agents(trial: Trial) -> None:
    stage, numbers = trial.stage, itertools.cycle(range(trial.size))

    async def spread(daemon: Daemon, count: int) -> None:
        await stage.load([daemon], count, make=lambda: stage.ledger.open(agent=next(numbers)))

    async with stage.daemon(agents=[stage.agent(number=number) for number in range(trial.size)]) as daemon:
        trial.note_start("agent", daemon)
        await spread(daemon, max(trial.size, min(OUTSTANDING, trial.runs)))
        with trial.measuring("A run", trial.runs, daemon):
            await spread(daemon, trial.runs)
        await asyncio.sleep(1)
        await trial.note_idling("agent", daemon)


async def schedules(trial: Trial) -> None:
    """All are due at one instant, and at no other for a year, so each must get exactly one answer."""
    stage, due = trial.stage, int(time.time()) + LEAD
    cron = datetime.fromtimestamp(due, UTC).strftime("%-S %-M %-H %-d %-m *")
    jobs, lines = [stage.ledger.open() for _ in range(trial.size)], []
    for job in jobs:
        job.thread = None
        lines.append(f'{{ cron = "{cron}", task = "{job.task()}", to.slack = "{channel(0)}" }},\n')
    async with stage.daemon(agents=[stage.agent(f"on.schedule = [\n{''.join(lines)}]")]) as daemon:
        trial.note_start("schedule", daemon)
        await trial.warm_up(daemon)
        if (spare := due - time.time() - IDLE - 0.5) < 0:
            raise Failure(f"{trial.size} schedules were nearly due before the daemon was idle; lower --size")
        await asyncio.sleep(spare)
        await trial.note_idling("schedule", daemon)
        await asyncio.sleep(due - time.time())
        with trial.measuring("A firing and its run", trial.size, daemon):
            for job in jobs:
                await stage.ledger.await_answer(job)


@dataclass
class Dimension:
    title: str
    base: int
    measure: Callable[[Trial], Awaitable[None]]


DIMENSIONS = {
    "steps": Dimension("Steps in a run", 20, steps),
    # A run sees its thread's last 20 turns, so a much shorter thread would be cheaper by design.
    "turns": Dimension("Turns in a thread", 30, turns),
    "stored": Dimension("Stored runs", 500, stored),
    "backlog": Dimension("Backlog", 300, backlog),
    "agents": Dimension("Agents", 20, agents),
    "schedules": Dimension("Schedules", 100, schedules),
}
RUNS = 400


async def benchmark(binary: Path, names: Sequence[str], factor: float) -> None:
    rows = []
    for name in names or DIMENSIONS:
        dimension, costs = DIMENSIONS[name], []
        base, runs = max(1, round(dimension.base * factor)), max(1, round(RUNS * factor))
        for size in (base, base * TIMES):
            note(f"{dimension.title}: {size:,}.")
            # The same repository at both sizes, with a page for each step.
            async with staged(binary, pages=base * TIMES if name == "steps" else 3) as stage:
                await dimension.measure(trial := Trial(stage, size, base, runs))
            costs.append(trial.costs)
        small, large = costs
        title = f"{dimension.title}, {base:,} and {base * TIMES:,}"
        rows += [[title, unit, *compare(small[unit], large[unit])] for unit in small]
    heading = ["What grows", "Unit", "CPU, 1x", "10x", "Ratio", "Time, 1x", "10x", "Ratio"]
    print_table([*heading, "Ratio of bytes sent to the model"], rows)


def compare(small: Cost, large: Cost) -> list[str]:
    cells = []
    for one, ten in [(small.cpu, large.cpu), (small.seconds, large.seconds)]:
        cells += [milliseconds(one), milliseconds(ten), f"{ten / one:.2f}"] if one and ten else [""] * 3
    # Each call carries the whole conversation, so this much growth is inherent in the protocol.
    return [*cells, f"{large.request_bytes / small.request_bytes:.2f}" if small.request_bytes else ""]
