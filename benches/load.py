#!/usr/bin/env python3
"""Measures a ratchetd binary against fakes on loopback, and prints a Markdown table. Linux only.

CPU and memory include nats-server and git. The store is under TMPDIR, so point that at a real disk. Exits
with 1 if a run is lost or answered twice.
"""

import argparse
import math
from collections.abc import Callable
from pathlib import Path

import cluster
import outcome
import scale
import soak
import speed


def above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError("must be above 0")
        return value

    return number


def add_size(parser: argparse.ArgumentParser, flag: str, kind: type, default: float, meaning: str) -> None:
    parser.add_argument(flag, type=above_zero(kind), default=default, help=f"{meaning} (default: {default})")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="such as target/release/ratchetd")
    benchmarks = parser.add_subparsers(dest="benchmark")

    sub = benchmarks.add_parser("speed", help="start-up, throughput, memory and the disk's floor (default)")
    add_size(sub, "--starts", int, 5, "start-ups to take the median of")
    add_size(sub, "--seconds", float, 15, "time under full load")
    add_size(sub, "--in-flight", int, 500, "runs in the burst")
    add_size(sub, "--delay", float, 2, "seconds for a model call in the burst")
    parser.set_defaults(**vars(sub.parse_args([])))

    sub = benchmarks.add_parser("scale", help="the cost of a unit of work at one and ten times the size")
    sub.add_argument("names", nargs="*", help=f"any of {', '.join(scale.DIMENSIONS)} (default: all)")
    add_size(sub, "--size", float, 1, "a factor for every size")

    sub = benchmarks.add_parser("soak", help="whether resources level off; exits with 1 if one does not")
    add_size(sub, "--minutes", float, 30, "under 3 is too short, as removing a run takes a lease")
    add_size(sub, "--rate", float, 10, "runs a second")
    sub.add_argument("--retention", default="1s", help="for runs and keys (default: 1s)")

    sub = benchmarks.add_parser("cluster", help="one, two and three daemons on three servers")
    sub.add_argument("--nats-server", type=Path, help="(default: the one on PATH, or in ratchetd's cache)")
    add_size(sub, "--concurrency", int, 16, "runs at work in each daemon")
    add_size(sub, "--delay", float, 0.4, "seconds for a model call")
    add_size(sub, "--rounds", int, 8, "runs for each worker")

    options = parser.parse_args()
    if unknown := set(getattr(options, "names", [])) - set(scale.DIMENSIONS):
        parser.error(f"cannot scale {', '.join(sorted(unknown))}; choose from {', '.join(scale.DIMENSIONS)}")
    return options


def main() -> None:
    it = parse()
    binary = it.binary.resolve()
    match it.benchmark:
        case "scale":
            outcome.run(scale.benchmark(binary, it.names, it.size))
        case "soak":
            outcome.run(soak.benchmark(binary, it.minutes, it.rate, it.retention))
        case "cluster":
            outcome.run(cluster.benchmark(binary, it.nats_server, it.concurrency, it.delay, it.rounds))
        case _:
            outcome.run(speed.benchmark(binary, it.starts, it.seconds, it.in_flight, it.delay))


if __name__ == "__main__":
    main()
