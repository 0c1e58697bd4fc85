"""Runs the chains of any sampler: compilation, threads, warm-up, thinning and what is kept."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from threading import Event
from typing import Any, NamedTuple

import jax
import numpy as np

from polyax.distributions.fusion import on_cpu
from polyax.inference import memory, placement, shards
from polyax.inference.chain import (
    Arrays,
    Chain,
    Checkpoints,
    Paused,
    named,
    part,
    rebuilt,
    snapshot_draws,
)
from polyax.inference.placement import Placement
from polyax.inference.programs import Inputs, chain_seeds, programs
from polyax.inference.sampler import Sampler, Schedule
from polyax.priors.ordering import pinned

# Calls are sized to take about this long: soon enough for the progress bar and for Ctrl-C.
SECONDS_PER_CALL = 1.0


class _Stage(NamedTuple):
    """What the teams of one `run_chains` share. ``shapes`` are those of the programs' results."""

    name: str
    schedule: Schedule
    end: int
    where: Placement
    compiled: dict[str, Future]
    shapes: dict[str, Any]
    report: Callable[[int], None]
    checkpoints: Checkpoints | None
    cancelled: Event
    uneven: bool


def _join(parts: list[Arrays]) -> Arrays:
    parts = [x for x in parts if x]
    return jax.tree.map(lambda *xs: np.concatenate(xs), *parts) if parts else {}


