import jax
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import polyax as px
from polyax.inference import Gibbs
from polyax.inference.blocks.concentration import draw_table_counts
from polyax.models import (
    CommonAtoms,
    DensityRegression,
    DependentDP,
    HDPMixture,
    HDPTopics,
    NestedDP,
)
from tests.standard_errors import assert_mean

# Short chains keep these quick. Each test says what must have been found all the same.
pytestmark = pytest.mark.filterwarnings("ignore::polyax.results.ConvergenceWarning")
SHORT = {"num_chains": 2, "num_warmup": 300, "num_samples": 150, "thinning": 2}

# The cluster at 0 is shared by all three families, that at −6 by two, and the others are private.
MEANS = np.array([0.0, -6, 12, 6])
WEIGHTS = np.array([[0.5, 0.5, 0, 0], [0.7, 0, 0, 0.3], [0.3, 0.2, 0.5, 0]])


def simulate(sizes, seed=0):
    rng = np.random.default_rng(seed)
    parts = [
        pd.DataFrame({"site": f"s{j:02}", "y": rng.normal(rng.choice(MEANS, n, p=WEIGHTS[j % 3]))})
        for j, n in enumerate(sizes)
    ]
    return pd.concat(parts, ignore_index=True)


def true_density(family, points):
    return stats.norm.pdf(np.asarray(points)[:, None], MEANS) @ WEIGHTS[family]


def test_shared_and_private_clusters_are_found_and_predict_known_and_new_groups(tmp_path):
    table = pd.concat([simulate([300] * 6), pd.DataFrame({"site": ["solo"], "y": [0.2]})])
    fit = px.fit(HDPMixture(group="site"), table, **SHORT)
    np.testing.assert_allclose(fit.summary()["mean y"], MEANS, atol=0.25)
    nearest = abs(table["y"].values[:1800, None] - MEANS).argmin(axis=1).reshape(6, -1)
    shares = np.eye(4)[nearest].mean(axis=1)
    np.testing.assert_allclose(fit.group_weights[:6], shares, atol=0.03)
    assert ((fit.sharing()[:6] > 0.5) == (np.tile(WEIGHTS, (2, 1)) > 0)).all(axis=None)

    band = fit.density(group=["s01", "elsewhere"], prob=0.99)
    own = band.loc["s01"]
    assert (
        (own["lower"] - 2e-3 < true_density(1, own.index))
        & (true_density(1, own.index) < own["upper"] + 2e-3)
    ).all()
    assert np.trapezoid(band.loc["elsewhere", "mean"], own.index) == pytest.approx(1, abs=0.03)
    new = pd.DataFrame({"y": [12.0] * 3, "site": ["s02", "elsewhere", "s01"]})
    scores = fit.log_predictive(new)
    assert scores[0] == pytest.approx(np.log(true_density(2, [12]))[0], abs=0.2)
    assert scores[0] > scores[1] + 0.5 > scores[2] + 3
    np.testing.assert_allclose(fit.density(new)["mean"], np.exp(scores), rtol=0.05, atol=1e-3)
    fit.save(tmp_path / "fit.nc")
    assert repr(px.load(tmp_path / "fit.nc")) == repr(fit)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [NestedDP, CommonAtoms])
def test_three_families_are_found_among_thirty_groups_with_some_of_a_thousand_rows(kind):
    table = simulate([1000] * 6 + [*np.random.default_rng(1).integers(25, 150, 24)])
    fit = px.fit(kind(group="site"), table, **SHORT)
    alike = np.arange(30)[:, None] % 3 == np.arange(30) % 3
    assert ((fit.group_labels.values[:, None] == fit.group_labels.values) == alike).all()
    assert abs(fit.group_similarity() - alike).mean(axis=None) < 0.03
    assert "s00, s03, s06" in repr(fit)
    points = MEANS + 0.3
    np.testing.assert_allclose(
        fit.density(points, group="s29")["mean"], true_density(2, points), atol=0.02
    )
    pooled = np.mean([true_density(k, points) for k in range(3)], axis=0)
    np.testing.assert_allclose(fit.density(points, group="new")["mean"], pooled, atol=0.025)


