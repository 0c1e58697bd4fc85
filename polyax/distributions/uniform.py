"""The uniform and normal noise from which every other variate is made."""

import math

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

from polyax.distributions.fusion import stored

Key = PRNGKeyArray


def philox_key(words: UInt32[Array, "2"]) -> Key:
    """Make a key of JAX's Philox generator.

    On a CPU it is twice as fast as the default, Threefry, and compiles in a third of the time.
    """
    return jax.random.wrap_key_data(words, impl="philox4x32")


def as_philox(key: Key) -> Key:
    """Reuse the bits of any JAX key, typed or raw, as a Philox key."""
    return philox_key(jax.random.key_data(key)[-2:])


def draw_uniform_pair(
    key: Key, shape: tuple[int, ...]
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw two independent arrays, uniform on the open interval (0, 1).

    They have 23 random bits in float32 and 32 in float64.
    """
    # Splitting keeps two words of each hash, where `jax.random.uniform` keeps one.
    words = jax.random.key_data(jax.random.split(as_philox(key), shape))
    bits = min(32, jnp.finfo(jnp.result_type(float)).nmant)
    first, second = (
        ((words[..., i] >> (32 - bits)).astype(float) + 0.5) * 2.0**-bits for i in range(2)
    )
    return first, second


def draw_uniform(key: Key, shape: tuple[int, ...]) -> Float[Array, "*shape"]:
    """Draw from the uniform distribution on the open interval (0, 1)."""
    return draw_uniform_pair(key, shape)[0]


def draw_normal_and_uniform(
    key: Key, shape: tuple[int, ...]
) -> tuple[Float[Array, "*shape"], Float[Array, "*shape"]]:
    """Draw a standard normal array and an independent uniform one."""
    # As a complex number, both come out of one kernel and so of one hash.
    pair = stored(lax.complex(*draw_uniform_pair(key, shape)))
    return stored(math.sqrt(2) * lax.erf_inv(2 * pair.real - 1)), pair.imag
