"""The time of an exact sweep of four chains, for every Gibbs sampler, on simulated data."""

import multiprocessing
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor, wait
from functools import cache
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy import sparse

import polyax as px
from benchmarks.mixtures import twelve_gaussians
from benchmarks.scoreboard import cases
from benchmarks.timing import timed
from polyax.inference.driver import run_chains
from polyax.inference.placement import num_cores
from polyax.inference.sampler import Schedule
from polyax.inference.settings import as_settings
from polyax.models.topics import TopicModel
from polyax.registry import REGISTRY

CHAINS, LARGE = 4, 300


class Job(NamedTuple):
    """A model of the scoreboard, at so many times its small size, or one of `HEADLINES`."""

    name: str
    method: str = "gibbs"
    scale: int = 1


def corpus(num_documents: int, num_words: int, length: int) -> px.data.Corpus:
    """Simulate words by Zipf's law. A sweep's cost hardly depends on any structure in them."""
    words = (num_words ** np.random.default_rng(0).random(num_documents * length)).astype(np.int32)
    starts = np.arange(0, len(words) + 1, length)
    shape = num_documents, num_words
    return px.data.Corpus(sparse.csr_array((np.ones_like(words), words - 1, starts), shape))


HEADLINES: dict[str, Callable[[], tuple[Any, Any]]] = {
    "LDA, 100 topics, 20 million tokens": lambda: (
        px.models.LDA(100, doc_concentration=0.1, word_concentration=0.01),
        corpus(100_000, 30_000, 200),
    ),
    "CTM, 100 topics, 20 million tokens": lambda: (
        px.models.CTM(100, word_concentration=0.01),
        corpus(100_000, 30_000, 200),
    ),
    "32 Gaussians, 2 million rows of 10": lambda: (
        px.models.FiniteMixture(32),
        twelve_gaussians(2_000_000)[0],
    ),
}


def problem(name: str, scale: int) -> tuple[Any, Any]:
    if name in HEADLINES:
        return HEADLINES[name]()
    model = getattr(px.models, name)(**cases.CASES[name].settings)
    if isinstance(model, TopicModel):
        return model, corpus(70 * scale, 2600, 200)
    if name == "NaiveBayes":
        return model, corpus(300 * scale, 2600, 6)
    is_counts = cases.CASES[name].write is cases.COUNTS
    return model, (cases.counts if is_counts else cases.measurements)(scale)


def jobs() -> list[list[Job]]:
    """Group the jobs by sampler. Those that draw one label at a time get only small data."""
    return [[Job(name)] for name in HEADLINES] + [
        [Job(kind.__name__, method, scale) for scale in ((1, LARGE) if method == "gibbs" else (1,))]
        for kind, entry in REGISTRY.items()
        for method in ("gibbs", "collapsed")
        if method in entry.methods and (kind.__name__, method) != ("DMMixture", "collapsed")
    ]


@cache
def clock(job: Job) -> Callable[[int], float]:
    """Compile a job, and give the seconds that so many sweeps take."""
    model, data = problem(job.name, job.scale)
    table = model.read(data)
    sampler, prepare, *_, x64 = REGISTRY[type(model)].methods[job.method]
    arrays, prior = prepare(model.resolve(table), table, as_settings(job.method))

    def seconds(sweeps: int) -> float:
        with jax.enable_x64(x64):
            schedule = Schedule(0, 1, sweeps)
            return timed(lambda: run_chains(sampler, arrays, [prior] * CHAINS, schedule, 0))[0]

    seconds(1)
    return seconds


def compile_all(group: list[Job]) -> None:
    for job in group:
        clock(job)


def milliseconds(job: Job) -> float:
    """The time of one sweep stands for starting the chains and fetching their results."""
    seconds = clock(job)
    start, more = seconds(1), 5
    while (spent := seconds(1 + more) - start) < max(0.3, 2 * start):
        more *= 3
    return 1000 * spent / more


def measure(groups: list[list[Job]]) -> Iterator[tuple[Job, float]]:
    """Compile many samplers at once, each in its own process, and then time one at a time."""
    context, size = multiprocessing.get_context("spawn"), 3 * num_cores()
    for first in range(0, len(groups), size):
        wave = [(ProcessPoolExecutor(1, context), x) for x in groups[first : first + size]]
        wait([worker.submit(compile_all, group) for worker, group in wave])
        for worker, group in wave:
            with worker:
                yield from ((job, worker.submit(milliseconds, job).result()) for job in group)
