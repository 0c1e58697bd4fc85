import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special, stats

from polyax.distributions import draw_dirichlet, draw_gamma, draw_log_gamma
from polyax.distributions.gamma import refresh_dirichlet
from tests.standard_errors import assert_mean

KEY = jax.random.key(1)


@pytest.mark.slow
@pytest.mark.parametrize("size", [40_000, 400_001], ids=["whole rounds", "sparse rounds"])
@pytest.mark.parametrize("a", [1e-4, 0.01, 0.5, 1.0, 2.7, 100.0, 1e6])
def test_gamma_has_the_gamma_distribution(a, size, x64):
    logs = np.asarray(draw_log_gamma(KEY, jnp.full(size, a)), float)
    tiny = np.exp(np.minimum(a * logs - special.gammaln(a + 1), 0))
    uniform = np.where(logs < -30, tiny, special.gammainc(a, np.exp(logs)))
    assert stats.kstest(uniform, "uniform").pvalue > 1e-3


def test_each_element_keeps_its_own_concentration_when_retried():
    a = np.array([0.02, 30.0, 0.4])
    assert_mean(draw_log_gamma(KEY, np.tile(a, (200_000, 1))), special.digamma(a))


def test_edge_concentrations_return_and_do_not_loop():
    draws = draw_gamma(KEY, jnp.array([0.0, -1.0, jnp.nan, jnp.inf, 1e30]))
    np.testing.assert_allclose(draws, [0, np.nan, np.nan, np.nan, 1e30], rtol=1e-4)
    assert draw_gamma(KEY, jnp.zeros((0, 3))).shape == (0, 3)


@pytest.mark.parametrize("make", [jax.random.PRNGKey, lambda s: jax.random.key(s, impl="rbg")])
def test_any_kind_of_key_works(make):
    assert draw_gamma(make(0), 2.0) != draw_gamma(make(1), 2.0)


@pytest.mark.parametrize("scale", [1e-5, 1.0, 1e3])
def test_dirichlet_moments(scale):
    a = scale * np.array([1.0, 2.0, 5.0])
    draws = np.asarray(draw_dirichlet(KEY, np.tile(a, (100_000, 1))), float)
    np.testing.assert_allclose(draws.sum(axis=1), 1, atol=1e-6)
    assert_mean(draws, a / a.sum())
    assert_mean(draws**2, a * (a + 1) / (a.sum() * (a.sum() + 1)))


refresh = jax.jit(refresh_dirichlet)


@pytest.mark.parametrize("scale", [0.002, 0.3, 3.0])
def test_refreshing_keeps_the_dirichlet(scale):
    prior, counts = scale * np.array([1.0, 2.0, 6.0]), np.tile([[0], [1], [0]], (1, 100_001))
    a = prior + counts[:, 0]
    current = draw_dirichlet(KEY, prior[:, None] + counts, axis=0)
    for key in jax.random.split(jax.random.key(2), 5):
        current = refresh(key, current, counts, prior, np.full(100_001, a.sum()))
    assert_mean(current.T, a / a.sum())
    assert_mean(current.T**2, a * (a + 1) / (a.sum() * (a.sum() + 1)))


def test_refreshing_renews_nearly_every_entry_in_every_chunk():
    counts = np.zeros((20_003, 5), int)
    start = np.asarray(draw_dirichlet(KEY, counts + 0.5, axis=0))
    after = np.asarray(refresh(jax.random.key(2), start, counts, 0.5, np.full(5, 20_003 / 2)))
    kept = np.isclose(after / start, np.median(after / start, axis=0), rtol=1e-5)
    assert max(part.mean() for part in np.array_split(kept, 40)) < 0.05
    assert_mean(20_003 * after.reshape(-1, 1) ** 2 * 20_003, 3)
