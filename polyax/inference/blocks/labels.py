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
    Weights,
    descend,
    partial_sums,
    tree_widths,
    uniforms_per_draw,
)
from polyax.distributions.fusion import stored
from polyax.distributions.gamma import draw_dirichlet
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference import shards
from polyax.inference.tokens import Grid, Tokens

Labels = Int[Array, "step lane"]
Topics = Float[Array, "word topic"]
Proportions = Float[Array, "document topic"]


# The arrays of topic models that a device holds only for its own documents.
BY_DOCUMENT = ".labels", ".doc_topic", ".logits", "['doc_topic']"


class Counts(NamedTuple):
    """How many tokens have each label."""

    doc_topic: Int[Array, "document topic"]
    word_topic: Int[Array, "word topic"]


class Allocation(NamedTuple):
    """The labels of the short documents' tokens, and the `Counts` of all tokens."""

    labels: Labels
    doc_topic: Int[Array, "document topic"]
    word_topic: Int[Array, "word topic"]


def topic_sizes(counts: Counts | Allocation) -> Int[Array, " topic"]:
    return shards.total(counts.doc_topic.sum(axis=0))


def _add(table: Array, rows: Array, columns: Array, amounts: np.ndarray | int) -> Array:
    """Add at ``[rows, columns]``. Padding falls outside the table and is dropped."""
    cells = (rows * table.shape[1] + columns).ravel()
    flat = table.ravel().at[cells].add(amounts, mode="drop", wrap_negative_indices=False)
    return flat.reshape(table.shape)


class Tally(NamedTuple):
    """A table that counts labels by document or by word, as the rows of ``ids`` say.

    A live table already counts the old labels, and leaves out the tokens that are being drawn.
    Any other just gains the new labels.
    """

    table: Array
    ids: Int[Array, "step lane"]
    live: bool = False


def scan_labels(
    key: Key,
    grid: Grid,
    weight: Callable[[Read, list[Array], Array, Array], Array],
    tallies: list[Tally],
    labels: Labels | None = None,
) -> tuple[Any, list[Array]]:
    """Draw labels one step at a time, from ``weight(read, tables, documents, words)``.

    Returns the new labels if the old were given, as live tallies need, and the tallies' tables.
    """
    steps, lanes = grid.words.shape
    widths, keys = tree_widths(tallies[0].table.shape[1]), jax.random.split(shards.own(key), steps)
    signs = np.repeat(np.array([1, -1], np.int32), lanes)

    def at(array: Array, step: Array | int, count: int = 1) -> Array:
        return lax.dynamic_slice_in_dim(array, step, count, allow_negative_indices=False)

    def weights(tables: list[Array], step: Array | int) -> Weights:
        documents, words = (at(ids, step)[0] for ids in grid)
        return lambda read: weight(read, tables, documents, words)

    def prepare(tables: list[Array], step: Array | int) -> tuple[Array, list[Array]]:
        uniforms = draw_uniform(at(keys, step)[0], (uniforms_per_draw(widths), lanes))
        return uniforms, partial_sums(weights(tables, step), widths)

    def advance(step: Array, carry: tuple) -> tuple:
        labels, tables, (uniforms, sums) = carry
        drawn = descend(uniforms, weights(tables, step), sums, widths)
        if labels is None:
            drawn = stored(drawn)
        else:
            labels = lax.dynamic_update_index_in_dim(
                labels, drawn, step, 0, allow_negative_indices=False
            )
            drawn = at(labels, step)[0]
        # One scatter counts this step's new labels and takes out the next step's old ones.
        tables = [
            _add(table, at(ids, step, 2), at(labels, step, 2), signs)
            if live
            else _add(table, at(ids, step)[0], drawn, 1)
            for table, (_, ids, live) in zip(tables, tallies, strict=True)
        ]
        # Carrying the next step's sums stops XLA from fusing their vector code into scalar code.
        return labels, tables, prepare(tables, step + 1)

    tables = [
        _add(table, ids[0], labels[0], -1) if live and labels is not None else table
        for table, ids, live in tallies
    ]
    return lax.fori_loop(0, steps - 1, advance, (labels, tables, prepare(tables, 0)))[:2]


