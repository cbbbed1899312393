"""How a benchmark waits, fails and prints its table."""

import asyncio
import resource
import signal
import sys
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence

WAIT_TIMEOUT = 120.0
# This maps the title of each measure to its result.
Rows = dict[str, str]


class Failure(Exception):
    pass


def run(benchmark: Coroutine[None, None, None]) -> None:
    """Exits with 1 if it fails."""

    async def stoppable() -> None:
        task = asyncio.create_task(benchmark)
        # By default SIGTERM would skip the clean-up, and leave daemons running.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
        await task

    # A run in flight holds two of our sockets, and the default soft limit is 1,024.
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    try:
        with asyncio.Runner(loop_factory=fastest_loop) as runner:
            runner.run(stoppable())
    except (Failure, OSError) as error:
        sys.exit(f"failed: {error}")
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("interrupted")


def fastest_loop() -> asyncio.AbstractEventLoop:
    """uvloop leaves more of the CPU to what is measured. The peer's requirements include it."""
    try:
        from uvloop import new_event_loop
    except ImportError:
        return asyncio.new_event_loop()
    loop: asyncio.AbstractEventLoop = new_event_loop()
    return loop


async def together(jobs: Iterable[Coroutine[None, None, object]]) -> None:
    """The first to fail stops the others, and its error is raised alone."""
    try:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(job)
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None


async def holds_within(seconds: float, probe: Callable[[], object], every: float = 0.002) -> bool:
    deadline = time.monotonic() + seconds
    while not probe():
        if time.monotonic() > deadline:
            return False
        await asyncio.sleep(every)
    return True


def milliseconds(seconds: float) -> str:
    decimals = 2 if seconds < 0.01 else 1 if seconds < 0.1 else 0
    return f"{seconds * 1000:,.{decimals}f} ms"


def note(text: str) -> None:
    """Progress goes to standard error, so that the table can be piped."""
    print(text, file=sys.stderr)


def print_table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print(f"| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
    for row in rows:
        print(f"| {' | '.join(row)} |")
