"""Logistic-normal logits given multinomial counts, and the normal behind them."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from polyax.distributions import NormalInverseWishart
from polyax.distributions.fusion import stored
from polyax.distributions.logistic_normal import contrast_basis
from polyax.distributions.polya_gamma_draws import draw_by_series
from polyax.distributions.uniform import Key, draw_normal_and_uniform

Logits = Float[Array, "row category"]
Column = Float[Array, " row"]


class CentredNormal(NamedTuple):
    """A normal over centred log-ratios. Its two matrices are each other's pseudo-inverse."""

    mean: Float[Array, " category"]
    covariance: Float[Array, "category category"]
    precision: Float[Array, "category category"]


def _product(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision="highest")


def draw_centred_normal(key: Key, prior: NormalInverseWishart, logits: Logits) -> CentredNormal:
    """Draw (μ, Σ) from the normal-inverse-Wishart posterior of the logits' contrasts."""
    basis = jnp.asarray(contrast_basis(logits.shape[1]), float)
    mean, factor = prior.update(_product(logits, basis.T)).sample_factor(key)
    root, whiten = _product(basis.T, factor), solve_triangular(factor, basis, lower=True)
    return CentredNormal(_product(mean, basis), _product(root, root.T), _product(whiten.T, whiten))


def draw_log_odds(
    key: Key, odds: Column, successes: Column, trials: Column, mean: Column, precision: Array
) -> Column:
    """Update ρ ~ N(mean, 1 / precision), given Binomial(trials, sigmoid ρ) successes.

    Draw ω ~ PG(trials, ρ), and then ρ | ω, which is normal (Polson, Scott and Windle 2013). That
    step is short when successes are rare, just where the prior is nearly the posterior. So a
    Metropolis step follows that proposes from the prior.
    """
    omega_key, noise_key = jax.random.split(key)
    normals, uniforms = draw_normal_and_uniform(noise_key, (2, *odds.shape))
    total = stored(precision + draw_by_series(omega_key, trials, odds))
    odds = (precision * mean + (successes - trials / 2)) / total + normals[0] * lax.rsqrt(total)

    def log_likelihood(x: Column) -> Column:
        # This form of the binomial does not cancel when nearly all trials succeed.
        linear = jnp.where(x > 0, successes - trials, successes) * x
        return linear - trials * jnp.log1p(jnp.exp(-jnp.abs(x)))

    proposal = mean + normals[1] * lax.rsqrt(precision)
    accept = jnp.log(uniforms[0]) < log_likelihood(proposal) - log_likelihood(odds)
    return jnp.where(accept, proposal, odds)


def _scan_categories(
    key: Key,
    logits: Float[Array, "category row"],
    counts: Float[Array, "category row"],
    normal: CentredNormal,
) -> Float[Array, "category row"]:
    trials, nothing = counts.sum(axis=0), jnp.full_like(logits[0], -jnp.inf)
    # Sums over the earlier and the later categories, as subtracting one from a total would cancel.
    later = lax.scan(
        lambda total, x: (jnp.logaddexp(total, x), total), nothing, logits, reverse=True
    )

    def update(k: Array, carry: tuple[Array, Column]) -> tuple[Array, Column]:
        residuals, earlier = carry
        others, precision = jnp.logaddexp(earlier, later[1][k]), normal.precision[k, k]
        others, odds = stored((others, logits[k] - others))
        mean = odds - _product(normal.precision[k], residuals) / precision
        odds = draw_log_odds(jax.random.fold_in(key, k), odds, counts[k], trials, mean, precision)
        logit = stored(odds + others)
        return residuals.at[k].set(logit - normal.mean[k]), jnp.logaddexp(earlier, logit)

    start = logits - normal.mean[:, None], nothing
    return lax.fori_loop(0, len(logits), update, start)[0] + normal.mean[:, None]


def draw_softmax_logits(
    key: Key, logits: Logits, counts: Int[Array, "row category"], normal: CentredNormal, chunk: int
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

    pieces = jax.random.split(key, num_chunks), cut(logits), cut(counts)
    logits = lax.map(lambda x: _scan_categories(x[0], x[1], x[2], normal), pieces).mT.reshape(
        -1, size
    )[:rows]
    return logits - logits.mean(axis=1, keepdims=True)
