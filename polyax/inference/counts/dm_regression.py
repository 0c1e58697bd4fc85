"""Gibbs sampling for `DMRegression`, with the proportions integrated out."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from polyax.data import CountTable
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.inference.blocks.log_rates import (
    Coefficients,
    Evidence,
    Mask,
    SlabPrior,
    draw_evidence,
    propose_coefficients,
)
from polyax.inference.blocks.metropolis import accepts, draw_stride, tune
from polyax.inference.blocks.slice_step import slice_positive
from polyax.inference.counts.alternation import Coordinates, Motion, alternate, first_motion
from polyax.inference.counts.common import (
    Rows,
    dispersed_start,
    draw_coefficients,
    draw_level,
    lay_out,
    schedule,
    smooth_schedule,
)
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule, Variables
from polyax.inference.settings import Gibbs
from polyax.models import DMRegression
from polyax.models.dirichlet_multinomial import LEVEL_SCALE, log_likelihood
from polyax.priors.hyperparameters import is_learnt, starting_value, traced


class Data(NamedTuple):
    rows: Rows
    design: Float[Array, "group term"]
    # The coefficients that may be other than 0.
    free: Bool[Array, "term category"]
    places: tuple[Int[Array, " free"], Int[Array, " free"]]


class Prior(NamedTuple):
    scales: Float[Array, " term"]
    # None unless effects are sparse.
    inclusion: Any


class State(NamedTuple):
    coefficients: Coefficients
    active: Mask
    level: Float[Array, ""]
    inclusion_probability: Float[Array, " effect"]
    step: Float[Array, " category"]
    stride: Float[Array, " term"]
    motion: Motion | None = None


def prepare(model: DMRegression, table: CountTable, settings: Gibbs) -> tuple[Data, Prior]:
    design: Any = model.design(table)
    is_effect = np.arange(len(design.terms)) > 0
    free: Any = ~is_effect[:, None] | (table.categories != model.reference)
    scales: Any = np.where(is_effect, model.effect_scale, model.intercept_scale).astype(float)
    inclusion = traced(model.inclusion_probability) if is_effect.any() else None
    places: Any = np.nonzero(free)
    data = Data(lay_out(table, design.groups), design.distinct, free, places)
    return data, Prior(scales, inclusion)


def default_schedule(model: DMRegression, table: CountTable) -> Schedule:
    terms = len(model.design(table).terms)
    numbers = terms * table.shape[1]
    return schedule(numbers, 2 * terms) if model.sparse else smooth_schedule(numbers, table)


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    keys, (terms, size) = jax.random.split(key), data.free.shape
    logs = dispersed_start(keys[0], data.rows.log_shares)
    effects = 0.1 * draw_normal_and_uniform(keys[1], (terms, size))[0] * data.free
    chance = starting_value(0.5 if prior.inclusion is None else prior.inclusion, 0.5)
    state = State(
        effects.at[0].set(logs),
        data.free,
        logs.mean(),
        jnp.full(terms - 1, chance, float),
        jnp.ones(size),
        jnp.full(terms, 0.2, float),
    )
    if prior.inclusion is not None:
        return state
    position = coordinates(state, data, prior).pack(state)
    return state._replace(motion=first_motion(position, len(data.rows.totals)))


def _slab(state: State, prior: Prior) -> SlabPrior:
    mean = jnp.zeros_like(prior.scales).at[0].set(state.level)
    log_odds = jnp.pad(jax.scipy.special.logit(state.inclusion_probability), (1, 0))
    return SlabPrior(mean, prior.scales, log_odds)


def _log_terms(state: State, data: Data, prior: Prior) -> tuple[Array, Array, Array]:
    """Give the log density by row, by category, and of the level."""
    a = jnp.exp(product(data.design, state.coefficients))
    return (
        log_likelihood(a, data.rows.groups, data.rows.counts),
        _slab(state, prior).log_prob(state.coefficients, state.active),
        -((state.level / LEVEL_SCALE) ** 2) / 2,
    )


def coordinates(like: State, data: Data, prior: Prior) -> Coordinates:
    """They are the free coefficients, and the level."""

    def unpack(state: State, x: Array) -> State:
        return state._replace(
            coefficients=state.coefficients.at[data.places].set(x[:-1]), level=x[-1]
        )

    def log_density(x: Array) -> Array:
        by_row, by_category, of_level = _log_terms(unpack(like, x), data, prior)
        return jnp.append(by_row, by_category.sum() + of_level)

    return Coordinates(
        lambda x: jnp.append(x.coefficients[data.places], x.level), unpack, log_density
    )


def flip(key: Key, state: State, data: Data, evidence: Evidence, prior: Prior) -> State:
    """For each category, propose to add or drop one effect and to redraw the others with it."""
    keys, (terms, size) = jax.random.split(key, 3), data.free.shape
    chosen = jnp.arange(terms)[:, None] == jax.random.randint(keys[0], (size,), 1, terms)
    masks = state.active, state.active ^ (chosen & data.free)
    new, gain, correction = propose_coefficients(
        keys[1],
        state.coefficients,
        masks,
        jnp.ones(size),
        data.design,
        evidence,
        _slab(state, prior),
    )
    accepted = accepts(keys[2], gain + correction)
    return state._replace(
        coefficients=jnp.where(accepted, new, state.coefficients),
        active=jnp.where(accepted, masks[1], masks[0]),
    )


def draw_inclusion_probability(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Update each term's w from p(w) w^included (1 − w)^excluded."""
    w, included = state.inclusion_probability, state.active[1:].sum(axis=1)
    excluded = data.free[1:].sum(axis=1) - included

    def gain(change: Array) -> Array:
        return included * change + excluded * jnp.log1p(-w * jnp.expm1(change) / (1 - w))

    return state._replace(inclusion_probability=slice_positive(key, w, prior.inclusion, gain))


