import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpyro import distributions as dist
from scipy import special, stats

import polyax as px
from polyax.components import Bernoulli, Gaussian, Linear, Poisson
from polyax.inference import Gibbs
from polyax.models import DMMixture, DPMixture, FiniteMixture, NaiveBayes, from_spec, to_spec
from polyax.results.cluster_prior import num_clusters_prior
from polyax.results.partitions import least_variation
from tests.compilations import count_compilations
from tests.correctness.mixture_models import partitions

# The last cluster is tight and distant, where expanded squares would cancel in float32.
WEIGHTS, SCALES = np.array([0.5, 0.3, 0.15, 0.05]), np.array([1.0, 1.5, 0.5, 0.05])
MEANS = np.array([[0.0, 0], [12, 0], [0, 9], [100, 100]])
PRIOR = px.distributions.NormalInverseWishart(np.zeros(2), 1e-7, 4.0, 0.01 * np.eye(2))


def simulate(size, seed=0):
    rng = np.random.default_rng(seed)
    labels = rng.choice(4, size, p=WEIGHTS)
    return pd.DataFrame(
        MEANS[labels] + SCALES[labels, None] * rng.normal(size=(size, 2)), columns=["u", "v"]
    ), labels


def true_density(points):
    parts = stats.norm.pdf(np.asarray(points)[:, None], MEANS, SCALES[:, None]).prod(axis=2)
    return parts @ WEIGHTS


TABLE, TRUTH = simulate(9000)
MODEL = DPMixture(component=Gaussian(prior=PRIOR), truncation=52)


@pytest.fixture(scope="module")
def fit():
    return px.fit(
        MODEL, TABLE, method=Gibbs(initial_clusters=1), num_chains=2, num_samples=200, thinning=1
    )


@pytest.mark.slow
def test_planted_clusters_are_found_from_one_cluster_and_from_fifty(fit):
    px.fit(MODEL, TABLE, num_chains=1, num_warmup=0, num_samples=1)
    with count_compilations() as compilations:
        other = px.fit(
            MODEL,
            TABLE,
            method=Gibbs(initial_clusters=50),
            num_chains=2,
            num_samples=200,
            thinning=1,
        )
    assert not compilations
    for each in (fit, other):
        assert (each.labels == TRUTH).mean() > 0.999
        assert each.num_clusters().loc[4, "posterior_large"] == 1
        assert each.uncertainty.mean() < 0.001


def test_aligned_parameters_are_in_the_datas_units(fit):
    found = fit.cluster_parameters
    for name, truth in [("mean", MEANS), ("sd", SCALES[:, None]), ("weight", WEIGHTS)]:
        assert (abs(found[name].mean("sample") - truth) < 4 * found[name].std("sample")).all()
    assert found["mean"].std("sample")[3].max() < 0.004
    assert list(found["column"].values) == ["u", "v"]


def test_new_rows_are_matched_by_name_and_scored(fit):
    new, labels = simulate(300, seed=1)
    chances = fit.predict_proba(new[["v", "u"]].assign(note="x"))
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    assert (fit.predict(new) == labels).all()
    assert fit.predict_proba([-300.0, 50.0])["other"].item() > 0.9
    assert fit.log_predictive(new).mean() == pytest.approx(
        np.log(true_density(new)).mean(), abs=0.02
    )
    band = fit.density(new, prob=0.99)
    assert ((band["lower"] < true_density(new)) & (true_density(new) < band["upper"])).mean() > 0.9
    grid = np.linspace(-6, 20, 400)
    marginal = fit.density(grid, column="u")["mean"]
    np.testing.assert_allclose(
        marginal, stats.norm.pdf(grid[:, None], MEANS[:, 0], SCALES) @ WEIGHTS, atol=0.015
    )


def test_similarity_is_small_unless_asked_and_covers_rows_whose_labels_were_not_kept(fit):
    np.testing.assert_allclose(fit.similarity(), np.eye(4), atol=0.01)
    got = fit.similarity(range(20), slice(8980, None))
    np.testing.assert_allclose(got, TRUTH[:20, None] == TRUTH[8980:], atol=0.05)


