"""Starts and stops processes, and reads what they and their descendants use. Linux only."""

import asyncio
import os
import subprocess
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from outcome import Failure, holds_within

TIME_TO_STOP = 30.0


class Process:
    def __init__(self, program: str, child: subprocess.Popen[bytes], log: Path) -> None:
        self.program, self.child, self.log = program, child, log

    def output(self) -> str:
        """Fails if the process has ended."""
        if self.child.poll() is not None:
            status, last_words = self.child.returncode, self.log.read_text()[-2000:]
            raise Failure(f"{self.program} exited with {status}:\n{last_words}")
        return self.log.read_text()

    def kill(self) -> None:
        """The kernel then kills a daemon's nats-server too."""
        self.child.kill()
        self.child.wait()

    def tree(self) -> list[int]:
        """The process's own ID comes first."""
        found = [self.child.pid]
        for pid in found:
            with suppress(OSError):
                for thread in os.listdir(f"/proc/{pid}/task"):
                    with suppress(OSError):
                        found.extend(
                            map(int, Path(f"/proc/{pid}/task/{thread}/children").read_text().split())
                        )
        return found

    def cpu_seconds(self) -> float:
        """Includes the usage of children that have ended, such as git."""
        total = 0.0
        for pid in self.tree():
            with suppress(OSError):
                # The clock that clock_getcpuclockid(3) names. The 10 ms ticks of /proc would hide idling.
                total += time.clock_gettime(~pid << 3 | 2)
                total += sum(map(int, stat(pid)[13:15])) / os.sysconf("SC_CLK_TCK")
        return total

    def resident_mib(self) -> list[float]:
        """For each process of the tree."""
        sizes = []
        for pid in self.tree():
            with suppress(OSError):
                sizes.append(int(stat(pid)[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20)
        return sizes

    def descriptors(self) -> int:
        count = 0
        for pid in self.tree():
            with suppress(OSError):
                count += len(os.listdir(f"/proc/{pid}/fd"))
        return count


def stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat, from the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


@asynccontextmanager
async def running(
    command: Sequence[str], folder: Path, environment: Mapping[str, str] | None = None
) -> AsyncIterator[Process]:
    with (log := folder / "log").open("w") as output:
        child = subprocess.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)
    try:
        yield Process(command[0], child, log)
    finally:
        child.terminate()
        try:
            # The fakes must go on answering while a daemon drains.
            await holds_within(TIME_TO_STOP, lambda: child.poll() is not None, every=0.01)
        finally:
            child.kill()
            child.wait()


async def output_of(command: Sequence[str], environment: Mapping[str, str] | None = None) -> str:
    ended = await asyncio.to_thread(subprocess.run, command, env=environment, capture_output=True, text=True)
    if ended.returncode:
        raise Failure(f"`{' '.join(command)}` exited with {ended.returncode}:\n{ended.stderr}")
    return ended.stdout
