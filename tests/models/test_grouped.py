"""The grouped models' priors, against their closed forms, and what the models refuse."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpyro.infer import Predictive
from scipy import stats

from polyax.components import Gaussian, OverdispersedMultinomial, Poisson
from polyax.data.groups import read_groups
from polyax.models import (
    CommonAtoms,
    DensityRegression,
    DependentDP,
    HDPMixture,
    HDPTopics,
    NestedDP,
    from_spec,
    to_spec,
)
from tests.standard_errors import assert_mean

TABLE = pd.DataFrame({"y": [1, 3, 0], "g": [*"aab"]})
ALPHA, BETA = 1.5, 0.8
FIXED = {"group": "g", "concentration": BETA, "group_concentration": ALPHA, "truncation": 14}


def simulate(kind, **more):
    model = kind(component=Poisson(), **FIXED, **more)
    arguments = model.arguments(TABLE) | {"y": None}
    draw = jax.jit(lambda key: Predictive(model.program, num_samples=12_000)(key, **arguments))
    return jax.device_get(draw(jax.random.key(0)))


def test_the_hierarchical_process_has_its_variance_and_covariance():
    # The rates are exponential with mean 5/3, so q is the base measure of those below 1.
    sites, q = simulate(HDPMixture), 1 - np.exp(-0.6)
    gaps = (sites["group_weights"] @ (sites["rate"] < 1))[..., 0] - q
    assert_mean(gaps**2, q * (1 - q) * (1 + ALPHA + BETA) / ((1 + ALPHA) * (1 + BETA)))
    assert_mean(gaps.prod(axis=1), q * (1 - q) / (1 + BETA))


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "apart"), [(NestedDP, 0), (CommonAtoms, 1 / (2 * BETA + 1))])
def test_groups_and_draws_tie_as_often_as_they_should(kind, apart):
    sites, alike = simulate(kind, group_truncation=12), 1 / (1 + ALPHA)
    assert_mean(sites["group_labels"][:, 0] == sites["group_labels"][:, 1], alike)
    across = alike / (1 + BETA) + (1 - alike) * apart
    assert_mean(sites["labels"][:, :1] == sites["labels"][:, 1:], [1 / (1 + BETA), across])


@pytest.mark.parametrize("covariance", ["full", "diagonal", "spherical"])
def test_shifted_atoms_have_scipys_marginal_likelihood(covariance):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(6, 2))).assign(g=[*"aabacc"])
    model = DependentDP(component=Gaussian(covariance), group="g", group_concentration=0.7)
    coding = model.coding(frame)
    rows, family = coding.encode(model.read(frame), slice(None)), coding.family
    among = np.eye(6) + 1 / 0.1 + (rows.given[:, None] == rows.given) / 0.7
    x = rows.values.astype(float)
    expected = {
        "full": lambda: stats.matrix_t.logpdf(x, 0 * x, among, np.eye(2), 3),
        "diagonal": lambda: stats.multivariate_t(shape=among / 3, df=3).logpdf(x.T).sum(),
        "spherical": lambda: stats.multivariate_t(shape=np.kron(among, np.eye(2)) / 3, df=3).logpdf(
            x.ravel()
        ),
    }[covariance]()
    logs = jax.jit(lambda: family.log_marginal(family.summarise(rows, np.zeros(6, int), 2)))()
    assert logs[0] - logs[1] == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "model",
    [
        HDPMixture(group="g"),
        DependentDP(group="g"),
        NestedDP(group="g"),
        DensityRegression("y ~ g", weights="~ g"),
    ],
    ids=repr,
)
def test_a_resolved_model_survives_its_spec(model):
    resolved = model.resolve(TABLE)
    assert from_spec(to_spec(resolved)) == resolved.resolve(TABLE) == resolved != model


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (
            lambda: HDPMixture(group="g").resolve(TABLE.assign(g=["a", None, "b"])),
            "row 1, column 'g' is missing",
        ),
        (
            lambda: NestedDP(group="g").resolve(TABLE.assign(g=["a", "b", " "])),
            "row 2, column 'g' is missing",
        ),
        (
            lambda: HDPMixture(group="g").resolve(TABLE.assign(g=["a", "A", "b"])),
            "Spell them alike",
        ),
        (lambda: HDPMixture(group="G").resolve(TABLE), "did you mean 'g'"),
        (lambda: HDPMixture(group="g", columns=["g"]), "leave it out of columns"),
        (lambda: HDPMixture(group=[0, 0, 1]), "must name a column"),
        (lambda: DependentDP(group="g", component=Poisson()), "shifts Gaussian components"),
        (
            lambda: NestedDP(group="g", component=OverdispersedMultinomial()),
            "CommonAtoms takes any",
        ),
        (lambda: DensityRegression("y ~ x", weights="~ x", concentration=1.0), "weight_scale"),
        (lambda: DensityRegression("y ~ x", weights=True), "must be a formula"),
        (lambda: HDPTopics(doc_concentration=[1, 2]), "one value"),
    ],
)
def test_bad_models_and_groups_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_new_rows_find_their_groups_and_a_near_miss_is_not_taken_for_a_new_one():
    groups = read_groups(pd.DataFrame({"g": [10, 2, 10]}), "g")
    assert groups.match(pd.DataFrame({"g": [2.0, 7, 10]})).tolist() == [0, 2, 1]
    with pytest.raises(
        ValueError, match="row 1, column 'g' holds '10', but the fit has the group 10"
    ):
        groups.match(pd.DataFrame({"g": ["x", "10"]}))