class _Team:
    """Some chains on their way. They hold a ``guess`` during the search, and then a ``carry``."""

    def __init__(self, stage: _Stage, members: range, inputs: Inputs) -> None:
        self.stage, self.size, self.inputs = stage, len(members), inputs
        self.name = f"{stage.name}-{members[0]}"
        self.sweep, self.pace, self.saved_at = 0, 1, time.monotonic()
        self.guess: Any = None
        self.carry: Any = None
        self.draws: list[list[Arrays]] = [[] for _ in members]
        self.snapshots: list[list[Arrays]] = [[] for _ in members]

    def _call(self, name: str, *arguments: Any) -> Any:
        return jax.block_until_ready(self.stage.compiled[name].result()(*arguments))

    def _get(self, tree: Any) -> list[Any]:
        return self.stage.where.get(tree, self.size)

    def _chains(self) -> list[Chain]:
        kept = zip(self._get(self.carry), self.draws, self.snapshots, strict=True)
        return [
            Chain(_join(draws), means, _join(snapshots), state, self.sweep)
            for (state, means), draws, snapshots in kept
        ]

    def _save(self) -> None:
        if self.stage.checkpoints is None:
            return
        if self.carry is None:
            sweep = {"sweep": np.array(self.sweep)}
            paused = [named("guess", x) | sweep for x in self._get(self.guess)]
        else:
            paused = [chain.paused() for chain in self._chains()]
        self.stage.checkpoints.save(self.name, paused)
        self.saved_at = time.monotonic()

    def _restore(self, paused: Sequence[Paused]) -> None:
        shapes, put, self.sweep = self.stage.shapes, self.stage.where.put, int(paused[0]["sweep"])
        if part("guess", paused[0]):
            self.guess = put([rebuilt("guess", x, shapes["start"]) for x in paused])
        else:
            state = shapes["init"][0]
            self.carry = put([(rebuilt("state", x, state), part("means", x)) for x in paused])
        self.draws = [[part("draws", x)] for x in paused]
        self.snapshots = [[part("snapshots", x)] for x in paused]

    def _agree(self, pace: int, due: bool) -> tuple[int, bool, bool]:
        """Processes that share a chain must cut it, save it and stop it at the same sweeps."""
        mine = np.array([-min(pace, 2**30), due, self.stage.cancelled.is_set()], np.int32)
        slowest, due, stop = shards.from_processes(mine, self.stage.where.num_devices).max(axis=0)
        return -int(slowest), bool(due), bool(stop)

    def _spans(self, stop: int, most: int) -> Iterator[tuple[int, int]]:
        """Cut the sweeps up to ``stop`` into calls, by the speed of those before."""
        checkpoints = self.stage.checkpoints
        while self.sweep < stop:
            count, began = min(self.pace, most, stop - self.sweep), time.monotonic()
            yield self.sweep, self.sweep + count
            self.sweep, now = self.sweep + count, time.monotonic()
            pace = max(1, int(count * SECONDS_PER_CALL / (now - began + 1e-6)))
            # Quick first sweeps must not start a call of minutes, in which XLA's memory grows.
            self.pace, due, cancelled = self._agree(
                min(pace, count + 1 + count // 4) if self.stage.uneven else pace,
                checkpoints is not None and now - self.saved_at >= checkpoints.seconds,
            )
            if due or cancelled:
                self._save()
            if cancelled:
                raise KeyboardInterrupt
            self.stage.report(count * self.size)

    def _start(self) -> None:
        length = self.stage.schedule.num_heuristic
        if self.guess is None:
            self.guess = self._call("start", self.inputs)
        if "search" in self.stage.compiled:
            for span in self._spans(length, length):
                self.guess = self._call("search", self.guess, self.inputs, *span)
        self.carry = self._call("init", self.guess, self.inputs)
        self.guess, self.sweep = None, length

    def _sample(self, stop: int) -> None:
        schedule, rings = self.stage.schedule, self.stage.shapes["sample"][1].values()
        rows = min((x.shape[self.stage.where.vectorized] for x in rings), default=2**20)
        for span in self._spans(stop, rows * schedule.thinning):
            self.carry, ring = self._call("sample", self.carry, self.inputs, *span)
            before, after = (max(0, x - schedule.num_warmup) // schedule.thinning for x in span)
            for draws, own in zip(self.draws, self._get(ring), strict=True):
                draws.append({name: x[np.arange(before, after) % rows] for name, x in own.items()})

    def run(self, resume: Sequence[Paused]) -> list[Chain]:
        stage, schedule = self.stage, self.stage.schedule
        if self._agree(1, False)[2]:
            raise KeyboardInterrupt
        saved = stage.checkpoints.load(self.name) if stage.checkpoints else []
        if saved or resume:
            self._restore(saved or resume)
            stage.report(self.size * (self.sweep - (int(resume[0]["sweep"]) if resume else 0)))
        finished = self.carry is not None and self.sweep == stage.end
        if self.carry is None:
            self._start()
        taken = sum(max(map(len, each.values()), default=0) for each in self.snapshots[0])
        for draw in snapshot_draws(schedule)[taken:]:
            if (pause := schedule.num_warmup + (draw + 1) * schedule.thinning) <= stage.end:
                self._sample(pause)
                drawn = self._get(self._call("snapshot", self.carry[0], self.inputs, pause))
                for snapshots, own in zip(self.snapshots, drawn, strict=True):
                    snapshots.append({name: x[None] for name, x in own.items()})
        self._sample(stage.end)
        if not finished:
            self._save()
        return self._chains()


def run_chains(
    sampler: Sampler,
    data: Any,
    priors: Sequence[Any],
    schedule: Schedule,
    seed: int | Sequence[int],
    report: Callable[[int], None] = lambda sweeps: None,
    *,
    warm_up_only: bool = False,
    resume: Sequence[Paused] = (),
    chain_method: str | None = None,
    num_devices: int = 1,
    checkpoints: Checkpoints | None = None,
    name: str = "0",
) -> list[Chain]:
    """Run a chain for each prior. ``report`` is told of every few sweeps that any completes.

    Chains that were paused go on, from ``resume`` or from ``checkpoints`` of this ``name``, to the
    draws that one call would have made. A sampler with no search skips the heuristic sweeps.
    """
    chain_method = chain_method or placement.default_chain_method()
    if num_devices > 1 and (chain_method == "parallel" or on_cpu()):
        chain_method = "sequential"  # Otherwise the shards' exchanges could come out of order.
    where = Placement(chain_method == "vectorized", num_devices, sampler.by_row)
    threads = placement.num_cores() if chain_method == "parallel" else 1
    end = schedule.num_warmup if warm_up_only else schedule.num_sweeps
    stage = _Stage(name, schedule, end, where, {}, {}, report, checkpoints, Event(), sampler.uneven)
    jitted, teams = programs(sampler, where), where.teams(len(priors))
    x64, device = jax.enable_x64.value, jax.default_device.value
    data = jax.device_put(data) if num_devices == 1 else data

    def in_thread(function: Callable[..., Any], *arguments: Any) -> Any:
        # These settings belong to the caller's thread.
        with jax.enable_x64(x64), jax.default_device(device):
            try:
                return function(*arguments)
            except Exception:
                stage.cancelled.set()
                raise

    def inputs(members: range) -> Inputs:
        seeds, prior = where.put([(chain_seeds(seed, c), priors[c]) for c in members])
        return pinned(Inputs(seeds, data, prior, schedule))

    def run(members: range) -> list[Chain]:
        team = _Team(stage, members, inputs(members))
        return team.run(resume[members.start : members.stop])

    compilers, workers = ThreadPoolExecutor(placement.num_cores()), ThreadPoolExecutor(threads)
    with compilers, workers:

        def compile(name: str, *arguments: Any) -> Any:
            lowered = getattr(jitted, name).lower(*arguments)
            stage.compiled[name] = compilers.submit(in_thread, lowered.compile)
            stage.shapes[name] = where.abstract(lowered.out_info)
            return stage.shapes[name]

        try:
            first = inputs(teams[0])
            guess = compile("start", first)
            if schedule.num_heuristic and sampler.search:
                compile("search", guess, first, 0, 0)
            carry = compile("init", guess, first)
            compile("sample", carry, first, 0, 0)
            if schedule.num_snapshots:
                compile("snapshot", carry[0], first, 0)
            del first
            memory.check_chains(
                stage.shapes["sample"], data, stage.compiled, schedule, where, len(teams), threads
            )
            results = [workers.submit(in_thread, run, members) for members in teams]
            # What failed has the news; the chains that it stopped have only the interruption.
            for result in (*results, *stage.compiled.values()):
                if isinstance(error := result.exception(), Exception):
                    raise error
            return [chain for result in results for chain in result.result()]
        finally:
            stage.cancelled.set()
