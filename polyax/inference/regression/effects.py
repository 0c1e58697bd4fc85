"""Gibbs sampling for random effects and curves from a Dirichlet process: a mixture of groups.

A sweep reads only each group's sums of (x, y)(x, y)ᵀ, so its cost does not grow with the rows.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from polyax.components import Rows
from polyax.components.base import sum_by_label
from polyax.components.effects import Effects
from polyax.data.regression_table import RegressionTable
from polyax.distributions import NormalInverseWishart
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform, draw_uniform
from polyax.inference.blocks.linear import Quadratic
from polyax.inference.blocks.slice_step import learn_positive
from polyax.inference.blocks.weights import pick
from polyax.inference.mixtures import methods, samplers
from polyax.inference.mixtures.allocation import recount
from polyax.inference.mixtures.layout import Data, Prior, State
from polyax.inference.sampler import Index, Observation, Sampler, Schedule
from polyax.inference.settings import Gibbs
from polyax.models.dp_effects import GroupEffects
from polyax.priors.hyperparameters import is_learnt, starting_value, traced


class Sums(NamedTuple):
    """
    Attributes
    ----------
    moments, random
        Each group's moments of (x, y), and the columns of the identity that pick z from those.
    within
        The precision of a group's departure from its atom, or None if it has none.
    """

    moments: Float[Any, "group side side"]
    random: Float[Any, "side effect"]
    within: Any


class Spreads(NamedTuple):
    """The priors of the noise, which is in the data's units, and of the base's covariance."""

    noise: Any
    unit: Any
    base: NormalInverseWishart


def prepare(model: GroupEffects, table: RegressionTable, settings: Gibbs) -> tuple[Data, Prior]:
    given, size = model.arguments(table), model.truncation
    rows = np.c_[given["design"], given["y"]]
    count = given["num_groups"]
    law = given["coefficient_prior"]
    moments, within = table.groups.moments(rows), given["within"]
    within = None if within is None else np.linalg.inv(within @ within.T)
    sums = Sums(moments, np.eye(rows.shape[1])[:, given["random"]], within)
    known: Any = np.full((1, count), -1, np.int32)
    data = Data(None, known, None, np.array(0), count, size, False, False, size, design=sums)
    own = Quadratic(*law.natural)
    total = moments.sum(axis=0)
    return data, Prior(
        model.family,
        traced(model.concentration),
        np.array(0.0),
        np.array(min(settings.initial_clusters or size // 2, size)),
        np.array(0),
        np.array(0),
        coefficients=own,
        start=np.linalg.solve(own.precision + total[:-1, :-1], own.pull + total[:-1, -1]),
        spreads=Spreads(
            traced(model.noise), given["unit"], traced(model.base_prior(len(given["random"])))
        ),
    )


def schedule(model: GroupEffects, table: RegressionTable) -> Schedule:
    groups, terms = len(table.groups.names), len(table.design.terms)
    sweeps = int(np.clip(3e8 / ((groups + 50) * (200 + 10 * terms**2)), 500, 4000))
    draws = int(np.clip(5e6 / ((groups + 2 * model.truncation) * terms), 100, min(sweeps, 1000)))
    return Schedule(min(sweeps, 1000), draws, round(sweeps / draws), 250)


def _residuals(data: Data, coefficients: Array) -> Data:
    """Give each group, as a row, its moments of (z, y − xᵀβ)."""
    moments, random, _ = data.design
    columns = jnp.c_[random, jnp.r_[-coefficients, 1]]
    own = product(columns.T, product(moments, columns))
    return replace(data, chunks=Rows(own.reshape(1, len(own), -1)))


def _absorbed(family: Effects, moments: Array, random: Array) -> Float[Array, "atom effect side"]:
    """Give W such that integrating out the family's effects takes WᵀW from moments / noise²."""
    crossed = product(random.T, moments)
    return family.whitened(jnp.concatenate([product(crossed, random), crossed], axis=2))[1]


def _without_departures(state: State, data: Data, prior: Prior) -> Data:
    """Give moments whose likelihood is that of the groups with their departures integrated out."""
    moments, random, within = data.design
    if within is None:
        return data
    white = state.learnt["noise"] * _absorbed(
        state.family(prior)._with(precision=within), moments, random
    )
    return replace(data, design=data.design._replace(moments=moments - product(white.mT, white)))


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    noise, unit, base = prior.spreads
    learnt = {
        "noise": starting_value(noise, 0.3 * unit) / unit,
        "precision": jnp.linalg.inv(base.scale_matrix),
    }
    given = prior._replace(family=prior.family._with(**learnt))
    state = samplers.init(key, guess, _residuals(data, prior.start), given)
    size = data.num_rows + 1, len(base.loc)
    departures = None if data.design.within is None else jnp.zeros(size)
    return state._replace(
        coefficients=jnp.asarray(prior.start), learnt=learnt, departures=departures
    )


