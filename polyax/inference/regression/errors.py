"""Blocked Gibbs for a regression with Dirichlet-process errors: a mixture of its residuals."""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from polyax.components import Rows
from polyax.data.regression_table import RegressionTable
from polyax.distributions.special import product
from polyax.distributions.uniform import Key
from polyax.inference.blocks.linear import Quadratic, by_group, draw_with_intercepts, evidence
from polyax.inference.mixtures import methods, samplers
from polyax.inference.mixtures.allocation import recount
from polyax.inference.mixtures.layout import Data, Prior, State, like_rows
from polyax.inference.sampler import Index, Observation, Sampler, Schedule
from polyax.inference.settings import Gibbs
from polyax.models import DPErrorRegression, DPMixture
from polyax.models.dp_errors import median_fit


def prepare(
    model: DPErrorRegression, table: RegressionTable, settings: Gibbs
) -> tuple[Data, Prior]:
    """The design holds each row's terms and then its response."""
    given = model.arguments(table)
    design, y, law = given["design"], given["y"], given["coefficient_prior"]
    mixture = DPMixture(concentration=model.concentration, truncation=model.truncation).resolve(y)
    data, prior = methods.prepare(mixture, mixture.read(y), settings)
    prior = prior._replace(
        family=model.family.as_argument(),
        coefficients=Quadratic(*law.natural),
        start=median_fit(design, y)[0],
    )
    return replace(data, design=like_rows(np.c_[design, y], data)), prior


def schedule(model: DPErrorRegression, table: RegressionTable) -> Schedule:
    sweeps = int(np.clip(2e8 / (len(table) * (60 + len(table.design.terms))), 400, 3000))
    draws = min(sweeps, 1000)
    return Schedule(300, draws, round(sweeps / draws), 270)


def _residuals(data: Data, coefficients: Any) -> Data:
    return replace(data, chunks=Rows(product(data.design, jnp.r_[-coefficients, 1][:, None])))


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    state = samplers.init(key, guess, _residuals(data, prior.start), prior)
    return state._replace(coefficients=jnp.asarray(prior.start))


def draw_coefficients(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw β given the labels and variances, together with any of the atoms' means."""
    labels, rows = state.labels.ravel(), data.design.reshape(state.labels.size, -1)
    precisions = 1 / state.atoms["variance"][:, 0]
    weights = jnp.append(precisions, 0)[labels]
    given = rows[:, :-1], weights, weights * rows[:, -1]
    own = prior.coefficients.plus(evidence(*given))
    if "mean" not in state.atoms:
        return state._replace(coefficients=own.draw(key))
    family: Any = prior.family
    drawn, means = draw_with_intercepts(
        key, own, by_group(*given, labels, data.size), family.prior.mean_precision * precisions
    )
    return state._replace(coefficients=drawn, atoms=state.atoms | {"mean": means[:, None]})


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan of the mixture, given the residuals, and then the coefficients."""
    keys, data = jax.random.split(key), _residuals(data, state.coefficients)
    state = samplers.sweep_blocked(keys[0], recount(state, data, prior.family), data, prior, index)
    return draw_coefficients(keys[1], state, data, prior)


def _without_labels(small: dict[str, Any], coefficients: Any) -> Observation:
    kept = {
        name: x
        for name, x in small.items()
        if name not in ("labels", "largest_share", "num_large_clusters")
    }
    return Observation(kept | {"coefficients": coefficients}, {})


def observe(state: State, data: Data, prior: Prior) -> Observation:
    atoms = samplers.atom_variables(state.log_weights, state.atoms)
    return _without_labels(samplers.observe(state, data, prior).small | atoms, state.coefficients)


def observe_sites(sites: dict[str, Any], model: Any, arguments: dict[str, Any]) -> Observation:
    return _without_labels(
        samplers.observe_sites(sites, model, arguments).small, sites["coefficients"]
    )


GIBBS = methods.method(Sampler(init, sweep, observe), prepare, schedule)
