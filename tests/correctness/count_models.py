"""What the correctness suite needs to know of count models."""

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.scipy.special import ndtr, ndtri
from scipy import stats

import polyax as px
from polyax.distributions.logistic_normal import contrast_basis
from polyax.inference.blocks.hamiltonian import Reference
from polyax.inference.blocks.log_rates import MOST_SEATED, LargeCounts, Seating
from polyax.inference.counts import dm_counts, dm_regression, logistic_normal
from polyax.inference.counts.alternation import Motion, first_motion
from tests.correctness.joint import Joint, run_sweeps
from tests.standard_errors import mean_and_error

# One row is empty, two share their covariates, and counts lie on both sides of MOST_SEATED.
TABLE = pd.DataFrame(
    {
        "a": [9, 0, 1, 30, 2],
        "b": [2, 0, 4, 0, 1],
        "c": [0, 0, 14, 8, 0],
        "x": [0.0, 0.0, 1.0, 2.5, 1.0],
        "g": ["u", "u", "v", "u", "v"],
    }
)
TINY = px.inference.Gibbs(chunks=px.inference.Chunks(lanes=1, steps=1, documents=2))


def _prepare(module, model):
    table = model.read(TABLE)
    arguments = model.arguments(table)
    del arguments["counts"]
    return arguments, *jax.device_put(module.prepare(model.resolve(table), table, TINY))


def _with_counts(rows, counts):
    """Lay out traced counts, with room for every cell as a small and as a large one."""
    cells = (rows.groups[:, None] * counts.shape[1] + jnp.arange(counts.shape[1])).ravel()
    flat, later = counts.ravel(), jnp.arange(1, MOST_SEATED)
    small, firsts = flat <= MOST_SEATED, jnp.zeros_like(rows.seating.firsts)
    seating = Seating(
        firsts.ravel().at[cells].add(small & (flat > 0)).reshape(firsts.shape),
        jnp.repeat(cells, len(later)),
        jnp.where(small[:, None] & (later < flat[:, None]), later, jnp.inf).ravel(),
        LargeCounts(cells, jnp.maximum(flat, 1.0), 1.0 - small),
    )
    return rows._replace(counts=counts, seating=seating)


def _in_motion(state, coordinates):
    """Take long Hamiltonian steps. They can hide an error in the scan, so only one row does."""
    point, reference, age = first_motion(coordinates.pack(state), len(TABLE))
    identity = jnp.eye(len(point.position))
    reference = Reference(identity[0], identity, identity, jnp.array(0.45), reference.moments)
    return state._replace(motion=Motion(point, reference, age))


def _fit_to_data(sites, logs):
    return (sites["counts"] * jnp.tanh(logs / 3)).sum(axis=0)


def dm_counts_joint(model):
    arguments, rows, prior = _prepare(dm_counts, model)

    def advance(key, sites):
        state = dm_counts.State(
            sites["concentration"], sites.get("level", jnp.zeros(())), jnp.ones(())
        )
        state = run_sweeps(dm_counts.sweep, key, state, _with_counts(rows, sites["counts"]), prior)
        return {name: x for name, x in state._asdict().items() if name in sites}

    def statistics(sites):
        logs = jnp.log(sites["concentration"])
        return {
            "log a": logs,
            "log a squared": logs**2,
            "about the level": (logs - sites.get("level", logs.mean())) ** 2,
            "fit to the data": _fit_to_data(sites, logs - logs.mean()),
        }

    return Joint(arguments, "counts", advance, statistics, 30_000)


