"""Blocked Gibbs for the nested Dirichlet process. Atom l of distribution k has the label kL + l."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int

from polyax.components.base import Statistics
from polyax.distributions.special import log_rising
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.weights import Process, Sizes, pick
from polyax.inference.groups import common, group_labels
from polyax.inference.mixtures import samplers
from polyax.inference.mixtures.allocation import allocate, recount, tally
from polyax.inference.mixtures.layout import Data, Prior, State
from polyax.inference.mixtures.methods import method
from polyax.inference.mixtures.split_merge import judge_partition, reorder
from polyax.inference.sampler import Index, Sampler, when

# The rows at each place of one distribution, and their statistics.
Sums = tuple[Sizes, Statistics]


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    """Start every distribution from the same clusters."""
    keys, count = jax.random.split(key), data.num_distributions
    state = samplers.init(keys[0], guess, replace(data, size=data.depth), prior)
    state = group_labels.scatter_groups(keys[1], state, data, prior)
    labels = state.labels + data.depth * state.group_labels[data.groups]
    sizes, statistics, atoms = jax.tree.map(
        lambda x: jnp.concatenate([x] * count), (state.sizes, state.statistics, state.atoms)
    )
    labels = jnp.where(state.labels < data.depth, labels, data.size)
    state = state._replace(labels=labels, sizes=sizes, statistics=statistics, atoms=atoms)
    return recount(state, data, state.family(prior))


def match_cells(
    family: Any, beta: Array, cells: Sums, hosts: Sums, noise: Array, as_now: Array
) -> tuple[Int[Array, " place"], Float[Array, ""]]:
    """Join each cell of a group to another cluster of a distribution, or let it start a new one.

    Cells choose in turn, by their posterior odds, or else stay ``as_now``. Give their places, and
    the log posterior of the result less that of proposing it: the product of the steps' totals.
    """
    (sizes, statistics), slots = hosts, jnp.arange(len(hosts[0]))
    order = jnp.argsort(-(cells[0] + noise[0]))
    before = family.log_marginal(statistics)
    before += jnp.where(sizes > 0, gammaln(jnp.maximum(sizes, 1)), -jnp.log(beta))

    def step(i: Array, carry: tuple) -> tuple:
        places, free, total = carry
        size, own = jax.tree.map(lambda x: x[order[i]], cells)
        after = family.log_marginal(jax.tree.map(jnp.add, statistics, own)) + gammaln(sizes + size)
        options = free & ((sizes > 0) | (slots == (free & (sizes == 0)).argmax()))
        place, weight = pick(jnp.where(options, after - before, -jnp.inf), noise[1, i])
        place = jnp.where(as_now, order[i], place)
        return places.at[order[i]].set(place), free.at[place].set(False), total + weight

    start = slots, jnp.ones(len(slots), bool), -log_rising(beta + sizes.sum(), cells[0].sum())
    places, _, total = lax.fori_loop(0, (cells[0] > 0).sum(), step, start)
    return places, total


def _draw_all_places(
    key: Key, beta: Array, sizes: Float[Array, "distribution place"]
) -> tuple[Int[Array, "distribution place"], Array]:
    """Apply `Process.draw_places` to each distribution that has rows, and say if all fit."""

    def draw(i: Array, k: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        own, fits = Process(beta, 0.0).draw_places(
            jax.random.fold_in(key, i), sizes[k], jnp.array(0)
        )
        return carry[0].at[k].set(own), carry[1] & fits

    unmoved = jnp.broadcast_to(jnp.arange(sizes.shape[1]), sizes.shape)
    return group_labels.for_each_used(sizes.any(axis=1), draw, (unmoved, jnp.array(True)))


def move_groups(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Move whole groups between distributions, with all weights and atoms integrated out.

    A group keeps the partition of its own rows into cells. Afterwards every distribution's clusters
    take new places among its sticks, and all is undone unless they fit.
    """
    keys, family, depth = jax.random.split(key, 4), state.family(prior), data.depth
    movers = group_labels.choose_movers(keys[0], data)
    count = len(movers) * depth
    firsts = jnp.full(data.num_groups, count).at[movers].set(depth * jnp.arange(len(movers)))
    cell_of = jnp.where(state.labels < data.size, firsts[data.groups] + state.labels % depth, count)

    def add(number: Array, rows: Any, total: Sums) -> Sums:
        return jax.tree.map(jnp.add, total, tally(family, rows, cell_of[number], count))

    def by_place(x: Array) -> Array:
        return x.reshape(-1, depth, *x.shape[1:])

    def attempt(carry: tuple, mover: tuple) -> tuple[tuple, Array]:
        (labels, sums), (group, cells, uniforms, noise) = carry, mover
        pair, odds = group_labels.propose_distribution(
            uniforms[0], state._replace(group_labels=labels), group
        )
        sums = jax.tree.map(lambda x, y: x.at[pair[0]].add(-y), sums, cells)
        match = partial(match_cells, family, state.concentration, cells)
        places, logs = lax.map(
            lambda side: match(jax.tree.map(lambda x: x[pair[side]], sums), noise, side == 0),
            jnp.arange(2),
        )
        side = (jnp.log(uniforms[1]) < odds + logs[1] - logs[0]).astype(int)
        sums = jax.tree.map(lambda x, y: x.at[pair[side], places[side]].add(y), sums, cells)
        return (labels.at[group].set(pair[side]), sums), depth * pair[side] + places[side]

    sums = state.sizes, state.statistics
    blank = jax.tree.map(lambda x: jnp.zeros((count, *x.shape[1:]), x.dtype), sums)
    cells = jax.tree.map(by_place, data.fold(add, blank, state.active))
    noise = draw_uniform(keys[1], (len(movers), 2)), draw_uniform(keys[2], (len(movers), 2, depth))
    (labels, moved), table = lax.scan(
        attempt, (state.group_labels, jax.tree.map(by_place, sums)), (movers, cells, *noise)
    )
    places, fits = _draw_all_places(keys[3], state.concentration, moved[0])

    def adopt(state: State) -> State:
        rows = jnp.where(cell_of < count, table.ravel()[cell_of], state.labels)
        sizes, statistics = jax.tree.map(lambda x: x.reshape(-1, *x.shape[2:]), moved)
        state = state._replace(
            labels=rows.astype(jnp.int32), group_labels=labels, sizes=sizes, statistics=statistics
        )
        return reorder(state, data, (places + depth * jnp.arange(len(places))[:, None]).ravel())

    return when(fits & (by_place(state.sizes)[:, -1] == 0).all(), adopt, state)


