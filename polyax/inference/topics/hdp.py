"""Blocked Gibbs for HDP topics: LDA's sweep, with the documents' concentrations αλ.

A topic keeps its column, so that it can be averaged, while its place among the sticks changes.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.data import Corpus
from polyax.distributions.uniform import Key
from polyax.inference import shards
from polyax.inference.blocks.concentration import (
    draw_exposure,
    draw_given_tables,
    draw_table_counts,
    expected_tables,
)
from polyax.inference.blocks.labels import (
    BY_DOCUMENT,
    Counts,
    draw_labels_collapsed,
    random_allocation,
    topic_sizes,
)
from polyax.inference.blocks.topics import TopicState, draw_topics
from polyax.inference.blocks.weights import Process
from polyax.inference.sampler import Index, Observation, Sampler, Schedule, Variables
from polyax.inference.settings import Gibbs
from polyax.inference.tokens import Tokens, default_chunks, lay_out
from polyax.inference.topics import common, lda, search, truncation
from polyax.inference.topics.search import Concentrations, Guess
from polyax.models import HDPTopics
from polyax.priors.hyperparameters import is_learnt, starting_value, traced

# Draws how many of the documents' tables serve each topic.
Seat = Callable[[Key], Int[Array, " topic"]]


class Prior(NamedTuple):
    """A chain starts from ``guess``, which has fewer topics, or at random among ``initial``."""

    top: Any
    doc: Any
    word: Any
    initial: Any
    guess: Any = None


class State(NamedTuple):
    """LDA's ``doc_concentration`` is αλ, and ``places`` gives each topic's stick."""

    lda: Any
    places: Int[Array, " topic"]
    concentration: Float[Array, ""]
    doc_concentration: Float[Array, ""]


def prior_of(model: HDPTopics, settings: Gibbs) -> Prior:
    top, doc, word = map(
        traced, (model.concentration, model.doc_concentration, model.word_concentration)
    )
    initial = min(settings.initial_clusters or model.size // 2, model.size)
    return Prior(top, doc, word, np.array(initial))


def prepare(model: HDPTopics, corpus: Corpus, settings: Gibbs) -> tuple[Tokens, Prior]:
    # Labels pass from one truncation to another, so the layout depends on none.
    chunks = settings.chunks or default_chunks(truncation.usual_width(corpus))
    return lay_out(corpus, model.size, chunks, settings.num_devices), prior_of(model, settings)


def default_schedule(model: HDPTopics, corpus: Corpus) -> Schedule:
    return lda.default_schedule(corpus, truncation.usual_sticks(corpus))


def starting_values(size: int, prior: Prior) -> tuple[Array, Array]:
    """Empty topics get the same concentration as the others, so that a search can fill them."""
    return jnp.full(size, 0.1, float), starting_value(prior.word, 0.01)


def _start(key: Key, tokens: Tokens, prior: Prior) -> Guess:
    allocation = random_allocation(key, tokens, prior.initial)
    return Guess(allocation, *starting_values(tokens.num_topics, prior))


def _widened(table: Array, order: Array, size: int) -> Array:
    kept = table[..., order[:size]]
    return jnp.pad(kept, [(0, 0)] * (table.ndim - 1) + [(0, size - kept.shape[-1])])


def first_weights(sizes: Array, each: Array, size: int, prior: Prior) -> tuple[Array, Array, tuple]:
    """Give the order of a guess's topics, αλ for so many sticks, and the rest of a `State`."""
    # The largest come first, so that what does not fit is empty.
    order = jnp.argsort(-sizes)
    alpha, each = starting_value(prior.doc, each.sum()), _widened(each, order, size) + 1e-9
    gamma = starting_value(prior.top, ((sizes > 0).sum() + 1) / 7)
    return order, alpha * each / each.sum(), (jnp.arange(size), gamma, alpha)


def init(key: Key, _: None, tokens: Tokens, prior: Prior) -> State:
    (allocation, each, beta), size = prior.guess or _start(key, tokens, prior), tokens.num_topics
    order, each, rest = first_weights(topic_sizes(allocation), each, size, prior)
    labels = jnp.argsort(order).astype(jnp.int32)[allocation.labels]
    allocation = type(allocation)(labels, *(_widened(x, order, size) for x in allocation[1:]))
    return State(lda.init(key, Guess(allocation, each, beta), tokens, prior), *rest)  # type: ignore[arg-type]


def draw_weights(key: Key, state: State, seat: Seat, lengths: Array, prior: Prior) -> State:
    """Draw the tables and, given them, α, the topics' order, γ and λ (Teh et al. 2006)."""
    keys, alpha, gamma = jax.random.split(key, 7), state.doc_concentration, state.concentration
    tables = seat(keys[0]).astype(float)

    def learn(key: Key, value: Array, prior: Any, count: Array, rate: Array) -> Array:
        return draw_given_tables(key, value, prior, count, rate) if is_learnt(prior) else value

    rate = shards.total(draw_exposure(shards.own(keys[1]), alpha, lengths))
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


def renew_weights(
    key: Key, state: State, seat: Seat, lengths: Array, prior: Prior, index: Index
) -> State:
    """Apply `draw_weights` on every third sweep."""

    def small(state: State) -> tuple:
        return state.lda.doc_concentration, *state[1:]

    each, *rest = lax.cond(
        index % 3 == 2,
        lambda: small(draw_weights(key, state, seat, lengths, prior)),
        lambda: small(state),
    )
    return State(state.lda._replace(doc_concentration=each), *rest)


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

    def seat(key: Key) -> Array:
        tables = draw_table_counts(shards.own(key), counts.doc_topic, each, tokens.capacity)
        return shards.total(tables.sum(axis=0))

    state = state._replace(lda=lda.State(counts, topics, each))
    return renew_weights(keys[2], state, seat, tokens.lengths, prior, index)


def _count(sizes: Array) -> Variables:
    return {"num_large_topics": (1000 * sizes >= sizes.sum()).sum()}


def with_weights(seen: Observation, state: State, prior: Prior) -> Observation:
    """Add to what LDA records."""
    (small, large), sizes = seen, seen.small["topic_share"]
    small |= _count(sizes) | {
        "num_topics": (sizes > 0).sum(),
        "sample_stats/last_stick_used": sizes[state.places.argmax()] > 0,
    }
    small |= {"concentration": state.concentration} if is_learnt(prior.top) else {}
    small |= {"doc_concentration": state.doc_concentration} if is_learnt(prior.doc) else {}
    return Observation(small, large | {"topic_concentration": state.lda.doc_concentration})


def observe(state: State, tokens: Tokens, prior: Prior) -> Observation:
    seen = lda.observe(state.lda, tokens, Concentrations(None, prior.word))
    return with_weights(seen, state, prior)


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


SAMPLER = Sampler(
    init,
    sweep,
    observe,
    lambda key, state, *rest: lda.snapshot(key, state.lda, *rest),
    by_row=BY_DOCUMENT,
)


def _tables(guess: Guess, tokens: Tokens) -> Float[Array, " topic"]:
    return expected_tables(guess.allocation.doc_topic, guess.doc_concentration).sum(axis=0)


GIBBS = truncation.method(
    truncation.Stages(
        prepare,
        lambda tokens, size: replace(tokens, num_topics=size),
        truncation.searcher(_start, search.improve, BY_DOCUMENT),
        lambda guess: guess.allocation.word_topic.sum(axis=0),
        _tables,
        SAMPLER,
    ),
    default_schedule,
)
