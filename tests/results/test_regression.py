import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpyro import distributions as dist
from scipy import optimize, special, stats
from sklearn import linear_model
from sklearn.gaussian_process import GaussianProcessRegressor, kernels

import polyax as px
from polyax.models import (
    BasisRegression,
    DPCurves,
    DPErrorRegression,
    DPRandomEffects,
    GPRegression,
    LogisticRegression,
    MultinomialRegression,
    NegativeBinomialRegression,
    from_spec,
    to_spec,
)
from polyax.results.observed import frame_from_variables, frame_to_variables

RNG = np.random.default_rng(0)
X, KIND = RNG.normal(size=400), RNG.choice(["a", "b"], 400)
ODDS = 0.3 + 1.2 * X - 0.8 * (KIND == "b")
TABLE = pd.DataFrame(
    {"x": X, "kind": KIND, "y": np.where(RNG.random(400) < special.expit(ODDS), "yes", "no")}
)
QUICK = {"num_chains": 2, "num_samples": 1000}


def assert_covers(fit, truth, name="coefficients"):
    draws = fit.posterior[name]
    assert (abs(draws.mean(("chain", "draw")) - truth) < 3.5 * draws.std(("chain", "draw"))).all()


def assert_survives_saving(fit, folder):
    fit.save(folder / "fit.nc")
    loaded = px.load(folder / "fit.nc")
    assert (loaded.model, repr(loaded)) == (fit.model, repr(fit))
    pd.testing.assert_frame_equal(loaded.predict(fit.data[:3]), fit.predict(fit.data[:3]))


@pytest.fixture(scope="module")
def logistic():
    return px.fit(LogisticRegression("y ~ x + kind"), TABLE, **QUICK)


def test_a_text_response_names_its_event_and_predicts(logistic, tmp_path):
    assert logistic.event == "yes"
    assert "The event is 'yes'" in repr(logistic)
    assert list(logistic.summary().index) == ["Intercept", "x", "kind[T.b]"]
    assert_covers(logistic, [0.3, 1.2, -0.8])
    assert logistic.notes == []
    band = logistic.predict(TABLE[["kind", "x"]], prob=0.999)
    assert ((band["lower"] < special.expit(ODDS)) & (special.expit(ODDS) < band["upper"])).all()
    assert (logistic.posterior_predictive() == "yes").mean() == pytest.approx(
        (TABLE["y"] == "yes").mean(), abs=0.01
    )
    first = special.expit(
        np.c_[np.ones(400), X, KIND == "b"] @ logistic.posterior["coefficients"].values[0, 0]
    )
    logs = logistic.log_likelihood()["log_likelihood"]["y"]
    np.testing.assert_allclose(logs[0, 0], stats.bernoulli.logpmf(TABLE["y"] == "yes", first))
    assert len(az.summary(logistic.idata)) == 3
    assert_survives_saving(logistic, tmp_path)


def test_units_and_offsets_of_columns_do_not_change_the_answer(logistic):
    table = TABLE.assign(x=2024 + 5e4 * X)
    other = px.fit(LogisticRegression("y ~ x + kind", event="no"), table, **QUICK)
    np.testing.assert_allclose(1 - other.predict()["mean"], logistic.predict()["mean"], atol=0.01)


def test_a_prior_is_in_the_datas_units():
    table, prior = (
        TABLE.assign(x=50 + 10 * X),
        dist.Normal(np.array([-2, 0.0, 1]), np.array([0.5, 0.02, 0.1])),
    )
    design, y = np.c_[np.ones(400), table["x"], KIND == "b"], TABLE["y"] == "yes"

    def loss(b):
        return (
            -stats.bernoulli.logpmf(y, special.expit(design @ b)).sum()
            + (((b - prior.loc) / prior.scale) ** 2).sum() / 2
        )

    mode = optimize.minimize(loss, prior.loc, method="Nelder-Mead").x
    found = px.fit(
        LogisticRegression("y ~ x + kind", coefficient_prior=prior), table, **QUICK
    ).summary()
    assert (abs(found["mean"] - mode) < 0.15 * found["sd"]).all()


