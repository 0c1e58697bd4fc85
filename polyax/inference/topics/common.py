"""What the samplers of topic models prepare and record alike."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from polyax.inference.blocks.labels import Allocation, Counts
from polyax.inference.blocks.topics import TopicState, expected_topics
from polyax.inference.sampler import Observation
from polyax.models.hyperparameters import elementwise, is_learnt


def traced(hyperparameter: Any) -> Any:
    """Give a hyperparameter one form as an argument, so that no new value of it recompiles."""
    if is_learnt(hyperparameter):
        return jax.tree.map(lambda x: np.array(x, float), elementwise(hyperparameter))
    return np.array(hyperparameter, float)


def default_sweeps(num_tokens: int) -> int:
    """Give the unit of run length: 110 million labels a chain, within 200 to 2,000 sweeps."""
    return int(np.clip(round(1.1e8 / num_tokens / 20) * 20, 200, 2000))


def observe_topics(
    allocation: Allocation | Counts,
    topics: TopicState,
    proportions: Float[Array, "document topic"],
    prior: Any,
) -> Observation:
    """Record what all topic models have, given an estimate of θ and the prior of β."""
    counts = allocation.word_topic
    expected, sizes = (
        expected_topics(counts, topics.concentration),
        allocation.doc_topic.sum(axis=0),
    )
    entropy = -(proportions * jnp.log(jnp.maximum(proportions, 1e-30))).sum(axis=1).mean()
    small = {
        "word_log_probability": (counts * jnp.log(expected)).sum(axis=0).sum() / sizes.sum(),
        "doc_entropy": entropy,
        "topic_share": sizes / sizes.sum(),
    }
    if is_learnt(prior):
        small["word_concentration"] = topics.concentration
    return Observation(small, {"topic_word": expected, "doc_topic": proportions})
