"""Arithmetic that keeps its digits, above all in differences of log-gamma functions.

The long formulas are under `jax.jit` so that a sweep which uses one many times traces it once.
"""

from functools import cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float
from numpy.polynomial import Chebyshev, Polynomial

Batch = Float[Array, "*batch"]


def product(a: Array | np.ndarray, b: Array | np.ndarray) -> Array:
    """Multiply matrices at full precision, which a GPU does not do in float32 unless asked."""
    return jnp.matmul(a, b, precision="highest")


def evaluate(coefficients: list, x: Batch) -> Batch:
    """Evaluate a polynomial by Estrin's scheme, whose steps overlap where Horner's would wait."""
    terms: list = coefficients
    while len(terms) > 1:
        pairs = [low + high * x for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms, x = pairs + terms[2 * len(pairs) :], x * x
    return terms[0]


class LogRatio(NamedTuple):
    log: Batch
    deviance: Batch


@jax.jit
def log_ratio(u: Batch, m: Batch, gap: Batch) -> LogRatio:
    """Give log(m / u) and the deviance m − u − u log(m / u), for positive u and m = u + gap.

    Both have a small relative error if ``gap`` has, however close m is to u. With 2^j the power of
    two nearest m / u, the logarithm is j log 2 + 2 atanh v, where v = (m − 2^j u) / (m + 2^j u).
    """
    info, integer = jnp.finfo(u.dtype), jnp.dtype(f"int{8 * u.dtype.itemsize}")
    bits = lax.bitcast_convert_type(m, integer) - lax.bitcast_convert_type(u, integer)
    j = (bits + (1 << info.nmant - 1)) >> info.nmant
    j = jnp.clip(j, info.minexp, info.maxexp - 1)
    near = u * lax.bitcast_convert_type((j + info.maxexp - 1) << info.nmant, u.dtype)
    v = jnp.where(j == 0, gap, m - near) / (m + near)
    # |v| is at most 1/5.
    tail = v * (v * v) * evaluate([2 / (2 * i + 3) for i in range(info.nmant // 5 + 1)], v * v)
    log = j.astype(u.dtype) * float(np.log(2)) + (2 * v + tail)
    return LogRatio(log, jnp.where(j == 0, gap * v - u * tail, gap - u * log))


@jax.custom_jvp
def softplus(x: Batch) -> Batch:
    """Give log(1 + eˣ), as vector code. XLA's own logarithm is scalar code in float64."""
    small = jnp.exp(-jnp.abs(x))
    return jnp.maximum(x, 0) + log_ratio(jnp.ones_like(x), 1 + small, small).log


softplus.defjvps(lambda tangent, value, x: tangent / (1 + jnp.exp(-x)))


@cache
def _stirling_series(degree: int) -> tuple[Polynomial, Polynomial]:
    """Interpolate z δ(z) and z² δ′(z) for z ≥ 1, as polynomials in t = 1 / (z + 1)."""

    def steps(t: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        z = 1 / t - 1
        return z, 1 / (2 * (z + np.arange(200)[:, None]) + 1), 2 * np.arange(1, 20)[:, None, None]

    # δ(z) − δ(z + 1) is v²/3 + v⁴/5 + …, with v = 1 / (2z + 1).
    def value(t: np.ndarray) -> np.ndarray:
        z, v, k = steps(t)
        far = 1 / (z + 200)
        return ((v**k / (k + 1)).sum(axis=(0, 1)) + far / 12 - far**3 / 360 + far**5 / 1260) / t

    def slope(t: np.ndarray) -> np.ndarray:
        z, v, k = steps(t)
        far = 1 / (z + 200)
        rest = far**2 / 12 - far**4 / 120 + far**6 / 252
        return -((2 * k * v ** (k + 1) / (k + 1)).sum(axis=(0, 1)) + rest) / t**2

    domain = [0, 0.5]
    first, second = (Chebyshev.interpolate(f, degree, domain) for f in (value, slope))
    return first.convert(domain, Polynomial), second.convert(domain, Polynomial)


class Stirling(NamedTuple):
    """δ(z) = lnΓ(z) − (z − ½) log z + z − ½ log 2π, and z h(z), where h(z) = log z − ψ(z)."""

    error: Batch
    digamma_gap: Batch


@jax.jit
def stirling_from_one(z: Batch) -> Stirling:
    """Give the errors of Stirling's formulas, for z ≥ 1."""
    value, slope = _stirling_series(7 if z.dtype == jnp.float32 else 23)
    t = 1 / (z + 1)
    x = 4 * t - 1
    return Stirling(
        t * evaluate(value.coef.tolist(), x), 0.5 - z * t * t * evaluate(slope.coef.tolist(), x)
    )


@jax.jit
def stirling(z: Batch) -> Stirling:
    """Give the errors of Stirling's formulas for any z > 0, by Γ(z + 1) = z Γ(z)."""
    above, step = stirling_from_one(z + 1), log_ratio(z, z + 1, jnp.ones_like(z))
    return Stirling(
        above.error - step.deviance + step.log / 2,
        above.digamma_gap * (z / (z + 1)) + step.deviance,
    )


@jax.jit
def log_rising_ratio(a: Batch, b: Batch, e: Batch, x: Batch) -> Batch:
    """Give log[(b)_x / (a)_x] for b = a + e and x ≥ 1, with an error that shrinks with e."""
    s, t = a + x, b + x
    bend = log_ratio(s / a, t / b, -(x / a) * (e / b)).log
    return (
        e * log_ratio(b, t, x).log
        + x * log_ratio(s, t, e).log
        + (a - 0.5) * bend
        + (stirling_from_one(t).error - stirling_from_one(s).error)
        - (stirling(b).error - stirling(a).error)
    )


def digamma_step(a: Batch, x: Batch) -> Batch:
    """Give a [ψ(a + x) − ψ(a)]: the mean number of tables that x customers fill."""
    pull = stirling(a).digamma_gap - a / (a + x) * stirling(a + x).digamma_gap
    return a * log_ratio(a, a + x, x).log + pull


@jax.custom_jvp
def log_beta(a: Batch, b: Batch) -> Batch:
    """Give log B(a, b). The gradient of JAX's own takes seconds to compile."""
    first, second = jnp.log1p(b / a), jnp.log1p(a / b)
    errors = stirling(a).error + stirling(b).error - stirling(a + b).error
    return errors - a * first - b * second + (jnp.log(2 * np.pi / a) + second) / 2


@log_beta.defjvp
def _log_beta_jvp(primals: tuple, tangents: tuple) -> tuple[Batch, Batch]:
    (a, b), (da, db) = primals, tangents
    return log_beta(a, b), -digamma_step(a, b) / a * da - digamma_step(b, a) / b * db


@jax.jit
def log_rising(a: Batch, x: Batch) -> Batch:
    """Give log (a)_x = lnΓ(a + x) − lnΓ(a), for x that is 0 or at least 1."""
    y = jnp.maximum(x, 1)
    growth = log_ratio(*jnp.broadcast_arrays(a, a + y, y)).log
    size = log_ratio(*jnp.broadcast_arrays(jnp.ones_like(a), a + y, a + (y - 1))).log
    errors = stirling_from_one(a + y).error - stirling(a).error
    return jnp.where(x > 0, (a - 0.5) * growth + y * (size - 1) + errors, 0)


def table_information(a: Batch, x: Batch) -> Batch:
    """Give about a² [ψ′(a) − ψ′(a + x)]: the tables' mean less their variance, for x ≥ 1."""
    return 1 + (x - 1) * (a / (a + 0.5)) * (a / (a + x - 0.5))
