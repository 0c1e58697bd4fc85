"""The probability of a logistic-normal row of counts, with its logits integrated out."""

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


def _one_row(
    counts: Vector, mean: Vector, precision: Matrix, noise: Float[Array, "sample category"]
) -> Float[Array, " sample"]:
    """Give log importance weights, from the normal approximation at the mode."""
    total = counts.sum()

    def newton(carry: tuple) -> tuple:
        steps, mode = carry[:2]
        p = jax.nn.softmax(mode)
        factor = jnp.linalg.cholesky(precision + total * (jnp.diag(p) - jnp.outer(p, p)))
        slope = counts - total * p - precision @ (mode - mean)
        move = cho_solve((factor, True), slope)
        return steps + 1, mode + move / jnp.maximum(1, jnp.abs(move).max()), factor, slope @ move

    # Start between the prior's mean and the counts' own logits, by their precisions.
    seen = jnp.log(counts + 0.5) - jnp.log(total + 0.5) - jax.nn.log_softmax(mean)
    start = mean + seen * counts / (counts + jnp.diagonal(precision))
    start = 0, start - (start - mean).mean(), precision, jnp.inf
    _, mode, factor, _ = lax.while_loop(lambda c: (c[3] > 0.3) & (c[0] < _MAX_STEPS), newton, start)
    logits = mode + solve_triangular(factor, noise.T, lower=True, trans=1).T
    squares = (noise**2 - (logits - mean) @ precision * (logits - mean)).sum(axis=1)
    return jax.nn.log_softmax(logits) @ counts + squares / 2 - jnp.log(jnp.diagonal(factor)).sum()


def marginal_log_likelihood(
    key: Key,
    counts: Int[Array, "row category"],
    means: Float[Array, "row category"],
    covariance: Matrix,
    num_samples: int,
) -> tuple[Float[Array, " row"], Float[Array, " row"]]:
    """Estimate each row's log-likelihood, and give its standard error. Call it in float64.

    The covariance of centred logits is singular. Adding a common shift mends that, and changes no
    proportion.
    """
    size = len(covariance)
    precision = jnp.linalg.inv(covariance + jnp.trace(covariance) / size**2)

    noise = draw_normal_and_uniform(key, (num_samples // 2, size))[0]

    def estimate(row: tuple) -> tuple[Array, Array]:
        logs = _one_row(row[0].astype(float), row[1], precision, jnp.r_[noise, -noise])
        value = logsumexp(logs) - jnp.log(len(logs))
        pairs = jnp.exp(logs - value).reshape(2, -1).mean(axis=0)
        return value, pairs.std() / jnp.sqrt(len(pairs) - 1)

    rows = counts, means
    values, errors = lax.map(estimate, rows, batch_size=max(1, min(len(counts), 2**14 // size**2)))
    constant = (
        log_multinomial_coefficient(counts, values.dtype) + jnp.linalg.slogdet(precision)[1] / 2
    )
    return values + constant, errors