@pytest.mark.parametrize(
    ("table", "note"),
    [
        (TABLE.assign(y=X > 0.1), r"predicted perfectly by x \(separation"),
        (TABLE.assign(kind=3 * X + 1), "x, kind are collinear"),
    ],
)
def test_separation_and_collinear_columns_give_a_finite_posterior_and_a_note(table, note):
    fit = px.fit(LogisticRegression("y ~ x + kind"), table, num_chains=2)
    assert abs(fit.posterior["coefficients"]).max() < 60
    assert pd.Series(fit.notes).str.contains(note).tolist() == [True]
    assert fit.notes[0] in repr(fit)


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        (
            LogisticRegression("y ~ x"),
            TABLE.assign(x=TABLE["x"].mask(TABLE.index.isin([3, 8]))),
            r"row 3, column 'x' is missing.*rows 8",
        ),
        (
            LogisticRegression("y ~ x"),
            TABLE.assign(y=TABLE["y"].mask(TABLE.index == 5)),
            "row 5, column 'y' is missing",
        ),
        (LogisticRegression("y ~ x", event="Yes"), TABLE, "did you mean 'yes'"),
        (LogisticRegression("y ~ x"), TABLE.assign(y=np.arange(400) % 3), "MultinomialRegression"),
        (
            LogisticRegression("y ~ x", trials="n"),
            TABLE.assign(y=2, n=[2] * 399 + [1]),
            "row 399, column 'y' holds 2.0",
        ),
        (
            LogisticRegression("y ~ x", coefficient_prior=dist.Normal(np.zeros(3), 1)),
            TABLE,
            "Intercept",
        ),
        (NegativeBinomialRegression("x ~ kind"), TABLE, "row 0, column 'x'.*whole number"),
        (NegativeBinomialRegression("y ~ x", exposure="x"), TABLE.assign(y=1), "must be positive"),
        (DPRandomEffects("x ~ y", group="kind", slopes="Y"), TABLE, "did you mean 'y'"),
        (GPRegression("x ~ kind"), TABLE, "more values than 0 and 1"),
        (DPErrorRegression("y ~ x"), TABLE.assign(y=1.0), "the same in every row"),
        (
            LogisticRegression("y ~ C(a):C(b)"),
            TABLE.assign(a=np.arange(400), b=X),
            "The limits are",
        ),
        (
            LogisticRegression("y ~ x"),
            TABLE.assign(x=pd.date_range("2020", periods=400)),
            "holds dates",
        ),
        (BasisRegression("x ~ y"), X, "needs a data frame"),
    ],
)
def test_bad_data_are_refused_by_column_and_row(model, table, message):
    with pytest.raises((TypeError, ValueError), match=message):
        px.fit(model, table)


def test_a_prior_that_is_built_on_a_normal_is_not_taken_for_one():
    with pytest.raises(TypeError, match="not LogNormal"):
        LogisticRegression("y ~ x", coefficient_prior=dist.LogNormal().expand([2]))


def test_narrow_and_nullable_columns_give_the_design_of_plain_ones():
    table = TABLE.assign(age=np.arange(400) % 90, tiny=X * 1e-12)
    model = LogisticRegression("y ~ I(age**2) + tiny + kind")
    expected = model.read(table).design.matrix
    for other in (table.astype({"age": "int8"}), table.convert_dtypes()):
        stored = frame_from_variables(xr.Dataset(frame_to_variables(other, "row")))
        for frame in (other, stored):
            np.testing.assert_allclose(model.read(frame).design.matrix, expected)


def test_dates_and_bins_are_the_same_levels_when_fitted_stored_and_new():
    days = pd.Series(pd.date_range("2020", periods=400)).dt.date[np.arange(400) % 5].values
    table = TABLE.assign(day=days, bin=pd.cut(X, 3), y=pd.qcut(ODDS, 2), other=b"\xff")
    model = LogisticRegression("y ~ bin", group="day").resolve(table)
    stored = model.read(frame_from_variables(xr.Dataset(frame_to_variables(table, "row"))))
    assert from_spec(to_spec(model)) == model
    assert (stored.groups.match(table) == np.arange(400) % 5).all()
    np.testing.assert_allclose(stored.design.standardise(table), model.read(table).design.matrix)
    assert (model.observed(table, stored) == (np.median(ODDS) < ODDS)).all()


def test_a_fit_keeps_its_own_rows_and_predictions_keep_the_callers_index():
    table = TABLE.copy()
    fit = px.fit(LogisticRegression("y ~ x + kind"), table, **QUICK)
    table.loc[0, "x"] = 99
    assert fit.data["x"][0] == X[0]
    assert list(fit.predict(pd.DataFrame({"kind": ["a", "b"], "x": 0}, [7, 3])).index) == [7, 3]