@pytest.mark.slow
def test_atoms_that_shift_by_group_are_followed():
    rng, shifts = np.random.default_rng(0), np.linspace(-1.5, 1.5, 5)
    groups = rng.integers(0, 5, 900)
    table = pd.DataFrame(
        {"y": rng.normal(shifts[groups] + 12 * (rng.random(900) < 0.3)), "g": groups}
    )
    fit = px.fit(DependentDP(group="g"), table, **SHORT)
    means = fit.cluster_parameters["group_mean"].mean("sample").values[:2, :, 0]
    np.testing.assert_allclose(means, shifts + np.array([[0], [12]]), atol=0.45)
    found = fit.density([-1.5], group=[0, 4, 99])["mean"].values
    assert found[0] == pytest.approx(0.7 * stats.norm.pdf(0), rel=0.2)
    assert found[0] > found[2] > 3 * found[1]


def test_a_single_group_has_one_distribution():
    fit = px.fit(CommonAtoms(group="site"), simulate([60]), **SHORT)
    assert (fit.posterior["num_distributions"] == 1).all()
    assert sorted(fit.summary()["mean y"].round(-0)) == [-6, 0]


def test_a_conditional_density_that_changes_shape_is_recovered():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, 600)
    second = rng.random(600) < 0.5 * (x > 5)
    table = pd.DataFrame({"x": x, "y": rng.normal(np.where(second, 20 - x, 0.5 * x), 0.5)})
    fit = px.fit(DensityRegression("y ~ x", weights="~ x"), table, **SHORT)
    new = pd.DataFrame({"x": [2, 8]})
    found = fit.density(new, [1, 4, 12, 18])["mean"].unstack()
    peak = stats.norm.pdf(0, 0, 0.5)
    np.testing.assert_allclose(found, [[peak, 0, 0, 0], [0, peak / 2, peak / 2, 0]], atol=0.09)
    quantiles = fit.quantile(new, [0.25, 0.75])["mean"].unstack()
    np.testing.assert_allclose(quantiles, [[0.66, 1.34], [4, 12]], atol=0.25)
    predicted = fit.predict(new)
    assert ((predicted["lower"] - 0.1 < [1, 8]) & (predicted["upper"] + 0.1 > [1, 8])).all()
    assert fit.log_predictive(table).mean() == pytest.approx(
        fit.log_likelihood()["log_likelihood"]["y"].values.mean(), abs=0.03
    )


@pytest.mark.slow
def test_the_number_of_topics_is_found_from_one_topic_and_from_many(planted, tmp_path):
    for start in (1, 64):
        fit = px.fit(
            HDPTopics(),
            planted.corpus,
            method=Gibbs(initial_clusters=start),
            num_chains=2,
            num_samples=100,
        )
        large = fit.summary().query("share > 0.02")
        assert sorted(words[:2] for words in large["words"]) == ["t0", "t1", "t2", "t3"]
        assert large["stable"].all()
        assert 4 <= fit.num_topics()["posterior"].idxmax() < 14
    assert abs(fit.transform(planted.corpus) - fit.doc_topic).sum("topic").median() < 0.04
    fit.save(tmp_path / "fit.nc")
    assert repr(px.load(tmp_path / "fit.nc")) == repr(fit)


def test_documents_of_one_word_fill_the_tables_of_a_restaurant():
    model = HDPTopics(doc_concentration=1.0, concentration=1.0)
    fit = px.fit(
        model, np.full((3000, 1), 20), num_chains=1, num_warmup=400, num_samples=1, init="random"
    )
    state = fit.tree["final_state"]
    counts, each = (
        state[f"lda.{x}"].values[0] for x in ("allocation.doc_topic", "doc_concentration")
    )
    tables = draw_table_counts(jax.random.key(0), counts, each, 60_000).sum(axis=1)
    assert_mean(tables, 3.598)