def draw_all_labels(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """On every third sweep draw the groups' labels. Then draw those of the rows."""
    keys, family = jax.random.split(key), state.family(prior)
    used = group_labels.count_members(state.group_labels, len(state.log_weights)) > 0
    length = data.known.shape[1]

    def over_distributions(rows: Any, shape: tuple[int, int], step: Any) -> Array:
        def scores(k: Array) -> Float[Array, "place row"]:
            own = jax.tree.map(lambda x: x.reshape(-1, data.depth, *x.shape[1:])[k], state.atoms)
            logs = family.scorer(own)(rows)
            return logs + state.log_weights[k].astype(logs.dtype)[:, None]

        start = jnp.zeros(shape, jax.eval_shape(scores, 0).dtype)
        return group_labels.for_each_used(used, lambda _, k, x: step(x, k, scores(k)), start)

    def log_densities(rows: Any) -> Float[Array, "distribution row"]:
        return over_distributions(
            rows, (len(used), length), lambda x, k, s: x.at[k].set(jax.nn.logsumexp(s, axis=0))
        )

    state = when(
        index % 3 == 2,
        lambda state: group_labels.draw_group_labels(keys[0], state, data, log_densities),
        state,
    )

    def own_scores(number: Array, rows: Any) -> Float[Array, "place row"]:
        own = state.group_labels[data.groups[number]]
        return over_distributions(
            rows, (data.depth, length), lambda x, k, s: jnp.where(own == k, s, x)
        )

    return allocate(keys[1], state, data, prior, own_scores)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of Rodríguez, Dunson and Gelfand (2008), with moves that free the groups."""
    keys = jax.random.split(key, 7)
    state = move_groups(keys[0], state, data, prior)
    state = samplers.split_and_merge(keys[1], state, data, prior, index, judge_partition)
    state = samplers.learn_family(keys[2], state, data, prior, index)
    state = group_labels.draw_weights(keys[3], state, prior, state.sizes.reshape(-1, data.depth))
    label = partial(draw_all_labels, index=index)
    return samplers.draw_atoms_and_labels(keys[4:], state, data, prior, index, label)


observe_sites = group_labels.observe_sites
GIBBS = method(Sampler(init, sweep, group_labels.observe), common.prepare, common.schedule)