def test_curves_seen_at_a_few_times_and_in_huge_units_have_a_basis_and_a_spec():
    table = pd.DataFrame({"y": 1e14 * X, "t": [8, 10, 12, 14] * 100, "id": np.arange(400) // 4})
    model = DPCurves("y ~ t", group="id").resolve(table)
    assert np.linalg.matrix_rank(model.read(table).design.matrix) == 4
    assert from_spec(to_spec(model)) == model


def test_an_unseen_level_is_refused_by_column_and_rows(logistic):
    with pytest.raises(ValueError, match=r"row 1, column 'kind' holds the level 'c'.*rows 2"):
        logistic.predict({"x": [0, 0, 0], "kind": [*"acc"]})


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(
            "y ~ x", coefficient_prior=dist.Normal(0, 2).expand([2]).to_event(1), group="kind"
        ),
        MultinomialRegression(
            "y ~ x", coefficient_prior=dist.MultivariateNormal(np.zeros(2), np.eye(2))
        ),
        GPRegression("x ~ z"),
        DPCurves("x ~ z", group="kind"),
        DPErrorRegression("x ~ z"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_resolved_model_survives_its_spec(model):
    table = TABLE.assign(z=np.cos(X))
    resolved = model.resolve(table)
    assert from_spec(to_spec(resolved)) == resolved.resolve(table) == resolved


@pytest.mark.slow
def test_large_counts_with_exposures_and_groups_mix_and_are_recovered():
    rng, groups = np.random.default_rng(1), np.arange(400) % 20
    exposure, shifts = rng.uniform(1e3, 1e5, 400), rng.normal(0, 0.5, 20)
    y = rng.poisson(rng.gamma(20, exposure * np.exp(0.5 * X + shifts[groups]) / 20))
    table = pd.DataFrame({"y": y, "x": X, "e": exposure, "g": groups})
    fit = px.fit(NegativeBinomialRegression("y ~ x", exposure="e", group="g"), table, **QUICK)
    for name, truth in [
        ("coefficients", [0, 0.5]),
        ("dispersion", 0.05),
        ("group_scale", 0.5),
        ("intercepts", shifts),
    ]:
        assert_covers(fit, truth, name)
    assert fit.diagnostics()["ess_bulk"].min() > 500
    band = fit.predict(table)
    assert (
        (band["predictive_lower"] <= y) & (y <= band["predictive_upper"])
    ).mean() == pytest.approx(0.91, abs=0.04)
    known, new = fit.predict({"x": [0, 0], "e": [1, 1], "g": [0, 99]}).eval("upper / lower")
    assert new > 3 * known
    draw = fit.posterior.isel(chain=0, draw=0)
    mean = exposure * np.exp(
        np.c_[np.ones(400), X] @ draw["coefficients"].values + draw["intercepts"].values[groups]
    )
    shape = 1 / draw["dispersion"].item()
    logs = fit.log_likelihood()["log_likelihood"]["y"][0, 0]
    np.testing.assert_allclose(
        logs, stats.nbinom.logpmf(y, shape, shape / (shape + mean)), atol=1e-6
    )


def test_classes_are_named_and_their_probabilities_recovered(tmp_path):
    probs = special.softmax(np.c_[0 * X, X - 1, -1.5 * X - 1], axis=1)
    y = np.array(["mid", "high", "low"])[
        np.random.default_rng(2).multinomial(1, probs).argmax(axis=1)
    ]
    fit = px.fit(MultinomialRegression("y ~ x"), TABLE.assign(y=y), **QUICK)
    assert list(fit.classes) == ["mid", "high", "low"]
    assert_covers(fit, [[-1, 1], [-1, -1.5]])
    peer = linear_model.LogisticRegression().fit(30 * X[:, None], y)
    np.testing.assert_allclose(
        fit.predict_proba()[peer.classes_], peer.predict_proba(30 * X[:, None]), atol=0.015
    )
    assert fit.predict({"x": [3.0]})["mean"].idxmax() == (0, "high")
    assert (fit.posterior_predictive() == "mid").mean() == pytest.approx(
        (y == "mid").mean(), abs=0.01
    )
    assert_survives_saving(fit, tmp_path)


@pytest.mark.slow
def test_errors_from_a_scale_mixture_resist_outliers_and_have_their_density(tmp_path):
    rng = np.random.default_rng(3)
    x = np.linspace(0, 10, 120)
    y = 2 + 0.5 * x + rng.normal(0, 0.3, 120) + 40 * (x > 9.6)
    fit = px.fit(DPErrorRegression("y ~ x"), {"x": x, "y": y}, thinning=1, **QUICK)
    assert_covers(fit, [2, 0.5])
    assert fit.summary().loc["x", "sd"] < 0.02 < np.polyfit(x, y, 1)[0] - 1
    assert fit.error_density([0])["mean"].item() == pytest.approx(
        0.96 * stats.norm.pdf(0, 0, 0.3), rel=0.2
    )
    assert_survives_saving(fit, tmp_path)


@pytest.mark.slow
def test_two_humps_of_effects_are_found_with_their_mean(tmp_path):
    rng, groups = np.random.default_rng(4), np.arange(600) % 60
    hump, t = np.arange(60) % 3 == 0, rng.uniform(0, 4, 600)
    slopes = np.where(hump, 3, 0) + rng.normal(0, 0.1, 60)
    table = pd.DataFrame(
        {"y": 1 + slopes[groups] * t + rng.normal(0, 0.7, 600), "t": t, "g": groups}
    )
    fit = px.fit(DPRandomEffects("y ~ t", group="g", slopes=["t"]), table, **QUICK)
    assert_covers(fit, [1, 1])
    # The mean of the population is as uncertain as 60 groups leave it.
    assert fit.summary().loc["t", "sd"] == pytest.approx(slopes.std() / 60**0.5, rel=0.25)
    shares = np.histogram(fit.population()["t"], [-0.6, 0.6, 2.4, 3.6])[0] / 4000
    np.testing.assert_allclose(shares, [2 / 3, 0, 1 / 3], atol=0.05)
    np.testing.assert_allclose(
        fit.group_coefficients()["mean"].xs("t", level="term"), slopes, atol=0.3
    )
    assert fit.similarity().values[np.ix_(hump, ~hump)].max() == 0
    known, new = fit.predict({"t": [4, 4], "g": [0, "new"]}).itertuples()
    assert known.predictive_lower > 10 > 2 > new.predictive_lower
    assert_survives_saving(fit, tmp_path)


@pytest.mark.slow
def test_curves_at_irregular_times_fall_into_their_planted_clusters():
    rng = np.random.default_rng(5)
    subjects = np.repeat(np.arange(36), rng.integers(8, 25, 36))
    t, shapes = rng.uniform(0, 6, len(subjects)), [np.sin, np.cos, lambda t: t / 3 - 1]
    y = (
        np.choose(subjects % 3, [f(t) for f in shapes])
        + rng.normal(0, 0.1, 36)[subjects]
        + rng.normal(0, 0.15, len(t))
    )
    fit = px.fit(
        DPCurves("y ~ t", group="id"), {"y": y, "t": t, "id": subjects}, thinning=1, **QUICK
    )
    assert pd.crosstab(fit.labels.values, np.arange(36) % 3).max().tolist() == [12] * 3
    assert fit.labels.nunique() == 3
    curve = fit.curves().loc[fit.labels[0], "mean"]
    np.testing.assert_allclose(curve, np.sin(curve.index), atol=0.25)
    assert (fit.predict()["mean"] - y).std() < 0.15


def test_the_exact_process_at_fixed_hyperparameters_is_scikit_learns():
    x = np.random.default_rng(6).uniform(0, 10, (70, 2)) * [1, 100]
    table = pd.DataFrame(x, columns=["a", "b"]).assign(
        y=5 + 3 * np.sin(x[:, 0]) + x[:, 1] / 300 + X[:70] / 2
    )
    fixed = {
        "amplitude": 2.0,
        "length_scale": [1.5, 400.0],
        "noise": 0.5,
        "coefficient_prior": dist.Normal(0, 7),
    }
    found = px.fit(GPRegression("y ~ a + b", **fixed), table[:60], num_chains=1).function(
        table[60:]
    )
    peer = GaussianProcessRegressor(49 + 4 * kernels.RBF([1.5, 400]), alpha=0.25, optimizer=None)
    np.testing.assert_allclose(
        found.T, peer.fit(x[:60], table["y"][:60]).predict(x[60:], return_std=True), atol=1e-8
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        GPRegression("y ~ t + kind", num_basis=12),
        BasisRegression("y ~ t + kind"),
        BasisRegression("y ~ t + kind", basis="gaussian"),
    ],
    ids=["low rank", "splines", "bumps"],
)
def test_a_smooth_function_is_recovered_beside_an_indicator(model, tmp_path):
    t = np.linspace(2000, 2020, 400)
    truth = 100 * np.sin(t / 1.5) + 30 * (KIND == "b")
    fit = px.fit(model, {"t": t, "kind": KIND, "y": truth + 20 * X}, num_chains=2)
    band = fit.predict(prob=0.99)
    assert ((band["lower"] < truth) & (truth < band["upper"])).mean() > 0.95
    assert (band["mean"] - truth).std() < 5
    assert_covers(fit, 20, "noise")
    assert abs(fit.summary().loc["kind[T.b]", "mean"] - 30) < 7
    assert fit.model.num_basis > 12
    assert_survives_saving(fit, tmp_path)
