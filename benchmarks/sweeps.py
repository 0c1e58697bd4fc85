"""Exact sweeps a second of the blocked samplers, once compiled, with a chain for each core."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polyax as px
from benchmarks.corpora import ALPHA, BETA, load
from benchmarks.peer import Tomotopy
from benchmarks.timing import take_turns, timed
from polyax.api import REGISTRY
from polyax.inference.driver import run_chains
from polyax.inference.sampler import Schedule

SECONDS = 1.5


def exact_sweeps(
    model: Any, corpus: px.data.Corpus, chains: int, method: str = "gibbs"
) -> Callable[[int], float]:
    """Give a clock for so many sweeps. Starting the chains and fetching their results count."""
    sampler, prepare, *_ = REGISTRY[type(model)].methods[method]
    data, prior = prepare(model.resolve(corpus), corpus, px.inference.Gibbs())
    return lambda sweeps: timed(
        lambda: run_chains(sampler, data, [prior] * chains, Schedule(sweeps - 1, 1), 0)
    )[0]


def _race(folder: Path, corpus: str, model: px.models.Model) -> dict:
    train, cores = px.data.Corpus(load(folder, corpus)[0]), len(os.sched_getaffinity(0))
    peer = Tomotopy(type(model).__name__, train.counts, model.num_topics, seed=0)
    if isinstance(model, px.models.LDA):
        peer.fix_alpha()
        peer_sweeps = max(1, round(SECONDS / (train.num_tokens * 1e-9 * (40 + model.num_topics))))
    else:
        # Its CTM updates the logits only at this interval, and never if that is 0.
        peer_sweeps = peer.model.optim_interval
    peer.train(0, cores)

    ours = exact_sweeps(model, train, cores)
    ours(1)
    our_sweeps = max(25, round(2 * SECONDS / (ours(4) / 4)))
    theirs, mine = take_turns(
        lambda: peer_sweeps / peer.train(peer_sweeps, cores),
        lambda: cores * our_sweeps / ours(our_sweeps),
    )
    return {"tomotopy": theirs, "polyax": mine, "ratio": mine / theirs}


def lda(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    model = px.models.LDA(num_topics, doc_concentration=ALPHA, word_concentration=BETA)
    yield _race(folder, corpus, model)


def ctm(folder: Path, corpus: str, num_topics: int, seeds: int) -> Iterator[dict]:
    yield _race(folder, corpus, px.models.CTM(num_topics, word_concentration=BETA))
