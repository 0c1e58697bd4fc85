"""The uniform and normal noise from which every other variate is made."""

from functools import cache

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, UInt32
from numpy.polynomial import Chebyshev, Polynomial
from scipy import special

from polyax.distributions.fusion import stored
from polyax.distributions.special import evaluate

Key = PRNGKeyArray


def philox_key(words: UInt32[Array, "2"]) -> Key:
    """Make a key of JAX's Philox generator.

    On a CPU it is twice as fast as the default, Threefry, and compiles in a third of the time.
    Inside `jax.shard_map` it gives Threefry after all, as jax 0.10 cannot compile Philox there.
    """
    sharded = jax.sharding.get_abstract_mesh().manual_axes
    return jax.random.wrap_key_data(words, impl="threefry2x32" if sharded else "philox4x32")


def as_philox(key: Key) -> Key:
    """Reuse the bits of any JAX key, typed or raw, as a Philox key."""
    return philox_key(jax.random.key_data(key)[-2:])


def as_threefry(key: Key) -> Key:
    """Reuse a key for a distribution of the user's: `jax.random.poisson` takes no other kind."""
    return jax.random.wrap_key_data(jax.random.key_data(key)[-2:], impl="threefry2x32")


def _random_bits() -> int:
    return min(32, jnp.finfo(jnp.result_type(float)).nmant)


@jax.jit(static_argnums=1)
def draw_uniform_pair(
    key: Key, shape: tuple[int, ...]
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw two independent arrays, uniform on the open interval (0, 1).

    They have 23 random bits in float32 and 32 in float64.
    """
    # Splitting keeps two words of each hash, where `jax.random.uniform` keeps one.
    words = jax.random.key_data(jax.random.split(as_philox(key), shape))
    bits = _random_bits()
    first, second = (
        ((words[..., i] >> (32 - bits)).astype(float) + 0.5) * 2.0**-bits for i in range(2)
    )
    return first, second


def draw_uniform(key: Key, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Draw from the uniform distribution on the open interval (0, 1)."""
    return draw_uniform_pair(key, tuple(shape))[0]


@cache
def _quantile_polynomial(bits: int) -> Polynomial:
    """Interpolate Φ⁻¹(u) / (2u − 1), which is smooth in q = √(2 − log 4u(1 − u))."""

    def ratio(q: np.ndarray) -> np.ndarray:
        v = np.sqrt(-np.expm1(2 - q**2))
        return -special.ndtri(np.exp(2 - q**2) / (2 + 2 * v)) / v

    domain = np.sqrt([2, 2 + bits * np.log(2)])
    return Chebyshev.interpolate(ratio, bits - 11, domain).convert(domain, Polynomial)


@jax.jit
def normal_quantile(u: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Give Φ⁻¹(u) for a uniform from this module, more cheaply than `jax.lax.erf_inv` does."""
    polynomial = _quantile_polynomial(_random_bits())
    offset, scale = map(float, polynomial.mapparms())
    x = offset + scale * jnp.sqrt(2 - jnp.log(4 * u * (1 - u)))
    return (2 * u - 1) * evaluate(polynomial.coef.tolist(), x)


def draw_normal_and_uniform(
    key: Key, shape: tuple[int, ...]
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw a standard normal array and an independent uniform one."""
    # As a complex number, both come out of one kernel and so of one hash.
    pair = stored(lax.complex(*draw_uniform_pair(key, tuple(shape))))
    return stored(normal_quantile(pair.real)), pair.imag
