import jax
import numpy as np
import pytest

from polyax.distributions import LogisticNormal, draw_dirichlet
from tests.standard_errors import assert_mean

LOC, COVARIANCE = np.array([0.5, -0.3]), np.array([[1.0, -0.4], [-0.4, 0.6]])


def test_log_ratios_of_draws_have_the_given_moments():
    draws = np.asarray(LogisticNormal(LOC, COVARIANCE).sample(jax.random.key(0), (100_000,)))
    ratios = np.log(draws[:, :2] / draws[:, 2:])
    assert_mean(ratios, LOC)
    assert_mean((ratios - LOC)[:, :, None] * (ratios - LOC)[:, None], COVARIANCE)


def test_the_density_integrates_to_one_over_the_simplex():
    uniform = draw_dirichlet(jax.random.key(0), np.ones((200_000, 3)))
    assert_mean(np.exp(LogisticNormal(LOC, COVARIANCE).log_prob(uniform)) / 2, 1)


def test_the_three_matrices_agree_and_batches_pass_through_jit():
    loc, x = np.stack([LOC, -LOC]), np.array([0.2, 0.5, 0.3])
    expected = LogisticNormal(loc, COVARIANCE).log_prob(x)
    for law in (
        LogisticNormal(loc, precision_matrix=np.linalg.inv(COVARIANCE)),
        LogisticNormal(loc, scale_tril=np.linalg.cholesky(COVARIANCE)),
    ):
        assert law.shape() == (2, 3)
        np.testing.assert_allclose(jax.jit(lambda d: d.log_prob(x))(law), expected, rtol=1e-5)
    with pytest.raises(ValueError, match="exactly one"):
        LogisticNormal(LOC)
