"""Basis and Gaussian-process regression: slice steps on hyperparameters, and normal draws."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.flatten_util import ravel_pytree
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from polyax.data.formula import MAX_TERMS
from polyax.data.regression_table import RegressionTable
from polyax.distributions.special import product
from polyax.distributions.uniform import Key
from polyax.inference.blocks.adaptive_slice import Moments, first_moments, learn, slice_vector
from polyax.inference.blocks.linear import Quadratic
from polyax.inference.blocks.slice_step import allowed
from polyax.inference.chain import Chain
from polyax.inference.run import Run
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule, Variables
from polyax.inference.settings import Gibbs
from polyax.models.regression import Regression
from polyax.models.smooth import GPRegression, Smooth, covariance
from polyax.priors.hyperparameters import is_learnt, starting_value


class Data(NamedTuple):
    """An exact process has ``inputs``, and ``rows`` of (x, y). A basis has moments of (x, φ, y)."""

    inputs: Any
    rows: Any
    moments: Any
    num_rows: Any


class Prior(NamedTuple):
    model: Smooth
    coefficients: Quadratic
    units: dict[str, Any]


class State(NamedTuple):
    """Hyperparameters are in the data's units. ``linear`` is β, and then standardised weights."""

    hyperparameters: dict[str, Array]
    linear: Float[Array, " term+basis"]
    moments: Moments


def prepare(model: Smooth, table: RegressionTable, settings: Gibbs) -> tuple[Data, Prior]:
    given, inputs = Regression.arguments(model, table), model.inputs(table, table.design.matrix)
    own, count = Quadratic(*given["coefficient_prior"].natural), np.array(float(len(table)))
    prior = Prior(
        model._with(coefficient_prior=None).as_argument(), own, model.hyperparameter_units(table)
    )
    if vars(model).get("exact"):
        return Data(inputs, np.c_[given["design"], given["y"]], None, count), prior
    parts = (slice(start, start + 2**14) for start in range(0, len(table), 2**14))
    blocks = (np.c_[given["design"][x], model.features(inputs[x]), given["y"][x]] for x in parts)
    return Data(None, None, sum(rows.T @ rows for rows in blocks), count), prior


def schedule(model: Smooth, table: RegressionTable) -> Schedule:
    """A sweep takes a few factorisations for each hyperparameter, and gives a nearly fresh draw."""
    count = len(model.ranges(table)[0])
    size = vars(model).get("num_basis") or len(table)
    size = size**count if isinstance(model, GPRegression) and not model.exact else size
    return Schedule(100, int(np.clip(6e9 / ((2 + count) * size**3), 300, 1000)))


def _standardised(hyperparameters: Variables, prior: Prior) -> Variables:
    return {name: x / prior.units[name] for name, x in hyperparameters.items()}


def conditional(hyperparameters: Variables, data: Data, prior: Prior) -> tuple[Quadratic, Array]:
    """Give the normal posterior of `State.linear`, and the log-likelihood without them."""
    values, terms = _standardised(hyperparameters, prior), len(prior.coefficients.pull)
    if data.moments is None:
        matrix = covariance(data.inputs, values)
        factor = lax.linalg.cholesky(matrix, symmetrize_input=False)
        white = solve_triangular(factor, data.rows, lower=True)
        moments, log_scale = product(white.T, white), jnp.log(jnp.diagonal(factor)).sum()
    else:
        scales = (
            jnp.pad(prior.model.weight_scales(values), (terms, 1), constant_values=1)
            / values["noise"]
        )
        moments = data.moments * jnp.outer(scales, scales)
        log_scale = data.num_rows * jnp.log(values["noise"][0])
    size = len(moments) - 1
    own = Quadratic(
        jnp.eye(size).at[:terms, :terms].set(prior.coefficients.precision) + moments[:-1, :-1],
        moments[:-1, -1].at[:terms].add(prior.coefficients.pull),
    )
    return own, own.log_integral() - moments[-1, -1] / 2 - log_scale


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    """Start each learnt value anywhere from a fiftieth of its unit to the whole."""
    laws, values = prior.model.hyperparameters(prior.units), {}
    for (name, law), each in zip(laws.items(), jax.random.split(key, len(laws)), strict=True):
        unit = prior.units[name]
        usual = unit * 50 ** -jax.random.uniform(each, unit.shape)
        values[name] = jnp.broadcast_to(starting_value(law, usual), unit.shape)
    linear = jnp.zeros(jax.eval_shape(conditional, values, data, prior)[0].pull.shape)
    return State(values, linear, first_moments(_logs(values, prior)[0]))


