"""The Pólya-Gamma density, by numerical inversion of its Laplace transform.

The textbook series alternates, and cancels to nothing at large b. Along a contour through the
saddle point, the inversion integral has no such cancellation.

The transform is L(t) = [cosh(c/2) / cosh(u)]^b, with u² = c²/4 + t/2. Write u² = w² − π²/4: all
singularities then have Re w = 0, and the contour is the vertical line through the saddle w₀.
"""

import math

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Complex, Float

Batch = Float[Array, "*batch"]

_NODES = 48
_HALF_PI = math.pi / 2


def _tanh_ratio(w: Batch) -> Batch:
    """Give tanh(u) / u, which is tan|u| / |u| where u² is negative."""
    square = (w - _HALF_PI) * (w + _HALF_PI)
    size = jnp.sqrt(jnp.abs(square)) + 1e-12
    # cos|u| is sin(π/2 − |u|), and π/2 − |u| is w² / (π/2 + |u|).
    tangent = jnp.sin(size) / jnp.sin(w**2 / (_HALF_PI + size))
    return jnp.where(square > 0, jnp.tanh(size), tangent) / size


def _saddle(x: Batch, b: Batch) -> Batch:
    """Solve b tanh(u) / 4u = x for w, by bisection in the logarithm."""
    target = 4 * x / b

    def halve(i: Array, w: Batch) -> Batch:
        step = 2.0 ** (1 - i)
        return w * jnp.exp(jnp.where(_tanh_ratio(w) > target, step, -step)).astype(w.dtype)

    return lax.fori_loop(0, 24, halve, 1 / target + lax.rsqrt(target))


def log_density(x: Batch, b: Batch, c: Batch) -> Batch:
    """Give log p(x) under PG(b, c)."""
    x, b, c = jnp.broadcast_arrays(x, b, c)
    fixed_x, fixed_b = lax.stop_gradient((x, b))
    # For small b the saddle lies too near the singularities for the trapezoid rule.
    centre = jnp.maximum(_saddle(fixed_x, fixed_b), lax.rsqrt(2 * fixed_x))
    # Along the contour the integrand falls off about as fast as exp(−2xy²).
    step = 4.5 * lax.rsqrt(fixed_x) / _NODES
    y = step[..., None] * (jnp.arange(_NODES) + 0.5)
    w: Complex[Array, "*batch node"] = lax.complex(jnp.broadcast_to(centre[..., None], y.shape), y)

    u = jnp.sqrt(w - _HALF_PI) * jnp.sqrt(w + _HALF_PI)
    half_c = jnp.abs(c)[..., None] / 2
    gap = u - half_c
    # log cosh(u) − log cosh(c/2), on the right branch because Re u > 0.
    log_ratio = gap + jnp.log((1 + jnp.exp(-2 * u)) / (1 + jnp.exp(-2 * half_c)))
    exponent = 2 * x[..., None] * gap * (u + half_c) - b[..., None] * log_ratio
    peak = lax.stop_gradient(exponent.real.max(axis=-1))
    integral = (w * jnp.exp(exponent - peak[..., None])).real.sum(axis=-1)
    # Millions of log units into a tail the phases are rounding error, and the peak is the answer.
    return peak + jnp.log(4 / math.pi * step * jnp.maximum(integral, 1e-10 * centre))
