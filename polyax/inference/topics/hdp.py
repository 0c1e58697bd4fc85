"""Blocked Gibbs for HDP topics: LDA's sweep, with the documents' concentrations αλ.

A topic keeps its column, so that it can be averaged, while its place among the sticks changes.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.data import Corpus
from polyax.distributions.uniform import Key
from polyax.inference import shards
from polyax.inference.blocks.concentration import draw_exposure, draw_table_counts, expected_tables
from polyax.inference.blocks.labels import (
    BY_DOCUMENT,
    Counts,
    draw_labels_collapsed,
    random_allocation,
    topic_sizes,
)
from polyax.inference.blocks.slice_step import slice_positive
from polyax.inference.blocks.topics import TopicState, draw_topics
from polyax.inference.blocks.weights import Process
from polyax.inference.chain import Chain
from polyax.inference.mixtures.methods import MOST_CROWDED
from polyax.inference.run import Run
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule, Variables
from polyax.inference.settings import Gibbs
from polyax.inference.tokens import Tokens, default_chunks, lay_out
from polyax.inference.topics import common, lda, search
from polyax.inference.topics.search import Concentrations, Guess
from polyax.models import HDPTopics
from polyax.models.hdp_topics import MAX_TOPICS
from polyax.models.topics import MAX_CELLS
from polyax.priors.hyperparameters import is_learnt, starting_value, traced

# The search has room for at most this many topics.
_WIDEST_SEARCH = 1024


class Prior(NamedTuple):
    """A chain starts from ``guess``, which has fewer topics, or at random among ``initial``."""

    top: Any
    doc: Any
    word: Any
    initial: Any
    guess: Guess | None = None


class State(NamedTuple):
    """LDA's ``doc_concentration`` is αλ, and ``places`` gives each topic's stick."""

    lda: lda.State
    places: Int[Array, " topic"]
    concentration: Float[Array, ""]
    doc_concentration: Float[Array, ""]


def _usual_width(corpus: Corpus) -> int:
    """Give the number of topics that a search has room for at first."""
    return 2 ** round(math.log2(min(512, math.sqrt(corpus.num_tokens + 100) / 1.6)))


def prepare(model: HDPTopics, corpus: Corpus, settings: Gibbs) -> tuple[Tokens, Prior]:
    top, doc, word = map(
        traced, (model.concentration, model.doc_concentration, model.word_concentration)
    )
    initial = min(settings.initial_clusters or model.size // 2, model.size)
    # Labels pass from one truncation to another, so the layout depends on none.
    chunks = settings.chunks or default_chunks(_usual_width(corpus))
    tokens = lay_out(corpus, model.size, chunks, settings.num_devices)
    return tokens, Prior(top, doc, word, np.array(initial))


def default_schedule(model: HDPTopics, corpus: Corpus) -> Schedule:
    """There tend to be several sticks for each topic that a search has room for."""
    return lda.default_schedule(corpus, 4 * _usual_width(corpus))


def _start(key: Key, tokens: Tokens, prior: Prior) -> Guess:
    """Empty topics get the same concentration as the others, so that a search can fill them."""
    alpha = jnp.full(tokens.num_topics, 0.1, float)
    allocation = random_allocation(key, tokens, prior.initial)
    return Guess(allocation, alpha, starting_value(prior.word, 0.01))


def init(key: Key, _: None, tokens: Tokens, prior: Prior) -> State:
    allocation, each, beta = prior.guess or _start(key, tokens, prior)
    sizes, size = topic_sizes(allocation), tokens.num_topics
    # The largest come first, so that what does not fit is empty.
    order = jnp.argsort(-sizes)

    def widen(table: Array) -> Array:
        kept = table[..., order[:size]]
        return jnp.pad(kept, [(0, 0)] * (table.ndim - 1) + [(0, size - kept.shape[-1])])

    labels = jnp.argsort(order).astype(jnp.int32)[allocation.labels]
    allocation = type(allocation)(labels, *map(widen, allocation[1:]))
    each, alpha = widen(each) + 1e-9, starting_value(prior.doc, each.sum())
    guess = Guess(allocation, alpha * each / each.sum(), beta)
    gamma = starting_value(prior.top, ((sizes > 0).sum() + 1) / 7)
    return State(lda.init(key, guess, tokens, prior), jnp.arange(size), gamma, alpha)  # type: ignore[arg-type]


def draw_weights(key: Key, state: State, tokens: Tokens, prior: Prior) -> State:
    """Draw the tables and, given them, α, the topics' order, γ and λ (Teh et al. 2006)."""
    keys, (allocation, _, each) = jax.random.split(key, 7), state.lda
    tables = draw_table_counts(shards.own(keys[0]), allocation.doc_topic, each, tokens.capacity)
    tables = shards.total(tables.sum(axis=0)).astype(float)
    alpha = state.doc_concentration
    gamma = state.concentration

    def learn(key: Key, value: Array, prior: Any, count: Any, rate: Array) -> Array:
        if not is_learnt(prior):
            return value
        return slice_positive(key, value, prior, lambda x: count * x - rate * value * jnp.expm1(x))

    rate = shards.total(draw_exposure(shards.own(keys[1]), alpha, tokens.lengths))
    alpha = learn(keys[2], alpha, prior.doc, tables.sum(), rate)
    places, fits = Process(gamma, 0.0).draw_places(keys[3], tables, jnp.array(0))
    last_is_empty = tables[state.places.argmax()] == 0
    places = jnp.where(fits & last_is_empty, places, state.places)
    in_order = jnp.zeros_like(tables).at[places].set(tables)
    # Given the n sticks up to the last in use, γ has the likelihood γⁿ (what they leave)^γ. The
    # later ones would only hold it in place. Then all are drawn for the new γ.
    slots = jnp.arange(len(tables))
    count = jnp.minimum(jnp.where(in_order > 0, slots, 0).max() + 1, len(tables) - 1)
    logs = Process(gamma, 0.0).draw_log_weights(keys[4], in_order, jnp.array(0))
    gamma = learn(keys[5], gamma, prior.top, count, -jax.nn.logsumexp(logs, where=slots >= count))
    logs = Process(gamma, 0.0).draw_log_weights(keys[6], in_order, jnp.array(0))
    each = jnp.maximum(alpha * jnp.exp(logs[places]), 1e-30)
    return State(state.lda._replace(doc_concentration=each), places, gamma, alpha)


