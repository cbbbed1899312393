#!/usr/bin/env python3
"""Measures how a ratchetd binary scales, lasts and clusters, and prints a Markdown table. Linux only.

CPU and memory include nats-server and git. The store is under TMPDIR, so point that at a real disk. Exits
with 1 if a run is lost or answered twice.
"""

import argparse
from pathlib import Path

import cluster
import outcome
import scale
import soak
from options import add_binary, add_size


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary(parser)
    benchmarks = parser.add_subparsers(dest="benchmark", required=True)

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
    binary = it.binary
    match it.benchmark:
        case "scale":
            outcome.run(scale.benchmark(binary, it.names, it.size))
        case "soak":
            outcome.run(soak.benchmark(binary, it.minutes, it.rate, it.retention))
        case "cluster":
            outcome.run(cluster.benchmark(binary, it.nats_server, it.concurrency, it.delay, it.rounds))


if __name__ == "__main__":
    main()
