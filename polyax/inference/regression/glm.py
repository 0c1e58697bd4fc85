"""Pólya-Gamma Gibbs for logistic, negative-binomial and multinomial regression.

Its steps need no tuning, and are long in the tails, but short for rare events and large counts. So
they alternate with Hamiltonian steps on the posterior without the augmentation.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int
from numpyro.distributions import biject_to
from scipy import linalg

from polyax.data.padding import padded
from polyax.data.regression_table import RegressionTable
from polyax.distributions.polya_gamma_draws import draw_by_series, draw_polya_gamma
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.inference.blocks import hamiltonian
from polyax.inference.blocks.hamiltonian import Point, Reference
from polyax.inference.blocks.linear import (
    Intercepts,
    Quadratic,
    by_group,
    draw_omega,
    draw_with_intercepts,
    evidence,
)
from polyax.inference.regression.binomials import Outcomes, Predictors, laplace
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule, Variables, when
from polyax.inference.settings import Gibbs
from polyax.models.glm import GLM, MultinomialRegression, NegativeBinomialRegression
from polyax.priors.hyperparameters import is_learnt, traced

# A Pólya-Gamma step costs as much as several Hamiltonian ones, so one sweep in this many has one.
AUGMENT_EVERY = 8
_HYPERPARAMETERS = ("dispersion", "group_scale")


class Data(NamedTuple):
    """``group_sizes`` is there for its length, which must be known when compiling."""

    columns: Float[Any, "term row"]
    outcomes: Outcomes
    groups: Any
    group_sizes: Any

    @property
    def design(self) -> Float[Array, "row term"]:
        """It is stored the other way round, which the gradient reads without a copy."""
        return self.columns.T


class Prior(NamedTuple):
    coefficients: Quadratic
    hyperparameters: dict[str, Any]
    start: Reference


class Parameters(NamedTuple):
    coefficients: Float[Array, "predictor term"]
    dispersion: Any = None
    group_scale: Any = None
    intercepts: Any = None


class State(NamedTuple):
    """The position holds the coefficients, the unconstrained hyperparameters, and the intercepts.

    The intercepts are standardised by what ``near``, a normal in place of the likelihood, says of
    them given the rest. That suits large groups and small ones alike.
    """

    point: Point
    reference: Reference
    near: Intercepts | None


def outcomes_of(model: GLM, y: Any, exposures: Any, size: int) -> Outcomes:
    if isinstance(model, MultinomialRegression):
        return Outcomes(1.0 * (y == np.arange(1, size + 1)[:, None]), np.ones(len(y)))
    if isinstance(model, NegativeBinomialRegression):
        distinct = np.stack([padded(x, 0, 16) for x in np.unique(y, return_counts=True)])
        return Outcomes(1.0 * y[None], None, exposures, distinct)
    return Outcomes(1.0 * y[None], np.ones(len(y)) if exposures is None else exposures)


def prepare(model: GLM, table: RegressionTable, settings: Gibbs) -> tuple[Data, Prior]:
    given = model.arguments(table)
    design, size, law = given["design"], given["num_predictors"], given["coefficient_prior"]
    outcomes = outcomes_of(model, given["y"], given["exposures"], size)
    own = Quadratic(*law.natural)
    laws = {name: x for name in _HYPERPARAMETERS if (x := vars(model).get(name)) is not None}
    dispersion = laws.get("dispersion", 1.0)
    mode, precision = laplace(
        design, outcomes, own, np.array(0.5 if is_learnt(dispersion) else dispersion)
    )
    extra = sum(size if name == "group_scale" else 1 for name, x in laws.items() if is_learnt(x))
    inverse = linalg.block_diag(linalg.cholesky(precision), 4 * np.eye(extra))
    moments = np.zeros((2, len(inverse) + 1, len(inverse) + 1))
    fields: tuple = (
        np.r_[mode, np.zeros(extra)],
        linalg.inv(inverse),
        inverse,
        np.array(0.5),
        moments,
    )
    start = Reference(*fields)
    sizes = table.groups and np.bincount(table.groups.codes)
    return Data(design.T.copy(), outcomes, given["groups"], sizes), Prior(
        own, {k: traced(x) for k, x in laws.items()}, start
    )


def schedule(model: GLM, table: RegressionTable) -> Schedule:
    """Keep up to 4,000 draws a chain, as many as take about 5e8 steps and 2.5 million numbers."""
    size, groups = model.num_predictors(table), len(table.groups.names) if table.groups else 0
    work = size * len(table) * (20 + len(table.design.terms))
    draws = min(5e8 / work, 2.5e6 / (size * (len(table.design.terms) + groups)))
    draws = int(np.clip(draws, 1000 if groups else 400, 4000))
    return Schedule(min(draws, 1000) if groups or work < 2e6 else 150, draws)


def _conditional(near: Intercepts, values: Parameters) -> tuple[Array, Array]:
    return jax.vmap(Intercepts.given)(near, values.coefficients, values.group_scale**-2)


def unpack(position: Array, near: Any, data: Data, prior: Prior) -> tuple[Parameters, Array]:
    """Give the parameters at a position, and the log prior density of the position."""
    size, terms = len(data.outcomes.successes), data.design.shape[1]
    coefficients, rest = position[: size * terms].reshape(size, terms), position[size * terms :]
    log_prior, found = jax.vmap(prior.coefficients.at)(coefficients).sum(), {}
    for name, law in prior.hyperparameters.items():
        count, value = size if name == "group_scale" else 1, law
        if is_learnt(law):
            transform, free, rest = biject_to(law.support), rest[:count], rest[count:]
            value = transform(free)
            log_prior += (law.log_prob(value) + transform.log_abs_det_jacobian(free, value)).sum()
        found[name] = jnp.broadcast_to(value, count)
    values = Parameters(coefficients, **found)
    if near is None:
        return values, log_prior
    (mean, precision), scale = _conditional(near, values), values.group_scale[:, None]
    intercepts = mean + rest.reshape(mean.shape) * lax.rsqrt(precision)
    log_prior -= ((intercepts / scale) ** 2 + jnp.log(precision * scale**2)).sum() / 2
    return values._replace(intercepts=intercepts), log_prior


def pack(values: Parameters, near: Any, prior: Prior) -> Array:
    parts = [values.coefficients]
    for name, law in prior.hyperparameters.items():
        parts += [biject_to(law.support).inv(getattr(values, name))] if is_learnt(law) else []
    if near is not None:
        mean, precision = _conditional(near, values)
        parts.append((values.intercepts - mean) * jnp.sqrt(precision))
    return jnp.concatenate([x.ravel() for x in parts])


def _predictors(values: Parameters, data: Data) -> Predictors:
    beta = values.coefficients
    # A product with a vector has a faster kernel.
    linear = product(beta, data.columns) if len(beta) > 1 else product(beta[0], data.columns)[None]
    return linear if data.groups is None else linear + values.intercepts[:, data.groups]


def log_density(near: Any, data: Data, prior: Prior, position: Array) -> Float[Array, ""]:
    values, log_prior = unpack(position, near, data, prior)
    return log_prior + data.outcomes.log_likelihood(_predictors(values, data), values.dispersion)


def approximate(values: Parameters, data: Data) -> Intercepts:
    """Expand each class's log-likelihood to second order, and add it up by group."""
    predictors = _predictors(values, data)

    def one(k: Array) -> Intercepts:
        trials, offsets = data.outcomes.against_rest(predictors, k, values.dispersion)
        p = jax.nn.sigmoid(predictors[k] + offsets)
        weights = trials * p * (1 - p)
        pulls = data.outcomes.successes[k] - trials * p + weights * predictors[k]
        return by_group(data.design, weights, pulls, data.groups, len(data.group_sizes))

    return lax.map(one, jnp.arange(len(predictors)))


