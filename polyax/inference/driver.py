"""Runs the chains of any sampler: compilation, threads, warm-up, thinning and what is kept."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import zip_longest
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from polyax.inference.programs import Inputs, chain_seeds, programs
from polyax.inference.sampler import Sampler, Schedule

Arrays = dict[str, np.ndarray]

# Calls are sized to take about this long: soon enough for the progress bar and for Ctrl-C.
SECONDS_PER_CALL = 1.0


class Chain(NamedTuple):
    """One finished chain, on the host. Draws and snapshots have a leading axis."""

    draws: Arrays
    means: Arrays
    snapshots: Arrays
    state: Any


class Run(NamedTuple):
    """How the user asked for a model to be run.

    Attributes
    ----------
    report, restart
        To be told of every few sweeps done, and of any fresh start.
    starts
        Values of the program's sites for the chains to start from, if any.
    """

    settings: Any
    schedule: Schedule
    num_chains: int
    seed: int
    report: Callable[[int], None]
    restart: Callable[[], None]
    starts: Sequence[dict] = ()


def snapshot_draws(schedule: Schedule) -> list[int]:
    """The numbers, from 0, of the draws at which the large variables are kept."""
    count = min(schedule.num_snapshots, schedule.num_samples)
    return [(i + 1) * schedule.num_samples // count - 1 for i in range(count)]


def _num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Pace:
    """Cuts a range of sweeps into calls, by the speed of those before."""

    def __init__(self, report: Callable[[int], None], cancelled: Event) -> None:
        self.report, self.cancelled, self.size = report, cancelled, 1

    def spans(self, first: int, stop: int, most: int) -> Iterator[tuple[int, int]]:
        while first < stop:
            if self.cancelled.is_set():
                raise KeyboardInterrupt
            count, began = min(self.size, most, stop - first), time.perf_counter()
            yield first, first + count
            self.size = max(1, int(count * SECONDS_PER_CALL / (time.perf_counter() - began + 1e-6)))
            self.report(count)
            first += count


def _run_chain(
    compiled: dict[str, Future], inputs: Inputs, pace: _Pace, end: int, warmed: Chain | None
) -> Chain:
    schedule = inputs.schedule
    num_warmup, _, thinning, num_heuristic, _ = schedule
    on_device = jax.device_put(inputs)

    def call(name: str, *arguments: Any) -> Any:
        return jax.block_until_ready(compiled[name].result()(*arguments))

    def draws_before(sweep: int) -> int:
        return max(0, sweep - num_warmup) // thinning

    if warmed:
        carry, done = jax.tree.map(jnp.array, (warmed.state, warmed.means)), num_warmup
    else:
        guess = call("start", on_device)
        for span in pace.spans(0, num_heuristic, num_heuristic):
            guess = call("search", guess, on_device, *span)
        carry, done = call("init", guess, on_device), num_heuristic
        del guess

    rows = min(
        (x.shape[0] for x in compiled["sample"].result().out_info[1].values()), default=2**20
    )
    pauses = [num_warmup + (draw + 1) * thinning for draw in snapshot_draws(schedule)]
    draws, snapshots = [], []
    for pause in sorted({*(x for x in pauses if x < end), end}):
        for first, stop in pace.spans(done, pause, rows * thinning):
            carry, ring = call("sample", carry, on_device, first, stop)
            fresh = np.arange(draws_before(first), draws_before(stop)) % rows
            draws.append({name: np.asarray(x)[fresh] for name, x in ring.items()})
        done = pause
        if pause in pauses:
            snapshot = call("snapshot", carry[0], on_device, pause)
            snapshots.append({name: np.asarray(x)[None] for name, x in snapshot.items()})

    def join(parts: list[Arrays]) -> Arrays:
        return jax.tree.map(lambda *xs: np.concatenate(xs), *parts) if parts else {}

    state, means = jax.device_get(carry)
    return Chain(join(draws), means, join(snapshots), state)


def run_chains(
    sampler: Sampler,
    data: Any,
    priors: Sequence[Any],
    schedule: Schedule,
    seed: int | Sequence[int],
    report: Callable[[int], None] = lambda sweeps: None,
    *,
    warm_up_only: bool = False,
    resume: Sequence[Chain] = (),
) -> list[Chain]:
    """Run a chain for each prior, as many at a time as there are cores.

    ``report`` is told of every few sweeps that any chain completes. Chains that ran with
    ``warm_up_only`` go on, given as ``resume``, to the draws that one call would have made.
    """
    inputs = [Inputs(chain_seeds(seed, c), data, prior, schedule) for c, prior in enumerate(priors)]
    jitted, first = programs(sampler), inputs[0]
    x64, device = jax.enable_x64.value, jax.default_device.value
    cancelled, end = Event(), schedule.num_warmup if warm_up_only else schedule.num_sweeps

    def in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
        # These settings belong to the caller's thread.
        with jax.enable_x64(x64), jax.default_device(device):
            try:
                return function(*arguments)
            except Exception:
                cancelled.set()
                raise

    compiled: dict[str, Future] = {}
    with ThreadPoolExecutor(_num_cores()) as compilers, ThreadPoolExecutor(_num_cores()) as workers:

        def compile(name: str, *arguments: Any) -> Any:
            lowered = getattr(jitted, name).lower(*arguments)
            compiled[name] = compilers.submit(in_thread, lowered.compile)
            return lowered.out_info

        try:
            guess = compile("start", first)
            if schedule.num_heuristic:
                compile("search", guess, first, 0, 0)
            carry = compile("init", guess, first)
            compile("sample", carry, first, 0, 0)
            if schedule.num_snapshots:
                compile("snapshot", carry[0], first, 0)
            chains = [
                workers.submit(
                    in_thread, _run_chain, compiled, each, _Pace(report, cancelled), end, warmed
                )
                for each, warmed in zip_longest(inputs, resume)
            ]
            # A chain that failed has the news; those it stopped have only the interruption.
            for chain in chains:
                if isinstance(error := chain.exception(), Exception):
                    raise error
            return [chain.result() for chain in chains]
        finally:
            cancelled.set()
