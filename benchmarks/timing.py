"""Clocks that the benchmarks share."""

import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

REPEATS = 3


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = function()
    return time.perf_counter() - start, result


def take_turns(*contenders: Callable[[], float]) -> list[float]:
    """Give each contender's median, over rounds in which they take turns."""
    rounds = [[measure() for measure in contenders] for _ in range(REPEATS)]
    return [statistics.median(column) for column in zip(*rounds, strict=True)]


def run_r(script: str) -> list[float]:
    """Run R in a new process, and give the numbers on the last line that it prints."""
    done = subprocess.run(["Rscript", "-e", script], check=True, capture_output=True, text=True)
    return [float(x) for x in done.stdout.splitlines()[-1].split()]


def peak_gigabytes() -> float:
    """Give this process's own peak. `getrusage` would inherit its parent's."""
    status = dict(line.split(":", 1) for line in Path("/proc/self/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) * 1024 / 1e9
