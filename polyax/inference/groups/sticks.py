"""Blocked Gibbs for density regression. If the weights vary, each stick is a logistic regression.

The state's ``concentration`` is then the scale of the sticks' coefficients.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from polyax.distributions.fusion import stored
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform, draw_uniform
from polyax.inference.blocks.linear import (
    Quadratic,
    Vector,
    binomial_log_likelihood,
    draw_logistic,
    evidence,
)
from polyax.inference.blocks.metropolis import accepts, draw_stride
from polyax.inference.blocks.slice_step import allowed, learn_positive
from polyax.inference.mixtures import methods, samplers
from polyax.inference.mixtures.allocation import allocate
from polyax.inference.mixtures.layout import Data, Prior, State, like_rows
from polyax.inference.mixtures.split_merge import judge_partition, reorder
from polyax.inference.sampler import Index, Observation, Sampler, Schedule, when
from polyax.inference.settings import Gibbs
from polyax.models import DensityRegression
from polyax.priors.hyperparameters import is_learnt, traced

_NEWTON_STEPS = 9


def prepare(model: DensityRegression, table: Any, settings: Gibbs) -> tuple[Data, Prior]:
    (data, prior), design = methods.prepare(model, table, settings), model.stick_design(table)
    if design is None:
        return data, prior
    data = replace(data, design=like_rows(design.matrix, data))
    return data, prior._replace(concentration=traced(model.weight_scale))


def schedule(model: DensityRegression, table: Any) -> Schedule:
    small = min(5, 5000 / table.shape[0] + 0.5) if model.weights else 1
    return methods.blocked_schedule(model, table, small, 10 * model.num_atoms)


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    state = samplers.init(key, guess, data, prior)
    if data.design is None:
        return state
    return state._replace(sticks=jnp.zeros((data.size - 1, data.design.shape[-1])))


def _regression(labels: Array, data: Data, stick: Array) -> tuple[Array, Array, Array]:
    """A stick's trials are the rows that pass those before it, and its successes stop at it."""
    labels = labels.ravel()
    trials = (labels >= stick) & (labels < data.size)
    return (
        data.design.reshape(len(labels), -1),
        (labels == stick).astype(float),
        trials.astype(float),
    )


def _prior(state: State) -> Quadratic:
    size = state.sticks.shape[1]
    return Quadratic(jnp.eye(size) / state.concentration**2, jnp.zeros(size))


def _log_likelihood(coefficients: Vector, design: Array, *counts: Array) -> Float[Array, ""]:
    return binomial_log_likelihood(product(design, coefficients), *counts).sum()


def _num_reached(state: State) -> Array:
    """Count the sticks that some row reaches. The data say nothing of the rest."""
    return (
        jnp.where(state.sizes > 0, jnp.arange(len(state.sizes)) + 1, 0)
        .max()
        .clip(max=len(state.sticks))
    )


