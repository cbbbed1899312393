"""Queues the inbox's events, and works through them."""

import asyncio
import logging

import aiohttp

from . import slack
from .agent import Agent
from .inbox import Event, Inbox


class Runner:
    def __init__(self, agent: Agent, inbox: Inbox, session: aiohttp.ClientSession) -> None:
        self.agent = agent
        self.inbox = inbox
        self.session = session
        # The flag says that an earlier process accepted the event.
        self.queue: asyncio.Queue[tuple[str, Event, bool]] = asyncio.Queue()
        for event_id, event in inbox.pending():
            self.queue.put_nowait((event_id, event, True))

    def accept(self, event_id: str, event: Event) -> None:
        if self.inbox.add(event_id, event):
            self.queue.put_nowait((event_id, event, False))

    async def work(self) -> None:
        while True:
            event_id, event, was_interrupted = await self.queue.get()
            try:
                answer = await self.agent.answer(event_id, event.get("text", ""), was_interrupted)
                await slack.reply(self.session, event, answer)
            except Exception:
                logging.exception("event %s failed", event_id)
                self.inbox.finish(event_id, "failed")
            else:
                self.inbox.finish(event_id, "done")
