"""Moves on a whole partition, with the weights and atoms integrated out."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from polyax.components import Rows
from polyax.components.base import Atoms, Labels
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.metropolis import accepts
from polyax.inference.blocks.weights import Process
from polyax.inference.mixtures.allocation import tally
from polyax.inference.mixtures.layout import Data, Prior, State

# A split is planned on this many of its rows, found among the first so many of the table.
_PLANNED_ROWS, _SEARCHED_ROWS = 512, 32_768
_PLANNING_SCANS = 4


def _relabel(state: State, data: Data, table: Array) -> State:
    def step(number: Array, _: Any, labels: Array) -> Array:
        return labels.at[number].set(table.astype(labels.dtype)[labels[number]])

    return state._replace(labels=data.fold(step, state.labels, state.active))


def _rearranged(state: State, places: Array) -> State:
    """Move each atom's sizes, statistics and parameters to its place."""
    sources = jnp.zeros_like(places).at[places].set(jnp.arange(len(places)))
    moved = jax.tree.map(lambda x: x[sources], (state.sizes, state.statistics, state.atoms))
    return state._replace(sizes=moved[0], statistics=moved[1], atoms=moved[2])


def swap_labels(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Redraw the order of all the clusters among the sticks.

    While the last atom is empty, the truncated and the full process give labels the same
    probability.
    """
    process = data.process(state.concentration, prior.discount)
    places, fits = process.draw_places(key, state.sizes, data.num_classes)
    places = jnp.where(fits & (state.sizes[-1] == 0), places, jnp.arange(data.size))
    return _relabel(_rearranged(state, places), data, jnp.append(places, data.size))


def _log_odds(family: Any, plan: tuple[Atoms, Array]) -> Any:
    scorer = family.scorer(plan[0])
    return lambda rows: jnp.diff(scorer(rows), axis=0)[0] + plan[1]


def _plan(
    key: Key, state: State, data: Data, family: Any, pair: Array, as_now: Array
) -> tuple[Atoms, Array]:
    """Fit two atoms and their log-odds to the rows of the pair, from two of them chosen at random.

    That depends on the union of the pair alone, so a split and the merge that undoes it plan alike.
    """
    searched = -(-_SEARCHED_ROWS // data.known.shape[1])
    labels, known = state.labels[:searched].ravel(), data.known[:searched].ravel()
    inside, rows = (labels == pair[0]) | (labels == pair[1]), data.chunk(0)
    if isinstance(rows, Rows) and data.known.size > min(_PLANNED_ROWS, data.known.shape[1]):
        [chosen] = jnp.nonzero(inside, size=min(_PLANNED_ROWS, len(inside)))
        rows = jax.tree.map(lambda x: x[jnp.divmod(chosen, x.shape[1])], data.chunks)
        inside, labels, known = (
            jnp.arange(len(chosen)) < inside.sum(),
            labels[chosen],
            known[chosen],
        )
    uniforms = draw_uniform(jax.random.fold_in(key, 0), (_PLANNING_SCANS + 1, len(inside)))
    draws, pinned = uniforms[-1], inside & (known >= 0)
    second = jnp.arange(len(inside)) == jnp.where(inside & ~pinned, draws, -1).argmax()
    first = jnp.where(
        pinned.any(), pinned, jnp.arange(len(inside)) == jnp.where(inside, draws, 2).argmin()
    )
    sides = jnp.where(as_now, labels == pair[1], jnp.where(first, 0, jnp.where(second, 1, 2)))

    def scan(number: Array, carry: tuple) -> tuple:
        sides = jnp.where(inside, carry[0], 2)
        atoms = family.launch(jax.random.fold_in(key, number + 1), rows, sides, 2)
        plan = atoms, jnp.log(((sides == 1).sum() + 0.5) / ((sides == 0).sum() + 0.5))
        chances = jnp.where(pinned, 0, jax.nn.sigmoid(_log_odds(family, plan)(rows)))
        return (uniforms[number] < chances).astype(sides.dtype), plan

    blank = jax.tree.map(jnp.zeros_like, jax.eval_shape(scan, 0, (sides, None))[1])
    return lax.fori_loop(0, jnp.where(as_now, 1, _PLANNING_SCANS), scan, (sides, blank))[1]


def _split_gain(
    family: Any, process: Process, sizes: Array, parts: Any, clusters: Any
) -> Float[Array, "..."]:
    """Give the log posterior odds of two parts against their union, one of ``clusters``."""

    def stacked(x: Array) -> Array:
        every = jnp.stack([x[0], x[1], x[0] + x[1], 0 * x[0]])
        return every.reshape(-1, *x.shape[sizes.ndim :])

    logs = family.log_marginal(jax.tree.map(stacked, parts)) + process.log_block(stacked(sizes))
    first, second, union, nothing = logs.reshape(4, *sizes.shape[1:])
    return first + second - union - nothing + jnp.log(process.opening(clusters))


def _choose(
    key: Key, state: State, family: Any, process: Process, searching: Array
) -> tuple[Bool[Array, ""], Array]:
    """Choose to split a cluster into the first empty atom, or to merge two, uniformly at random."""
    size, occupied = len(state.sizes), state.sizes > 0
    uniforms = draw_uniform(key, (size + 1,))
    draws, split = jnp.where(occupied, uniforms[:-1], -jnp.inf), uniforms[-1] < 0.5
    first = draws.argmax()

    def closeness() -> Array:
        sizes, parts = jax.tree.map(
            lambda x: jnp.stack([x, jnp.broadcast_to(x[first], x.shape)]),
            (state.sizes, state.statistics),
        )
        gains = _split_gain(family, process, sizes, parts, 1) / (1 + sizes.min(axis=0))
        return jnp.where(occupied, uniforms[:-1] - gains, -jnp.inf)

    if sum(x.size for x in jax.tree.leaves(state.statistics)) <= 50_000:
        draws = lax.cond(searching & ~split, closeness, lambda: draws)
    second = draws.at[first].set(-jnp.inf).argmax()
    return split, jnp.where(
        split,
        jnp.array([first, occupied.argmin()]),
        jnp.array([jnp.minimum(first, second), jnp.maximum(first, second)]),
    )


def split_or_merge(key: Key, state: State, data: Data, prior: Prior, searching: Array) -> State:
    """Split one cluster or merge two, by Metropolis-Hastings (after Jain and Neal 2004).

    Given the plan, rows choose their sides independently. While ``searching``, a merge takes a
    close pair and is judged by their present atoms. That is not exact, but clears away duplicates.
    """
    keys, family, size = jax.random.split(key, 5), state.family(prior), data.size
    process = data.process(state.concentration, prior.discount)
    split, pair = _choose(keys[0], state, family, process, searching)
    clusters = (state.sizes > 0).sum() - ~split
    possible = (
        (pair[0] != pair[1]) & (pair[1] >= data.num_classes) & (clusters > 0) & (clusters < size)
    )
    possible &= (state.sizes[pair].sum() >= 2) & ~(data.ordered & (state.sizes[-1] > 0))

    def attempt(_: Array, state: State) -> State:
        log_odds = _log_odds(family, _plan(keys[1], state, data, family, pair, searching & ~split))

        def step(number: Array, rows: Any, carry: tuple) -> tuple:
            labels: Labels = carry[0][number]
            inside = (labels == pair[0]) | (labels == pair[1])
            odds = jnp.where(data.known[number] < 0, log_odds(rows), -jnp.inf)
            drawn = draw_uniform(jax.random.fold_in(keys[2], number), odds.shape) < jax.nn.sigmoid(
                odds
            )
            second = inside & jnp.where(split, drawn, labels == pair[1])
            # The two sides have no names, so a split could also be drawn the other way round.
            signed = jnp.where(second, odds, -odds)
            chances = jnp.where(inside, jax.nn.log_sigmoid(jnp.stack([signed, -signed])), 0).sum(
                axis=1
            )
            found = *tally(family, rows, jnp.where(inside, second, 2), 2), chances
            return carry[0].at[number].set(jnp.where(second, size + 1, labels)), jax.tree.map(
                jnp.add, carry[1], found
            )

        def two(x: Array) -> Array:
            return jnp.zeros((2, *x.shape[1:]), x.dtype)

        start = state.labels, jax.tree.map(two, (state.sizes, state.statistics, state.sizes))
        labels, (sizes, parts, chances) = data.fold(step, start, state.active)
        log_ratio = _split_gain(family, process, sizes, parts, clusters) + jnp.log(
            2 / (clusters + 1)
        )
        log_ratio -= jnp.logaddexp(*chances)
        accepted = accepts(keys[3], jnp.where(split, log_ratio, -log_ratio)) & (sizes > 0).all()

        def placed(whole: Array, parts: Array, apart: Array) -> Array:
            return whole.at[pair].set(
                jnp.where(apart, parts, jnp.stack([parts[0] + parts[1], 0 * parts[0]]))
            )

        places = jnp.arange(size)
        if data.ordered:
            drawn, fits = process.draw_places(
                keys[4], placed(state.sizes, sizes, split), data.num_classes
            )
            accepted &= fits
            places = jnp.where(accepted, drawn, places)
        apart = split == accepted
        both = jax.tree.map(
            lambda x, y: placed(x, y, apart), (state.sizes, state.statistics), (sizes, parts)
        )
        state = state._replace(labels=labels, sizes=both[0], statistics=both[1])
        table = jnp.r_[places, size, places[pair[apart.astype(int)]]]
        return _relabel(_rearranged(state, places) if data.ordered else state, data, table)

    return lax.fori_loop(0, possible.astype(int), attempt, state)
