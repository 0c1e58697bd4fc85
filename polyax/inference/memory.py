"""Whether a fit will find room, judged before it starts."""

import math
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import jax
import psutil

from polyax.distributions.fusion import current_device
from polyax.inference import shards
from polyax.inference.placement import Placement
from polyax.inference.sampler import Schedule

# Below this many bytes of data and state, a sweep's scratch space cannot matter.
_TINY = 80_000


def _lines(path: Path) -> list[str]:
    return path.read_text().splitlines() if path.exists() else []


def free_on_host() -> float:
    """Give the free bytes, within any limit that a container or Slurm sets by a cgroup."""
    own = [Path(x[3:]) for x in _lines(Path("/proc/self/cgroup")) if x.startswith("0::")]
    groups = (Path(f"/sys/fs/cgroup{x}") for group in own for x in (group, *group.parents))
    limits = [int(x) for group in groups for x in _lines(group / "memory.max") if x.isdigit()]
    used = psutil.Process().memory_info().rss
    return min(psutil.virtual_memory().available, min(limits, default=math.inf) - used)


def _free_on_device() -> float | None:
    """A CPU has no memory of its own."""
    found = current_device().memory_stats() or {}
    return found["bytes_limit"] - found["bytes_in_use"] if "bytes_limit" in found else None


def require(size: float, free: float, where: str, remedy: str) -> None:
    if size > free:
        raise MemoryError(
            f"this fit needs about {size / 1e9:,.1f} GB {where}, and {free / 1e9:,.1f} GB is free. "
            f"{remedy}"
        )


def _bytes(shapes: Any) -> int:
    return sum(
        math.prod(x.shape) * x.dtype.itemsize
        for x in jax.tree.leaves(shapes)
        if hasattr(x, "shape")
    )


def check_chains(
    shapes: Any,
    data: Any,
    compiled: Mapping[str, Future],
    schedule: Schedule,
    where: Placement,
    num_teams: int,
    threads: int,
) -> None:
    """Refuse chains that cannot fit, given the shapes that a team's sweeps return."""
    ((state, means), rings), host, device = shapes, free_on_host(), _free_on_device()
    here, at_once = len(shards.held(where.num_devices)), min(num_teams, threads)
    draw = sum(_bytes(x) / x.shape[where.vectorized] for x in rings.values())
    # What the chains keep is held twice, while it is made into a fit.
    draws = 2 * num_teams * draw * schedule.num_samples
    large = _bytes(means) * (1.5 + schedule.num_snapshots)
    kept = draws + 2 * num_teams * (_bytes(state) * here / where.num_devices + large)
    working = 3 * _bytes((state, means)) / where.num_devices
    tiny = working + _bytes(data) < _TINY
    if not tiny and ("search" not in compiled or 20 * at_once * working > (device or host)):
        # This waits for the compiler and takes longer than a tiny fit. A search would rather begin.
        scratch = compiled["sample"].result().memory_analysis()
        working = working / 3 + (scratch.temp_size_in_bytes if scratch else working)

    smaller = "a smaller model or fewer words or columns"
    one_at_a_time = "chain_method='sequential', " * (at_once > 1 or where.vectorized)
    if device is not None:
        more = "Gibbs(num_devices=...), " * bool(where.by_row)
        remedy = f"Try {one_at_a_time}{more}{smaller}"
        require(at_once * working, device, "on each device", remedy)
    working *= at_once * here * (device is None)
    if 2 * draws > kept + working:
        remedy = "Keep fewer num_samples, with more thinning"
    else:
        snapshots = "num_snapshots=0 in the method's settings, " * bool(schedule.num_snapshots)
        remedy = f"Try fewer num_chains, {snapshots}{one_at_a_time}{smaller}"
    require(kept + working, host, "of memory", remedy)


def make_room_to_compile() -> None:
    """Every compiled kernel holds memory maps, and XLA aborts at Linux's limit of 65,530."""
    if len(_lines(Path("/proc/self/maps"))) > 40_000:
        jax.clear_caches()
