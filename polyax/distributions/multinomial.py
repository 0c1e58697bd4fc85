"""Exact binomial and multinomial draws, at a cost that does not grow with the total.

They count in floats, so call them in float64 unless totals are small. JAX's own binomial has a
wrong term in its acceptance test.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jax.scipy.special import gammaln
from jaxtyping import Array, Float

from polyax.distributions.uniform import Key, draw_uniform, draw_uniform_pair

Batch = Float[Array, "*batch"]


def _by_inversion(key: Key, n: Batch, p: Batch) -> Batch:
    """Walk up the CDF, which is short when the mean is under 10."""

    def step(carry: tuple) -> tuple:
        k, mass, left, count = carry
        mass = mass * (n - k) / (k + 1) * (p / (1 - p))
        return k + 1, mass, left - mass, count + ((left > 0) & (k < n))

    mass = jnp.exp(n * jnp.log1p(-p))
    start = 0.0, mass, draw_uniform(key, n.shape) - mass, jnp.zeros_like(n)
    return lax.while_loop(lambda c: ((c[2] > 0) & (c[1] > 0)).any(), step, start)[3]


def _by_rejection(key: Key, n: Batch, p: Batch) -> Batch:
    """Transformed rejection (Hörmann 1993), for p ≤ ½ and a mean of at least 10."""
    spread, mode = jnp.sqrt(n * p * (1 - p)), jnp.floor((n + 1) * p)
    b = 1.15 + 2.53 * spread
    a = -0.0873 + 0.0248 * b + 0.01 * p
    top, log_odds = gammaln(mode + 1) + gammaln(n - mode + 1), jnp.log(p / (1 - p))

    def attempt(carry: tuple[Key, Batch]) -> tuple[Key, Batch]:
        key, round_key = jax.random.split(carry[0])
        u, v = draw_uniform_pair(round_key, n.shape)
        edge = 0.5 - jnp.abs(u - 0.5)
        k = jnp.floor((2 * a / edge + b) * (u - 0.5) + n * p + 0.5)
        height = top - gammaln(k + 1) - gammaln(n - k + 1) + (k - mode) * log_odds
        under = jnp.log(v * (2.83 + 5.1 / b) * spread / (a / edge**2 + b)) <= height
        return key, jnp.where((carry[1] < 0) & (k >= 0) & (k <= n) & under, k, carry[1])

    return lax.while_loop(lambda c: (c[1] < 0).any(), attempt, (key, jnp.full_like(n, -1)))[1]


def draw_binomial(key: Key, n: Batch, log_odds: Batch) -> Batch:
    """Draw from Binomial(n, sigmoid(log_odds))."""
    short_key, long_key = jax.random.split(key)
    p = jax.nn.sigmoid(-jnp.abs(log_odds))
    long = (n * p >= 10) & (n < jnp.inf)
    rarer = jnp.where(
        long,
        _by_rejection(long_key, jnp.where(long, n, 100), jnp.where(long, p, 0.5)),
        _by_inversion(short_key, jnp.where(long, 0, n), p),
    )
    return jnp.where(log_odds > 0, n - rarer, rarer)


def draw_multinomial(
    key: Key, total: Batch, logits: Float[Array, "*batch category"]
) -> Float[Array, "*batch category"]:
    """Split each total between the halves of the categories, then of each half, and so on."""
    size = logits.shape[-1]
    depth = max(1, (size - 1).bit_length())
    half = 2 ** (depth - 1)

    def pad(x: Array, length: int, fill: float) -> Array:
        return jnp.pad(x, [(0, 0)] * total.ndim + [(0, length - x.shape[-1])], constant_values=fill)

    def merge(logs: Array, _: None) -> tuple[Array, Array]:
        left, right = logs[..., ::2], logs[..., 1::2]
        odds = jnp.where(right == -jnp.inf, jnp.inf, left - right)
        return pad(jnp.logaddexp(left, right), 2 * half, -jnp.inf), odds

    def split(counts: Array, level: tuple[Key, Array]) -> tuple[Array, None]:
        parents = counts[..., :half]
        left = draw_binomial(level[0], parents, level[1])
        return jnp.stack([left, parents - left], axis=-1).reshape(counts.shape), None

    # Every level has the width of the last, so that one binomial is compiled and not one for each.
    odds = lax.scan(merge, pad(logits, 2 * half, -jnp.inf), length=depth)[1]
    levels = jax.random.split(key, depth), odds
    return lax.scan(split, pad(total[..., None], 2 * half, 0), levels, reverse=True)[0][..., :size]
