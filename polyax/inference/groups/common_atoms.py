"""Blocked Gibbs for the common-atoms model, whose distributions break sticks over the same atoms.

The order of the atoms matters to all distributions at once, so it moves by Metropolis steps.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.weights import Process, log_dp_labels, sum_from
from polyax.inference.groups import common, group_labels
from polyax.inference.mixtures import samplers
from polyax.inference.mixtures.allocation import draw_labels
from polyax.inference.mixtures.layout import Data, Prior, State
from polyax.inference.mixtures.methods import method
from polyax.inference.mixtures.split_merge import Move, Verdict, reorder
from polyax.inference.sampler import Index, Sampler, when

Counts = Float[Array, "distribution atom"]

_SWAP_ROUNDS = 6


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    keys = jax.random.split(key)
    state = samplers.init(keys[0], guess, data, prior)
    return group_labels.scatter_groups(keys[1], state, data, prior)


def _by_distribution(state: State, by_group: Array) -> Counts:
    return jax.ops.segment_sum(by_group, state.group_labels, len(state.log_weights)).astype(float)


def move_groups(key: Key, state: State, data: Data) -> State:
    """Move whole groups between distributions given the rows' labels, without any weights."""
    keys, by_group = jax.random.split(key), state.group_counts(data)
    movers = group_labels.choose_movers(keys[0], data)

    def attempt(carry: tuple[Array, Counts], mover: tuple) -> tuple[tuple, None]:
        (labels, counts), (group, uniforms) = carry, mover
        pair, odds = group_labels.propose_distribution(
            uniforms[0], state._replace(group_labels=labels), group
        )
        counts = counts.at[pair[0]].add(-by_group[group])
        logs = log_dp_labels(
            state.concentration, jnp.stack([counts[pair], counts[pair] + by_group[group]])
        )
        gain = jnp.diff(logs[1] - logs[0])[0]
        new = pair[(jnp.log(uniforms[1]) < odds + gain).astype(int)]
        return (labels.at[group].set(new), counts.at[new].add(by_group[group])), None

    start = state.group_labels, _by_distribution(state, by_group)
    noise = movers, draw_uniform(keys[1], (len(movers), 2))
    return state._replace(group_labels=lax.scan(attempt, start, noise)[0][0])


def swap_neighbours(key: Key, state: State, data: Data) -> State:
    """Offer to swap every other pair of neighbouring atoms, a few times over.

    A swap of h and h + 1 changes only the factors β + n_{>h} of the labels' probability.
    """
    counts, slots = _by_distribution(state, state.group_counts(data)), jnp.arange(data.size)

    def round_(sources: Array, noise: tuple[Array, Array]) -> tuple[Array, None]:
        own = counts[:, sources]
        later = state.concentration + sum_from(own)[:, 1:]
        gain = jnp.log(later / (later - own[:, 1:] + own[:, :-1])).sum(axis=0)
        first = (slots[:-1] % 2 == noise[0] % 2) & (slots[:-1] < data.size - 2)
        swapped = (first & (jnp.log(noise[1]) < gain)).astype(int)
        return sources[slots + jnp.pad(swapped, (0, 1)) - jnp.pad(swapped, (1, 0))], None

    noise = jnp.arange(_SWAP_ROUNDS), draw_uniform(key, (_SWAP_ROUNDS, data.size - 1))
    return reorder(state, data, jnp.argsort(lax.scan(round_, slots, noise)[0]))


def judge_insertion(key: Key, state: State, data: Data, process: Process, move: Move) -> Verdict:
    """One side of a split keeps its place, and the other is inserted anywhere among the clusters.

    A merge takes one of its two places out of the sequence.
    """
    uniforms, slots, (first, second) = draw_uniform(key, (2,)), jnp.arange(data.size), move.pair
    home, visitor = jnp.where(uniforms[0] < 0.5, move.pair, move.pair[::-1])
    spare, before = data.size - 2, _by_distribution(state, state.group_counts(data)).T
    after = move.placed(before, _by_distribution(state, move.cells).T, move.split)

    def options(counts: Array) -> Array:
        return jnp.where(counts.any(axis=1), slots, 0).max() + 2

    keys = slots.astype(float)
    inserted = keys.at[spare].set(second).at[home].set(first)
    inserted = inserted.at[visitor].set(jnp.floor(uniforms[1] * options(before)) - 0.5)
    removed = keys.at[first].set(home).at[second].set(spare + 0.5)
    sources = jnp.argsort(jnp.where(move.split, inserted, removed))
    after = after[sources]
    gain = (log_dp_labels(process.strength, jnp.stack([after.T, before.T]))).sum(axis=1)
    count = options(jnp.where(move.split, before, after))
    odds = jnp.where(move.split, 1, -1) * (gain[0] - gain[1]) + jnp.log(count)
    possible = jnp.where(move.split, state.sizes[spare] == 0, visitor < count)
    return Verdict(odds, possible, jnp.argsort(sources))


def draw_all_labels(
    key: Key, state: State, data: Data, prior: Prior, power: Any = 1.0, *, index: Index
) -> State:
    """On every third sweep draw the groups' labels. Then draw those of the rows."""
    keys, scorer = jax.random.split(key), state.family(prior).scorer(state.atoms)

    def log_densities(rows: Any) -> Float[Array, "distribution row"]:
        scores = scorer(rows)
        weights = jnp.exp(state.log_weights).astype(scores.dtype)
        densities = product(weights, jnp.exp(power * (scores - scores.max(axis=0))))
        return jnp.log(jnp.maximum(densities, jnp.finfo(densities.dtype).tiny))

    state = when(
        index % 3 == 2,
        lambda state: group_labels.draw_group_labels(keys[0], state, data, log_densities),
        state,
    )
    return draw_labels(keys[1], state, data, prior, power)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of Denti et al. (2023) on the truncation, with moves that free groups and atoms."""
    keys = jax.random.split(key, 8)
    state = move_groups(keys[0], state, data)
    state = swap_neighbours(keys[1], state, data)
    state = samplers.split_and_merge(keys[2], state, data, prior, index, judge_insertion)
    state = samplers.learn_family(keys[3], state, data, prior, index)
    counts = _by_distribution(state, state.group_counts(data))
    state = group_labels.draw_weights(keys[4], state, prior, counts)
    label = partial(draw_all_labels, index=index)
    return samplers.draw_atoms_and_labels(keys[5:], state, data, prior, index, label)


observe_sites = group_labels.observe_sites
GIBBS = method(Sampler(init, sweep, group_labels.observe), common.prepare, common.schedule)
