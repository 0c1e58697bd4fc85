import arviz as az
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import polyax as px
from polyax.models import DMCounts, DMRegression, LogisticNormalCounts

NAMES = ["p", "q", "r", "s"]
BASE, TREATED, SLOPE = (
    np.log([20.0, 10, 6, 4]),
    np.array([0, 1.2, 0, 0]),
    np.array([0, 0, -0.03, 0]),
)


def simulate(size=120):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"arm": rng.choice(["control", "drug"], size), "year": rng.integers(1990, 2030, size)}
    )
    a = np.exp(
        BASE + np.outer(table["arm"] == "drug", TREATED) + np.outer(table["year"] - 2010, SLOPE)
    )
    counts = pd.DataFrame(rng.multinomial(400, [*map(rng.dirichlet, a)]), columns=NAMES)
    return pd.concat([pd.Series([f"m{i}" for i in range(size)], name="id"), counts, table], axis=1)


TABLE = simulate()
MODELS = {
    "counts": DMCounts(columns=NAMES),
    "dense": DMRegression("~ arm + year"),
    "sparse": DMRegression("p + q + r + s ~ arm + year", reference="s", sparse=True),
    "normal": LogisticNormalCounts("~ arm + year"),
}


@pytest.fixture(scope="module")
def fits():
    return {
        name: px.fit(model, TABLE, num_chains=2, num_samples=500) for name, model in MODELS.items()
    }


@pytest.mark.slow
def test_planted_effects_are_found_in_the_datas_own_units(fits):
    truth = np.r_[TREATED, SLOPE]
    for name in ("dense", "sparse"):
        effects = fits[name].effects()
        assert (abs(effects["mean"] - truth) <= 3.5 * effects["sd"]).all()
        factor = fits[name].overdispersion().loc["variance_factor"]
        assert (
            abs(factor["mean"] - (1 + 399 / (1 + np.exp(BASE + TREATED / 2).sum())))
            < 3 * factor["sd"]
        )
    changed = fits["sparse"].changed()
    assert set(changed.index) == {("arm[T.drug]", "q"), ("year", "r")}
    assert not changed["borderline"].any()
    assert "q with arm[T.drug]" in repr(fits["sparse"])
    shift = special.log_softmax(BASE + TREATED) - special.log_softmax(BASE)
    for name in ("dense", "sparse", "normal"):
        got = fits[name].effects().loc["arm[T.drug]", "log2_fold_change"]
        np.testing.assert_allclose(got, shift / np.log(2), atol=0.25)


@pytest.mark.parametrize("name", ["dense", "normal"])
def test_predictions_use_the_fits_coding_of_new_rows(fits, name):
    table = fits[name].predict(pd.DataFrame({"year": [2020], "arm": ["drug"]}, index=["new"]))
    expected = special.softmax(BASE + TREATED + 10 * SLOPE)
    assert (abs(table.loc["new", "mean"] - expected) < 3.5 * table.loc["new", "sd"]).all()
    assert (table["sd"] < 0.02).all()
    with pytest.raises(ValueError, match="placebo"):
        fits[name].predict(pd.DataFrame({"year": [2020], "arm": ["placebo"]}))


def test_proportions_are_shrunk_and_labelled(fits):
    raw = TABLE[NAMES].to_numpy() / 400
    for fit in fits.values():
        assert fit.proportions.indexes["row"][3] == "m3"
        np.testing.assert_allclose(fit.proportions.sum("category"), 1, rtol=1e-5)
        np.testing.assert_allclose(fit.proportions, raw, atol=0.04)
        assert (fit.proportions.std("row") < raw.std(axis=0)).all()
    for name in ("counts", "dense"):
        draws = fits[name].proportion_draws(300)
        assert abs(draws.mean("sample") - fits[name].proportions).max() < 5 * 0.025 / 300**0.5


