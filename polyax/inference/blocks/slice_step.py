"""One slice step for positive hyperparameters, under any prior."""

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


def slice_positive(
    key: Key,
    value: Values,
    prior: Distribution,
    log_likelihood_ratio: Callable[[Values], Values],
    width: Values | float = WIDTH,
) -> Values:
    """Update independent positive values by slice sampling their logarithms (Neal 2003).

    ``log_likelihood_ratio(δ)`` is the gain from moving to ``value * exp(δ)``. It is a difference
    because, with millions of tokens, the log-likelihood itself has no digits to spare in float32.
    ``width`` is that of the first bracket, and must not depend on the value.
    """
    uniforms = draw_uniform(key, (_MAX_SHRINKS + 2, *value.shape))
    level, offset = jnp.log(uniforms[-1]), uniforms[-2]
    log_prior = prior.log_prob(value)

    def shrink(carry: tuple) -> tuple:
        count, waiting, low, high, result = carry
        delta = low + (high - low) * uniforms[count]
        moved = value * jnp.exp(delta)
        gain = log_likelihood_ratio(delta) + (prior.log_prob(moved) - log_prior) + delta
        inside = (gain > level) & allowed(moved, prior)
        low, high = jnp.where(delta < 0, delta, low), jnp.where(delta < 0, high, delta)
        return count + 1, waiting & ~inside, low, high, jnp.where(waiting & inside, moved, result)

    start = 0, jnp.ones(value.shape, bool), -width * offset, width * (1 - offset), value
    return lax.while_loop(lambda c: c[1].any() & (c[0] < _MAX_SHRINKS), shrink, start)[-1]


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
    now = log_likelihood(value)
    return slice_positive(
        key, value, prior, lambda x: log_likelihood(value * jnp.exp(x)) - now, width
    )
