"""Logistic-normal logits given multinomial counts, and the normal behind them."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Float, Int

from polyax.distributions import NormalInverseWishart
from polyax.distributions.fusion import stored
from polyax.distributions.logistic_normal import contrast_basis
from polyax.distributions.polya_gamma_draws import draw_by_series
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.inference import shards

Logits = Float[Array, "row category"]
Column = Float[Array, " row"]
# A mean and a precision.
Normal = tuple[Column, Array]


class CentredNormal(NamedTuple):
    """A normal over centred log-ratios. Its two matrices are each other's pseudo-inverse."""

    mean: Float[Array, "*row category"]
    covariance: Float[Array, "category category"]
    precision: Float[Array, "category category"]

    def scale_and_correlation(self) -> tuple[Array, Array]:
        scale = jnp.sqrt(jnp.diagonal(self.covariance))
        return scale, jnp.clip(self.covariance / jnp.outer(scale, scale), -1, 1)


def centred_normal(mean: Array, factor: Float[Array, "contrast contrast"]) -> CentredNormal:
    """Build it from the lower Cholesky factor of the contrasts' covariance."""
    basis = jnp.asarray(contrast_basis(len(factor) + 1), float)
    root, whiten = product(basis.T, factor), solve_triangular(factor, basis, lower=True)
    return CentredNormal(mean, product(root, root.T), product(whiten.T, whiten))


def draw_centred_normal(key: Key, prior: NormalInverseWishart, logits: Logits) -> CentredNormal:
    """Draw (μ, Σ) from the normal-inverse-Wishart posterior of the logits' contrasts."""
    basis = jnp.asarray(contrast_basis(logits.shape[1]), float)
    mean, factor = prior.update(product(logits, basis.T), total=shards.total).sample_factor(key)
    return centred_normal(product(mean, basis), factor)


def draw_centred_regression(
    key: Key,
    prior: NormalInverseWishart,
    scale: Array,
    logits: Logits,
    design: Float[Array, "row term"],
) -> tuple[CentredNormal, Float[Array, "term category"]]:
    """Draw (μ, Σ, B) given η_d ~ N(μ + Bᵀx_d, Σ), where each row of B is N(0, scale² Σ).

    The design is centred, so B is independent of μ given Σ, and its ridge estimate integrates out.
    """
    keys, basis = jax.random.split(key), jnp.asarray(contrast_basis(logits.shape[1]), float)
    contrasts = product(logits, basis.T)
    gram, pull = shards.total((product(design.T, design), product(design.T, contrasts)))
    root = jnp.linalg.cholesky(gram + jnp.eye(len(gram)) / scale**2)
    estimate = cho_solve((root, True), pull)
    prior = prior._replace(
        scale_matrix=prior.scale_matrix + product(estimate.T, estimate) / scale**2
    )
    posterior = prior.update(contrasts - product(design, estimate), total=shards.total)
    mean, factor = posterior.sample_factor(keys[0])
    noise = product(draw_normal_and_uniform(keys[1], estimate.shape)[0], factor.T)
    effects = estimate + solve_triangular(root, noise, lower=True, trans=1)
    return centred_normal(product(mean, basis), factor), product(effects, basis)


def _binomial_gain(odds: Column, change: Column, successes: Column, trials: Column) -> Column:
    """Give the log-likelihood's gain from a change of log-odds, without cancelling."""
    change = jnp.where(odds > 0, -change, change)
    rarer = jnp.where(odds > 0, trials - successes, successes)
    return rarer * change - trials * jnp.log1p(jnp.expm1(change) / (1 + jnp.exp(jnp.abs(odds))))


def propose_from_prior(
    noise: tuple[Column, Column], odds: Column, binomial: tuple[Column, Column], prior: Normal
) -> tuple[Column, Column]:
    """Give a new ρ and its Metropolis log-ratio. It suits few successes, as in a document."""
    proposal = prior[0] + noise[0] * lax.rsqrt(prior[1])
    return proposal, _binomial_gain(odds, proposal - odds, *binomial)