def draw_likely_topics(
    key: Key, state: State, tokens: Tokens, prior: Prior, index: Index
) -> TopicState:
    """Update the topics on the first two fifths of the sticks, and on every fifth sweep all, and β.

    The later sticks have hardly any weight. To choose by column would not be exact: a column tells
    of a topic's past, and so of its φ.
    """
    counts, old, _ = state.lda
    early = jnp.argsort(state.places)[: math.ceil(0.4 * tokens.num_topics)]

    def likely() -> TopicState:
        own = Counts(counts.doc_topic[:, early], counts.word_topic[:, early])
        new = draw_topics(key, old._replace(probs=old.probs[:, early]), own, None, tokens, index)
        return old._replace(probs=old.probs.at[:, early].set(new.probs, unique_indices=True))

    every = partial(draw_topics, key, old, counts, prior.word, tokens, index)
    return lax.cond(index % 5 == 0, every, likely)


def sweep(key: Key, state: State, tokens: Tokens, prior: Prior, index: Index) -> State:
    """One scan of the partially collapsed sampler, with the weights renewed on every third."""
    keys, (allocation, topics, each) = jax.random.split(key, 3), state.lda
    counts = draw_labels_collapsed(keys[0], tokens, allocation, each, topics.probs)
    state = state._replace(lda=lda.State(counts, topics, each))
    topics = draw_likely_topics(keys[1], state, tokens, prior, index)

    def renewed() -> tuple:
        new = draw_weights(keys[2], state, tokens, prior)
        return new.lda.doc_concentration, *new[1:]

    each, *rest = lax.cond(index % 3 == 2, renewed, lambda: (each, *state[1:]))
    return State(lda.State(counts, topics, each), *rest)


def _count(sizes: Array) -> Variables:
    return {"num_large_topics": (1000 * sizes >= sizes.sum()).sum()}


def observe(state: State, tokens: Tokens, prior: Prior) -> Observation:
    small, large = lda.observe(state.lda, tokens, Concentrations(None, prior.word))
    sizes = small["topic_share"]
    small |= _count(sizes) | {
        "num_topics": (sizes > 0).sum(),
        "sample_stats/last_stick_used": sizes[state.places.argmax()] > 0,
    }
    small |= {"concentration": state.concentration} if is_learnt(prior.top) else {}
    small |= {"doc_concentration": state.doc_concentration} if is_learnt(prior.doc) else {}
    return Observation(small, large | {"topic_concentration": state.lda.doc_concentration})