def draw_sticks(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Update each stick by Pólya-Gamma, and then their scale, with and without them.

    Where a covariate separates the clusters, those steps are short. So each stick is also
    stretched.
    """
    keys, reached, own = jax.random.split(key, 6), _num_reached(state), _prior(state)
    common = jnp.exp(0.2 * draw_stride(keys[0]))

    def update(h: Array, carry: tuple[Array, Array]) -> tuple[Array, Array]:
        keys = jax.random.split(jax.random.fold_in(sticks_key, h), 3)
        design, successes, trials = _regression(state.labels, data, h)
        counts = successes, trials
        drawn = draw_logistic(keys[0], product(design, carry[0][h]), design, *counts, own)
        step = 0.5 * draw_stride(keys[1])
        tried = drawn * jnp.exp(jnp.array([0, step]))[:, None]
        logs = jax.vmap(lambda x: _log_likelihood(x, design, *counts))(tried)
        gain = jnp.diff(logs + jax.vmap(own.at)(tried))[0] + len(drawn) * step
        side = accepts(keys[2], gain).astype(int)
        change = _log_likelihood(common * tried[side], design, *counts) - logs[side]
        return carry[0].at[h].set(tried[side]), carry[1] + change

    sticks_key, scale = keys[1], state.concentration
    sticks, gain = lax.fori_loop(0, reached, update, (state.sticks, jnp.zeros(())))
    used = jnp.arange(len(sticks))[:, None] < reached
    if is_learnt(law := prior.concentration):
        gain += law.log_prob(common * scale) - law.log_prob(scale) + jnp.log(common)
        factor = jnp.where(accepts(keys[2], gain) & allowed(common * scale, law), common, 1)
        sticks, scale = factor * sticks, factor * scale
    squares, count = (used * sticks**2).sum(), reached * sticks.shape[1]
    scale = learn_positive(keys[3], scale, law, lambda s: -count * jnp.log(s) - squares / s**2 / 2)
    fresh = scale * draw_normal_and_uniform(keys[4], sticks.shape)[0]
    return state._replace(sticks=jnp.where(used, sticks, fresh), concentration=scale)


def _laplace(own: Quadratic, design: Array, successes: Array, trials: Array) -> Quadratic:
    """Approximate a stick's posterior by a normal, which depends on the labels alone."""

    def newton(_: Array, near: Quadratic) -> Quadratic:
        odds = product(design, near.solve())
        p = jax.nn.sigmoid(odds)
        weights = trials * p * (1 - p)
        return own.plus(evidence(design, weights, successes - trials * p + weights * odds))

    return lax.fori_loop(0, _NEWTON_STEPS, newton, own)


def swap_neighbours(key: Key, state: State, data: Data) -> State:
    """Offer to swap two neighbouring atoms, with their sticks drawn afresh from `_laplace`."""
    keys, own, reached = jax.random.split(key, 3), _prior(state), _num_reached(state)
    options = jnp.minimum(reached, data.size - 2)
    first = (draw_uniform(keys[0], ()) * options).astype(int)
    pair = first + jnp.arange(2)
    places = jnp.arange(data.size + 1).at[pair].set(pair[::-1])

    def weigh(given: tuple[Array, Array, Vector]) -> tuple[Vector, Array]:
        swapped, stick, noise = given
        rows = _regression(jnp.where(swapped, places[state.labels], state.labels), data, stick)
        near = _laplace(own, *rows)
        x = jnp.where(swapped, near.solve(noise), state.sticks[stick])
        return x, own.at(x) + _log_likelihood(x, *rows) - near.at(x) + near.log_integral()

    noise = draw_normal_and_uniform(keys[1], (4, state.sticks.shape[1]))[0]
    sticks, logs = lax.map(weigh, (jnp.arange(4) >= 2, jnp.tile(pair, 2), noise))
    after = jnp.minimum(_num_reached(state._replace(sizes=state.sizes[places[:-1]])), data.size - 2)
    gain = logs[2:].sum() - logs[:2].sum() + jnp.log(options / after)

    def adopt(state: State) -> State:
        return reorder(
            state._replace(sticks=state.sticks.at[pair].set(sticks[2:])), data, places[:-1]
        )

    return when(accepts(keys[2], gain) & (first < after), adopt, state)


def _search(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Split and merge as if the weights were constant, and fit the sticks to what that leaves."""
    plain = state._replace(concentration=jnp.ones(()))
    plain = samplers.split_and_merge(key, plain, data, prior, index, judge_partition)
    state = plain._replace(concentration=state.concentration)

    def refit(h: Array, sticks: Array) -> Array:
        return sticks.at[h].set(
            _laplace(_prior(state), *_regression(state.labels, data, h)).solve()
        )

    return state._replace(sticks=lax.fori_loop(0, _num_reached(state), refit, state.sticks))


def draw_labels(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw every z_i with probability ∝ π_h(x_i) k(y_i | x_i, θ_h)."""
    scorer = state.family(prior).scorer(state.atoms)

    def scores(number: Array, rows: Any) -> Float[Array, "atom row"]:
        odds = product(state.sticks, data.design[number].T).astype(rows.values.dtype)
        left = stored(jax.nn.log_sigmoid(-odds))
        last, before = lax.scan(lambda s, x: (s + x, s), jnp.zeros_like(left[0]), left)
        return scorer(rows) + jnp.r_[before + left + odds, last[None]]

    return allocate(key, state, data, prior, scores)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of Rigon and Durante (2021), with moves on the sticks' order and steepness."""
    if data.design is None:
        return samplers.sweep_blocked(key, state, data, prior, index)
    keys, early = jax.random.split(key, 7), samplers.progress(prior, index) < 0.6
    search = partial(_search, keys[0], data=data, prior=prior, index=index)
    state = when(early & (index % 2 == 0), search, state)
    state = when(index % 3 == 0, partial(swap_neighbours, keys[1], data=data), state)
    state = samplers.learn_family(keys[2], state, data, prior, index)
    state = draw_sticks(keys[3], state, data, prior)
    return samplers.draw_atoms_and_labels(keys[4:], state, data, prior, index, draw_labels)


def observe(state: State, data: Data, prior: Prior) -> Observation:
    small = samplers.observe(state, data, prior).small
    if data.design is None:
        return Observation(small | samplers.atom_variables(state.log_weights, state.atoms), {})
    if is_learnt(prior.concentration):
        small["weight_scale"] = small.pop("concentration")
    small |= samplers.atom_variables(jnp.log(state.sizes / state.sizes.sum()), state.atoms)
    return Observation(small | {"sticks": state.sticks}, {})


def observe_sites(sites: dict[str, Any], model: Any, arguments: dict[str, Any]) -> Observation:
    own = {name: sites[name] for name in ("sticks", "weight_scale") if name in sites}
    return Observation(samplers.observe_sites(sites, model, arguments).small | own, {})


GIBBS = methods.method(Sampler(init, sweep, observe), prepare, schedule)
