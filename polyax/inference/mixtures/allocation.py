"""The labels of a mixture: all at once given the atoms, or one at a time from the urn."""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from polyax.components.base import Labels, Statistics
from polyax.distributions.fusion import one_kernel, stored, stored_in_shape
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference import shards
from polyax.inference.blocks.weights import Sizes, pick
from polyax.inference.mixtures.layout import Data, Prior, State


def draw_from_scores(
    key: Key, scores: Float[Array, "atom row"], known: Labels, store: Callable = stored
) -> tuple[Labels, Array]:
    """Draw each row's label in proportion to exp(scores), and give the log of their total."""
    scores = store(
        jnp.where((known < 0) | (known == jnp.arange(len(scores))[:, None]), scores, -jnp.inf)
    )
    top = scores.max(axis=0)
    # A running sum over whole rows vectorises, and `jnp.cumsum` does not.
    total, sums = lax.scan(lambda s, x: (s + x, s + x), jnp.zeros(len(top)), jnp.exp(scores - top))
    target = stored(draw_uniform(key, top.shape) * total)
    labels = (sums[:-1] < target).sum(axis=0, dtype=jnp.int32)
    return jnp.where(known < 0, labels, known), top + jnp.log(total)


def tally(family: Any, rows: Any, labels: Labels, size: int) -> tuple[Sizes, Statistics]:
    sizes = jnp.zeros(size, int).at[labels].add(1, mode="drop").astype(float)
    return sizes, family.summarise(rows, labels, size) if family.is_conjugate else {}


def _add_up(
    state: State, data: Data, family: Any, label: Callable[[Array, Any], tuple[Labels, Array]]
) -> State:
    def step(number: Array, rows: Any, carry: tuple) -> tuple:
        labels, score = label(number, rows)
        found = *tally(family, rows, labels, data.size), score
        return carry[0].at[number].set(labels), jax.tree.map(jnp.add, carry[1], found)

    start = state.labels, jax.tree.map(jnp.zeros_like, (state.sizes, state.statistics, state.score))
    labels, sums = data.fold(step, start, state.active)
    sizes, statistics, score = shards.total(sums)
    return state._replace(
        labels=labels, sizes=sizes, statistics=statistics, score=score / sizes.sum()
    )


def recount(state: State, data: Data, family: Any) -> State:
    """Add up the statistics again, after the rows or the labels have been changed."""
    new = _add_up(state, data, family, lambda number, _: (state.labels[number], jnp.zeros(())))
    return new._replace(score=state.score)


def allocate(
    key: Key,
    state: State,
    data: Data,
    prior: Prior,
    scores: Callable[[Array, Any], Float[Array, "atom row"]],
) -> State:
    """Draw every label in proportion to exp ``scores(chunk number, rows)``, and add them up."""

    store = stored_in_shape if data.known.shape[1] >= 64 else stored

    def label(number: Array, rows: Any) -> tuple[Labels, Array]:
        known = data.known[number]
        labels, logs = draw_from_scores(
            jax.random.fold_in(shards.own(key), number), scores(number, rows), known, store
        )
        if data.depth < data.size:
            first = data.depth * state.group_labels[data.groups[number]]
            labels = jnp.where(known < 0, labels + first.astype(labels.dtype), labels)
        return stored(labels), jnp.where(known < data.size, logs, 0).sum()

    return _add_up(state, data, state.family(prior), label)


def draw_labels(key: Key, state: State, data: Data, prior: Prior, power: Any = 1.0) -> State:
    """Draw every z_i with probability ∝ π_h k(y_i | θ_h), under the weights of its group.

    A ``power`` below 1 flattens the likelihood, for the search.
    """
    scorer = state.family(prior).scorer(state.atoms)

    def scores(number: Array, rows: Any) -> Float[Array, "atom row"]:
        logs = scorer(rows)
        weights = state._replace(log_weights=state.log_weights.astype(logs.dtype))
        return jnp.asarray(power, logs.dtype) * logs + weights.row_weights(data, number)

    return allocate(key, state, data, prior, scores)


def draw_labels_from_urn(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw each z_i in turn, with the weights and atoms integrated out (Neal 2000, algorithm 3).

    Row i joins a cluster with weight (n⁻ − d) times its predictive density there, or the first
    empty atom with weight θ + J⁻d times its prior predictive density.
    """
    family, rows, known = state.family(prior), data.chunk(0), data.known[0]
    if not len(data.unknown):
        return recount(state, data, family)._replace(score=jnp.zeros(()))
    process = data.process(state.concentration, prior.discount)
    urn = family.urn(state.statistics, rows)
    slots, uniforms = jnp.arange(data.size), draw_uniform(key, known.shape)
    log_join = (
        jnp.log(jnp.arange(data.num_rows + 1.0).at[0].set(jnp.inf) - process.discount)
        .at[0]
        .set(-jnp.inf)
    )
    log_open = jnp.log(process.opening(slots.astype(float)).at[0].set(1))
    log_open = jnp.append(log_open, -jnp.inf)

    def first_empty(sizes: Array) -> tuple[Array, Array]:
        return jnp.where(sizes == 0, slots, data.size).min(), (sizes > 0).sum()

    def step(i: Array, carry: tuple) -> tuple:
        labels, sizes, cache, (empty, clusters), score = carry
        i = data.unknown[i]
        old = labels[i]
        # A row on its own may stay, which stands for opening a cluster.
        alone = sizes[old] == 1
        weights = jnp.where(
            slots == jnp.where(alone, old, empty),
            log_open[clusters - alone],
            log_join[sizes - (slots == old)],
        )
        new, total = pick(
            weights + urn.score(cache, i, jnp.where(slots == old, -1.0, 1.0)), uniforms[i]
        )

        def move(side: Array, carry: tuple) -> tuple:
            atom, sign = jnp.where(side == 0, old, new), 2 * side - 1
            sizes = carry[0].at[atom].add(sign)
            return sizes, urn.move(carry[1], i, atom, sign.astype(float)), first_empty(sizes)

        moved = lax.fori_loop(0, 2 * (new != old), move, (sizes, cache, (empty, clusters)))
        return labels.at[i].set(new), *moved, score + total

    sizes, count = state.sizes.astype(int), len(data.unknown)
    start = state.labels[0], sizes, urn.cache, first_empty(sizes), 0.0
    loop = partial(lax.fori_loop, 0, count, step, start)
    labels, *_, score = one_kernel(loop) if urn.is_plain else loop()
    sizes, statistics = tally(family, rows, labels, data.size)
    score = score / count - jnp.log(process.strength + data.num_rows - 1)
    return state._replace(labels=labels[None], sizes=sizes, statistics=statistics, score=score)
