"""The command-line arguments that the benchmarks share."""

import argparse
import math
import os
from collections.abc import Callable
from pathlib import Path


def program(text: str) -> Path:
    if not (Path(text).is_file() and os.access(text, os.X_OK)):
        raise argparse.ArgumentTypeError(f"{text} is not a program; run `cargo build --release` first")
    return Path(text).resolve()


def add_binary(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("binary", type=program, help="such as target/release/ratchetd")


def above_zero(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < math.inf:
            raise argparse.ArgumentTypeError("must be above 0")
        return value

    return number


def add_size(parser: argparse.ArgumentParser, flag: str, kind: type, default: float, meaning: str) -> None:
    parser.add_argument(flag, type=above_zero(kind), default=default, help=f"{meaning} (default: {default})")
