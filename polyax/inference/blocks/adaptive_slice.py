"""Slice steps on a few correlated values, along paths that warm-up fits to their posterior.

A straight step follows one axis of their covariance. A curved one follows an ellipse of a Student t
with that covariance (Nishihara, Murray and Adams 2014), and is nearly a fresh draw where the t
fits.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.inference.blocks.slice_step import slice_shift

Vector = Float[Array, " value"]
# Warm-up's sums of v vᵀ, for v = (1, values).
Moments = Float[Array, "value+1 value+1"]

_DEGREES_OF_FREEDOM, _CURVED_STEPS = 5, 2


def first_moments(start: Vector) -> Moments:
    """Count a start as two draws, with a standard deviation of a half about it."""
    first = jnp.r_[1, start]
    return 2 * jnp.outer(first, first) + jnp.diag(jnp.r_[0, jnp.full(len(start), 0.5)])


def learn(moments: Moments, values: Vector, index: Int[Array, ""]) -> Moments:
    """All but the last 70 sweeps of warm-up are soon forgotten, and with them the start."""
    seen = jnp.r_[1, values]
    return jnp.where(index < -70, 0.85, 1) * moments + (index < 0) * jnp.outer(seen, seen)


def slice_vector(
    key: Key,
    values: Vector,
    log_density: Callable[[Vector], Array],
    moments: Moments,
    index: Int[Array, ""],
) -> Vector:
    """Take straight steps along a third of the axes, or all during warm-up, and two curved ones."""
    size, count = len(values), moments[0, 0]
    centre = moments[0, 1:] / count
    scatter = moments[1:, 1:] - count * jnp.outer(centre, centre)
    factor = cholesky((scatter + jnp.diag(0.05 * jnp.diagonal(scatter) + 1e-4)) / count)

    def spread(x: Vector) -> Array:
        return _DEGREES_OF_FREEDOM + (solve_lower(factor, (x - centre)[:, None]) ** 2).sum()

    def step(i: Array, x: Vector) -> Vector:
        keys, curved = jax.random.split(jax.random.fold_in(key, i)), i >= size
        noise = draw_normal_and_uniform(keys[0], (2 * size + _DEGREES_OF_FREEDOM,))[0]
        # A t is a normal with a random scale, which given x is a scaled inverse chi.
        other = product(factor, noise[:size]) * jnp.sqrt(spread(x) / (noise[size:] ** 2).sum())

        def path(angle: Array) -> Vector:
            ellipse = (x - centre) * (jnp.cos(angle) - 1) + other * jnp.sin(angle)
            return x + jnp.where(curved, ellipse, angle * factor[:, (i + index) % size])

        def height(angle: Array) -> Array:
            of_t = -(_DEGREES_OF_FREEDOM + size) / 2 * jnp.log(spread(path(angle)))
            return log_density(path(angle)) - curved * of_t

        return path(slice_shift(keys[1], height, jnp.asarray(2 * jnp.pi)))

    return lax.fori_loop((index >= 0) * (2 * size // 3), size + _CURVED_STEPS, step, values)
