"""Checks Slack's signatures, and posts replies."""

import asyncio
import contextlib
import hmac
import time
from collections.abc import Mapping

import aiohttp

from .inbox import Event
from .settings import SIGNING_SECRET, SLACK_API_URL

MAX_CLOCK_SKEW = 300
POST_ATTEMPTS = 5


def is_signed(headers: Mapping[str, str], body: bytes) -> bool:
    timestamp = headers.get("x-slack-request-timestamp", "")
    try:
        if abs(int(time.time()) - int(timestamp)) > MAX_CLOCK_SKEW:
            return False
    except ValueError:
        return False
    digest = hmac.digest(SIGNING_SECRET, f"v0:{timestamp}:".encode() + body, "sha256").hex()
    return hmac.compare_digest(f"v0={digest}".encode(), headers.get("x-slack-signature", "").encode())


async def reply(session: aiohttp.ClientSession, event: Event, text: str) -> None:
    message = {"channel": event["channel"], "thread_ts": event.get("thread_ts", event["ts"]), "text": text}
    for attempt in range(POST_ATTEMPTS):
        delay = 2**attempt
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with session.post(f"{SLACK_API_URL}/chat.postMessage", json=message) as response:
                if response.status == 200:
                    result = await response.json()
                    if result.get("ok"):
                        return
                    raise RuntimeError(f"Slack refused the reply: {result.get('error')}")
                delay = int(response.headers.get("Retry-After", delay))
        await asyncio.sleep(delay)
    raise RuntimeError("Slack is unreachable")
