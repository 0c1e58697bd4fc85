import jax
import numpy as np
import pytest
from scipy import stats

from polyax.distributions import NormalInverseWishart
from tests.standard_errors import assert_mean

SCALE = np.array([[2.0, 0.6, -0.3], [0.6, 1.0, 0.2], [-0.3, 0.2, 0.5]])
PRIOR = NormalInverseWishart(np.array([1.0, -2.0, 0.0]), 0.7, 11.5, SCALE)
POINTS = np.random.default_rng(0).normal(size=(6, 3))


def test_draws_have_the_right_moments():
    mean, covariance = map(np.asarray, PRIOR.sample(jax.random.key(0), (100_000,)))
    gap = mean - PRIOR.loc
    assert_mean(covariance, SCALE / (PRIOR.df - 4))
    assert_mean(np.linalg.inv(covariance), PRIOR.df * np.linalg.inv(SCALE))
    assert_mean(gap, 0)
    assert_mean(gap[:, :, None] * gap[:, None] - covariance / PRIOR.mean_precision, 0)


def test_log_prob_matches_scipy():
    mean, covariance = POINTS[0], np.cov(POINTS.T)
    expected = stats.invwishart(PRIOR.df, SCALE).logpdf(covariance) + stats.multivariate_normal(
        PRIOR.loc, covariance / PRIOR.mean_precision
    ).logpdf(mean)
    np.testing.assert_allclose(PRIOR.log_prob(mean, covariance), expected, rtol=1e-5)


def test_the_update_is_bayes_rule():
    with jax.enable_x64(True):
        means, covariances = PRIOR.sample(jax.random.key(0), (5,))
        ratio = PRIOR.update(POINTS).log_prob(means, covariances) - PRIOR.log_prob(
            means, covariances
        )
        likelihood = [
            stats.multivariate_normal(*each).logpdf(POINTS).sum()
            for each in zip(means, covariances, strict=True)
        ]
        assert np.ptp(np.asarray(ratio) - likelihood) < 1e-8


def test_weights_select_points_for_each_of_a_batch():
    both = PRIOR.update(POINTS, np.array([[1, 1, 0, 0, 1, 0], [0] * 6]))
    for field, some, none in zip(both, PRIOR.update(POINTS[[0, 1, 4]]), PRIOR, strict=True):
        np.testing.assert_allclose(field, [some, none], rtol=1e-5)
    assert both.sample(jax.random.key(0), (4,))[1].shape == (4, 2, 3, 3)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"df": 2.0}, "df must exceed 2"),
        ({"mean_precision": 0.0}, "mean_precision must be positive"),
        ({"scale_matrix": -SCALE}, "positive definite"),
        ({"loc": np.zeros(2)}, "shapes"),
    ],
)
def test_improper_priors_are_refused(change, message):
    with pytest.raises(ValueError, match=message):
        PRIOR._replace(**change).validate()
