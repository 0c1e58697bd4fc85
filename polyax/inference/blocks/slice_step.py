"""One slice step for positive hyperparameters, under any prior."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float
from numpyro.distributions import Distribution

from polyax.distributions.uniform import Key, draw_uniform, draw_uniform_pair
from polyax.models.hyperparameters import LARGEST, SMALLEST

Values = Float[Array, "*batch"]

# The first bracket spans this much of the logarithm. Too wide costs little: it shrinks geometrically.
_WIDTH = 8.0
# By now the bracket is narrower than rounding error.
_MAX_SHRINKS = 100


def slice_positive(
    key: Key, value: Values, prior: Distribution, log_likelihood_ratio: Callable[[Values], Values]
) -> Values:
    """Update independent positive values by slice sampling their logarithms (Neal 2003).

    ``log_likelihood_ratio(δ)`` is the gain from moving to ``value * exp(δ)``. It is a difference
    because, with millions of tokens, the log-likelihood itself has no digits to spare in float32.
    """
    start_key, loop_key = jax.random.split(key)
    height, offset = draw_uniform_pair(start_key, value.shape)
    level = jnp.log(height)
    log_prior = prior.log_prob(value)

    def shrink(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, waiting, low, high, result = carry
        delta = low + (high - low) * draw_uniform(jax.random.fold_in(loop_key, count), value.shape)
        moved = value * jnp.exp(delta)
        gain = log_likelihood_ratio(delta) + (prior.log_prob(moved) - log_prior) + delta
        inside = (gain > level) & prior.support(moved) & (moved >= SMALLEST) & (moved <= LARGEST)
        low, high = jnp.where(delta < 0, delta, low), jnp.where(delta < 0, high, delta)
        return count + 1, waiting & ~inside, low, high, jnp.where(waiting & inside, moved, result)

    start = jnp.uint32(0), jnp.ones(value.shape, bool), -_WIDTH * offset, _WIDTH * (1 - offset), value
    return lax.while_loop(lambda c: c[1].any() & (c[0] < _MAX_SHRINKS), shrink, start)[-1]
