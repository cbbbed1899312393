#!/usr/bin/env python3
"""Parks many runs at an approval gate, and measures what they cost a daemon. Linux only.

Exits with 1 if a waiting run holds a worker, a fresh run is not answered, or a restart loses a waiting run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from typing import Any

PATIENCE = 60.0
SAMPLES = 5
# Retention sweeps a minute after the start, and then hourly. That is measured apart from idling.
FIRST_SWEEP = 60.0
ANSWER = "Done."
SETTINGS = """
listen = "127.0.0.1:0"
admin_listen = "127.0.0.1:0"
sandbox = "off"
[models.main]
api = "openai-chat"
name = "instant"
base_url = "http://127.0.0.1:{port}/v1"
"""
AGENT = """
model = "main"
tools = ["todo"]
approvals = { tools = ["todo"] }
"""
# A proxy from the environment must not come between us and loopback.
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Failure(Exception):
    pass


class Model(BaseHTTPRequestHandler):
    """Calls the gated tool once if the task says to park, and otherwise answers."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        choice: dict[str, Any] = {
            "message": {"role": "assistant", "content": ANSWER},
            "finish_reason": "stop",
        }
        if last["role"] == "user" and "Park" in last["content"]:
            arguments = json.dumps({"items": [{"text": "Wait", "status": "done"}]})
            call = {"id": "call-1", "type": "function", "function": {"name": "todo", "arguments": arguments}}
            choice = {"message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": "tool_calls"}
        usage = {"prompt_tokens": 100, "completion_tokens": 10}
        body = json.dumps({"choices": [choice], "usage": usage}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


class ModelServer(ThreadingHTTPServer):
    request_queue_size = 128


def holds_within(seconds: float, probe: Callable[[], object], every: float = 0.005) -> bool:
    deadline = time.monotonic() + seconds
    while not probe():
        if time.monotonic() > deadline:
            return False
        time.sleep(every)
    return True


def stat(pid: int) -> list[str]:
    """The fields of /proc/PID/stat, from the third on."""
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()


class Daemon:
    def __init__(self, binary: Path, folder: Path) -> None:
        self.binary, self.folder, self.log = binary, folder, folder / "daemon.log"
        self.origin = self.token = ""
        self.ready_at = 0.0
        with self.log.open("w") as log:
            self.process = subprocess.Popen(self.command("serve"), stdout=log, stderr=log)

    def command(self, *words: str) -> list[str]:
        return [str(self.binary), *words, "--config", str(self.folder / "ratchetd.toml")]

    def cli(self, *words: str) -> str:
        return subprocess.run(self.command(*words), capture_output=True, text=True, check=True).stdout

    def is_ready(self) -> bool:
        if self.process.poll() is not None:
            raise Failure(f"the daemon exited:\n{self.log.read_text()}")
        # A command that came before the daemon would start a store of its own.
        if "listening" not in self.log.read_text():
            return False
        printed = subprocess.run(self.command("dashboard"), capture_output=True, text=True).stdout
        if link := re.search(r"(http://127\.0\.0\.1:[1-9]\d*)\S*token=([\w-]+)", printed):
            self.origin, self.token = link.groups()
            self.ready_at = time.monotonic()
        return link is not None

    def api(self, path: str, body: dict[str, str] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": "application/json"}
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(f"{self.origin}/api/{path}", data, headers)
        with HTTP.open(request, timeout=PATIENCE) as response:
            return json.load(response)

    def submit(self, task: str) -> str:
        return str(self.api("runs", {"agent": "gated", "task": task})["id"])

    def load(self) -> tuple[int, int]:
        """Runs in the queue, and runs in workers' hands by the queue's count or the daemon's own."""
        status = self.api("status")
        (agent,) = status["agents"]
        return agent["waiting"], max(agent["in_hand"], sum(len(it["steps"]) for it in status["daemons"]))

    def settle(self) -> None:
        """Waits for as long as the queue keeps getting shorter."""
        while any(load := self.load()):
            if not holds_within(PATIENCE, lambda: sum(self.load()) < sum(load), every=0.25):
                raise Failure(f"{load[1]} runs stay in workers' hands, and {load[0]} in the queue")

    def pids(self) -> list[int]:
        """The daemon's, and its nats-server's."""
        pids = [self.process.pid]
        for entry in Path("/proc").glob("[0-9]*"):
            try:
                if int(stat(int(entry.name))[1]) == self.process.pid:
                    pids.append(int(entry.name))
            except OSError:
                continue
        return pids

    def await_answer(self, run: str, what: str) -> None:
        if not holds_within(PATIENCE, lambda: self.api(f"runs/{run}")["stop"]):
            raise Failure(f"{what} was not answered in {PATIENCE:.0f} s")
        if (ended := self.api(f"runs/{run}"))["reply"] != ANSWER:
            raise Failure(f"{what} ended as {ended['status']}: {ended['stop_reason']}")


@contextmanager
def serving(binary: Path, folder: Path) -> Iterator[Daemon]:
    daemon = Daemon(binary, folder)
    try:
        if not holds_within(PATIENCE, daemon.is_ready, every=0.02):
            raise Failure(f"the daemon did not start:\n{daemon.log.read_text()}")
        yield daemon
    finally:
        daemon.process.terminate()
        try:
            daemon.process.wait(PATIENCE)
        except subprocess.TimeoutExpired:
            daemon.process.kill()
            daemon.process.wait()


def park(daemon: Daemon, count: int) -> None:
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(daemon.submit, (f"Park {time.time_ns()} {number}" for number in range(count))))
    daemon.settle()


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


def measure(daemon: Daemon, count: int, idle: float) -> dict[str, str]:
    """Leaves as many runs waiting as it found."""
    daemon.settle()
    pids = daemon.pids()

    def cpu_seconds() -> float:
        return sum(int(ticks) for pid in pids for ticks in stat(pid)[11:13]) / os.sysconf("SC_CLK_TCK")

    def cpu_share(seconds: float) -> float:
        before = cpu_seconds()
        time.sleep(seconds)
        return (cpu_seconds() - before) / seconds

    sweep = ""
    if (until_sweep := daemon.ready_at + FIRST_SWEEP - time.monotonic()) > 0:
        before = cpu_seconds()
        time.sleep(until_sweep)
        has_ended = holds_within(10 * PATIENCE, lambda: cpu_share(2) < 0.05)
        sweep = f"{cpu_seconds() - before:.1f} s{'' if has_ended else ', and still busy'}"
    share = cpu_share(idle)
    memory = [int(stat(pid)[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20 for pid in pids]
    if in_hand := daemon.load()[1]:
        raise Failure(f"{in_hand} runs are in workers' hands, though all should be waiting")

    began = time.monotonic()
    listed = daemon.cli("approvals", "list", "--json").splitlines()
    listing = time.monotonic() - began
    if len(listed) != count:
        raise Failure(f"{len(listed)} runs wait, and {count} should")

    fresh, approved = [], []
    for _ in range(SAMPLES):
        began = time.monotonic()
        daemon.await_answer(daemon.submit(f"Answer {time.time_ns()}"), "a fresh run")
        fresh.append(time.monotonic() - began)
    for pending in map(json.loads, listed[:SAMPLES]):
        began = time.monotonic()
        daemon.api(f"approvals/{pending['id']}/approve", {})
        daemon.await_answer(pending["run"], "an approved run")
        approved.append(time.monotonic() - began)
    park(daemon, len(approved))

    return {
        "Runs in workers' hands": str(in_hand),
        f"Idle CPU over {idle:g} s, of one core": f"{share:.2%}",
        "CPU until the first hourly sweep has ended": sweep,
        "Memory, daemon + nats-server": " + ".join(f"{size:.0f}" for size in memory) + " MiB",
        "`approvals list`": milliseconds(listing),
        f"A fresh run, median of {SAMPLES}": milliseconds(median(fresh)),
        f"A fresh run, slowest of {SAMPLES}": milliseconds(max(fresh)),
        "From approval to ending, median": milliseconds(median(approved)) if approved else "",
    }


def benchmark(binary: Path, folder: Path, count: int, idle: float) -> dict[str, dict[str, str]]:
    columns = {}
    with serving(binary, folder) as daemon:
        columns["None waiting"] = measure(daemon, 0, idle)
        began = time.monotonic()
        park(daemon, count)
        print(f"Parked {count:,} runs in {time.monotonic() - began:.1f} s.", flush=True)
        columns[f"{count:,} waiting"] = measure(daemon, count, idle)
    began = time.monotonic()
    with serving(binary, folder) as daemon:
        print(f"Started again in {time.monotonic() - began:.1f} s.", flush=True)
        columns["After a restart"] = measure(daemon, count, idle)
    return columns


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="such as target/release/ratchetd")
    parser.add_argument("count", type=int, nargs="?", default=10_000, help="runs to park (default: 10,000)")
    parser.add_argument("--idle", type=float, default=30, help="seconds to measure CPU for (default: 30)")
    options = parser.parse_args()
    if options.count < 1 or options.idle <= 0:
        parser.error("count and --idle must be above 0")

    with ModelServer(("127.0.0.1", 0), Model) as model, tempfile.TemporaryDirectory() as name:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        folder = Path(name)
        (folder / "agents/gated").mkdir(parents=True)
        (folder / "ratchetd.toml").write_text(SETTINGS.format(port=model.server_port))
        (folder / "agents/gated/agent.toml").write_text(AGENT)
        (folder / "agents/gated/prompt.md").write_text("Do as you are told.")
        try:
            columns = benchmark(options.binary.resolve(), folder, options.count, options.idle)
        except subprocess.CalledProcessError as error:
            sys.exit(f"failed: {error}\n{error.stderr}")
        except (Failure, OSError) as error:
            sys.exit(f"failed: {error}")
        finally:
            model.shutdown()

    print(f"\n| Measure | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for row in columns["None waiting"]:
        print(f"| {row} | {' | '.join(column[row] for column in columns.values())} |")


if __name__ == "__main__":
    main()
