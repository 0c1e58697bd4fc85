"""The topics φ and their concentration β, which every topic model shares."""

from typing import Any, NamedTuple

import jax
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.gamma import draw_dirichlet, refresh_dirichlet
from polyax.distributions.uniform import Key
from polyax.inference.blocks.concentration import draw_concentration, is_due
from polyax.models.hyperparameters import is_learnt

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


def draw_topics(
    key: Key, old: TopicState, counts: WordCounts, prior: Any, capacity: int, index: Int[Array, ""]
) -> TopicState:
    """Update φ_k ~ Dirichlet(β + m_k), and before it β | z if that is learnt and due."""

    def keep_concentration() -> TopicState:
        weights = add_concentration(counts, old.concentration)
        return TopicState(refresh_dirichlet(key, old.probs, weights), old.concentration)

    def learn_concentration() -> TopicState:
        beta_key, topic_key = jax.random.split(key)
        beta = draw_concentration(beta_key, old.concentration, prior, counts, capacity, axis=0)
        # That integrated φ out, so none of the old φ may survive.
        return TopicState(draw_dirichlet(topic_key, add_concentration(counts, beta), axis=0), beta)

    if not is_learnt(prior):
        return keep_concentration()
    return lax.cond(is_due(index), learn_concentration, keep_concentration)