def draw_coefficients(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw β given the labels, with the atoms integrated out."""
    family, (moments, random, _) = state.family(prior), data.design
    white = _absorbed(family, sum_by_label(moments, state.labels[0], data.size), random)
    white = white.reshape(-1, len(random))
    left = moments.sum(axis=0) / family.noise**2 - product(white.T, white)
    own = prior.coefficients.plus(Quadratic(left[:-1, :-1], left[:-1, -1]))
    return state._replace(coefficients=own.draw(key))


def draw_departures(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw each group's departure from its atom, and one more for a new group."""
    moments = jax.vmap(prior.family.statistics)(data.chunk(0))["moments"]
    atoms = state.atoms["effects"][state.labels[0], :, None]
    moments = moments.at[..., -1:].add(-product(moments[..., :-1], atoms))
    family = state.family(prior)._with(precision=data.design.within)
    drawn = family.draw(key, {"moments": jnp.concatenate([moments, 0 * moments[:1]])})
    return state._replace(departures=drawn["effects"])


def draw_spreads(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw the noise, and the base's covariance given the occupied atoms."""
    keys, (law, unit, base), effects = jax.random.split(key), prior.spreads, state.atoms["effects"]
    own = effects[state.labels[0]] + (0 if state.departures is None else state.departures[:-1])
    both = jnp.pad(own, ((0, 0), (0, 1)), constant_values=-1)
    moments = jax.vmap(prior.family.statistics)(data.chunk(0))["moments"]
    squares, count = (both[:, :, None] * moments * both[:, None]).sum(), moments[:, 0, 0].sum()
    noise = learn_positive(
        keys[0],
        state.learnt["noise"] * unit,
        law,
        lambda x: -count * jnp.log(x) - squares * (unit / x) ** 2 / 2,
    )
    covariance = base.update(effects, state.sizes > 0).sample(keys[1])[1]
    return state._replace(learnt={"noise": noise / unit, "precision": jnp.linalg.inv(covariance)})


def draw_labels(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw each group's label in turn, given the occupied atoms (Neal 2000, algorithm 2).

    A group that opens a cluster brings an atom drawn from its own posterior.
    """
    keys, family, rows = jax.random.split(key), state.family(prior), data.chunk(0)
    alone = jax.vmap(family.statistics)(rows)
    logs = family.log_marginal(jax.tree.map(lambda x: jnp.concatenate([x, 0 * x[:1]]), alone))
    opening, own = logs[:-1] - logs[-1] + jnp.log(state.concentration), family.draw(keys[0], alone)
    offered, uniforms = family.features(own["effects"]), draw_uniform(keys[1], (data.num_rows,))

    def step(j: Array, carry: tuple) -> tuple:
        labels, sizes, effects, features = carry
        sizes = sizes.at[labels[j]].add(-1)
        weights = jnp.log(sizes) + (features * rows.values[j]).sum(axis=1)
        empty = sizes.argmin()
        new = pick(
            weights.at[empty].set(jnp.where(sizes[empty] > 0, weights[empty], opening[j])),
            uniforms[j],
        )[0]
        effects, features = (
            x.at[new].set(jnp.where(sizes[new] > 0, x[new], y[j]))
            for x, y in ((effects, own["effects"]), (features, offered))
        )
        return labels.at[j].set(new), sizes.at[new].add(1), effects, features

    effects = state.atoms["effects"]
    start = state.labels[0], state.sizes, effects, family.features(effects)
    labels, sizes, effects, _ = lax.fori_loop(0, data.num_rows, step, start)
    return state._replace(labels=labels[None], sizes=sizes, atoms={"effects": effects})


def draw_population(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Complete P, whose mean is reported, with its weights and its unoccupied atoms."""
    keys, effects = jax.random.split(key), state.atoms["effects"]
    factor = jnp.linalg.cholesky(jnp.linalg.inv(state.learnt["precision"]))
    fresh = product(draw_normal_and_uniform(keys[0], effects.shape)[0], factor.T)
    state = state._replace(atoms={"effects": jnp.where(state.sizes[:, None] > 0, effects, fresh)})
    return samplers.draw_log_weights(keys[1], state, data, prior)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of Kleinman and Ibrahim (1998), with splits and merges."""
    keys, marginal = jax.random.split(key, 7), _without_departures(state, data, prior)
    state = draw_coefficients(keys[0], state, marginal, prior)
    data, marginal = (_residuals(x, state.coefficients) for x in (data, marginal))
    state = recount(state, marginal, prior.family)
    state = samplers.move_partition(keys[1], state, marginal, prior, index)
    state = state._replace(atoms=state.family(prior).draw(keys[2], state.statistics))
    state = draw_labels(keys[3], state, marginal, prior)
    if state.departures is not None:
        state = draw_departures(keys[4], state, data, prior)
    state = draw_spreads(keys[5], state, data, prior)
    return draw_population(keys[6], state, data, prior)


def observe(state: State, data: Data, prior: Prior) -> Observation:
    small = samplers.observe(state, data, prior).small | samplers.atom_variables(
        state.log_weights, state.atoms
    )
    if state.departures is not None:
        small["departures"] = state.departures
    if is_learnt(prior.spreads.noise):
        small["noise"] = state.learnt["noise"] * prior.spreads.unit
    return Observation(
        small | {"labels": state.labels[0].astype(jnp.int16), "coefficients": state.coefficients},
        {},
    )


def observe_sites(sites: dict[str, Any], model: Any, arguments: dict[str, Any]) -> Observation:
    small = samplers.observe_sites(
        sites | {"atoms": {"effects": sites["effects"]}}, model, arguments
    ).small
    return Observation(
        small
        | {name: sites[name] for name in ("coefficients", "noise", "departures") if name in sites},
        {},
    )


GIBBS = methods.method(Sampler(init, sweep, observe), prepare, schedule)
