"""The programs that are compared, and how each is started on a stage."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path

from loopback import free_ports
from outcome import WAIT_TIMEOUT, Failure
from processes import running
from service import ENVIRONMENT, SIGNING_SECRET, Service
from stage import Stage

# It is given the number of runs to work on at once. Started again on the same stage, it finds its state.
Contender = Callable[[Stage, int], AbstractAsyncContextManager[Service]]


def ratchetd(lease: str) -> Contender:
    """After a crash, a run is taken over once its `lease` has passed."""
    return lambda stage, slots: stage.daemon(f'worker = {{ concurrency = {slots}, lease = "{lease}" }}')


def python_module(module: str, **settings: str) -> Contender:
    """Runs a module of this folder, which takes its settings from the environment."""

    @asynccontextmanager
    async def started(stage: Stage, slots: int) -> AsyncIterator[Service]:
        (port,) = free_ports(1)
        (folder := stage.folder / module).mkdir(exist_ok=True)
        environment = {
            **ENVIRONMENT,
            **settings,
            "PYTHONPATH": str(Path(__file__).resolve().parent),
            "PORT": str(port),
            "CONCURRENCY": str(slots),
            "MODEL_BASE_URL": f"{stage.model_url}/v1",
            "SLACK_API_URL": f"{stage.slack_url}/api",
            "SLACK_SIGNING_SECRET": SIGNING_SECRET,
            "STATE_DIR": str(folder),
            "WORKSPACE_DIR": str(stage.repository),
        }
        began = time.monotonic()
        async with running([sys.executable, "-m", module], folder, environment) as process:
            service = Service(process, port)
            try:
                await until_ready(service)
                service.seconds_to_ready = time.monotonic() - began
                yield service
            finally:
                service.hooks.close()

    return started


async def until_ready(service: Service) -> None:
    deadline = time.monotonic() + WAIT_TIMEOUT
    while True:
        try:
            return await service.challenge()
        except Failure:
            output = service.process.output()
            if time.monotonic() > deadline:
                raise Failure(f"{service.process.program} did not become ready:\n{output}") from None
            await asyncio.sleep(0.005)
