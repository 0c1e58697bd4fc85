"""Blocked Gibbs for `LogisticNormalCounts`, with Pólya-Gamma augmentation."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from polyax.data import CountTable
from polyax.distributions import NormalInverseWishart
from polyax.distributions.gamma import draw_gamma
from polyax.distributions.logistic_normal import contrast_basis
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.inference.blocks.log_rates import Coefficients, Evidence, SlabPrior
from polyax.inference.blocks.logits import (
    Logits,
    centred_normal,
    draw_softmax_logits,
    propose_near_mode,
)
from polyax.inference.blocks.slice_step import slice_positive
from polyax.inference.counts.common import draw_coefficients, schedule
from polyax.inference.sampler import Index, Method, Observation, Sampler, Schedule, Variables
from polyax.inference.settings import Gibbs
from polyax.inference.tokens import default_chunks
from polyax.models import LogisticNormalCounts
from polyax.priors.hyperparameters import is_learnt, starting_value, traced

Factor = Float[Array, "contrast contrast"]


@jax.tree_util.register_static
class Chunk(int):
    """How many rows the logit block takes at once."""


class Data(NamedTuple):
    counts: Int[Array, "row category"]
    design: Float[Array, "group term"]
    groups: Int[Array, " row"]
    chunk: Chunk


class Prior(NamedTuple):
    """``rotation`` turns unit normals into coefficients, and XᵀX into the diagonal ``weights``."""

    scales: Float[Array, " term"]
    rotation: Float[Array, "term term"]
    weights: Float[Array, " term"]
    variance: Any
    rows: Float[Array, ""]


class State(NamedTuple):
    logits: Logits
    coefficients: Coefficients
    factor: Factor
    variance: Float[Array, ""]
    step: Float[Array, " category"]


def prepare(model: LogisticNormalCounts, table: CountTable, settings: Gibbs) -> tuple[Data, Prior]:
    design: Any = model.design(table)
    scales: Any = np.r_[
        model.intercept_scale, [model.effect_scale] * (len(design.terms) - 1)
    ].astype(float)
    scaled = design.distinct[design.groups] * scales
    weights, axes = cast(tuple, np.linalg.eigh(scaled.T @ scaled))
    chunk = Chunk((settings.chunks or default_chunks(table.shape[1])).documents)
    rest = traced(model.variance), traced(model.prior_rows)
    return (
        Data(table.counts.toarray(), design.distinct, design.groups, chunk),
        Prior(scales, scales[:, None] * axes, np.maximum(weights, 0), *rest),
    )


def default_schedule(model: LogisticNormalCounts, table: CountTable) -> Schedule:
    return schedule(table.shape[1] * (table.shape[1] // 2 + len(model.design(table).terms)), 3)


def _centred(x: Array) -> Array:
    return x - x.mean(axis=-1, keepdims=True)


def _means(coefficients: Coefficients, data: Data) -> Logits:
    return product(data.design, coefficients)[data.groups]


def init(key: Key, guess: None, data: Data, prior: Prior) -> State:
    size, noise = data.counts.shape[1], draw_normal_and_uniform(key, data.counts.shape)[0]
    logits = _centred(jnp.log(data.counts + 0.5) + 0.5 * noise)
    coefficients = jnp.zeros((len(prior.scales), size)).at[0].set(logits.mean(axis=0))
    variance = starting_value(prior.variance, 1.0)
    return State(logits, coefficients, jnp.eye(size - 1), variance, jnp.ones(size))


def draw_covariance(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw Σ from its inverse-Wishart, and then the variance τ on which its prior is centred."""
    keys, (rows, size) = jax.random.split(key), state.logits.shape
    residuals = product(state.logits - _means(state.coefficients, data), contrast_basis(size).T)
    identity, df = jnp.eye(size - 1), prior.rows + size
    scatter = prior.rows * state.variance * identity + product(residuals.T, residuals)
    factor = NormalInverseWishart(identity[0], 1.0, df + rows, scatter).sample_factor(keys[0])[1]
    if not is_learnt(prior.variance):
        return state._replace(factor=factor)
    rate = prior.rows * state.variance * (solve_triangular(factor, identity, lower=True) ** 2).sum()
    variance = slice_positive(
        keys[1],
        state.variance,
        prior.variance,
        lambda x: ((size - 1) * df * x - rate * jnp.expm1(x)) / 2,
    )
    return state._replace(factor=factor, variance=variance)


