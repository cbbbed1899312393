"""Measures a contender that is left alone: at its start, under full load and in a burst."""

import asyncio
import time
from pathlib import Path

from contenders import Contender
from loopback import encode
from outcome import Failure, together
from ratchetd import Daemon
from service import HOOK, Service, signature_headers
from stage import OUTSTANDING, Stage, staged
from streams import streams

Figures = dict[str, float]
PROBE_EVERY = 0.05
WARM_UP = 2.0


def p99_ms(samples: list[float]) -> float:
    return sorted(samples)[len(samples) * 99 // 100] * 1000


async def start_up(binary: Path, contender: Contender) -> Figures:
    async with staged(binary) as stage, contender(stage, OUTSTANDING) as service:
        await asyncio.sleep(0.5)
        return {"ready_s": service.seconds_to_ready, "idle_mib": sum(service.process.resident_mib())}


async def check_intake(binary: Path, contender: Contender) -> None:
    """Fails if the contender gains its speed by not checking signatures, or by not refusing duplicates."""
    async with staged(binary) as stage, contender(stage, OUTSTANDING) as service:
        job = stage.ledger.open()
        body = encode(job.event())
        for headers in [signature_headers(body, secret="wrong"), signature_headers(body, age=3600)]:
            status, _ = await service.hooks.request(HOOK, headers, body)
            if status != 401:
                raise Failure(f"an event with a wrong or an old signature got {status}")
        await together(stage.ask(service, job) for _ in range(5))
        await asyncio.sleep(1)


async def throughput(binary: Path, contender: Contender, seconds: float) -> Figures:
    """Counts whole runs only: the clock starts with none in flight, and stops when all have ended."""
    async with staged(binary) as stage, contender(stage, OUTSTANDING) as service:
        await keep_busy(stage, service, min(WARM_UP, seconds))
        stage.acknowledgements.clear()
        appends = await appends_so_far(service)
        calls = stage.model.calls
        cpu = service.process.cpu_seconds()
        own_cpu = time.process_time()
        began = time.monotonic()
        repeats = await keep_busy(stage, service, seconds)
        elapsed = time.monotonic() - began
        runs = len(stage.acknowledgements)
        figures = {
            "runs_a_second": runs / elapsed,
            "cpu_ms": (service.process.cpu_seconds() - cpu) / runs * 1000,
            "rig_cores": (time.process_time() - own_cpu) / elapsed,
            "model_calls": (stage.model.calls - calls) / runs,
            "loaded_mib": sum(service.process.resident_mib()),
            "loaded_ack_ms": p99_ms(repeats),
        }
        return figures | {"appends": (await appends_so_far(service) - appends) / runs}


async def keep_busy(stage: Stage, service: Service, seconds: float) -> list[float]:
    """Returns when every run has ended. Gives the times taken to acknowledge an event that is sent again.

    A new event goes out just as a run ends, which is when the service has room. So repeats are sent on a
    timer instead.
    """
    deadline = time.monotonic() + seconds
    repeats = []

    async def asker() -> None:
        while time.monotonic() < deadline:
            await stage.ask(service, stage.ledger.open())

    async def repeat(after: float) -> None:
        await asyncio.sleep(after)
        began = time.monotonic()
        await service.webhook(stage.ledger.jobs[0].event())
        repeats.append(time.monotonic() - began)

    probes = [repeat(tick * PROBE_EVERY) for tick in range(int(seconds / PROBE_EVERY) + 1)]
    await together([*(asker() for _ in range(OUTSTANDING)), *probes])
    return repeats


async def appends_so_far(service: Service) -> int:
    """Only ratchetd syncs what it stores."""
    if not isinstance(service, Daemon):
        return 0
    # The last reply's receipt is written after Slack has the reply.
    await asyncio.sleep(0.3)
    return sum(stream.appends for stream in (await streams(service.data_dir)).values())


async def burst(binary: Path, contender: Contender, count: int, delay: float) -> Figures:
    """Sends `count` events at once, each on a new connection. A model call takes `delay` seconds."""
    async with staged(binary) as stage, contender(stage, count) as service:
        stage.model.delay = delay
        jobs = [stage.ledger.open() for _ in range(count)]
        began = time.monotonic()
        await together(stage.send(service, job) for job in jobs)
        answers = asyncio.create_task(together(stage.ledger.await_answer(job) for job in jobs))
        peak = 0.0
        while not answers.done():
            peak = max(peak, sum(service.process.resident_mib()))
            await asyncio.wait([answers], timeout=0.05)
        await answers
    return {
        "burst_ack_ms": p99_ms(stage.acknowledgements),
        "burst_mib": peak,
        "burst_s": stage.ledger.last_answer_at - began,
    }
