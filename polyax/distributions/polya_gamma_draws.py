"""Pólya-Gamma draws, at a cost that does not grow with b.

PG(b, c) is Σ_k g_k / d_k, with independent g_k ~ Gamma(b, 1) and d_k = 2π²(k − ½)² + c²/2.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from scipy import special

from polyax.distributions.fusion import stored
from polyax.distributions.gamma import propose_gamma
from polyax.distributions.uniform import Key, as_philox, draw_normal_and_uniform, draw_uniform

Batch = Float[Array, "*batch"]

# Beyond this tilt the law is an inverse Gaussian, to a Kolmogorov distance of 2e-7.
LARGE_TILT = 18.0
# Sums over k are taken term by term this far, which is further than any draw goes.
_EXPLICIT_TERMS = 12
# The largest value of `jump_intensity`, rounded up.
JUMP_BOUND = 1.27


def _rate(k: Array | int, c: Batch) -> Batch:
    return 2 * math.pi**2 * (k - 0.5) ** 2 + c**2 / 2


def num_terms(b: Batch, c: Batch) -> Batch:
    """How many terms of the series keep the Kolmogorov distance under 1e-6, for b ≥ 1."""
    terms = jnp.ceil((3.5 + 0.37 * jnp.abs(c)) * lax.rsqrt(jnp.sqrt(b)))
    return jnp.where((jnp.abs(c) < LARGE_TILT) & (b >= 1), terms, 0)


def tail_sums(c: Batch, terms: Batch | int) -> list[Batch]:
    """Give Σ_{k > terms} d_k^−m for m = 1, 2, 3, for |c| up to `LARGE_TILT`.

    Subtracting the first terms from the closed forms would cancel. The far terms are a power
    series in c², whose coefficients are values of Hurwitz's zeta function.
    """
    powers = np.arange(7 if c.dtype == jnp.float32 else 14)
    sums = []
    for m in (1, 2, 3):
        zeta = special.zeta(2 * (m + powers), _EXPLICIT_TERMS + 0.5) / (2 * math.pi**2) ** m
        total = jnp.zeros_like(c)
        for coefficient in (special.binom(m + powers - 1, powers) * zeta)[::-1].tolist():
            total = coefficient - total * (c / (2 * math.pi)) ** 2
        for k in range(_EXPLICIT_TERMS, 0, -1):
            total = total + jnp.where(k > terms, 1 / _rate(k, c) ** m, 0)
        sums.append(total)
    return sums


def _draw_inverse_gaussian(key: Key, mean: Batch, dispersion: Batch) -> Batch:
    """Draw with variance ``dispersion * mean**2`` (Michael, Schucany and Haas 1976)."""
    normal, uniform = draw_normal_and_uniform(key, mean.shape)
    y = dispersion * normal**2 / 2
    # The two roots are mean / ratio and mean * ratio. This form of them does not cancel.
    ratio = 1 + y + jnp.sqrt(y) * jnp.sqrt(2 + y)
    return mean * jnp.where(uniform * (1 + ratio) < 1, ratio, 1 / ratio)


def _draw_first_terms(key: Key, b: Batch, c: Batch, terms: Batch) -> Batch:
    """Draw Σ_{k ≤ terms} g_k / d_k. A failed gamma round is simply retried as the same k."""

    def draw_exponential(key: Key) -> Batch:
        return -jnp.log(draw_uniform(key, b.shape))

    def try_gamma(key: Key) -> Batch:
        value, slack = propose_gamma(key, b)
        return jnp.where(slack < 0, value, -1)

    all_ones = (b == 1).all()

    def add_term(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, left, total = carry
        g = lax.cond(all_ones, draw_exponential, try_gamma, jax.random.fold_in(key, count))
        use = (g >= 0) & (left > 0)
        return count + 1, left - use, total + jnp.where(use, g / _rate(left, c), 0)

    start = jnp.uint32(0), terms, jnp.zeros_like(b)
    return lax.while_loop(lambda carry: jnp.max(carry[1], initial=0) > 0, add_term, start)[2]


def draw_by_series(key: Key, b: Batch, c: Batch) -> Batch:
    """Draw PG(b, c) for b ≥ 1 or b = 0: a few gamma terms, and the rest as one variate.

    The rest is a shifted inverse Gaussian with the right first three cumulants.
    """
    head_key, tail_key = jax.random.split(as_philox(key))
    c, terms = stored((jnp.abs(c), num_terms(b, c)))
    s1, s2, s3 = stored(tail_sums(jnp.minimum(c, LARGE_TILT), terms))
    large = c >= LARGE_TILT
    # All three are for b = 1. The inverse Gaussian's third cumulant is 3 variance² / mean.
    mean = jnp.where(large, jnp.tanh(c / 2) / (2 * c), 1.5 * s2 * (s2 / s3))
    dispersion = jnp.where(large, 2 / c, s2 / mean**2)
    shift = jnp.where(large, 0, s1 - mean)
    tail = b * (shift + _draw_inverse_gaussian(tail_key, mean, dispersion / jnp.maximum(b, 1)))
    return _draw_first_terms(head_key, b, c, terms) + tail


def jump_intensity(x: Batch) -> Batch:
    """Give [Σ_k exp(−(d_k − d_1) x) − 1 / √(8πx)] / √x, from whichever series is short."""
    q = jnp.exp(-0.5 / x)
    growth = jnp.expm1(math.pi**2 * x / 2)
    small = (growth - 2 * (1 + growth) * (q - q**4 + q**9)) / (math.sqrt(8 * math.pi) * x)
    r = jnp.exp(-4 * math.pi**2 * x)
    large = (1 + r + r**3 + r**6 - lax.rsqrt(8 * math.pi * x)) * lax.rsqrt(x)
    return jnp.where(x < 0.15, small, large)


def draw_by_jumps(key: Key, b: Batch, c: Batch) -> Batch:
    """Draw PG(b, c) with no approximation, at a cost that grows with b.

    Its Lévy density is b Σ_k exp(−d_k x) / x. Take out b exp(−d_1 x) / √(8πx³), that of an inverse
    Gaussian. What is left, b `jump_intensity`(x) exp(−d_1 x) / √x, is positive and has finite mass:
    it is a Poisson number of jumps, drawn here by thinning Gamma(½, d_1) proposals.
    """
    body_key, jump_key = jax.random.split(as_philox(key))
    root = jnp.hypot(c, math.pi)  # √(2 d_1)
    horizon = b * JUMP_BOUND * math.sqrt(2 * math.pi) / root

    def add_jump(carry: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        count, time, total = carry
        wait_key, size_key = jax.random.split(jax.random.fold_in(jump_key, count))
        time = time - jnp.log(draw_uniform(wait_key, b.shape))
        normal, uniform = draw_normal_and_uniform(size_key, b.shape)
        size = (normal / root) ** 2
        keep = (time < horizon) & (uniform * JUMP_BOUND < jump_intensity(size))
        return count + 1, time, total + jnp.where(keep, size, 0)

    body = _draw_inverse_gaussian(body_key, b / (2 * root), 2 / (b * root))
    start = jnp.uint32(0), jnp.zeros_like(b), jnp.where(b > 0, body, 0)
    return lax.while_loop(lambda carry: (carry[1] < horizon).any(), add_jump, start)[2]


def draw_polya_gamma(key: Key, b: Batch, c: Batch) -> Batch:
    """Draw PG(b, c) for any b ≥ 0: by jumps below 1, where the series would need many terms."""
    series_key, jump_key = jax.random.split(as_philox(key))
    small = (b > 0) & (b < 1)
    draws = draw_by_series(series_key, b, c)

    def replace_small() -> Batch:
        return jnp.where(small, draw_by_jumps(jump_key, jnp.where(small, b, 0), c), draws)

    return lax.cond(small.any(), replace_small, lambda: draws)


def draw_by_sum(key: Key, b: Batch, c: Batch) -> Batch:
    """Draw PG(b, c) as ⌊b⌋ exact PG(1, c) draws, plus one for the fraction that remains."""
    key = as_philox(key)

    def add_one(i: Array, total: Batch) -> Batch:
        return total + draw_by_jumps(jax.random.fold_in(key, i), jnp.clip(b - i, 0, 1), c)

    return lax.fori_loop(0, jnp.ceil(jnp.max(b, initial=0)).astype(int), add_one, jnp.zeros_like(b))
