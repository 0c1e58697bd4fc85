"""The warm-up heuristic that topic models share. None of its sweeps is kept.

It is the fully collapsed sampler of LDA, run many tokens at a time with each topic's total held
for a sweep. That mixes better than drawing φ, and needs no gamma draws. It starts with a large β,
so that words change topic freely, and lowers it: that finds better modes than a fixed β does.
The last quarter uses the model's own β, so that a learnt one has settled before exact sweeps begin.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.categorical import Read
from polyax.distributions.uniform import Key
from polyax.inference import shards
from polyax.inference.blocks.concentration import expected_tables
from polyax.inference.blocks.labels import (
    Allocation,
    Counts,
    Tally,
    add_long_documents,
    no_counts,
    random_allocation,
    scan_labels,
)
from polyax.inference.blocks.topics import add_concentration
from polyax.inference.sampler import Fraction
from polyax.inference.tokens import Tokens
from polyax.priors.hyperparameters import is_learnt, starting_value


class Concentrations(NamedTuple):
    """Each is an array if it is fixed, and its prior if it is learnt."""

    doc: Any
    word: Any


class Guess(NamedTuple):
    allocation: Allocation
    doc_concentration: Float[Array, "*topic"]
    word_concentration: Float[Array, "*word"]


def starting_values(prior: Concentrations) -> tuple[Array, Array]:
    return starting_value(prior.doc, 0.1), starting_value(prior.word, 0.01)


def start(key: Key, tokens: Tokens, prior: Concentrations) -> Guess:
    """Label the tokens at random."""
    return Guess(random_allocation(key, tokens), *starting_values(prior))


def heat(density: Any, fraction: Fraction) -> Array:
    """Give the least β, for so many tokens to a cell of the table of words by topics."""
    return jnp.minimum(0.15 * jnp.sqrt(density), 0.5) / 6 ** (fraction / 0.75) * (fraction < 0.75)


def fixed_point(
    value: Array,
    prior: Any,
    tables: Float[Array, " category"],
    totals: Array,
    total: Callable = lambda x: x,
) -> Array:
    """Take a step towards a learnt concentration (Minka 2000), roughly, given expected tables.

    ``total`` adds up the shards, if each has its own vectors.
    """
    mass = jnp.broadcast_to(value, tables.shape).sum()
    used, rate = total((tables, expected_tables(totals, mass).sum() / mass))
    # The bounds stop a topic from dying early, and the flat counts of a random start from lasting.
    estimate = jnp.clip(((used if value.ndim else used.mean()) + 1e-3) / rate, 0.01 / len(used), 1)
    return jnp.where(prior.support(estimate), estimate, value)


def _estimate(value: Array, prior: Any, counts: Int[Array, "row column"], axis: int) -> Array:
    if not is_learnt(prior):
        return value
    spread = jnp.expand_dims(value, 1 - axis) if value.ndim else value
    sums = expected_tables(counts, spread).sum(axis=1 - axis), counts.sum(axis=axis)
    return fixed_point(value, prior, *sums, shards.total if axis else lambda x: x)


def improve(
    key: Key, guess: Guess, tokens: Tokens, prior: Concentrations, fraction: Fraction
) -> Guess:
    """Take one sweep, ``fraction`` of the way through the annealing."""
    old, alpha, beta = guess
    short_key, long_key = jax.random.split(key)
    least = heat(shards.total(tokens.lengths.sum()) / old.word_topic.size, fraction)
    # On this coarse grid adding 1 is exact, so the order of a GPU's additions cannot matter.
    seeded = tokens.seeded(old.word_topic)
    words = add_concentration(seeded, jnp.ceil(jnp.maximum(beta, least) * 1024) / 1024)
    words = lax.reduce_precision(words, jnp.finfo(words.dtype).nexp, 16)
    scale = 1 / words.sum(axis=0, keepdims=True)
    if tokens.seeds is not None:
        # At first a seeded topic draws its seeds' tokens, and is slow to take any others. So it
        # grows from the words that go with them, and not from those of every document.
        (seeds, topics, _), early = tokens.seeds.T, jnp.maximum(1 - fraction / 0.75, 0)
        pull = jnp.round(30 * early**2 * old.word_topic[seeds].sum(axis=1))
        words = words.at[seeds, topics].add(pull, unique_indices=True)
        scale *= 1 - 0.4 * early * (jnp.arange(tokens.num_topics) <= topics.max())

    def weight(read: Read, tables: list[Array], documents: Array, ids: Array) -> Array:
        smoothing = read(alpha[None], None) if alpha.ndim else alpha
        return (read(tables[0], documents) + smoothing) * read(scale, None) * read(tables[1], ids)

    grid = tokens.short
    tallies = [
        Tally(old.doc_topic, grid.documents, live=True),
        Tally(words, grid.words, live=True),
        Tally(no_counts(words), grid.words),
    ]
    labels, (doc_topic, words, word_topic) = scan_labels(
        short_key, grid, weight, tallies, old.labels
    )
    counts = add_long_documents(
        long_key,
        tokens,
        Counts(doc_topic, word_topic),
        lambda: doc_topic[tokens.long_documents] + alpha,
        words * scale,
    )
    new = Allocation(labels, *counts)
    # Early counts are too smooth to say anything of the concentrations.
    return lax.cond(
        fraction > 0.3,
        lambda: Guess(
            new,
            _estimate(alpha, prior.doc, new.doc_topic, axis=1),
            _estimate(beta, prior.word, new.word_topic, axis=0),
        ),
        lambda: Guess(new, alpha, beta),
    )