def dm_regression_joint(model):
    arguments, data, prior = _prepare(dm_regression, model)
    free, terms = arguments["free"], len(prior.scales)

    def advance(key, sites):
        old, chance = (
            sites["coefficients"],
            sites.get("inclusion_probability", jnp.full(terms - 1, 0.5)),
        )
        state = dm_regression.State(
            old, old != 0, sites["level"], chance, jnp.array([1, 0.6, 1]), jnp.ones(terms)
        )
        fresh = data._replace(rows=_with_counts(data.rows, sites["counts"]))
        if not model.sparse:
            state = _in_motion(state, dm_regression.coordinates(state, fresh, prior))
        state = run_sweeps(dm_regression.sweep, key, state, fresh, prior)
        scores = state.coefficients[1:, free] / model.effect_scale
        if model.sparse:
            tail = ndtr(-abs(scores)) * state.inclusion_probability[:, None]
            scores = -jnp.sign(scores) * ndtri(tail)
        new = state._asdict() | {
            "intercepts": state.coefficients[0],
            "scores": model.effect_scale * scores,
        }
        return {name: x for name, x in new.items() if name in sites}

    def statistics(sites):
        values, logs = (
            sites["coefficients"],
            (data.design @ sites["coefficients"])[data.rows.groups],
        )
        effects, chance = values[1:, free], sites.get("inclusion_probability", sites["level"])
        return {
            "intercepts": values[0],
            "about the level": (values[0] - sites["level"]) ** 2,
            "level squared": sites["level"] ** 2,
            # The constant offset keeps these moving while an effect stays at 0.
            "effects": effects + values[0, 0] / 100,
            "effects squared": effects**2 + values[0, 0] / 100,
            "included": (effects != 0).sum(axis=1) * chance,
            "chance": chance,
            "fit to the data": _fit_to_data(sites, logs - logs.mean(axis=1, keepdims=True)),
        }

    return Joint(arguments, "counts", advance, statistics, 30_000 if model.sparse else 12_000)


def logistic_normal_joint(model):
    arguments, data, prior = _prepare(logistic_normal, model)
    basis = contrast_basis(3)

    def advance(key, sites):
        state = logistic_normal.State(
            sites["contrasts"] @ basis,
            sites["contrast_coefficients"] @ basis,
            jnp.linalg.cholesky(sites["variance"] * sites["covariance_shape"]),
            sites["variance"],
            jnp.ones(3),
        )
        fresh = data._replace(counts=sites["counts"].astype(int))
        state = run_sweeps(logistic_normal.sweep, key, state, fresh, prior)
        return {
            "contrasts": state.logits @ basis.T,
            "contrast_coefficients": state.coefficients @ basis.T,
            "covariance_shape": state.factor @ state.factor.T / state.variance,
            "variance": state.variance,
        }

    def statistics(sites):
        values, shape = sites["contrast_coefficients"], sites["covariance_shape"]
        gaps = sites["contrasts"] - (data.design @ values)[data.groups]
        return {
            "coefficients": values,
            "coefficients squared": values**2,
            "shape": jnp.arcsinh(shape),
            "log variance": jnp.log(sites["variance"]),
            "distance": (gaps @ jnp.linalg.inv(sites["variance"] * shape) * gaps).sum(axis=1),
            "fit to the data": _fit_to_data(sites, sites["contrasts"] @ basis),
        }

    return Joint(arguments, "counts", advance, statistics, 30_000)


def dm_counts_by_weighting(model, table):
    """Weight draws from the prior by SciPy's likelihood."""
    rng, size = np.random.default_rng(0), 400_000
    if model.concentration is None:
        a = np.exp(5 * rng.normal(size=(size, 1)) + 3 * rng.normal(size=(size, 3)))
    else:
        a = np.asarray(model.concentration.sample(jax.random.key(0), (size, 3)), float)
    rows = [x for x in model.read(table).counts.toarray() if x.any()]
    weights = np.exp(sum(stats.dirichlet_multinomial.logpmf(x, a, x.sum()) for x in rows))
    weights /= weights.sum()

    def estimate(x):
        return weights @ x, np.sqrt(weights**2 @ (x - weights @ x) ** 2)

    return {"concentration": estimate(a), "intraclass_correlation": estimate(1 / (1 + a.sum(1)))}


def by_nuts(model, table):
    nuts = px.inference.NUTS(target_accept_prob=0.97)
    fit = px.fit(model, table, method=nuts, num_chains=2, num_samples=4000)
    return {name: mean_and_error(x.values) for name, x in fit.posterior.items()}
