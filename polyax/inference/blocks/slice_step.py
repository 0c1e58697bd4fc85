"""One slice step: along any line, or for positive hyperparameters under any prior."""

from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float
from numpyro.distributions import Distribution

from polyax.distributions.uniform import Key, draw_uniform
from polyax.priors.hyperparameters import LARGEST, SMALLEST, is_learnt

Values = Float[Array, "*batch"]

# The first bracket spans this much of the logarithm. It shrinks fast, so wide is cheap.
WIDTH = 8.0
# By now the bracket is narrower than rounding error.
_MAX_SHRINKS = 62


def allowed(value: Values, prior: Distribution) -> Bool[Array, "*batch"]:
    """Say where a learnt value is in its prior's support, and in the range that floats can use."""
    power = 1 if value.dtype == jnp.float32 else 8
    return prior.support(value) & (value >= SMALLEST**power) & (value <= LARGEST**power)


def slice_shift(
    key: Key, log_density: Callable[[Values], Values], width: Values, known: bool = False
) -> Values:
    """Draw a shift δ from 0 by slice sampling (Neal 2003), for each of some independent densities.

    ``width`` is that of the first bracket, and must not depend on where the chain stands. Unless
    ``log_density(0)`` is ``known`` to be 0, the loop's first turn finds it: that compiles it once.
    """
    uniforms = draw_uniform(key, (_MAX_SHRINKS + 2, *width.shape))

    def shrink(carry: tuple) -> tuple:
        count, waiting, low, high, level, result = carry
        delta = jnp.where(count < 0, 0, low + (high - low) * uniforms[count])
        height = log_density(delta)
        inside = (height > level) & (count >= 0)
        low, high = jnp.where(delta < 0, delta, low), jnp.where(delta > 0, delta, high)
        level = jnp.where(count < 0, level + height, level)
        result = jnp.where(waiting & inside, delta, result)
        return count + 1, waiting & ~inside, low, high, level, result

    bracket = -width * uniforms[-2], width * (1 - uniforms[-2])
    start = known - 1, jnp.ones(width.shape, bool), *bracket, jnp.log(uniforms[-1]), 0 * width
    return lax.while_loop(lambda c: c[1].any() & (c[0] < _MAX_SHRINKS), shrink, start)[-1]


def slice_positive(
    key: Key,
    value: Values,
    prior: Distribution,
    log_likelihood_ratio: Callable[[Values], Values],
    width: Values | float = WIDTH,
    known: bool = True,
) -> Values:
    """Update independent positive values by `slice_shift` of their logarithms.

    ``log_likelihood_ratio(δ)`` is the gain from moving to ``value * exp(δ)``. It is a difference
    because, with millions of tokens, the log-likelihood itself has no digits to spare in float32.
    """
    log_prior = prior.log_prob(value)

    def gain(delta: Values) -> Values:
        moved = value * jnp.exp(delta)
        total = log_likelihood_ratio(delta) + (prior.log_prob(moved) - log_prior) + delta
        return jnp.where(allowed(moved, prior) | (delta == 0), total, -jnp.inf)

    return value * jnp.exp(slice_shift(key, gain, jnp.full_like(value, width), known))


def learn_positive(
    key: Key,
    value: Values,
    prior: Any,
    log_likelihood: Callable[[Values], Values],
    width: float = WIDTH,
) -> Values:
    """Apply `slice_positive` unless the value is fixed, given a log-likelihood in float64."""
    if not is_learnt(prior):
        return value
    return slice_positive(
        key, value, prior, lambda x: log_likelihood(value * jnp.exp(x)), width, known=False
    )
