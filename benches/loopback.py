"""HTTP/1.1 with keep-alive and sized bodies only. A fuller one would take the CPU that is being measured."""

import asyncio
import json
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from outcome import WAIT_TIMEOUT, Failure

HOST = "127.0.0.1"
LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)


async def receive(reader: asyncio.StreamReader) -> tuple[str, bytes]:
    """The first line's second word, which is a request's target or a response's status, and the body."""
    head = await reader.readuntil(b"\r\n\r\n")
    length = LENGTH.search(head)
    return head.split(b" ", 2)[1].decode(), await reader.readexactly(int(length[1]) if length else 0)


def frame(first_line: str, headers: Mapping[str, str], body: bytes) -> bytes:
    fields = {**headers, "Content-Type": "application/json", "Content-Length": len(body)}
    lines = "".join(f"{name}: {value}\r\n" for name, value in fields.items())
    return f"{first_line}\r\n{lines}\r\n".encode() + body


@asynccontextmanager
async def serving(answer: Callable[[str, bytes], Awaitable[object]]) -> AsyncIterator[str]:
    """Answers each target and body with JSON, on a free port. Gives the origin."""

    async def converse(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while True:
                body = json.dumps(await answer(*await receive(reader))).encode()
                writer.write(frame("HTTP/1.1 200 OK", {}, body))
        writer.close()

    server = await asyncio.start_server(converse, HOST, 0, backlog=4096)
    try:
        yield f"http://{HOST}:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()


class Client:
    """Has a connection for each request in flight, so that none is timed while it waits behind another."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.spare: list[tuple[asyncio.StreamReader, asyncio.StreamWriter]] = []

    async def ask(self, path: str, headers: Mapping[str, str], body: bytes | None = None) -> Any:
        line = f"{'GET' if body is None else 'POST'} {path}"
        while self.spare and self.spare[-1][0].at_eof():
            self.spare.pop()[1].close()
        reader, writer = self.spare.pop() if self.spare else await asyncio.open_connection(HOST, self.port)
        writer.write(frame(f"{line} HTTP/1.1", {"Host": f"{HOST}:{self.port}", **headers}, body or b""))
        try:
            async with asyncio.timeout(WAIT_TIMEOUT):
                status, answer = await receive(reader)
        except (TimeoutError, asyncio.IncompleteReadError, ConnectionError) as error:
            raise Failure(f"{line} got no response: {error!r}") from None
        self.spare.append((reader, writer))
        if not status.startswith("2"):
            raise Failure(f"{line} got {status}: {answer.decode()}")
        return json.loads(answer) if answer.startswith((b"{", b"[")) else answer.decode()

    def close(self) -> None:
        while self.spare:
            self.spare.pop()[1].close()
