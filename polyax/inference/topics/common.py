"""What the samplers of topic models prepare and record alike."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Real

from polyax.data import Corpus
from polyax.inference import shards
from polyax.inference.blocks.labels import Allocation, Counts, topic_sizes
from polyax.inference.blocks.topics import TopicState, expected_topics
from polyax.inference.sampler import Observation, Variables
from polyax.inference.tokens import Tokens
from polyax.priors.hyperparameters import is_learnt


def default_sweeps(corpus: Corpus, num_topics: int) -> int:
    """Give the unit of run length: 110 million labels a chain, within 200 to 2,000 sweeps.

    It is less, but no less than 300, where φ would otherwise have over 400 million entries drawn.
    """
    most = np.clip(4e8 / (corpus.shape[1] * num_topics), 300, 2000)
    return 20 * round(np.clip(1.1e8 / corpus.num_tokens, 200, most) / 20)


def observe(
    log_probs: Float[Array, "entry topic"],
    sizes: Real[Array, " topic"],
    topics: Float[Array, "word topic"],
    proportions: Float[Array, "document topic"],
    real: Bool[Array, " document"],
) -> Observation:
    """Record what all topic models have, given the terms of the words' log probability."""
    entropy = -(proportions * jnp.log(jnp.maximum(proportions, 1e-30))).sum(axis=1)
    small = {
        "word_log_probability": log_probs.sum(axis=0).sum() / sizes.sum(),
        "doc_entropy": shards.total((entropy * real).sum()) / shards.total(real.sum()),
        "topic_share": sizes / sizes.sum(),
    }
    return Observation(small, {"topic_word": topics, "doc_topic": proportions})


def observe_topics(
    allocation: Allocation | Counts,
    topics: TopicState,
    proportions: Float[Array, "document topic"],
    tokens: Tokens,
    prior: Any,
) -> Observation:
    """Record that of counts, given an estimate of θ and the prior of β."""
    counts = allocation.word_topic
    expected = expected_topics(tokens.seeded(counts), topics.concentration)
    sizes = topic_sizes(allocation)
    seen = observe(counts * jnp.log(expected), sizes, expected, proportions, tokens.real)
    if is_learnt(prior):
        seen.small["word_concentration"] = topics.concentration
    return seen


def observe_sites(sites: Variables, model: Any, arguments: dict[str, Any]) -> Observation:
    """Record the same of the program's sites, with expected labels in place of drawn ones."""
    entries, topics, proportions = arguments["counts"], sites["topic_word"].T, sites["doc_topic"]
    probs = topics[entries.columns]
    weights = proportions[entries.rows] * probs
    labels = weights * (entries.counts / weights.sum(axis=1))[:, None]
    seen = observe(
        labels * jnp.log(probs),
        labels.sum(axis=0),
        topics,
        proportions,
        jnp.ones(len(proportions), bool),
    )
    seen.small.update({name: x for name, x in sites.items() if name.endswith("concentration")})
    return seen
