import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from polyax.distributions.uniform import draw_uniform_pair, normal_quantile
from tests.standard_errors import assert_frequencies


def test_pairs_are_uniform_independent_and_inside_the_interval(x64):
    first, second = map(np.asarray, draw_uniform_pair(jax.random.key(0), (1000, 1000)))
    assert 0 < min(first.min(), second.min()) < max(first.max(), second.max()) < 1
    for a, b in ((first, second), (first[:, ::2], first[:, 1::2])):
        assert_frequencies((30 * a).astype(int) * 30 + (30 * b).astype(int), np.full(900, 1 / 900))


def test_the_normal_quantile_is_accurate_from_end_to_end(x64):
    """In float32 this is every uniform that can be drawn."""
    u = (np.arange(2**23) + 0.5) / 2**23
    u = np.r_[u, 2.0**-33, 1 - 2.0**-33] if x64 else u
    z = np.asarray(jax.jit(normal_quantile)(jnp.asarray(u)), float)
    assert np.abs(special.ndtr(z) - u).max() < (1e-9 if x64 else 2e-7)
    assert np.abs(z - special.ndtri(u)).max() < (1e-7 if x64 else 5e-6)