def no_counts(like: Array) -> Int[Array, "row topic"]:
    return jnp.zeros(like.shape, jnp.int32)


def _count_independent(
    key: Key, grid: Grid, proportions: Proportions, topics: Topics, word_topic: Array
) -> list[Array]:
    def weight(read: Read, _: list[Array], documents: Array, words: Array) -> Array:
        # With the floor no row is all zeros, and LLVM keeps short rows as vector code.
        product = read(proportions, documents) * read(topics, words)
        return jnp.maximum(product, jnp.finfo(product.dtype).tiny)

    tallies = [Tally(no_counts(proportions), grid.documents), Tally(word_topic, grid.words)]
    return scan_labels(key, grid, weight, tallies)[1]


def add_long_documents(
    key: Key,
    tokens: Tokens,
    short: Counts,
    proportions: Callable[[], Float[Array, "long topic"]],
    topics: Topics,
) -> Counts:
    """Label the long documents' tokens independently, and give the counts of all shards' tokens."""
    if tokens.long is None:
        return short._replace(word_topic=shards.total(short.word_topic))
    rows, word_topic = _count_independent(key, tokens.long, proportions(), topics, short.word_topic)
    return Counts(short.doc_topic.at[tokens.long_documents].set(rows), shards.total(word_topic))


def draw_topic_counts(key: Key, tokens: Tokens, proportions: Proportions, topics: Topics) -> Counts:
    """Draw all labels independently: P(z_di = k | θ, φ) ∝ θ_dk φ_kv, for the token's word v."""
    keys = jax.random.split(key)
    short = Counts(
        *_count_independent(keys[0], tokens.short, proportions, topics, no_counts(topics))
    )
    return add_long_documents(
        keys[1], tokens, short, lambda: proportions[tokens.long_documents], topics
    )


def draw_labels_collapsed(
    key: Key, tokens: Tokens, old: Allocation, concentration: Float[Array, "*topic"], topics: Topics
) -> Allocation:
    """Draw each label in turn, with θ integrated out: P(z_di = k | rest) ∝ (n_dk⁻ + α_k) φ_kv.

    Documents are independent given φ, so one token from each of many is drawn at a time
    (Magnusson et al. 2018). A document too long for a lane has its θ drawn instead.
    """
    keys, grid = jax.random.split(key, 3), tokens.short

    def weight(read: Read, tables: list[Array], documents: Array, words: Array) -> Array:
        alpha = read(concentration[None], None) if concentration.ndim else concentration
        return (read(tables[0], documents) + alpha) * read(topics, words)

    def long_proportions() -> Array:
        return draw_dirichlet(shards.own(keys[1]), tables[0][tokens.long_documents] + concentration)

    tallies = [
        Tally(old.doc_topic, grid.documents, live=True),
        Tally(no_counts(topics), grid.words),
    ]
    labels, tables = scan_labels(keys[0], grid, weight, tallies, old.labels)
    counts = add_long_documents(keys[2], tokens, Counts(*tables), long_proportions, topics)
    return Allocation(labels, *counts)


def random_labels(key: Key, shape: tuple[int, ...], among: Any) -> Int[Array, "*shape"]:
    return jnp.minimum(draw_uniform(key, shape) * among, among - 1).astype(jnp.int32)


def random_allocation(key: Key, tokens: Tokens, among: Any = None) -> Allocation:
    """Label the tokens uniformly at random, ``among`` the first topics or all of them.

    Long documents are left for the first sweep.
    """
    grid, size = tokens.short, tokens.num_topics
    labels = random_labels(shards.own(key), grid.words.shape, size if among is None else among)
    tables = (
        jnp.zeros((rows, size), jnp.int32) for rows in (len(tokens.lengths), tokens.num_words)
    )
    doc_topic, word_topic = (_add(x, ids, labels, 1) for x, ids in zip(tables, grid, strict=True))
    return Allocation(labels, doc_topic, shards.total(word_topic))