def draw_regression(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Draw B given the logits and Σ. Once rotated, its rows are independent normals."""
    basis = contrast_basis(state.logits.shape[1])
    sums = product(data.design[data.groups].T, state.logits)
    sums = product(product(prior.rotation.T, sums), basis.T)
    # With Σ = FFᵀ, a row is F z, and z has the precision weight I + FᵀF.
    factor, identity = state.factor, jnp.eye(len(basis))
    root = jnp.linalg.cholesky(prior.weights[:, None, None] * identity + product(factor.T, factor))
    pull = solve_triangular(factor, sums.T, lower=True).T[..., None]
    noisy = solve_triangular(root, pull, lower=True) + draw_normal_and_uniform(key, pull.shape)[0]
    rows = product(solve_triangular(root, noisy, lower=True, trans=1)[..., 0], factor.T)
    return state._replace(coefficients=product(prior.rotation, product(rows, basis)))


def move_with_residuals(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """Update B again, now with the residuals held, so that it moves where counts say little.

    Given u_i ~ Gamma(n_i, Σ_k exp η_ik), the categories are independent Poisson regressions. They
    need K free coordinates, so the shift that centring removed is drawn from its prior.
    """
    keys, (terms, size) = jax.random.split(key, 3), state.coefficients.shape
    common = draw_normal_and_uniform(keys[0], (terms, 1))[0] * prior.scales[:, None] / size**0.5
    old = state.coefficients + common
    expected = draw_gamma(keys[1], data.counts.sum(axis=1))[:, None] * jax.nn.softmax(state.logits)
    counts, expected = (
        jax.ops.segment_sum(x, data.groups, len(data.design))
        for x in (data.counts.astype(float), expected)
    )
    evidence = Evidence(counts, expected * jnp.exp(-product(data.design, old)))
    conditional = data.design, evidence, SlabPrior(jnp.zeros(terms), prior.scales, jnp.zeros(terms))
    new, step = draw_coefficients(
        keys[2], old, jnp.ones(old.shape, bool), state.step, conditional, index
    )
    logits = state.logits + _means(_centred(new - old), data)
    return state._replace(logits=logits, coefficients=_centred(new), step=step)


def rescale(key: Key, state: State, data: Data, prior: Prior) -> State:
    """Scale the residuals, Σ and τ together, which moves them if overdispersion is slight."""
    residuals, probs = state.logits - _means(state.coefficients, data), jax.nn.softmax(state.logits)

    def gain(change: Array) -> Array:
        move = residuals * jnp.expm1(change / 2)
        growth = jnp.log1p((probs * jnp.expm1(move)).sum(axis=1, keepdims=True))
        total = (data.counts * (move - growth)).sum(axis=1).sum()
        return jnp.where(jnp.isfinite(total), total, -jnp.inf)

    variance = slice_positive(key, state.variance, prior.variance, gain)
    ratio = jnp.sqrt(variance / state.variance)
    logits = state.logits + residuals * (ratio - 1)
    return state._replace(logits=logits, factor=state.factor * ratio, variance=variance)


def sweep(key: Key, state: State, data: Data, prior: Prior, index: Index) -> State:
    """One scan, then two moves that hold residuals and not logits (Yu and Meng 2011)."""
    keys = jax.random.split(key, 5)
    state = draw_covariance(keys[0], state, data, prior)
    state = draw_regression(keys[1], state, data, prior)
    normal = centred_normal(_means(state.coefficients, data), state.factor)
    logits = draw_softmax_logits(
        keys[2], state.logits, data.counts, normal, data.chunk, propose_near_mode
    )
    state = move_with_residuals(keys[3], state._replace(logits=logits), data, prior, index)
    return rescale(keys[4], state, data, prior) if is_learnt(prior.variance) else state


def _observe(logits: Logits, coefficients: Coefficients, factor: Factor) -> Observation:
    scale, correlation = centred_normal(logits, factor).scale_and_correlation()
    pairs = correlation[np.triu_indices(len(scale), 1)]
    small = {"coefficients": coefficients, "logit_scale": scale, "correlation": pairs}
    return Observation(small, {"proportions": jax.nn.softmax(logits)})


def observe_sites(sites: Variables, model: Any, arguments: dict[str, Any]) -> Observation:
    basis = contrast_basis(arguments["num_categories"])
    variance = sites.get("variance", model.variance)
    logits, coefficients = (
        product(sites[x], basis) for x in ("contrasts", "contrast_coefficients")
    )
    return _observe(logits, coefficients, jnp.linalg.cholesky(variance * sites["covariance_shape"]))


SAMPLER = Sampler(
    init,
    sweep,
    lambda state, *_: _observe(state.logits, state.coefficients, state.factor),
    lambda key, state, *_: {"proportions": jax.nn.softmax(state.logits)},
)
GIBBS = Method(SAMPLER, prepare, default_schedule)
