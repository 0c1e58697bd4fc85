"""The concentrations of Dirichlet-multinomial atoms, given the labels."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array
from numpyro.distributions import Gamma

from polyax.components.base import Atoms
from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.special import digamma_step, log_rising
from polyax.distributions.uniform import Key, draw_uniform
from polyax.inference.blocks.metropolis import accepts, draw_stride
from polyax.inference.blocks.slice_step import allowed
from polyax.inference.mixtures.layout import Data, State
from polyax.priors.hyperparameters import elementwise


def draw_concentrations(key: Key, state: State, data: Data, family: Any) -> Atoms:
    """Update every a_hk given the rows' exposures, and then a factor on each atom without them.

    Given q_i ~ Beta(A, n_i), a_hk has the likelihood Π_i (a)_x q_i^a. Near any a that is the kernel
    of a gamma whose shape is the expected number of tables, which makes a close proposal.
    """
    keys, rows, labels = jax.random.split(key, 7), data.chunk(0), state.labels[0]
    a, prior = state.atoms["atom_concentration"], elementwise(family.prior)
    cells, x, totals = (
        labels[rows.rows] * a.shape[1] + rows.columns,
        rows.counts.astype(float),
        rows.given.astype(float),
    )
    logs = draw_log_gamma(keys[0], jnp.stack([totals, a.sum(axis=1)[labels]]))
    exposure = jax.ops.segment_sum(jax.nn.softplus(logs[0] - logs[1]), labels, data.size)[:, None]

    def by_cell(terms: Array) -> Array:
        return jax.ops.segment_sum(jnp.where(x > 0, terms, 0), cells, a.size).reshape(a.shape)

    def evaluate(a: Array) -> tuple[Array, Array]:
        own = a.ravel()[cells]
        both = log_rising(own, x), digamma_step(own, jnp.maximum(x, 1))
        return by_cell(both[0]), by_cell(both[1])

    def log_prior(a: Array) -> Array:
        return jnp.where(allowed(a, prior), prior.log_prob(a) + jnp.log(a), -jnp.inf)

    def gamma_near(a: Array, tables: Array) -> tuple[Array, Array]:
        if isinstance(prior, Gamma):
            return prior.concentration + tables, prior.rate + exposure
        slope = jax.grad(lambda u: (prior.log_prob(jnp.exp(u)) + u).sum())(jnp.log(a))
        return tables + 0.5 + jnp.maximum(slope, 0), exposure + (0.5 + jnp.maximum(-slope, 0)) / a

    def log_gamma(a: Array, shape: Array, rate: Array) -> Array:
        return shape * jnp.log(rate * a) - rate * a - lax.lgamma(shape)

    old, tables = evaluate(a)
    forth = gamma_near(a, tables)
    b = jnp.exp(draw_log_gamma(keys[1], forth[0])) / forth[1]
    new, tables = evaluate(b)
    gain = new - old - exposure * (b - a) + log_prior(b) - log_prior(a)
    accepted = accepts(keys[2], gain + log_gamma(a, *gamma_near(b, tables)) - log_gamma(b, *forth))
    a, old = jnp.where(accepted, b, a), jnp.where(accepted, new, old)

    def log_density(a: Array, by_cell: Array) -> Array:
        by_row = jax.ops.segment_sum(log_rising(a.sum(axis=1)[labels], totals), labels, data.size)
        return (by_cell + log_prior(a)).sum(axis=1) - by_row

    entries = jax.ops.segment_sum(jnp.diff(rows.starts), labels, data.size)
    scale = 3 * lax.rsqrt(entries + 2.0) * 30 ** (draw_uniform(keys[3], entries.shape) ** 4)
    b = a * jnp.exp(scale * draw_stride(keys[4], scale.shape))[:, None]
    gain = log_density(b, by_cell(log_rising(b.ravel()[cells], x))) - log_density(a, old)
    return {"atom_concentration": jnp.where(accepts(keys[5], gain)[:, None], b, a)}
