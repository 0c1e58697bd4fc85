import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from benchmarks import polya_gamma_reference as reference
from polyax.distributions import PolyaGamma
from polyax.distributions import polya_gamma_draws as draws_module
from tests.standard_errors import assert_mean

KEY = jax.random.key(3)
log_prob = jax.jit(lambda x, b, c: PolyaGamma(b, c).log_prob(x))


@pytest.mark.parametrize("c", [0.0, -2.0, 17.0, 19.0, 1000.0])
@pytest.mark.parametrize("b", [0.05, 0.7, 1.0, 2.5, 50.0, 1e5])
def test_draws_have_the_right_moments_and_laplace_transform(b, c, x64):
    x = np.asarray(PolyaGamma(b, c).sample(KEY, (200_000,)), float)
    assert (x > 0).all()
    assert np.isfinite(x).all()
    mean, variance, third = reference.cumulants(b, c)[:3]
    assert_mean(x, mean)
    assert_mean((x - mean) ** 2, variance)
    assert_mean((x - mean) ** 3, third)
    t = 1 / variance**0.5
    assert_mean(np.exp(-t * x - reference.log_laplace(t, b, c)), 1)


@pytest.mark.parametrize("method", ["series", "sum"])
@pytest.mark.parametrize(("b", "c"), [(0.05, 0.0), (0.9, 1.0), (1.0, 0.0), (1.0, 6.0), (3.4, 2.0)])
def test_quantiles_match_the_high_precision_cdf(b, c, method):
    x = np.asarray(PolyaGamma(b, c, method=method).sample(KEY, (200_000,)))
    for point in np.quantile(x[:1000], [0.01, 0.2, 0.5, 0.8, 0.99]):
        assert_mean(x <= point, reference.cdf(float(point), b, c))


def test_elements_of_a_mixed_batch_keep_their_own_law():
    law = PolyaGamma(jnp.array([0.2, 1.0, 1.0, 7.0, 3000.0]), jnp.array([1.0, 0, 40, -9, 2]))
    x = law.sample(KEY, (100_000,))
    assert_mean(x, law.mean)
    assert_mean((x - law.mean) ** 2, law.variance)


@pytest.mark.slow
def test_draws_add_in_b():
    total = PolyaGamma(jnp.array([0.4, 1.9]), 1.5).sample(KEY, (50_000,)).sum(axis=1)
    whole = PolyaGamma(2.3, 1.5).sample(jax.random.key(4), (50_000,))
    assert stats.ks_2samp(total, whole).pvalue > 1e-3


@pytest.mark.parametrize("b", [1.0, 1.5, 4.0, 30.0, 200.0, 1e5])
def test_the_series_is_within_a_millionth_of_the_law(b):
    for c in [0.01, 1.3, 4.0, 6.7, 9.4, 12.1, 14.8, 17.5, 17.99, 18.0]:
        terms = int(draws_module.num_terms(jnp.array(b), jnp.array(c)))
        assert reference.series_distance(b, c, terms) < 1e-6
    assert reference.series_distance(1.0, 9.0, 2) > 1e-5


def test_the_jumps_are_bounded_by_their_proposals():
    intensity = draws_module.jump_intensity(jnp.geomspace(1e-12, 100, 100_000))
    assert 0 < intensity.min() < intensity.max() < draws_module.JUMP_BOUND


@pytest.mark.slow
@pytest.mark.parametrize("c", [0.0, 1e-6, 0.01, 1.0, -3.99, 4.0, 30.0, 1000.0])
def test_mean_and_variance(c, x64):
    law = PolyaGamma(2.5, c)
    np.testing.assert_allclose(
        [law.mean, law.variance], reference.cumulants(2.5, c)[:2], rtol=1e-8 if x64 else 2e-6
    )
    assert np.isfinite(jax.grad(lambda c: PolyaGamma(2.5, c).variance)(c))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("b", "c"),
    [(b, c) for b in (0.01, 0.3, 1.0, 2.5, 50.0) for c in (0.0, -5.0, 100.0)]
    + [(1.0, 1000.0), (1000.0, 0.5)],
)
def test_log_prob_matches_high_precision(b, c, x64):
    mean, variance = reference.cumulants(b, c)[:2]
    spread = np.sqrt(np.log1p(variance / mean**2))
    x = np.float32(mean * np.exp(spread * np.linspace(-4, 4, 5) - spread**2 / 2)).astype(float)
    expected = [reference.log_density(point, b, c) for point in x]
    np.testing.assert_allclose(log_prob(x, b, c), expected, atol=1e-10 if x64 else 1e-4, rtol=0)


@pytest.mark.parametrize("c", [0.0, 3.0])
def test_log_prob_has_the_right_gradient(c):
    point, step = np.array([0.4, 2.0, c]), 1e-5 * np.eye(3)
    expected = [
        (reference.log_density(*point + h) - reference.log_density(*point - h)) / 2e-5 for h in step
    ]
    np.testing.assert_allclose(jax.grad(log_prob, (0, 1, 2))(*point), expected, atol=1e-4)


def test_log_prob_is_never_nan_in_the_far_tails():
    x = jnp.concatenate([jnp.array([-1.0, 0.0, jnp.inf]), jnp.geomspace(1e-8, 1e5, 200)])
    for b, c in [(0.05, 0.0), (1.0, 2.0), (200.0, 1000.0), (1000.0, 0.0)]:
        values = log_prob(x, b, c)
        assert (values[:3] == -np.inf).all()
        assert np.isfinite(values[3:]).all()


@pytest.mark.slow
def test_it_is_a_pytree_that_keeps_its_method_and_shape():
    law = jax.jit(lambda law: law)(PolyaGamma(jnp.ones((2, 1)), jnp.zeros(3), method="sum"))
    assert (law.method, law.batch_shape, law.mean.shape) == ("sum", (2, 3), (2, 3))
    assert law.expand((4, 2, 3)).sample(KEY, (5,)).shape == (5, 4, 2, 3)


def test_bad_arguments_are_refused():
    with pytest.raises(ValueError, match="'series', 'sum'"):
        PolyaGamma(1.0, method="normal")
    with pytest.raises(ValueError, match="invalid b"):
        PolyaGamma(-1.0, validate_args=True)
