"""One, two and three daemons on three nats-servers that sync every write, against a slow model."""

import json
import os
import shutil
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from jobs import MODEL_CALLS
from loopback import HOST, free_ports
from outcome import Failure, holds_within, milliseconds, note, print_table
from processes import Process, running
from ratchetd import Daemon
from stage import Stage, staged

SERVERS = DAEMONS = 3
FORMING_TIMEOUT = 20.0
TRIES = 3
NODE = """
server_name: node{index}
listen: {host}:{port}
jetstream {{ store_dir: '.', sync_interval: always }}
cluster {{ name: bench, pool_size: -1, listen: {host}:{route}, routes: {routes} }}
"""


async def benchmark(binary: Path, server: Path | None, concurrency: int, delay: float, rounds: int) -> None:
    program, rows = server.resolve() if server else find_server(), []
    async with staged(binary) as stage, AsyncExitStack() as stack:
        stage.model.delay = delay
        servers, settings, first = await form(stack, stage, program, concurrency)
        daemons = [first]
        for count in range(1, DAEMONS + 1):
            note(f"Daemons: {count}.")
            if count > 1:
                daemons.append(await stack.enter_async_context(stage.daemon(settings, name=f"more-{count}")))
            rows.append(await measure(stage, daemons, servers, concurrency * count, rounds))
    heading = ["Daemons", "Runs at work", "Runs a second", "The model allows"]
    print_table([*heading, "CPU for a run, daemons", "CPU for a run, servers", "Cores in use"], rows)


def find_server() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "ratchetd"
    if found := shutil.which("nats-server") or shutil.which("nats-server", path=cache):
        return Path(found).resolve()
    raise Failure(
        f"nats-server is not on PATH or in {cache}; run `ratchetd demo` once, or give --nats-server"
    )


async def form(
    stack: AsyncExitStack, stage: Stage, program: Path, concurrency: int
) -> tuple[list[Process], str, Daemon]:
    """The servers, the settings of a daemon on them, and the first such daemon.

    Now and then nats-server 2.10 forms a cluster in which one node never hears from another, and which can
    place no stream. Such a cluster is thrown away.
    """
    for attempt in range(TRIES):
        try:
            async with AsyncExitStack() as parts:
                servers, url = await parts.enter_async_context(
                    nodes(program, stage.folder / f"try-{attempt}")
                )
                settings = f'worker.concurrency = {concurrency}\nnats = {{ url = "{url}", replicas = 3 }}'
                first = await parts.enter_async_context(stage.daemon(settings, timeout=FORMING_TIMEOUT))
                stack.push_async_exit(parts.pop_all())
                return servers, settings, first
        except Failure as failure:
            note(f"The cluster did not form: {failure}")
    raise Failure(f"no cluster formed in {TRIES} tries")


@asynccontextmanager
async def nodes(program: Path, folder: Path) -> AsyncIterator[tuple[list[Process], str]]:
    """Started one at a time and with one connection for each route, which make a bad cluster rarer."""
    ports = free_ports(2 * SERVERS)
    urls = [f"nats://{HOST}:{port}" for port in ports]
    routes, servers = json.dumps(urls[SERVERS:]), []
    async with AsyncExitStack() as stack:
        for index in range(SERVERS):
            (home := folder / f"node{index}").mkdir(parents=True)
            port, route = ports[index::SERVERS]
            config = NODE.format(index=index, host=HOST, port=port, route=route, routes=routes)
            (home / "server.conf").write_text(config)
            servers.append(
                await stack.enter_async_context(running([str(program), "-c", "server.conf"], home))
            )
            await await_line(servers[-1], "Listening for route connections")
        await await_line(servers[-1], "metadata leader")
        yield servers, ",".join(urls[:SERVERS])


async def await_line(server: Process, words: str) -> None:
    if not await holds_within(FORMING_TIMEOUT, lambda: words in server.output(), every=0.02):
        raise Failure(f'a server did not log "{words}":\n{server.output()[-1000:]}')


async def measure(
    stage: Stage, daemons: Sequence[Daemon], servers: Sequence[Process], slots: int, rounds: int
) -> list[str]:
    def cpu_seconds() -> list[float]:
        groups = [[daemon.process for daemon in daemons], servers]
        return [sum(process.cpu_seconds() for process in group) for group in groups]

    await stage.load(daemons, slots, outstanding=slots)
    runs, before, began = slots * rounds, cpu_seconds(), time.monotonic()
    # As many jobs are queued as are running, so a free worker never waits for the load generator.
    await stage.load(daemons, runs, outstanding=2 * slots)
    elapsed = time.monotonic() - began
    used = [now - then for now, then in zip(cpu_seconds(), before, strict=True)]
    return [
        str(len(daemons)),
        str(slots),
        f"{runs / elapsed:.1f}",
        f"{slots / (MODEL_CALLS * stage.model.delay):.1f}",
        *(milliseconds(cpu / runs) for cpu in used),
        f"{sum(used) / elapsed:.2f}",
    ]
