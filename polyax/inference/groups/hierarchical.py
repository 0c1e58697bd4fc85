"""Blocked Gibbs for groups whose weights are π_j ~ Dirichlet(αλ), about overall weights λ.

Given how many tables of the Chinese restaurant franchise serve each atom (Teh et al. 2006), λ and
its concentration are those of a plain mixture whose rows are the tables.
"""

from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array

from polyax.components.base import sum_by_label
from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.special import log_rising
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.concentration import draw_table_counts, expected_tables
from polyax.inference.blocks.metropolis import accepts
from polyax.inference.blocks.slice_step import learn_positive
from polyax.inference.blocks.weights import Process, walk
from polyax.inference.groups import common
from polyax.inference.mixtures import samplers
from polyax.inference.mixtures.allocation import recount
from polyax.inference.mixtures.layout import Data, Prior, State
from polyax.inference.mixtures.methods import method
from polyax.inference.mixtures.split_merge import Move, Verdict, draw_order
from polyax.inference.sampler import Index, Observation, Sampler, when
from polyax.priors.hyperparameters import starting_value


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    state = samplers.init(key, guess, data, prior)
    top = jax.nn.log_softmax(jnp.log(state.sizes + 0.1))
    return state._replace(
        log_weights=jnp.tile(top, (data.num_groups, 1)),
        group_concentration=starting_value(prior.group_concentration, 10.0),
        tables=state.sizes,
        top_log_weights=top,
    )


def swap_cells(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Offer each group to swap its rows at two atoms, given the atoms and λ.

    Where two atoms are alike and each group has settled on one, single rows cross slowly.
    """
    keys, family, top = jax.random.split(key), state.family(prior), jnp.exp(state.top_log_weights)
    uniforms = draw_uniform(keys[0], (2,))
    first = walk(top, uniforms[0])
    pair = jnp.array([first, walk(top.at[first].set(0), uniforms[1])])
    scorer = family.scorer(jax.tree.map(lambda x: x[pair], state.atoms))
    signs = 1 * (state.labels == pair[0]) - (state.labels == pair[1])

    def add(number: Array, rows: Any, total: Array) -> Array:
        gains = jnp.where(signs[number] != 0, signs[number] * jnp.diff(scorer(rows), axis=0)[0], 0)
        return total + sum_by_label(gains.astype(float), data.groups[number], data.num_groups)

    counts = state.group_counts(data)[:, pair].astype(float)
    shapes = state.group_concentration * top[pair]
    gains = jnp.diff(log_rising(shapes, jnp.stack([counts, counts[:, ::-1]])).sum(axis=2), axis=0)[
        0
    ]
    swapped = accepts(keys[1], data.fold(add, gains, state.active)) & (counts.sum(axis=1) > 0)
    labels = state.labels + swapped[data.groups] * signs * (pair[1] - pair[0])
    new = state._replace(labels=labels.astype(state.labels.dtype))
    return when(swapped.any(), lambda state: recount(state, data, family), new)


def draw_tables(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Update α from p(α) Π_j S(n_j | αλ), and then draw the tables given both."""
    keys, counts = jax.random.split(key), state.group_counts(data)
    top = jnp.maximum(jnp.exp(state.top_log_weights), 1e-200)

    def log_likelihood(alpha: Array) -> Array:
        cells = log_rising(alpha * top, counts.astype(float))
        return cells.sum() - log_rising(alpha, counts.sum(axis=1, dtype=float)).sum()

    alpha = learn_positive(
        keys[0], state.group_concentration, prior.group_concentration, log_likelihood, width=4
    )
    tables = draw_table_counts(keys[1], counts, alpha * top, data.num_rows)
    return state._replace(group_concentration=alpha, tables=tables.sum(axis=0, dtype=float))


def judge_tables(key: Key, state: State, data: Data, process: Process, move: Move) -> Verdict:
    """Seat the new clusters' rows at tables, under a guess a of each one's αλ_h.

    The Stirling numbers of the seating then cancel, and leave (α / a)^m Π_j (a)_{n_j} for m tables.
    """
    keys, alpha, old = jax.random.split(key), state.group_concentration, state.tables[move.pair]
    counts = jnp.c_[move.cells, move.cells.sum(axis=1, dtype=jnp.int32)]
    rest = process.strength + state.tables.sum() - old.sum()
    guess = jnp.full(3, alpha / 4)
    for _ in range(4):
        tables = expected_tables(counts, guess).sum(axis=0) + 0.01
        guess = alpha * tables / (rest + tables[2])
    fresh = jnp.array([move.split, move.split, ~move.split])
    drawn = draw_table_counts(keys[0], counts * fresh, guess, data.num_rows).sum(axis=0)
    tables = jnp.where(fresh, drawn, jnp.r_[old, old[0]])
    own = process.log_block(tables) + tables * jnp.log(alpha / guess)
    own += log_rising(guess, counts.astype(float)).sum(axis=0)
    odds = own[0] + own[1] - own[2] + jnp.log(process.opening(move.num_clusters))
    odds += gammaln(rest + tables[2]) - gammaln(rest + tables[0] + tables[1])
    after = state.tables.at[move.pair].set(jnp.where(move.split, tables[:2], jnp.r_[tables[2], 0]))
    return Verdict(odds, *draw_order(keys[1], data, process, move, after), after)


def draw_group_weights(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw λ given the tables, and then each π_j ~ Dirichlet(αλ + n_j)."""
    keys = jax.random.split(key)
    top = samplers.draw_log_weights(keys[0], state, data, prior).log_weights
    shapes = state.group_concentration * jnp.exp(top) + state.group_counts(data)
    own = jax.nn.log_softmax(draw_log_gamma(keys[1], shapes))
    return state._replace(top_log_weights=top, log_weights=own)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of the direct-assignment sampler, with the weights drawn."""
    keys = jax.random.split(key, 7)
    state = swap_cells(keys[6], state, data, prior)
    state = draw_tables(keys[0], state, data, prior)
    state = samplers.move_partition(keys[1], state, data, prior, index, judge_tables)
    state = draw_group_weights(keys[2], state, data, prior)
    return samplers.draw_atoms_and_labels(keys[3:6], state, data, prior, index)


def observe(state: State, data: Data, prior: Prior) -> Observation:
    own = state.log_weights.astype(jnp.float32)
    weights = {"log_weights": state.top_log_weights, "group_log_weights": own}
    return Observation(samplers.observe(state, data, prior).small | weights, {})


def observe_sites(sites: dict[str, Any], model: Any, arguments: dict[str, Any]) -> Observation:
    small = samplers.observe_sites(sites, model, arguments).small
    return Observation(small | {"group_log_weights": jnp.log(sites["group_weights"])}, {})


GIBBS = method(Sampler(init, sweep, observe), common.prepare, common.schedule)