def observe_sites(sites: Variables, model: Any, arguments: dict[str, Any]) -> Observation:
    """The labels are summed out, so ``num_topics`` is its expectation given the sites, rounded."""
    (small, large), entries = common.observe_sites(sites, model, arguments), arguments["counts"]
    weights = sites["doc_topic"][entries.rows] * sites["topic_word"].T[entries.columns]
    unused = entries.counts[:, None] * jnp.log1p(-weights / weights.sum(axis=1, keepdims=True))
    used = -jnp.expm1(jnp.nansum(unused, axis=0))
    small |= _count(small["topic_share"]) | {
        "num_topics": jnp.round(used.sum()).astype(int),
        "sample_stats/last_stick_used": used[-1] > 0.5,
    }
    alpha = sites.get("doc_concentration", model.doc_concentration)
    return Observation(small, large | {"topic_concentration": alpha * sites["weights"]})


def _improve(
    key: Key, guess: Guess, tokens: Tokens, given: tuple[Prior, Any], index: Index
) -> Guess:
    prior, length = given
    each = Concentrations(dist.Gamma(1.0, 1.0), prior.word)
    return search.improve(key, guess, tokens, each, (length + index + 1) / length)


SAMPLER = Sampler(
    init,
    sweep,
    observe,
    lambda key, state, *rest: lda.snapshot(key, state.lda, *rest),
    by_row=BY_DOCUMENT,
)
_SEARCH = Sampler(
    lambda key, _, tokens, given: _start(key, tokens, given[0]),
    _improve,
    lambda *_: Observation({}, {}),
    by_row=BY_DOCUMENT,
)


def _sticks_needed(guess: Guess, num_devices: int) -> int:
    """Give a truncation whose last stick should be used once in 4,000 draws."""
    tables = np.asarray(expected_tables(guess.allocation.doc_topic, guess.doc_concentration))
    tables = shards.from_processes(tables.sum(axis=0), num_devices)
    used, total = tables.any(axis=0).sum(), tables.sum() + 3
    used += 6 + min(used, 80) // 3  # Exact sweeps open small topics that a search does not.
    gamma = 1.0
    for _ in range(20):
        gamma = used / math.log1p(total / gamma)
    size = math.log(4e3 * total) / math.log1p(1 / gamma)
    return max(used, 16 * math.ceil(size / 16))


def _search(tokens: Tokens, prior: Prior, how: Run, width: int) -> list[Guess]:
    """Search as LDA does, and again with twice the room if nearly all of it gets used."""
    length = how.schedule.num_heuristic
    start = prior._replace(initial=np.array(how.settings.initial_clusters or width))
    chains = how.chains(
        _SEARCH,
        replace(tokens, num_topics=width),
        [(start, np.array(length))] * how.num_chains,
        schedule=Schedule(length, 0),
        seed=[how.seed, 1],
    )
    used = np.mean([chain.state.allocation.word_topic.sum(axis=0) >= 20 for chain in chains])
    # A short search has not had the time to empty the topics that it does not need.
    room = MAX_CELLS // 8 // max(len(tokens.lengths), tokens.num_words)
    if used < 0.95 or 2 * width > min(_WIDEST_SEARCH, room, length**2 // 14):
        return [chain.state for chain in chains]
    how.restart()
    return _search(tokens, prior, how, 2 * width)


def run(model: HDPTopics, corpus: Corpus, how: Run) -> tuple[HDPTopics, list[Chain]]:
    """Search, choose the truncation to suit what was found, and double it while it binds."""
    initial, schedule = how.settings.initial_clusters or 0, how.schedule
    if initial > _WIDEST_SEARCH:
        raise ValueError(f"initial_clusters may be at most {_WIDEST_SEARCH:,}, not {initial:,}")
    # A short search could not tell many topics apart.
    width = min(_usual_width(corpus), 16 + 3 * schedule.num_heuristic)
    width = max(initial, 2 ** round(math.log2(width)))
    tokens, prior = prepare(model._with(truncation=width).resolve(corpus), corpus, how.settings)
    guesses: list[Any] = [None] * how.num_chains
    size = model.size if how.earlier else max(model.size, 3 * initial)
    if schedule.num_heuristic and not how.earlier:
        guesses = _search(tokens, prior, how, width)
        size = max(model.size, *(_sticks_needed(x, how.settings.num_devices) for x in guesses))
    prior = prior._replace(initial=np.array(initial or model.size // 2))
    while True:
        model = model._with(truncation=int(min(size, MAX_TOPICS))).resolve(corpus)
        priors = [prior._replace(guess=guess) for guess in guesses]
        wide = replace(tokens, num_topics=model.size)
        chains = how.chains(SAMPLER, wide, priors)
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
            return run(model._with(truncation=min(size, MAX_TOPICS)), corpus, how)


GIBBS = Method(SAMPLER, prepare, default_schedule, run)