def shift(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Add one amount to a term's active coefficients, with exposures and tables integrated out.

    The exposures hold each row's Σa in place, so these are the directions that would move slowly.
    """
    keys, terms = jax.random.split(key), len(state.stride)
    changes = state.stride * draw_stride(keys[0], (terms,))

    log_density = partial(_log_terms, data=data, prior=prior)

    def attempt(carry: tuple[State, tuple], term: Array) -> tuple[tuple[State, tuple], Array]:
        # Term −1 moves nothing, and finds the first density without compiling it twice.
        old, before = carry
        change = jnp.where(jnp.arange(terms) == term, changes, 0)
        new = old._replace(
            coefficients=old.coefficients + change[:, None] * old.active,
            level=old.level + change[0],
        )
        after = log_density(new)
        gain = sum((y - x).sum() for x, y in zip(before, after, strict=True))
        accepted = (term < 0) | accepts(jax.random.fold_in(keys[1], term + 1), jnp.asarray(gain))
        return jax.tree.map(lambda x, y: jnp.where(accepted, y, x), carry, (new, after)), accepted

    start = state, jax.tree.map(jnp.zeros_like, jax.eval_shape(log_density, state))
    (state, _), accepted = lax.scan(attempt, start, jnp.arange(-1, terms))
    # A term with nothing active always accepts, which says nothing of its stride.
    tuned = tune(state.stride, accepted[1:], 0.3, index)
    return state._replace(stride=jnp.where(state.active.any(axis=1), tuned, state.stride))


def scan(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Exposures and tables, each category given them, and shifts that they all share."""
    keys, rows = jax.random.split(key, 5), data.rows
    a = jnp.exp(product(data.design, state.coefficients))
    evidence = draw_evidence(keys[0], a, rows.seating, rows.groups, rows.totals)

    def update(i: Array, state: State) -> State:
        move_key, flip_key = jax.random.split(jax.random.fold_in(keys[1], i))
        conditional = data.design, evidence, _slab(state, prior)
        new, step = draw_coefficients(
            move_key, state.coefficients, state.active, state.step, conditional, index
        )
        state = state._replace(coefficients=new, step=step)
        return state if prior.inclusion is None else flip(flip_key, state, data, evidence, prior)

    # Where many rows share their covariates these steps are cheap, and rare categories need more.
    state = lax.fori_loop(0, 4 if len(rows.groups) >= 8 * len(data.design) else 1, update, state)
    if is_learnt(prior.inclusion):
        state = draw_inclusion_probability(keys[2], state, data, prior)
    state = state._replace(level=draw_level(keys[3], state.coefficients[0], prior.scales[0]))
    return shift(keys[4], state, data, prior, index)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    own = partial(scan, data=data, prior=prior, index=index)
    return alternate(key, state, own, coordinates(state, data, prior), index)


def observe(state: State, data: Data, prior: Prior) -> Observation:
    learnt = (
        {"inclusion_probability": state.inclusion_probability} if is_learnt(prior.inclusion) else {}
    )
    return Observation({"coefficients": state.coefficients} | learnt, {})


def observe_sites(sites: Variables, model: DMRegression, arguments: dict[str, Any]) -> Observation:
    return Observation(
        {x: sites[x] for x in ("coefficients", "inclusion_probability") if x in sites}, {}
    )


SAMPLER = Sampler(init, sweep, observe)
GIBBS = Method(SAMPLER, prepare, default_schedule)
