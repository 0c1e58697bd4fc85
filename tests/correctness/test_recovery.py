"""The CTM finds a planted covariance, on the centred log-ratio scale."""

import numpy as np
import pytest

import polyax as px
from tests.planted import planted_corpus, true_order

CORRELATED = np.eye(5)
CORRELATED[[0, 1], [1, 0]], CORRELATED[[2, 3], [3, 2]] = 0.7, -0.8


@pytest.mark.slow
@pytest.mark.parametrize("covariance", [CORRELATED, np.eye(5)], ids=["negative", "none"])
def test_planted_covariance_is_recovered(covariance):
    centring = np.eye(5) - 1 / 5
    expected = centring @ covariance @ centring
    scale = np.sqrt(np.diag(expected))
    corpus = planted_corpus(covariance, num_documents=2000, length=100).corpus
    fit = px.fit(px.models.CTM(5), corpus, num_chains=2, num_warmup=3000, num_samples=600)
    pairs = np.ix_(true_order(fit), true_order(fit))

    error = fit.posterior["correlation"][fit.reference_chain].std("draw").max().item()
    assert error < 0.04
    correlation = expected / np.outer(scale, scale)
    np.testing.assert_allclose(fit.correlation.values[pairs], correlation, atol=3 * error)
    np.testing.assert_allclose(fit.covariance.values[pairs], expected, atol=0.15)
