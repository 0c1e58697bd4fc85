"""Clocks that the benchmarks share."""

import statistics
import time
from collections.abc import Callable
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
