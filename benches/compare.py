#!/usr/bin/env python3
"""Compares a ratchetd binary with the peer, in alternating rounds, and prints Markdown tables. Linux only.

The peer runs on this script's Python, which needs benches/peer/requirements.txt. CPU and memory cover each
whole process tree. State is kept under TMPDIR, so point that at a real disk. Exits with 1 if ratchetd loses
a run or answers one twice.
"""

import argparse
import importlib.util
from collections.abc import Sequence
from pathlib import Path
from statistics import median

import contenders
import crashes
import outcome
import phases
from contenders import Contender
from disk import synced_appends_a_second
from jobs import MODEL_CALLS
from options import add_binary, add_size
from outcome import Failure, note, print_table
from phases import Figures
from stage import OUTSTANDING

OURS = "ratchetd"
PEER = "Peer"
RIG = "The rig alone"


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add_binary(parser)
    add_size(parser, "--rounds", int, 3, "rounds to take the median of")
    add_size(parser, "--seconds", float, 15, "time under full load")
    add_size(parser, "--burst", int, 500, "events that come at once")
    add_size(parser, "--delay", float, 2, "seconds for a model call in the burst")
    parser.add_argument("--no-peer", action="store_true", help="needs only Python's standard library")
    parser.add_argument("--no-crashes", action="store_true", help="leave out the recovery from kill -9")
    parser.add_argument(
        "--checkpoints",
        choices=["exit", "async", "sync"],
        default="exit",
        help="the peer's durability in LangGraph (default: exit, which is its fastest)",
    )
    options = parser.parse_args()
    if not options.no_peer and not importlib.util.find_spec("deepagents"):
        parser.error("this Python lacks the peer; install benches/peer/requirements.txt, or give --no-peer")
    return options


def competing(options: argparse.Namespace, lease: str) -> dict[str, Contender]:
    found = {OURS: contenders.ratchetd(lease)}
    if not options.no_peer:
        found[PEER] = contenders.python_module("peer", DURABILITY=options.checkpoints)
    return found


async def compare_speed(options: argparse.Namespace) -> None:
    binary: Path = options.binary
    real = competing(options, lease="30s")
    for contender in real.values():
        await phases.check_intake(binary, contender)
    rounds: dict[str, list[Figures]] = {name: [] for name in [*real, RIG]}
    for number in range(1, options.rounds + 1):
        for name, contender in real.items():
            figures = await phases.start_up(binary, contender)
            figures |= await phases.throughput(binary, contender, options.seconds)
            figures |= await phases.burst(binary, contender, options.burst, options.delay)
            rounds[name].append(figures)
            note(f"Round {number}, {name}: " + ", ".join(f"{key} {it:.4g}" for key, it in figures.items()))
        rounds[RIG].append(await limits_of_rig(options))
    print_speed(options, rounds)


async def limits_of_rig(options: argparse.Namespace) -> Figures:
    prompt = contenders.python_module("do_nothing")
    loaded = await phases.throughput(options.binary, prompt, options.seconds / 10)
    late = contenders.python_module("do_nothing", WAIT="0.5")
    burst = await phases.burst(options.binary, late, options.burst, delay=0)
    return {"runs_a_second": loaded["runs_a_second"], "burst_ack_ms": burst["burst_ack_ms"]}


def print_speed(options: argparse.Namespace, rounds: dict[str, list[Figures]]) -> None:
    titles = {
        "runs_a_second": f"Runs a second, {OUTSTANDING} at a time, instant model",
        "cpu_ms": "CPU for a run, ms",
        "model_calls": "Model calls for a run",
        "appends": "Synced appends for a run",
        "rig_cores": "Cores that the rig takes meanwhile",
        "loaded_ack_ms": "Acknowledgement at that load, p99, ms",
        "loaded_mib": "Memory after that load, MiB",
        "burst_ack_ms": f"Acknowledgement of {options.burst} events that come at once, p99, ms",
        "burst_s": f"Seconds to answer those, of which the model takes {MODEL_CALLS * options.delay:g}",
        "burst_mib": "Memory with those in flight, MiB",
        "idle_mib": "Memory, idle, MiB",
        "ready_s": "Seconds from start to ready",
    }
    rows = []
    for key, title in titles.items():
        samples = {name: [it[key] for it in figures if key in it] for name, figures in rounds.items()}
        row = [title, *(median_cell(values) for values in samples.values())]
        rows.append([*row, ratio_cell(samples[OURS], samples[PEER])] if PEER in rounds else row)
    ratio_heading = ["ratchetd / peer, and its range"] if PEER in rounds else []
    print_table([f"Measure, median of {options.rounds}", *rounds, *ratio_heading], rows)
    print(f"\nThe disk takes {synced_appends_a_second(1):,.0f} synced appends a second to one file.")


def short(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def median_cell(values: Sequence[float]) -> str:
    return short(median(values)) if values else ""


def ratio_cell(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """The machine's speed drifts, so only the figures of one round are divided."""
    if not all(theirs):
        return ""
    ratios = [our / their for our, their in zip(ours, theirs, strict=True)]
    return f"{short(median(ratios))} ({short(min(ratios))} to {short(max(ratios))})"


async def compare_crashes(options: argparse.Namespace) -> None:
    rows = []
    has_failed = False
    for moment in crashes.MOMENTS:
        for name, contender in competing(options, crashes.LEASE).items():
            note(f"Killing {name} {moment}.")
            found = await crashes.crash(options.binary, contender, moment)
            rows.append([f"{name}, {moment}", *(f"{count:.0f}" for count in found.values())])
            has_failed |= name == OURS and found["lost"] + found["twice"] > 0
    calls = f"Model calls, of {crashes.EVENTS * MODEL_CALLS} needed"
    print()
    print_table([f"kill -9 with {crashes.EVENTS} runs", "Lost", "Answered twice", calls], rows)
    if has_failed:
        raise Failure("ratchetd lost a run, or answered one twice")


async def compare(options: argparse.Namespace) -> None:
    await compare_speed(options)
    if not options.no_crashes:
        await compare_crashes(options)


if __name__ == "__main__":
    outcome.run(compare(parse()))
