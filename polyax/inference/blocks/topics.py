"""The topics φ and their concentration β, which every topic model shares."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.gamma import draw_dirichlet, refresh_dirichlet
from polyax.distributions.uniform import Key
from polyax.inference.blocks.concentration import learn_concentration
from polyax.inference.blocks.labels import Allocation, Counts, topic_sizes
from polyax.inference.tokens import Tokens

WordCounts = Int[Array, "word topic"]


class TopicState(NamedTuple):
    probs: Float[Array, "word topic"]
    concentration: Float[Array, "*word"]


def add_concentration(counts: WordCounts, concentration: Array) -> Float[Array, "word topic"]:
    return counts + concentration.reshape(-1, 1)


def expected_topics(counts: WordCounts, concentration: Array) -> Float[Array, "word topic"]:
    """Give E[φ | z, β]."""
    weights = add_concentration(counts, concentration)
    return weights * (1 / weights.sum(axis=0))


def learn_word_concentration(
    key: Key,
    beta: Array,
    prior: Any,
    counts: WordCounts,
    tokens: Tokens,
    capacity: int,
    index: Int[Array, ""],
) -> tuple[Array, Any]:
    """Update β | z if that is learnt and due, and say if it was."""
    seeds = None if tokens.seeds is None else tokens.seeded(0 * counts)
    return learn_concentration(key, beta, prior, counts, capacity, 0, index, seeds)


def draw_topics(
    key: Key,
    old: TopicState,
    counts: Counts | Allocation,
    prior: Any,
    tokens: Tokens,
    index: Int[Array, ""],
) -> TopicState:
    """Update φ_k ~ Dirichlet(β + m_k + any seeds), and before it β."""
    beta_key, topic_key = jax.random.split(key)
    beta, moved = learn_word_concentration(
        beta_key, old.concentration, prior, counts.word_topic, tokens, tokens.capacity, index
    )
    table = tokens.seeded(counts.word_topic)
    sizes = topic_sizes(counts) if tokens.seeds is None else table.sum(axis=0)
    mass = sizes + jnp.broadcast_to(beta, len(table)).sum()
    # Moving β integrates φ out, so then none of the old φ may survive.
    probs = lax.cond(
        moved | (mass.min() < 1),
        lambda _: draw_dirichlet(topic_key, add_concentration(table, beta), axis=0),
        lambda probs: refresh_dirichlet(topic_key, probs, table, beta, mass),
        old.probs,
    )
    return TopicState(probs, beta)
