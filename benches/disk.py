"""What the disk under the temporary folder can do, and how much space a folder uses."""

import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

# About the mean size of a stored message.
RECORD = b"x" * 1024


def synced_appends_a_second(seconds: float) -> float:
    with tempfile.TemporaryFile(buffering=0) as file:
        began, count = time.monotonic(), 0
        while (elapsed := time.monotonic() - began) < seconds:
            file.write(RECORD)
            os.fsync(file.fileno())
            count += 1
        return count / elapsed


def used_mib(folder: Path) -> float:
    blocks = 0
    for parent, _, names in os.walk(folder):
        for name in [".", *names]:
            with suppress(FileNotFoundError):
                blocks += Path(parent, name).lstat().st_blocks
    return blocks * 512 / 2**20
