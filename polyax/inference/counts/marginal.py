"""The probability of a logistic-normal row of counts, with its logits integrated out."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.linalg import cho_solve, solve_triangular
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, Int

from polyax.distributions.dirichlet_multinomial_pmf import log_multinomial_coefficient
from polyax.distributions.uniform import Key, draw_normal_and_uniform

Vector = Float[Array, " category"]
Matrix = Float[Array, "category category"]

_MAX_STEPS = 100


def _precision(covariance: Matrix) -> Matrix:
    """The covariance of centred logits is singular. A common shift mends that, and is harmless."""
    return jnp.linalg.inv(covariance + jnp.trace(covariance) / len(covariance) ** 2)


def _by_row(function: Callable[[tuple], Any], *rows: Array) -> Any:
    count, size = rows[0].shape
    return lax.map(function, rows, batch_size=max(1, min(count, 2**14 // size**2)))


def _climb(
    counts: Vector, mean: Vector, precision: Matrix, start: Vector
) -> tuple[Vector, Matrix, Vector]:
    """Give the logits' mode, the factor of a curvature near it, and the proportions there."""
    total = counts.sum()

    def newton(carry: tuple) -> tuple:
        steps, _, mode, *_ = carry
        p = jax.nn.softmax(mode)
        factor = jnp.linalg.cholesky(precision + total * (jnp.diag(p) - jnp.outer(p, p)))
        slope = counts - total * p - precision @ (mode - mean)
        move = cho_solve((factor, True), slope)
        return steps + 1, slope @ move, mode + move / jnp.maximum(1, jnp.abs(move).max()), factor, p

    first = 0, jnp.inf, start - (start - mean).mean(), precision, start
    return lax.while_loop(lambda c: (c[1] > 0.3) & (c[0] < _MAX_STEPS), newton, first)[2:]


@jax.jit
def likeliest_logits(
    counts: Int[Array, "row category"], means: Float[Array, "row category"], covariance: Matrix
) -> Float[Array, "row category"]:
    precision = _precision(covariance)

    def mode(row: tuple) -> Vector:
        counts, mean = row
        # Start between the prior's mean and the counts' own logits, by their precisions.
        seen = jnp.log(counts + 0.5) - jnp.log(counts.sum() + 0.5) - jax.nn.log_softmax(mean)
        start = mean + seen * counts / (counts + jnp.diagonal(precision))
        return _climb(counts, mean, precision, start)[0]

    return _by_row(mode, counts.astype(float), means)


def _log_weights(
    counts: Vector,
    mean: Vector,
    start: Vector,
    precision: Matrix,
    noise: Float[Array, "category pair"],
) -> Float[Array, "2 pair"]:
    """Give the importance weights of opposite pairs, from the normal approximation at the mode.

    The prior's precision is the approximation's less the counts' curvature. So the ratio of their
    densities takes no product of matrices.
    """
    (mode, factor, p), total = _climb(counts, mean, precision, start), counts.sum()
    steps, pull = solve_triangular(factor, noise, lower=True, trans=1), precision @ (mode - mean)
    at_mode, scaled = jax.nn.log_softmax(mode), jnp.exp(steps)
    shared = total * (p @ steps**2 - (p @ steps) ** 2) / 2 + at_mode @ counts
    shared -= pull @ (mode - mean) / 2 + jnp.log(jnp.diagonal(factor)).sum()
    slope, shares = (counts - pull) @ steps, jnp.exp(at_mode)
    sums = jnp.stack([shares @ scaled, shares @ (1 / scaled)])
    return shared + jnp.stack([slope, -slope]) - total * jnp.log(sums)


def marginal_log_likelihood(
    key: Key,
    counts: Int[Array, "row category"],
    means: Float[Array, "row category"],
    covariance: Matrix,
    starts: Float[Array, "row category"],
    num_samples: int,
) -> tuple[Float[Array, " row"], Float[Array, " row"]]:
    """Estimate each row's log-likelihood, and give its standard error. Call it in float64.

    ``starts`` are the `likeliest_logits` under similar parameters.
    """
    precision = _precision(covariance)
    noise = draw_normal_and_uniform(key, (len(covariance), num_samples // 2))[0]

    def estimate(row: tuple) -> tuple[Array, Array]:
        own, mean, start = row
        logs = _log_weights(own, mean, start, precision, noise)
        value = logsumexp(logs) - jnp.log(logs.size)
        pairs = jnp.exp(logs - value).mean(axis=0)
        return value, pairs.std() / jnp.sqrt(len(pairs) - 1)

    values, errors = _by_row(estimate, counts.astype(float), means, starts)
    constant = (
        log_multinomial_coefficient(counts, values.dtype) + jnp.linalg.slogdet(precision)[1] / 2
    )
    return values + constant, errors
