"""Numbers held as two floats, for the few differences that cancel in working precision."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Real

Batch = Float[Array, "*batch"]


class Double(NamedTuple):
    """The number ``high + low``. Derivatives are carried by ``high`` alone."""

    high: Batch
    low: Batch


def as_double(x: Real[Array, "*batch"], dtype: jnp.dtype) -> Double:
    """Convert to floats, keeping the digits of a large integer that one float32 would drop."""
    if jnp.issubdtype(x.dtype, jnp.integer) and x.dtype.itemsize >= 4:
        return add((x & ~0xFFF).astype(dtype), (x & 0xFFF).astype(dtype))
    return Double(x.astype(dtype), jnp.zeros(x.shape, dtype))


def add(large: Batch, small: Batch) -> Double:
    """Add without error, given that ``large`` is 0 or has the larger exponent (Dekker 1971)."""
    high = large + small
    return Double(high, lax.stop_gradient(small - (high - large)))


def split_for_sum(x: Batch, bound: Batch) -> tuple[Batch, Batch]:
    """Cut terms whose sum is about ``bound`` into parts that add exactly, and tiny remainders."""
    coarse = (x + 2 * lax.stop_gradient(bound)) - 2 * lax.stop_gradient(bound)
    return coarse, lax.stop_gradient(x - coarse)


def exact_sum(
    x: Real[Array, "*term"], total: Callable, spread: Callable, dtype: jnp.dtype
) -> Double:
    """Add terms that are not negative.

    ``total`` sums each group, and ``spread`` hands that back.
    """
    if jnp.issubdtype(x.dtype, jnp.integer):
        return as_double(total(x), dtype)
    coarse, fine = split_for_sum(x, spread(total(x)))
    return add(total(coarse), total(fine))


def _halves(x: Batch) -> tuple[Batch, Batch]:
    integer = jnp.dtype(f"int{8 * x.dtype.itemsize}")
    dropped = jnp.finfo(x.dtype).nmant // 2 + 1
    bits = (lax.bitcast_convert_type(x, integer) + (1 << dropped - 1)) & -(1 << dropped)
    high = lax.bitcast_convert_type(bits, x.dtype)
    return high, x - high


def minus_product(x: Double, a: Batch, r: Double) -> Batch:
    """Give x − a r, rounded once however much cancels.

    Products of halves are exact, so it does not matter which of them a compiler fuses with a sum.
    """
    (a1, a2), (r1, r2) = _halves(a), _halves(r.high)
    return ((x.high - a1 * r1) - (a1 * r2 + a2 * r1)) - a2 * r2 + (x.low - a * r.low)


def divide(x: Double, y: Double) -> Double:
    """Give x / y."""
    high = x.high / y.high
    return Double(high, lax.stop_gradient(minus_product(x, high, y) / y.high))