def draw_coefficients(key: Key, values: Parameters, data: Data, prior: Prior) -> Parameters:
    """For each class draw ω ~ PG(trials, log-odds), and then β and u together, which are normal."""
    # Only a negative binomial can have under one trial.
    draw = draw_by_series if data.outcomes.distinct is None else draw_polya_gamma

    def update(k: Int[Array, ""], values: Parameters) -> Parameters:
        keys, predictors = jax.random.split(jax.random.fold_in(key, k)), _predictors(values, data)
        trials, offsets = data.outcomes.against_rest(predictors, k, values.dispersion)
        omega = draw_omega(keys[0], trials, predictors[k] + offsets, draw)
        pulls = data.outcomes.successes[k] - trials / 2 - omega * offsets
        own = prior.coefficients.plus(evidence(data.design, omega, pulls))
        if data.groups is None:
            return values._replace(coefficients=values.coefficients.at[k].set(own.draw(keys[1])))
        sums = by_group(data.design, omega, pulls, data.groups, len(data.group_sizes))
        beta, u = draw_with_intercepts(keys[1], own, sums, values.group_scale[k] ** -2)
        return values._replace(
            coefficients=values.coefficients.at[k].set(beta),
            intercepts=values.intercepts.at[k].set(u),
        )

    return lax.fori_loop(0, len(values.coefficients), update, values)


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    """Start from twice the spread of the Laplace approximation. The first sweep locates it."""
    start, size, near = prior.start, len(data.outcomes.successes), None
    position = start.mean + 2 * product(
        start.factor, draw_normal_and_uniform(key, start.mean.shape)[0]
    )
    if data.groups is not None:
        blank = jnp.zeros((size, len(data.group_sizes)))
        near = Intercepts(blank, blank, jnp.zeros((*blank.shape, data.design.shape[1])))
        position = jnp.concatenate([position, blank.ravel()])
    return State(hamiltonian.unlocated(position), start, near)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Now and then one scan of Polson, Scott and Windle (2013), and always a Hamiltonian step."""
    keys = jax.random.split(key)

    def augment(state: State) -> State:
        values, near = unpack(state.point.position, state.near, data, prior)[0], state.near
        values = draw_coefficients(keys[0], values, data, prior)
        if near is not None:
            # All but the end of warm-up averages the approximation over the posterior.
            share = jnp.where(index < -200, 0.2, 0) + 0.8 * jnp.isnan(state.point.log_density)

            def blend(old: Intercepts) -> Intercepts:
                new = approximate(values, data)
                return jax.tree.map(lambda x, y: x + share * (y - x), old, new)

            near = when(share > 0, blend, near)
        return State(hamiltonian.unlocated(pack(values, near, prior)), state.reference, near)

    state = when((index % AUGMENT_EVERY == 0) | jnp.isnan(state.point.log_density), augment, state)
    target = partial(log_density, state.near, data, prior)
    point, chance = hamiltonian.rotate(keys[1], state.point, state.reference, target)
    adapt = partial(hamiltonian.adapt, point=point, chance=chance, index=index)
    return State(point, when(index < 0, adapt, state.reference), state.near)


def observe(state: State, data: Data, prior: Prior) -> Observation:
    values = unpack(state.point.position, state.near, data, prior)[0]._asdict()
    fixed = [name for name, law in prior.hyperparameters.items() if not is_learnt(law)]
    return observe_sites({k: x for k, x in values.items() if x is not None and k not in fixed})


def observe_sites(sites: Variables, *_: Any) -> Observation:
    small = {name: sites[name] for name in Parameters._fields if name in sites}
    return Observation(
        small | {k: x.reshape(()) for k, x in small.items() if k == "dispersion"}, {}
    )


GIBBS = Method(Sampler(init, sweep, observe), prepare, schedule, x64=True)
