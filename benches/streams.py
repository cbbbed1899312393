"""Asks a daemon's private nats-server about its streams."""

import asyncio
import json
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from outcome import WAIT_TIMEOUT, Failure


@dataclass
class Stream:
    appends: int
    messages: int
    size: int
    consumers: int


async def streams(data_dir: Path) -> dict[str, Stream]:
    endpoint = json.loads((data_dir / "nats/endpoint.json").read_text())
    address, hello = (
        urlsplit(endpoint["url"]),
        json.dumps({"auth_token": endpoint["token"], "verbose": False}),
    )
    reader, writer = await asyncio.open_connection(address.hostname, address.port)
    writer.write(f"CONNECT {hello}\r\nSUB bench 1\r\nPUB $JS.API.STREAM.LIST bench 0\r\n\r\n".encode())
    try:
        async with asyncio.timeout(WAIT_TIMEOUT):
            while not (line := await reader.readline()).startswith(b"MSG "):
                if not line or line.startswith(b"-ERR"):
                    raise Failure(f"nats-server did not list its streams: {line.decode()}")
            listed = json.loads(await reader.readexactly(int(line.split()[-1])))
    finally:
        writer.close()
    states = {stream["config"]["name"]: stream["state"] for stream in listed["streams"]}
    return {
        name: Stream(state["last_seq"], state["messages"], state["bytes"], state["consumer_count"])
        for name, state in states.items()
    }
