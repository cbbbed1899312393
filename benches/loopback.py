"""Just enough HTTP/1.1, with keep-alive, on loopback. A fuller one would take the CPU that is measured."""

import asyncio
import json
import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import ExitStack, asynccontextmanager
from typing import Any, cast

from outcome import WAIT_TIMEOUT, Failure

HOST = "127.0.0.1"
JSON = b"application/json"


def encode(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


class Connection(asyncio.Protocol):
    """Splits the bytes that arrive into messages. Every body must have a Content-Length."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.buffer = bytearray()

    def data_received(self, data: bytes) -> None:
        self.buffer += data
        while (blank_line := self.buffer.find(b"\r\n\r\n")) >= 0:
            start = blank_line + 4
            head = bytes(self.buffer[:start])
            length = head.lower().partition(b"\r\ncontent-length:")[2].partition(b"\r")[0]
            end = start + int(length or 0)
            if end > len(self.buffer):
                return
            body = bytes(self.buffer[start:end])
            del self.buffer[:end]
            # The second word is a request's target, or a response's status.
            self.message_received(head.split(b" ", 2)[1].decode(), body)

    def message_received(self, second_word: str, body: bytes) -> None:
        raise NotImplementedError


class Caller(Connection):
    """The server's end of a connection."""

    def __init__(self, handler: "Handler") -> None:
        self.handler = handler

    def message_received(self, second_word: str, body: bytes) -> None:
        self.handler(self, second_word, body)

    def respond(self, body: bytes, content_type: bytes = JSON) -> None:
        if not self.transport.is_closing():
            head = b"HTTP/1.1 200 OK\r\nContent-Type: %b\r\nContent-Length: %d\r\n\r\n"
            self.transport.write(head % (content_type, len(body)) + body)


# A handler is given a request's target and body, and responds to the caller then or later.
Handler = Callable[[Caller, str, bytes], None]


def after(seconds: float, action: Callable[[], None]) -> None:
    if seconds:
        asyncio.get_running_loop().call_later(seconds, action)
    else:
        action()


@asynccontextmanager
async def serving(handler: Handler, port: int = 0) -> AsyncIterator[str]:
    """Gives the server's origin."""
    server = await asyncio.get_running_loop().create_server(lambda: Caller(handler), HOST, port, backlog=4096)
    try:
        yield f"http://{HOST}:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()


class ClientConnection(Connection):
    response: asyncio.Future[tuple[int, bytes]] | None = None

    def message_received(self, second_word: str, body: bytes) -> None:
        if self.response and not self.response.done():
            self.response.set_result((int(second_word), body))

    def connection_lost(self, exc: Exception | None) -> None:
        if self.response and not self.response.done():
            self.response.set_exception(ConnectionResetError())


class Client:
    """Has a connection for each request in flight, so that none is timed while it waits behind another."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.spare: list[ClientConnection] = []

    async def request(self, path: str, headers: Mapping[str, str], body: bytes | None) -> tuple[int, bytes]:
        """Returns the response's status and body. A request with no body is a GET."""
        fields = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        head = (
            f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: {HOST}:{self.port}\r\n{fields}"
            f"Content-Type: application/json\r\nContent-Length: {len(body or b'')}\r\n\r\n"
        )
        try:
            async with asyncio.timeout(WAIT_TIMEOUT):
                connection = await self.connection()
                connection.response = asyncio.get_running_loop().create_future()
                connection.transport.write(head.encode() + (body or b""))
                response = await connection.response
        except (TimeoutError, ConnectionError) as error:
            raise Failure(f"{path} gave no response: {error!r}") from None
        self.spare.append(connection)
        return response

    async def ask(self, path: str, headers: Mapping[str, str], body: bytes | None = None) -> Any:
        """Returns the response's JSON or text, and fails unless its status is one of success."""
        status, answer = await self.request(path, headers, body)
        if not 200 <= status < 300:
            raise Failure(f"{path} gave {status}: {answer.decode()}")
        return json.loads(answer) if answer.startswith((b"{", b"[")) else answer.decode()

    async def connection(self) -> ClientConnection:
        while self.spare:
            if not (connection := self.spare.pop()).transport.is_closing():
                return connection
        _, connection = await asyncio.get_running_loop().create_connection(ClientConnection, HOST, self.port)
        return connection

    def close(self) -> None:
        while self.spare:
            self.spare.pop().transport.close()
