"""Kills a contender with many runs under way, starts it again, and counts what was lost or done twice."""

import asyncio
from collections.abc import Callable
from pathlib import Path

from contenders import Contender
from jobs import MODEL_CALLS
from outcome import WAIT_TIMEOUT, Failure, holds_within, together
from phases import Figures
from stage import Stage, staged

EVENTS = 100
# ratchetd is given this lease, so that the wait for a takeover is short.
LEASE = "2s"
# A recovery is over once the fakes have heard nothing for this many seconds.
QUIET = 5.0

MOMENTS: dict[str, Callable[[Stage], bool]] = {
    "in mid-run": lambda stage: stage.model.calls >= EVENTS * MODEL_CALLS / 2,
    # Slack has these replies, and has yet to acknowledge the latest of them.
    "in mid-post": lambda stage: stage.slack.posts >= EVENTS / 2,
}


async def crash(binary: Path, contender: Contender, moment: str) -> Figures:
    async with staged(binary, checks_answers=False) as stage:
        stage.model.delay = 0.5
        stage.slack.delay = 0.1
        jobs = [stage.ledger.open() for _ in range(EVENTS)]
        async with contender(stage, EVENTS) as service:
            await together(stage.send(service, job) for job in jobs)
            if not await holds_within(WAIT_TIMEOUT, lambda: MOMENTS[moment](stage)):
                raise Failure(f"the runs never got as far as {moment}")
            service.process.kill()
        async with contender(stage, EVENTS) as service:
            await until_quiet(stage)
            lost = sum(job.answers == 0 for job in jobs)
            # Slack sends an event again if it has missed the acknowledgement.
            await together(stage.send(service, job) for job in jobs)
            await until_quiet(stage)
    return {"lost": lost, "twice": sum(job.answers > 1 for job in jobs), "model_calls": stage.model.calls}


async def until_quiet(stage: Stage) -> None:
    def heard() -> int:
        return stage.model.calls + stage.slack.posts

    while True:
        before = heard()
        await asyncio.sleep(QUIET)
        if heard() == before:
            return
