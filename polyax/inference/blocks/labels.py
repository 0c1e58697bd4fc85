"""The topic label of every token. Sweeps of topic models spend most of their time here."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.categorical import (
    Weights,
    descend,
    pad_columns,
    partial_sums,
    tree_widths,
    uniforms_per_draw,
)
from polyax.distributions.gamma import draw_dirichlet
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.tokens import Grid, Tokens

Labels = Int[Array, "step lane"]
Topics = Float[Array, "word topic"]


class Allocation(NamedTuple):
    """The labels of the short documents' tokens, and the counts of all tokens' labels."""

    labels: Labels
    doc_topic: Int[Array, "document topic"]
    word_topic: Int[Array, "word topic"]


def _add(table: Array, rows: Array, columns: Array, amounts: Array | np.ndarray | int) -> Array:
    """Add at ``[rows, columns]``. Padding falls outside the table and is dropped."""
    cells = (rows * table.shape[1] + columns).ravel()
    flat = table.ravel().at[cells].add(amounts, mode="drop", wrap_negative_indices=False)
    return flat.reshape(table.shape)


def _count(rows: Array, labels: Labels, shape: tuple[int, ...]) -> Array:
    return _add(jnp.zeros(shape, jnp.int32), rows, labels, 1)


def _steps(array: Array, start: Array | int, count: int) -> Array:
    return lax.dynamic_slice_in_dim(array, start, count, allow_negative_indices=False)


def _scan_steps(
    key: Key,
    labels: Labels,
    table: Float[Array, "document column"],
    weights: Callable[[Array, Array | int], Weights],
    update: Callable[[Array, Labels, Array], Array],
    num_topics: int,
) -> tuple[Labels, Float[Array, "document column"]]:
    """At each step draw labels from ``weights(table, step)``, then ``update`` the table."""
    widths = tree_widths(num_topics)
    uniforms = draw_uniform(key, (len(labels), uniforms_per_draw(widths), labels.shape[1]))

    def advance(step: Array, carry: tuple[Labels, Array, list[Array]]) -> tuple:
        labels, table, sums = carry
        drawn = descend(_steps(uniforms, step, 1)[0], weights(table, step), sums, widths)
        labels = lax.dynamic_update_index_in_dim(labels, drawn, step, 0, allow_negative_indices=False)
        table = update(table, labels, step)
        # Carrying the next step's sums stops XLA from fusing their vector code into scalar code.
        return labels, table, partial_sums(weights(table, step + 1), widths)

    start = labels, table, partial_sums(weights(table, 0), widths)
    return lax.fori_loop(0, len(labels) - 1, advance, start)[:2]


def _draw_independent(
    key: Key, grid: Grid, proportions: Float[Array, "document topic"], topics: Topics
) -> Labels:
    padded_topics = pad_columns(topics)

    def weights(table: Array, step: Array | int) -> Weights:
        documents, words = (_steps(ids, step, 1)[0] for ids in grid)
        return lambda read: read(table, documents) * read(padded_topics, words)

    labels, table = jnp.zeros_like(grid.words), pad_columns(proportions)
    return _scan_steps(key, labels, table, weights, lambda table, *_: table, topics.shape[1])[0]


def _draw_in_lockstep(
    key: Key, grid: Grid, old: Allocation, concentration: Float[Array, " topic"], topics: Topics
) -> tuple[Labels, Int[Array, "document topic"]]:
    num_topics, lanes = topics.shape[1], grid.words.shape[1]
    prior, padded_topics = pad_columns(concentration[None]), pad_columns(topics)

    def weights(counts: Array, step: Array | int) -> Weights:
        documents, words = (_steps(ids, step, 1)[0] for ids in grid)
        return lambda read: (
            (read(counts, documents) + read(prior, documents)) * read(padded_topics, words)
        )

    def update(counts: Array, labels: Labels, step: Array) -> Array:
        """Count this step's new labels, and take out the next step's old ones."""
        signs = np.repeat([1.0, -1.0], lanes)
        return _add(counts, _steps(grid.documents, step, 2), _steps(labels, step, 2), signs)

    counts = _add(pad_columns(old.doc_topic.astype(float)), grid.documents[0], old.labels[0], -1)
    labels, counts = _scan_steps(key, old.labels, counts, weights, update, num_topics)
    return labels, counts[:, :num_topics].astype(jnp.int32)


def _finish(
    key: Key,
    tokens: Tokens,
    labels: Labels,
    doc_topic: Int[Array, "document topic"],
    long_proportions: Callable[[], Float[Array, "long topic"]],
    topics: Topics,
) -> Allocation:
    """Count the short documents' words, then label and count the long documents."""
    word_topic = _count(tokens.short.words, labels, topics.shape)
    if tokens.long is not None:
        proportions = long_proportions()
        long_labels = _draw_independent(key, tokens.long, proportions, topics)
        word_topic = _add(word_topic, tokens.long.words, long_labels, 1)
        long_counts = _count(tokens.long.documents, long_labels, proportions.shape)
        doc_topic = doc_topic.at[tokens.long_documents].set(long_counts)
    return Allocation(labels, doc_topic, word_topic)


def draw_labels(
    key: Key, tokens: Tokens, proportions: Float[Array, "document topic"], topics: Topics
) -> Allocation:
    """Draw all labels independently: P(z_di = k | θ, φ) ∝ θ_dk φ_kv, for the token's word v."""
    short_key, long_key = jax.random.split(key)
    labels = _draw_independent(short_key, tokens.short, proportions, topics)
    doc_topic = _count(tokens.short.documents, labels, proportions.shape)
    return _finish(
        long_key, tokens, labels, doc_topic, lambda: proportions[tokens.long_documents], topics
    )


def draw_labels_collapsed(
    key: Key, tokens: Tokens, old: Allocation, concentration: Float[Array, " topic"], topics: Topics
) -> Allocation:
    """Draw each label in turn, with θ integrated out: P(z_di = k | rest) ∝ (n_dk⁻ + α_k) φ_kv.

    Documents are independent given φ, so one token from each of many is drawn at a time
    (Magnusson et al. 2018). A document too long for a lane has its θ drawn instead.
    """
    short_key, proportion_key, long_key = jax.random.split(key, 3)
    labels, doc_topic = _draw_in_lockstep(short_key, tokens.short, old, concentration, topics)

    def long_proportions() -> Array:
        return draw_dirichlet(proportion_key, doc_topic[tokens.long_documents] + concentration)

    return _finish(long_key, tokens, labels, doc_topic, long_proportions, topics)


def random_allocation(key: Key, tokens: Tokens, num_topics: int) -> Allocation:
    """Label every token uniformly at random, to start a chain."""

    def draw(key: Key, grid: Grid) -> Labels:
        scaled = draw_uniform(key, grid.words.shape) * num_topics
        return jnp.minimum(scaled.astype(jnp.int32), num_topics - 1)

    labels = draw(key, tokens.short)
    doc_topic = _count(tokens.short.documents, labels, (len(tokens.lengths), num_topics))
    word_topic = _count(tokens.short.words, labels, (tokens.num_words, num_topics))
    # A long document's labels are not kept, so its first sweep can start from the prior.
    return Allocation(labels, doc_topic, word_topic)