def _logs(values: Variables, prior: Prior) -> tuple[Float[Array, " learnt"], Callable]:
    """Give the logarithms of the learnt values as one vector, and the way back to their names."""
    laws = prior.model.hyperparameters(prior.units)
    return ravel_pytree({name: jnp.log(values[name]) for name in laws if is_learnt(laws[name])})


def draw_hyperparameters(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Update the learnt values' logarithms together, with f and β integrated out."""
    values, laws = state.hyperparameters, prior.model.hyperparameters(prior.units)
    start, unravel = _logs(values, prior)
    if not len(start):
        return state

    def log_density(logs: Array) -> Array:
        own = jax.tree.map(jnp.exp, unravel(logs))
        priors = (
            jnp.where(allowed(x, laws[name]), laws[name].log_prob(x), -jnp.inf).sum()
            for name, x in own.items()
        )
        return sum(priors) + logs.sum() + conditional(values | own, data, prior)[1]

    logs = slice_vector(key, start, log_density, state.moments, index)
    values = values | jax.tree.map(jnp.exp, unravel(logs))
    return state._replace(hyperparameters=values, moments=learn(state.moments, logs, index))


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    keys = jax.random.split(key)
    state = draw_hyperparameters(keys[0], state, data, prior, index)
    return state._replace(linear=conditional(state.hyperparameters, data, prior)[0].draw(keys[1]))


def observe(state: State, data: Data, prior: Prior) -> Observation:
    values, terms = state.hyperparameters, len(prior.coefficients.pull)
    laws = prior.model.hyperparameters(prior.units)
    sites = {name: x for name, x in values.items() if is_learnt(laws[name])}
    if data.moments is not None:
        sites["weights"] = state.linear[terms:] * prior.model.weight_scales(
            _standardised(values, prior)
        )
    return observe_sites(sites | {"coefficients": state.linear[:terms]}, prior.model)


def observe_sites(sites: Variables, model: Smooth, *_: Any) -> Observation:
    shared = ["noise"] + ["amplitude"] * isinstance(model, GPRegression)
    names = "coefficients", "weights", "noise", "amplitude", "length_scale"
    return Observation(
        {x: sites[x][0] if x in shared else sites[x] for x in names if x in sites}, {}
    )


def sines_needed(model: GPRegression, table: RegressionTable, lengths: np.ndarray) -> int:
    """Give how many resolve most draws of the length scales (Riutort-Mayol et al. 2023)."""
    half = model.ranges(table)[1]
    return int(
        np.ceil(1.75 * model.boundary(len(half)) / np.quantile((lengths / half).min(axis=-1), 0.1))
    )


def run(model: Smooth, table: RegressionTable, how: Run) -> tuple[Smooth, list[Chain]]:
    """Give a low-rank process more sines, and begin again, until they suffice, up to a limit."""
    while True:
        data, prior = prepare(model, table, how.settings)
        with jax.enable_x64(True):
            chains = how.chains(SAMPLER, data, [prior] * how.num_chains)
        if not isinstance(model, GPRegression) or model.exact:
            return model, chains
        fixed = np.ravel(0 if is_learnt(model.length_scale) else model.length_scale)[None]  # type: ignore[arg-type]
        lengths = np.concatenate([x.draws.get("length_scale", fixed) for x in chains])
        needed = sines_needed(model, table, lengths)
        size = min(
            int(1.3 * needed), int((MAX_TERMS / 2) ** (1 / len(prior.units["length_scale"])) + 1e-9)
        )
        if min(needed, size) <= (model.num_basis or 0):
            return model, chains
        model = model._with(num_basis=size)
        how.restart()


SAMPLER = Sampler(init, sweep, observe)
GIBBS = Method(SAMPLER, prepare, schedule, run, x64=True)
