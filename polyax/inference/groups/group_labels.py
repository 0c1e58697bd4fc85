"""Which distribution each group has, in the nested and common-atoms models.

Blocked Gibbs opens a distribution only if one drawn from the prior happens to fit a whole group,
which for a large group it never does. So these moves come in two kinds. One integrates out the
rows' labels, and moves groups among the present distributions. The other integrates out the
weights.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from polyax.components.base import sum_by_label
from polyax.distributions.stick_breaking import Sticks
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.slice_step import learn_positive
from polyax.inference.blocks.weights import Process, log_dp_evidence, pick, sum_from, walk
from polyax.inference.mixtures import samplers
from polyax.inference.mixtures.layout import Data, Prior, State
from polyax.inference.sampler import Carry, Observation, Variables
from polyax.models.grouped import over_all_atoms
from polyax.priors.hyperparameters import starting_value

Members = Float[Array, " distribution"]


def count_members(labels: Int[Array, " group"], count: int) -> Members:
    return jnp.zeros(count).at[labels].add(1)


def for_each_used(
    used: Bool[Array, " distribution"], step: Callable[[Array, Array, Carry], Carry], carry: Carry
) -> Carry:
    """Apply ``step(turn, distribution, carry)`` to the few distributions that are in use."""
    order = jnp.argsort(~used)
    return lax.fori_loop(0, used.sum(), lambda i, carry: step(i, order[i], carry), carry)


def scatter_groups(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Start the groups in half of the distributions, at random."""
    count = data.num_distributions
    return state._replace(
        group_labels=(draw_uniform(key, (data.num_groups,)) * (count // 2)).astype(jnp.int32),
        group_concentration=starting_value(prior.group_concentration, 1.0),
        log_weights=jnp.tile(state.log_weights, (count, 1)),
    )


def choose_movers(key: Key, data: Data) -> Int[Array, " mover"]:
    """Choose groups in a random order, as many as cost about a sweep to move."""
    count = min(data.num_groups, max(4, min(32, data.num_rows // 250)))
    return jnp.argsort(draw_uniform(key, (data.num_groups,)))[:count]


def propose_distribution(
    uniform: Float[Array, ""], state: State, group: Array
) -> tuple[Int[Array, "2"], Float[Array, ""]]:
    """Offer a group any distribution of the other groups, or a new one, uniformly.

    Give its present and its proposed distribution, and the urn's log-odds for the second.
    """
    own = state.group_labels[group]
    others = count_members(state.group_labels, len(state.log_weights)).at[own].add(-1)
    new = jnp.where(others[own] == 0, own, others.argmin())
    options = (others > 0) | (jnp.arange(len(others)) == new)
    pair = jnp.array([own, walk(options.astype(float), uniform)])
    logs = jnp.log(jnp.where(others > 0, others, state.group_concentration))[pair]
    return pair, logs[1] - logs[0]


def draw_group_labels(
    key: Key,
    state: State,
    data: Data,
    log_densities: Callable[[Any], Float[Array, "distribution row"]],
) -> State:
    """Draw each S_j in turn with probability ∝ n_k⁻ Π_i f_k(y_ij). A group on its own stays.

    The rows' labels are summed out, so they must be drawn next.
    """
    count = len(state.log_weights)

    def add(number: Array, rows: Any, total: Array) -> Array:
        groups = jnp.where(data.known[number] < 0, data.groups[number], data.num_groups)
        return total + sum_by_label(log_densities(rows).T.astype(float), groups, data.num_groups)

    scores = data.fold(add, jnp.zeros((data.num_groups, count)), state.active)
    uniforms = draw_uniform(key, (data.num_groups,))

    def step(j: Array, carry: tuple[Array, Members]) -> tuple[Array, Members]:
        own = carry[0][j]
        others = carry[1].at[own].add(-1)
        new = jnp.where(others[own] > 0, pick(jnp.log(others) + scores[j], uniforms[j])[0], own)
        return carry[0].at[j].set(new), others.at[new].add(1)

    start = state.group_labels, count_members(state.group_labels, count)
    return state._replace(group_labels=lax.fori_loop(0, data.num_groups, step, start)[0])


def draw_weights(
    key: Key, state: State, prior: Prior, counts: Float[Array, "distribution place"]
) -> State:
    """Update α given the groups' partition and β given the labels, and then draw all sticks."""
    keys, members = jax.random.split(key, 3), count_members(state.group_labels, len(counts))
    alpha = learn_positive(
        keys[0],
        state.group_concentration,
        prior.group_concentration,
        lambda alpha: Process(alpha, 0.0).log_partition(members),
    )
    tails = sum_from(counts)
    beta = learn_positive(
        keys[1], state.concentration, prior.concentration, lambda x: log_dp_evidence(x, tails).sum()
    )
    log_weights = _draw_all_sticks(keys[2], beta, counts)
    return state._replace(group_concentration=alpha, concentration=beta, log_weights=log_weights)


def _draw_all_sticks(key: Key, beta: Array, counts: Float[Array, "distribution place"]) -> Array:
    """Most distributions have no rows, and their Beta(1, β) sticks need only a uniform each."""
    keys = jax.random.split(key)
    left = jnp.log(draw_uniform(keys[0], (len(counts), counts.shape[1] - 1))) / beta

    def draw(i: Array, k: Array, log_weights: Array) -> Array:
        key = jax.random.fold_in(keys[1], i)
        return log_weights.at[k].set(
            Process(beta, 0.0).draw_log_weights(key, counts[k], jnp.array(0))
        )

    return for_each_used(
        counts.any(axis=1), draw, Sticks(jnp.log(-jnp.expm1(left)), left).log_weights
    )


def _variables(labels: Array, shares: Members, log_weights: Array, size: int) -> Variables:
    """A new group's expected weights are those of the distributions, by their ``shares``."""
    every = jnp.log(shares / shares.sum())[:, None] + over_all_atoms(log_weights, size)
    return {
        "num_distributions": (count_members(labels, len(shares)) > 0).sum(),
        "group_labels": labels.astype(jnp.int16),
        "group_log_weights": log_weights.astype(jnp.float32),
        "log_weights": jax.nn.logsumexp(every, axis=0),
    }


def observe(state: State, data: Data, prior: Prior) -> Observation:
    members = count_members(state.group_labels, len(state.log_weights))
    shares = jnp.where(members > 0, members, state.group_concentration / (members == 0).sum())
    own = _variables(state.group_labels, shares, state.log_weights, data.size)
    return Observation(samplers.observe(state, data, prior).small | own, {})


def observe_sites(sites: dict[str, Any], model: Any, arguments: dict[str, Any]) -> Observation:
    """Draw the groups' labels that the program summed out, and then those of the rows."""
    keys = [None] * 2 if sites["rng_key"] is None else jax.random.split(sites["rng_key"])
    labels, _ = samplers.choose_labels(keys[0], sites["group_scores"].T)
    logs, scores = jnp.log(sites["distribution_weights"]), sites["atom_scores"]
    own = _variables(labels, sites["shares"], logs, len(scores))
    scores += over_all_atoms(logs, len(scores))[labels[arguments["groups"]]].T
    given = {"label_scores": scores, "rng_key": keys[1], "weights": jnp.exp(own["log_weights"])}
    return Observation(samplers.observe_sites(sites | given, model, arguments).small | own, {})