def test_loo_ranks_the_models_and_their_likelihoods_are_right(fits):
    scores = {}
    for name, fit in fits.items():
        result = az.loo(fit.log_likelihood(), pointwise=True)
        assert result.pareto_k.max() < 0.7
        scores[name] = float(getattr(result, "elpd", None) or result.elpd_loo)
    assert scores["sparse"] > scores["dense"] > scores["counts"] + 50
    assert abs(scores["normal"] - scores["dense"]) < 25

    counts, row = (
        TABLE[NAMES].to_numpy()[5],
        np.array([1, TABLE["arm"][5] == "drug", TABLE["year"][5]]),
    )
    draw = fits["dense"].posterior.isel(chain=1, draw=7)
    exact = stats.dirichlet_multinomial.logpmf(
        counts, np.exp(row @ draw["coefficients"].values), 400
    )
    assert fits["dense"].tree["log_likelihood"]["y"][1, 7, 5] == pytest.approx(exact, abs=1e-4)

    draw, correlation = fits["normal"].posterior.isel(chain=1, draw=7), np.eye(4)
    correlation[np.triu_indices(4, 1)] = correlation.T[np.triu_indices(4, 1)] = draw["correlation"]
    covariance = correlation * np.outer(draw["logit_scale"], draw["logit_scale"]) + 0.01
    logits = np.random.default_rng(0).multivariate_normal(
        row @ draw["coefficients"].values, covariance, 400_000
    )
    exact = np.log(stats.multinomial.pmf(counts, 400, special.softmax(logits, axis=1)).mean())
    assert fits["normal"].tree["log_likelihood"]["y"][1, 7, 5] == pytest.approx(exact, abs=0.05)


def test_a_saved_fit_gives_the_same_answers(fits, tmp_path):
    for fit in fits.values():
        fit.save(tmp_path / "fit.nc")
        loaded = px.load(tmp_path / "fit.nc")
        assert (loaded.model, repr(loaded)) == (fit.model, repr(fit))
        assert loaded.proportions.identical(fit.proportions)
        assert len(az.summary(loaded.idata))


def test_diagnostics_are_arvizs(fits):
    draws = fits["counts"].posterior["intraclass_correlation"].values
    ours = fits["counts"].diagnostics().loc["intraclass_correlation"]
    assert ours["ess_bulk"] == pytest.approx(float(az.ess(draws)), rel=0.05)
    assert ours["r_hat"] == pytest.approx(float(az.rhat(draws, method="z_scale")), abs=1e-3)
    with pytest.warns(px.results.ConvergenceWarning, match="longer chains"):
        px.fit(MODELS["dense"], TABLE, num_warmup=0, num_samples=20)


@pytest.mark.slow
def test_a_planted_correlation_is_recovered():
    rng, covariance, centring = np.random.default_rng(0), np.eye(4), np.eye(4) - 1 / 4
    covariance[0, 1] = covariance[1, 0] = 0.8
    logits = rng.multivariate_normal(BASE, covariance, 1500)
    counts = rng.multinomial(200, special.softmax(logits, axis=1))
    fit = px.fit(LogisticNormalCounts(), counts, num_chains=2, num_samples=200)
    np.testing.assert_allclose(fit.covariance, np.cov(centring @ logits.T), atol=0.03)
    assert fit.correlations().index[0] == (0, 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [DMCounts(), DMRegression("~ x"), LogisticNormalCounts("~ x")],
    ids=["counts", "dense", "normal"],
)
def test_no_overdispersion_an_empty_row_and_an_empty_category_are_found_and_said(model):
    rng = np.random.default_rng(0)
    for total in (500, 5_000_000):
        counts = np.pad(rng.multinomial(total, rng.dirichlet(np.full(12, 30)), 60), (0, 1))
        fit = px.fit(
            model, px.data.CountTable(counts, covariates=pd.DataFrame({"x": np.arange(61) % 2}))
        )
        assert all(np.isfinite(x).all() for x in [*fit.posterior.values(), fit.proportions])
        overdispersion, _, rows, categories = fit.findings()
        assert overdispersion.startswith("No overdispersion found: at most 1")
        assert (rows[-5:], categories[-5:]) == (": 60.", ": 12.")
        np.testing.assert_allclose(fit.proportions[-1], counts.sum(0) / counts.sum(), atol=0.005)


def test_a_fixed_concentration_gives_the_conjugate_answer():
    fit = px.fit(DMCounts(concentration=[1, 3]), [[4, 0], [0, 0]])
    np.testing.assert_allclose(fit.proportions, [[5 / 8, 3 / 8], [1 / 4, 3 / 4]])
    with pytest.raises(ValueError, match="nothing to do"):
        px.fit(fit.model, fit.data, method="nuts")


def test_loo_scores_a_row_with_no_counts_as_certain():
    counts = [[0, 0], [9, 1], [2, 8], [5, 5], [7, 3]]
    fits = [px.fit(px.models.DMCounts(concentration=a), counts, num_samples=50) for a in (1.0, 3.0)]
    expected = stats.betabinom.logpmf([9, 2, 5, 7], 10, 1, 1).sum() / 5
    assert px.compare(fits).loc[0, "score"] == pytest.approx(expected, rel=1e-5)