@pytest.mark.slow
def test_a_saved_fit_gives_the_same_answers_and_loo_runs(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    loaded = px.load(tmp_path / "fit.nc")
    assert (loaded.model, repr(loaded)) == (fit.model, repr(fit))
    result = az.loo(loaded.log_likelihood().isel(row=slice(500)))
    assert float(getattr(result, "elpd", None) or result.elpd_loo) == pytest.approx(
        np.log(true_density(TABLE[:500])).sum(), abs=5
    )


@pytest.mark.slow
def test_units_offsets_constant_columns_and_duplicates_do_not_change_the_clusters():
    rng = np.random.default_rng(0)
    truth = np.repeat([0, 1, 2], [60, 40, 20])
    table = pd.DataFrame((MEANS[truth] + rng.normal(size=(120, 2))).round(), columns=["u", "v"])
    assert table.duplicated().sum() > 30
    for changed in (
        table,
        table.assign(u=table["u"] * 1e6, v=table["v"] + 1e9),
        table.assign(w=0.1),
    ):
        fit = px.fit(DPMixture(), changed, num_chains=2, thinning=3)
        assert (fit.labels == truth).all()
        assert fit.problems() == []
    assert "Left out as constant: w" in repr(fit)
    density = fit.density(column="v")
    assert np.trapezoid(density["mean"], density.index) == pytest.approx(1, abs=0.02)


def test_one_row():
    fit = px.fit(DPMixture(), [[3.0, 4.0]], num_chains=1, thinning=1)
    assert (fit.labels.tolist(), fit.num_clusters()["posterior"].tolist()) == ([0], [1])
    assert np.isfinite(fit.log_predictive([[3.5, 4.0]])).all()


@pytest.mark.slow
@pytest.mark.parametrize("covariance", ["full", "diagonal"])
def test_more_columns_than_rows(covariance):
    truth = np.repeat([0, 1], [12, 8])
    table = np.random.default_rng(0).normal(size=(20, 40)) + 5 * truth[:, None]
    fit = px.fit(
        DPMixture(component=Gaussian(covariance)),
        table,
        num_chains=1,
        num_warmup=100,
        num_samples=400,
        thinning=1,
    )
    assert (fit.labels == truth).all()


@pytest.mark.slow
def test_the_truncation_grows_until_it_does_not_bind_or_meets_its_limit(monkeypatch):
    table = np.arange(8.0).repeat(2) * 100 + np.tile([0, 0.1], 8)
    prior = px.distributions.NormalInverseWishart(np.zeros(1), 1e-7, 20.0, 0.2 * np.eye(1))
    model = DPMixture(component=Gaussian(prior=prior), truncation=6)
    fit = px.fit(model, table, num_chains=2, thinning=1)
    assert (fit.model.truncation, fit.labels.nunique()) == (12, 8)
    monkeypatch.setattr(px.inference.mixtures.methods, "MAX_ATOMS", 6)
    with pytest.raises(ValueError, match="the limit, are too few"):
        px.fit(model, table, num_chains=2, thinning=1)


def documents(size, length, seed):
    topics = np.random.default_rng(0).dirichlet(np.full(300, 0.3), 3)
    rng = np.random.default_rng(seed)
    labels = np.arange(size) % 3
    counts = rng.multinomial(length, topics[labels])
    return px.data.Corpus(
        counts, [f"w{i}" for i in range(300)], pd.DataFrame({"kind": np.array([*"abc"])[labels]})
    )


@pytest.mark.slow
def test_unlabelled_documents_help_naive_bayes_and_its_predictive_is_exact():
    train, test = documents(600, 12, 1), documents(600, 12, 2)
    model = NaiveBayes(3, labels="kind", word_concentration=0.3)
    few = px.fit(model, train[:6], num_chains=1, num_samples=8, thinning=1)
    train.metadata.loc[6:, "kind"] = None
    more = px.fit(model, train, num_chains=2, num_warmup=50, num_samples=50, thinning=1)
    scores = [(x.predict(test) == test.metadata["kind"]).mean() for x in (few, more)]
    assert scores[1] > max(0.97, scores[0] + 0.1)
    shapes = 0.3 + train.counts[:6].toarray().reshape(2, 3, -1).sum(axis=0)
    logs = stats.dirichlet_multinomial.logpmf(test.counts[[0]].toarray(), shapes, 12)
    np.testing.assert_allclose(few.predict_proba(test).iloc[0], special.softmax(logs), rtol=1e-5)


@pytest.mark.slow
def test_community_types_are_found_and_a_mode_can_start_from_them():
    rng, truth = np.random.default_rng(0), np.repeat([0, 1], [70, 40])
    a = np.array([[8.0, 4, 2, 1, 0.5], [1, 1, 9, 9, 3]])
    counts = rng.multinomial(200, [rng.dirichlet(x) for x in a[truth]])
    fit = px.fit(DMMixture(2), counts, num_chains=2)
    assert (fit.labels == truth).mean() > 0.98
    drawn = fit.cluster_parameters["atom_concentration"]
    assert (abs(drawn.mean("sample") - a) < 3.5 * drawn.std("sample")).all()
    mode = px.fit(DMMixture(2), counts, method="map", init=fit, num_chains=2)
    np.testing.assert_allclose(
        mode.cluster_parameters["atom_concentration"][0], drawn.mean("sample"), rtol=0.05
    )
    with pytest.raises(ValueError, match="same model"):
        px.fit(DMMixture(3), counts, method="map", init=fit)


@pytest.mark.slow
def test_the_bursty_classifier_predicts_with_its_mean_concentrations():
    train, test = documents(90, 40, 1), documents(30, 40, 2)
    with warnings.catch_warnings(action="ignore", category=px.results.ConvergenceWarning):
        fit = px.fit(DMMixture(3, labels="kind"), train, num_chains=1, num_samples=100)
    assert (fit.predict(test) == test.metadata["kind"]).all()
    a = fit.cluster_parameters["atom_concentration"].mean("sample").values
    weights = fit.cluster_parameters["weight"].mean("sample").values
    logs = stats.dirichlet_multinomial.logpmf(test.counts[[0]].toarray(), a, 40)
    assert fit.log_predictive(test)[0] == pytest.approx(special.logsumexp(logs, b=weights))


def test_the_partition_found_has_the_least_variation_of_information():
    rng, every = np.random.default_rng(0), partitions(6)

    def entropy(labels):
        return stats.entropy(np.unique(labels, return_counts=True)[1])

    for _ in range(5):
        draws = np.where(
            rng.random((20, 6)) < 0.3, rng.integers(0, 4, (20, 6)), rng.integers(0, 3, 6)
        )
        found = least_variation(draws, np.full(6, -1))
        losses = [
            entropy(x) * -20 + 2 * sum(entropy(x * 6 + y) for y in draws) for x in [found, *every]
        ]
        assert losses[0] == pytest.approx(min(losses))


@pytest.mark.parametrize(("rows", "discount"), [(500, 0.3), (10**7, 0.0)])
def test_the_prior_of_the_number_of_clusters_has_the_right_mean(rows, discount):
    probs = num_clusters_prior(DPMixture(concentration=2.0, discount=discount), rows, 150)
    expected = px.distributions.expected_num_clusters(2.0, rows, discount)
    assert probs @ np.arange(1, 151) == pytest.approx(expected, rel=1e-5)


def test_a_family_and_the_distribution_of_its_name_both_survive_a_spec():
    for model in (
        DPMixture(component=Poisson(prior=dist.Gamma(2.0, 1.0))),
        px.models.DPDistribution(1.0, dist.Poisson(2.0)),
    ):
        assert from_spec(to_spec(model)) == model


SMALL = pd.DataFrame({"a": [0.0, 1, 2.5], "b": [1.0, None, 0], "kind": [*"xyz"]})


@pytest.mark.parametrize(
    ("build", "data", "message"),
    [
        (DPMixture, SMALL, "row 1, column 'b' holds nan"),
        (DPMixture, np.array([1, np.inf]), "row 1, column 0 holds inf"),
        (DPMixture, np.zeros((0, 2)), "may hold 1 to"),
        (DPMixture, np.eye(1001), "at most 1,000 columns"),
        (lambda: DPMixture(columns=["a"], component=Poisson()), SMALL, "row 2, column 'a'.*whole"),
        (
            lambda: DPMixture(columns=["a"], component=Bernoulli()),
            SMALL,
            "row 2, column 'a'.*0 or 1",
        ),
        (lambda: DPMixture(columns=["a"], labels="knd"), SMALL, "did you mean 'kind'"),
        (lambda: FiniteMixture(2, columns=["a"], labels="kind"), SMALL, "3 classes"),
        (lambda: DPMixture(component=Linear("a ~ b")), SMALL, "row 1, column 'b' is missing"),
        (lambda: DPMixture(component=Gaussian), SMALL, "a family such as"),
        (lambda: DPMixture(component=Gaussian("diag")), SMALL, "did you mean 'diagonal'"),
        (lambda: DPMixture(discount=1.0), SMALL, "discount"),
        (lambda: FiniteMixture(2, concentration=[1, 2]), SMALL, "one value"),
        (lambda: NaiveBayes(0), SMALL, "at least 1"),
    ],
)
def test_bad_input_is_refused_with_the_cause_and_place(build, data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        px.fit(build(), data)