def propose_near_mode(
    noise: tuple[Column, Column], odds: Column, binomial: tuple[Column, Column], prior: Normal
) -> tuple[Column, Column]:
    """Give a new ρ from a logistic law about its conditional mode. It suits any counts."""
    (successes, trials), (mean, precision) = binomial, prior
    yes, no = successes + 0.5, trials - successes + 0.5
    observed, weight = jnp.log(yes / no), yes * no / (trials + 1)
    mode = (weight * observed + precision * mean) / (weight + precision)
    for _ in range(2):
        p, q = jax.nn.sigmoid(mode), jax.nn.sigmoid(-mode)
        curvature = trials * p * q + precision
        slope = successes * q - (trials - successes) * p - precision * (mode - mean)
        mode = mode + jnp.clip(slope / curvature, -2, 2)
    mode, scale = stored((mode, 0.6 * lax.rsqrt(curvature)))
    proposal = mode + scale * jnp.log(noise[1] / (1 - noise[1]))

    def excess(x: Column) -> Column:
        z = jnp.abs(x - mode) / scale
        return z + 2 * jnp.log1p(jnp.exp(-z)) - precision * (x - mean) ** 2 / 2

    gain = _binomial_gain(odds, proposal - odds, successes, trials)
    return proposal, gain + excess(proposal) - excess(odds)


def draw_log_odds(
    key: Key,
    odds: Column,
    successes: Column,
    trials: Column,
    prior: Normal,
    moves: tuple[Callable, Callable],
) -> Column:
    """Update ρ ~ N(mean, 1 / precision), given Binomial(trials, sigmoid ρ) successes.

    Draw ω ~ PG(trials, ρ), and then ρ | ω, which is normal (Polson, Scott and Windle 2013). That
    step is short when successes are rare, so a Metropolis step follows.
    """
    (omega_key, noise_key), (mean, precision) = jax.random.split(key), prior
    draw_omega, propose = moves
    normals, uniforms = draw_normal_and_uniform(noise_key, (2, *odds.shape))
    total = stored(precision + draw_omega(omega_key, trials, odds))
    odds = (precision * mean + (successes - trials / 2)) / total + normals[0] * lax.rsqrt(total)
    proposal, log_ratio = propose((normals[1], uniforms[1]), odds, (successes, trials), prior)
    return jnp.where(jnp.log(uniforms[0]) < log_ratio, proposal, odds)


def _scan_categories(
    key: Key,
    logits: Float[Array, "category row"],
    counts: Float[Array, "category row"],
    normal: CentredNormal,
    moves: tuple[Callable, Callable],
) -> Float[Array, "category row"]:
    trials, nothing = counts.sum(axis=0), jnp.full_like(logits[0], -jnp.inf)
    means = normal.mean.reshape(len(logits), -1)
    # Sums over the earlier and the later categories, as subtracting one from a total would cancel.
    later = lax.scan(
        lambda total, x: (jnp.logaddexp(total, x), total), nothing, logits, reverse=True
    )

    def update(k: Array, carry: tuple[Array, Column]) -> tuple[Array, Column]:
        residuals, earlier = carry
        others, precision = jnp.logaddexp(earlier, later[1][k]), normal.precision[k, k]
        others, odds = stored((others, logits[k] - others))
        prior = odds - product(normal.precision[k], residuals) / precision, precision
        odds = draw_log_odds(jax.random.fold_in(key, k), odds, counts[k], trials, prior, moves)
        logit = stored(odds + others)
        return residuals.at[k].set(logit - means[k]), jnp.logaddexp(earlier, logit)

    return lax.fori_loop(0, len(logits), update, (logits - means, nothing))[0] + means


def draw_softmax_logits(
    key: Key,
    logits: Logits,
    counts: Int[Array, "row category"],
    normal: CentredNormal,
    chunk: int,
    propose: Callable = propose_from_prior,
    draw_omega: Callable = draw_by_series,
) -> Logits:
    """Update each row's centred η from N(η | μ, Σ) Π_k softmax(η)_k^n_k, one k at a time.

    Given the rest, n_k is binomial with log-odds η_k − log Σ_{j≠k} exp η_j (Holmes and Held 2006).
    The precision ignores a shift of all coordinates, so all K can move, and none is a reference.
    """
    rows, size = logits.shape
    num_chunks = -(-rows // chunk)
    chunk = -(-rows // num_chunks)

    def cut(table: Array) -> Array:
        padded = jnp.pad(table.astype(float), ((0, num_chunks * chunk - rows), (0, 0)))
        return padded.reshape(num_chunks, chunk, size).mT

    def update(piece: tuple) -> Array:
        key, logits, counts, means = piece
        own = normal if means is None else normal._replace(mean=means)
        return _scan_categories(key, logits, counts, own, (draw_omega, propose))

    means = cut(normal.mean) if normal.mean.ndim == 2 else None
    pieces = jax.random.split(shards.own(key), num_chunks), cut(logits), cut(counts), means
    logits = lax.map(update, pieces).mT.reshape(-1, size)[:rows]
    return logits - logits.mean(axis=1, keepdims=True)
