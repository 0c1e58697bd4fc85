"""The topic label of every token. Sweeps of topic models spend most of their time here."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.categorical import (
    Read,
    descend,
    partial_sums,
    tree_widths,
    uniforms_per_draw,
)
from polyax.distributions.gamma import draw_dirichlet
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.tokens import Grid, Tokens

Labels = Int[Array, "step lane"]
Topics = Float[Array, "word topic"]
Proportions = Float[Array, "document topic"]


class Allocation(NamedTuple):
    """The labels of the short documents' tokens, and the counts of all tokens' labels."""

    labels: Labels
    doc_topic: Int[Array, "document topic"]
    word_topic: Int[Array, "word topic"]


def _add(table: Array, rows: Array, columns: Array, amounts: np.ndarray | int) -> Array:
    """Add at ``[rows, columns]``. Padding falls outside the table and is dropped."""
    cells = (rows * table.shape[1] + columns).ravel()
    flat = table.ravel().at[cells].add(amounts, mode="drop", wrap_negative_indices=False)
    return flat.reshape(table.shape)


def _count(rows: Array, labels: Labels, shape: tuple[int, ...]) -> Array:
    return _add(jnp.zeros(shape, jnp.int32), rows, labels, 1)


def scan_labels(
    key: Key,
    grid: Grid,
    num_topics: int,
    weight: Callable[[Read, list[Array], Array, Array], Array],
    labels: Labels,
    counts: list[Array],
) -> tuple[Labels, list[Array]]:
    """Redraw the labels one step at a time, from ``weight(read, counts, documents, words)``.

    ``counts`` holds none, one or both of the tables by document and by word, in that order. They
    are kept up to date, and leave out the tokens that are being drawn.
    """
    widths, lanes = tree_widths(num_topics), labels.shape[1]
    uniforms = draw_uniform(key, (len(labels), uniforms_per_draw(widths), lanes))
    signs = np.repeat(np.int32([1, -1]), lanes)

    def at(array: Array, step: Array | int, count: int = 1) -> Array:
        return lax.dynamic_slice_in_dim(array, step, count, allow_negative_indices=False)

    def weights(counts: list[Array], step: Array | int) -> Any:
        documents, words = (at(ids, step)[0] for ids in grid)
        return lambda read: weight(read, counts, documents, words)

    def advance(step: Array, carry: tuple[Labels, list[Array], list[Array]]) -> tuple:
        labels, counts, sums = carry
        drawn = descend(at(uniforms, step)[0], weights(counts, step), sums, widths)
        labels = lax.dynamic_update_index_in_dim(
            labels, drawn, step, 0, allow_negative_indices=False
        )
        # One scatter counts this step's new labels and takes out the next step's old ones.
        counts = [
            _add(table, at(ids, step, 2), at(labels, step, 2), signs)
            for table, ids in zip(counts, grid, strict=False)
        ]
        # Carrying the next step's sums stops XLA from fusing their vector code into scalar code.
        return labels, counts, partial_sums(weights(counts, step + 1), widths)

    counts = [_add(table, ids[0], labels[0], -1) for table, ids in zip(counts, grid, strict=False)]
    start = labels, counts, partial_sums(weights(counts, 0), widths)
    return lax.fori_loop(0, len(labels) - 1, advance, start)[:2]


def _draw_independent(key: Key, grid: Grid, proportions: Proportions, topics: Topics) -> Labels:
    def weight(read: Read, _: list[Array], documents: Array, words: Array) -> Array:
        return read(proportions, documents) * read(topics, words)

    return scan_labels(key, grid, topics.shape[1], weight, jnp.zeros_like(grid.words), [])[0]


def complete_allocation(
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


def draw_labels(key: Key, tokens: Tokens, proportions: Proportions, topics: Topics) -> Allocation:
    """Draw all labels independently: P(z_di = k | θ, φ) ∝ θ_dk φ_kv, for the token's word v."""
    short_key, long_key = jax.random.split(key)
    labels = _draw_independent(short_key, tokens.short, proportions, topics)
    doc_topic = _count(tokens.short.documents, labels, proportions.shape)
    return complete_allocation(
        long_key, tokens, labels, doc_topic, lambda: proportions[tokens.long_documents], topics
    )


def draw_labels_collapsed(
    key: Key, tokens: Tokens, old: Allocation, concentration: Float[Array, "*topic"], topics: Topics
) -> Allocation:
    """Draw each label in turn, with θ integrated out: P(z_di = k | rest) ∝ (n_dk⁻ + α_k) φ_kv.

    Documents are independent given φ, so one token from each of many is drawn at a time
    (Magnusson et al. 2018). A document too long for a lane has its θ drawn instead.
    """
    keys = jax.random.split(key, 3)

    def weight(read: Read, counts: list[Array], documents: Array, words: Array) -> Array:
        alpha = read(concentration[None], None) if concentration.ndim else concentration
        return (read(counts[0], documents) + alpha) * read(topics, words)

    def long_proportions() -> Array:
        return draw_dirichlet(keys[1], old.doc_topic[tokens.long_documents] + concentration)

    labels, [doc_topic] = scan_labels(
        keys[0], tokens.short, tokens.num_topics, weight, old.labels, [old.doc_topic]
    )
    return complete_allocation(keys[2], tokens, labels, doc_topic, long_proportions, topics)


def random_allocation(key: Key, tokens: Tokens) -> Allocation:
    """Label the tokens uniformly at random. Long documents are left for the first sweep."""
    grid, size = tokens.short, tokens.num_topics
    labels = jnp.minimum((draw_uniform(key, grid.words.shape) * size).astype(jnp.int32), size - 1)
    doc_topic = _count(grid.documents, labels, (len(tokens.lengths), size))
    return Allocation(labels, doc_topic, _count(grid.words, labels, (tokens.num_words, size)))
