"""What is done for HDP topics on the host: a search for how many sticks they need."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpyro import distributions as dist

from polyax.data import Corpus
from polyax.distributions.uniform import Key
from polyax.inference import shards
from polyax.inference.chain import Chain
from polyax.inference.mixtures.methods import MOST_CROWDED
from polyax.inference.run import Run
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule
from polyax.inference.topics.search import Concentrations
from polyax.models import HDPTopics
from polyax.models.hdp_topics import MAX_TOPICS
from polyax.models.topics import MAX_CELLS

# The search has room for at most this many topics.
_WIDEST_SEARCH = 1024


class Stages(NamedTuple):
    """What differs between the samplers.

    Attributes
    ----------
    widen
        ``(prepared data, number of topics) -> data``.
    search
        One that `searcher` made. Its states are guesses.
    sizes, tables
        ``guess ->`` each topic's tokens, and ``(guess, data) ->`` its expected tables.
    room
        How many times `usual_width` a search starts with.
    """

    prepare: Callable
    widen: Callable
    search: Sampler
    sizes: Callable
    tables: Callable
    sampler: Sampler
    room: int = 1


def usual_width(corpus: Corpus) -> int:
    """Give about how many topics a search finds."""
    return 2 ** round(math.log2(min(512, math.sqrt(corpus.num_tokens + 100) / 1.6)))


def usual_sticks(corpus: Corpus) -> int:
    return 4 * usual_width(corpus)


def searcher(start: Callable, improve: Callable, by_row: tuple[str, ...] = ()) -> Sampler:
    """Make LDA's search a sampler, whose prior is the HDP's and the number of sweeps."""

    def sweep(key: Key, guess: Any, data: Any, given: tuple, index: Index) -> Any:
        prior, length = given
        each = Concentrations(dist.Gamma(1.0, 1.0), prior.word)
        return improve(key, guess, data, each, (length + index + 1) / length)

    return Sampler(
        lambda key, _, data, given: start(key, data, given[0]),
        sweep,
        lambda *_: Observation({}, {}),
        by_row=by_row,
    )


def _sticks_needed(tables: Any, num_devices: int) -> int:
    """Give a truncation whose last stick should be used once in 4,000 draws."""
    tables = shards.from_processes(np.asarray(tables), num_devices)
    used, total = tables.any(axis=0).sum(), tables.sum() + 3
    used += 6 + min(used, 80) // 3  # Exact sweeps open small topics that a search does not.
    gamma = 1.0
    for _ in range(20):
        gamma = used / math.log1p(total / gamma)
    size = math.log(4e3 * total) / math.log1p(1 / gamma)
    # A coarse grid lets other seeds share a compilation.
    step = max(16, 2 ** int(math.log2(size) - 2))
    return max(used, step * math.ceil(size / step))


def _search(
    stages: Stages, widen: Callable, corpus: Corpus, prior: Any, how: Run, width: int
) -> tuple[list, int]:
    """Search as LDA does, and again with twice the room if nearly all of it gets used.

    Give each chain's guess, and the sticks that they need.
    """
    length, data = how.schedule.num_heuristic, widen(width)
    start = prior._replace(initial=np.array(how.settings.initial_clusters or width))
    priors = [(start, np.array(length))] * how.num_chains
    chains = how.chains(
        stages.search, data, priors, schedule=Schedule(length, 0), seed=[how.seed, 1]
    )
    guesses = [chain.state for chain in chains]
    used = np.mean([stages.sizes(guess) >= 20 for guess in guesses])
    # A short search has not had the time to empty the topics that it does not need.
    room = MAX_CELLS // 8 // max(corpus.shape)
    if used < 0.95 or 2 * width > min(_WIDEST_SEARCH, room, length**2 // 14):
        tables = (stages.tables(guess, data) for guess in guesses)
        return guesses, max(_sticks_needed(x, how.settings.num_devices) for x in tables)
    how.restart()
    return _search(stages, widen, corpus, prior, how, 2 * width)


def _run(
    stages: Stages, model: HDPTopics, corpus: Corpus, how: Run
) -> tuple[HDPTopics, list[Chain]]:
    """Search, choose the truncation to suit what was found, and double it while it binds."""
    initial, schedule = how.settings.initial_clusters or 0, how.schedule
    if initial > _WIDEST_SEARCH:
        raise ValueError(f"initial_clusters may be at most {_WIDEST_SEARCH:,}, not {initial:,}")
    # A short search could not tell many topics apart.
    width = min(stages.room * usual_width(corpus), 512, 16 + 3 * schedule.num_heuristic)
    width = max(initial, 2 ** round(math.log2(width)))
    data, prior = stages.prepare(
        model._with(truncation=width).resolve(corpus), corpus, how.settings
    )
    widen = partial(stages.widen, data)
    guesses: list[Any] = [None] * how.num_chains
    size = model.size if how.earlier else max(model.size, 3 * initial)
    if schedule.num_heuristic and not how.earlier:
        guesses, needed = _search(stages, widen, corpus, prior, how, width)
        size = max(model.size, needed)
    prior = prior._replace(initial=np.array(initial or model.size // 2))
    while True:
        model = model._with(truncation=int(min(size, MAX_TOPICS))).resolve(corpus)
        priors = [prior._replace(guess=guess) for guess in guesses]
        chains = how.chains(stages.sampler, widen(model.size), priors)
        if np.mean([x.draws["sample_stats/last_stick_used"] for x in chains]) <= MOST_CROWDED:
            return model, chains
        if model.size == MAX_TOPICS:
            raise ValueError(
                f"{MAX_TOPICS:,} sticks, the limit, are too few for this corpus. Raise "
                "word_concentration, which gives fewer and broader topics"
            )
        size, searched = 2 * model.size, not how.earlier
        how.restart()
        if not searched:
            return _run(stages, model._with(truncation=min(size, MAX_TOPICS)), corpus, how)


def method(stages: Stages, default_schedule: Callable) -> Method:
    return Method(stages.sampler, stages.prepare, default_schedule, partial(_run, stages))
