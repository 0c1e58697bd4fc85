import jax.numpy as jnp
import numpy as np
import pytest
from numpyro import distributions as dist
from scipy import stats

import polyax as px
from polyax.models import DPDistribution
from tests.standard_errors import assert_mean

VALUES = np.array([0.3, 1.2, 1.2, 2.0, 4.5, -0.7])


@pytest.mark.slow
def test_the_cdf_is_beta_and_the_quantiles_invert_it(tmp_path):
    fit = px.fit(DPDistribution(3.0, dist.Normal(1.0, 2.0)), VALUES)
    points = np.array([-2.0, 1.2, 3.0])
    mean = (3 * stats.norm.cdf(points, 1, 2) + (points[:, None] >= VALUES).sum(axis=1)) / 9
    draws = fit.cdf(points).values.reshape(-1, 3)
    assert_mean(draws, mean)
    assert_mean((draws - mean) ** 2, mean * (1 - mean) / 10)
    assert ((fit.quantile(0.5) <= 1.2) == (fit.cdf(1.2) >= 0.5)).all()
    assert_mean(fit.expectation(jnp.square).values.ravel(), (3 * 5 + (VALUES**2).sum()) / 9)
    fit.save(tmp_path / "fit.nc")
    np.testing.assert_allclose(
        px.load(tmp_path / "fit.nc").expectation(lambda y: y), fit.posterior["mean"]
    )


def test_a_concentration_of_zero_is_the_bayesian_bootstrap():
    fit = px.fit(DPDistribution(0), VALUES + 1e9)
    means = fit.posterior["mean"].values.ravel() - 1e9
    assert_mean(means, VALUES.mean())
    assert_mean((means - VALUES.mean()) ** 2, VALUES.var() / 7)
    assert np.isin(fit.quantile([0.01, 0.99]), VALUES + 1e9).all()


def test_values_outside_the_base_are_refused():
    with pytest.raises(ValueError, match=r"row 5, column 0 holds -0\.7"):
        px.fit(DPDistribution(base=dist.Exponential(1.0)), VALUES)
