import jax
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist
from scipy import optimize, stats

import polyax as px
from polyax.inference import NUTS, SVI, fit_dirichlet_multinomial
from tests.compilations import count_compilations
from tests.correctness.cases import CASES, COUNTS
from tests.correctness.topic_models import enumerate_lda
from tests.planted import planted_corpus, true_order
from tests.standard_errors import LIMIT, mean_and_error

RNG = np.random.default_rng(0)
X = RNG.multinomial(60, RNG.dirichlet([1.0, 2.0, 5.0], 80))
MODEL = px.models.DMCounts(concentration=dist.Gamma(2.0, 0.5))
# The methods share their code, so each model takes one. Other tests cover more pairs.
BASELINES = {
    "LDA": "svi",
    "CTM": "map",
    "DMRegression, sparse": "svi",
    "LogisticNormalCounts": "map",
    "DPDistribution": NUTS(max_tree_depth=4),
    "HDPTopics": "map",
    "NestedDP": "svi",
    "DPMixture": "svi",
    "NaiveBayes, collapsed": "map",
    "FiniteMixture, of a user's family": "nuts",
}


def likelihood(logs):
    return stats.dirichlet_multinomial.logpmf(X, np.exp(logs), 60).sum()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::polyax.results.ConvergenceWarning")
@pytest.mark.parametrize(("name", "method"), BASELINES.items())
def test_a_baseline_gives_the_models_own_kind_of_fit(name, method, tmp_path):
    case = CASES[name]
    fit = px.fit(case.model, case.data, method=method, num_chains=2, num_warmup=60, num_samples=10)
    assert type(fit) is px.api.REGISTRY[type(case.model)].fit
    assert all(np.isfinite(x).all() for x in fit.posterior.values())
    assert len(fit.summary())
    fit.save(tmp_path / "fit.nc")
    assert repr(px.load(tmp_path / "fit.nc")) == repr(fit)


def test_map_is_the_mode_of_the_unconstrained_coordinates():
    def potential(logs):
        return -likelihood(logs) - (2 * logs - 0.5 * np.exp(logs)).sum()

    mode = np.exp(optimize.minimize(potential, np.zeros(3)).x)
    fit = px.fit(MODEL, X, method="map")
    np.testing.assert_allclose(fit.posterior["concentration"], [[mode]], rtol=2e-3)
    with pytest.warns(px.results.ConvergenceWarning, match="mode was not reached"):
        px.fit(MODEL, X, method="map", num_warmup=3)


def test_the_mode_under_flat_priors_is_each_groups_maximum_likelihood():
    table = pd.DataFrame(X, columns=[*"abc"]).assign(late=np.arange(80) >= 40)
    flat = px.models.DMRegression("~ late", effect_scale=1e3, intercept_scale=1e3)
    coefficients = px.fit(flat, table, method="map").posterior["coefficients"].values[0, 0]
    expected = [fit_dirichlet_multinomial(x).concentration for x in (X[:40], X[40:])]
    np.testing.assert_allclose(np.exp(coefficients.cumsum(axis=0)), expected, rtol=0.01)


def test_svi_finds_the_centre_and_says_that_it_is_an_approximation():
    exact, fit = (px.fit(MODEL, X, method=method) for method in ("gibbs", SVI(learning_rate=0.03)))
    exact, got = (np.log(x.posterior["concentration"].values) for x in (exact, fit))
    assert (abs(got.mean((0, 1)) - exact.mean((0, 1))) < 0.15 * exact.std((0, 1))).all()
    # Independent normals have the conditional spread.
    conditional = np.diag(np.linalg.inv(np.cov(exact.reshape(-1, 3).T))) ** -0.5
    np.testing.assert_allclose(got.std((0, 1)), conditional, rtol=0.15)
    assert "approximation" in repr(fit)


def test_nuts_compiles_once_for_any_prior_length_seed_and_counts():
    px.fit(MODEL, X, method="nuts")
    other = px.models.DMCounts(concentration=dist.Gamma(3, 1))
    with count_compilations() as compilations:
        fit = px.fit(other, X[:, ::-1], method=NUTS(target_accept_prob=0.9), num_warmup=700, seed=3)
    assert not compilations
    statistics = fit.tree["sample_stats"]
    assert 0.88 < statistics["acceptance_rate"].mean() < 0.97
    assert (statistics["step_size"].std("draw") < 1e-5).all()


def test_a_dense_mass_shortens_the_trajectories():
    fits = (px.fit(MODEL, X, method=NUTS(dense_mass=dense)) for dense in (False, True))
    diagonal, dense = (
        fit.diagnostics()["ess_bulk"].min() / fit.tree["sample_stats"]["n_steps"].sum()
        for fit in fits
    )
    assert dense > 2 * diagonal


def test_divergences_are_reported():
    with pytest.warns(px.results.ConvergenceWarning) as caught:
        px.fit(MODEL, X, method=NUTS(target_accept_prob=0.01), num_samples=100)
    assert "followed a divergence" in str(caught[0].message)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*divergence")
def test_nuts_on_lda_matches_enumeration_though_topics_underflow():
    prior = dist.Gamma(2.0, 3.0)
    model = px.models.LDA(2, doc_concentration=prior, word_concentration=dist.Gamma(20.0, 500.0))
    fit = px.fit(model, COUNTS, method=NUTS(target_accept_prob=0.95), num_chains=2, num_warmup=400)
    for name, (exact, noise) in list(enumerate_lda(model, COUNTS).items())[2:]:
        mean, error = mean_and_error(fit.posterior[name])
        assert abs(mean - exact) < LIMIT * np.hypot(error, noise)


def test_the_mode_has_the_planted_topics():
    planted = planted_corpus()
    model = px.models.LDA(4, doc_concentration=1.0, word_concentration=0.2)
    fit = px.fit(model, planted.corpus, method="map", num_chains=2)
    assert sorted(true_order(fit)) == [0, 1, 2, 3]
    assert fit.transform(planted.corpus[:2]).shape == (2, 4)


def test_maximum_likelihood_is_scipys_and_keeps_unused_categories_and_empty_rows():
    best = optimize.minimize(lambda x: -likelihood(x), np.zeros(3), method="Nelder-Mead", tol=1e-9)
    estimate = fit_dirichlet_multinomial(pd.DataFrame(np.pad(X, (0, 1)), columns=[*"abcd"]))
    np.testing.assert_allclose(estimate.concentration[[*"abcd"]], [*np.exp(best.x), 0], rtol=1e-5)
    assert estimate.log_likelihood == pytest.approx(-best.fun, abs=1e-8)
    assert not jax.enable_x64.value


@pytest.mark.parametrize(
    ("counts", "correlation", "value"),
    [
        ([[30, 10], [29, 11], [31, 9]], 0, stats.binom.logpmf([30, 29, 31], 40, 0.75).sum()),
        ([[7, 0], [0, 2], [3, 0]], 1, np.log(4 / 27)),
        ([[1, 0], [0, 1]], 0, np.log(1 / 4)),
        ([[5, 0], [2, 0]], 0, 0),
    ],
)
def test_a_maximum_on_the_boundary_is_reported_as_such(counts, correlation, value):
    estimate = fit_dirichlet_multinomial(counts)
    assert estimate.intraclass_correlation == correlation
    assert estimate.log_likelihood == pytest.approx(value, abs=1e-9)
    assert not estimate.concentration.isna().any()
