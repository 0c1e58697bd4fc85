"""Every sampler passes the joint-distribution test, matches an exact answer, and can fail."""

import jax
import numpy as np
import pytest

import polyax as px
from tests.correctness import topic_models
from tests.correctness.cases import CASES, COUNTS
from tests.correctness.joint import largest_z_scores
from tests.correctness.weighting import by_weighting
from tests.standard_errors import LIMIT, mean_and_error

each_case = pytest.mark.parametrize(
    "case", [pytest.param(case, id=name, marks=pytest.mark.slow) for name, case in CASES.items()]
)


def test_every_registered_model_and_sampler_has_a_row():
    from polyax.api import REGISTRY

    assert {type(case.model) for case in CASES.values()} == set(REGISTRY)
    covered = {
        REGISTRY[type(x.model)].methods[getattr(x.method, "name", x.method)] for x in CASES.values()
    }
    for entry in REGISTRY.values():
        assert {
            entry.methods[name] for name in ("gibbs", "collapsed") if name in entry.methods
        } <= covered


@each_case
def test_the_sweep_keeps_the_joint_distribution_and_a_planted_error_is_caught(case):
    right, wrong = largest_z_scores(case.model, case.joint, case.planted)
    assert all(score < LIMIT for score in right.values()), right
    assert max(wrong.values()) > LIMIT, wrong


def assert_matches(fit, answers):
    """An answer that is one number stands for the mean of a variable's entries."""
    compared = [name for name in answers if name in fit.posterior]
    assert sum(np.size(answers[name][0]) for name in compared) >= 2
    for name in compared:
        draws, (expected, noise) = fit.posterior[name].values, answers[name]
        if np.ndim(expected) == 0:
            draws = draws.reshape(*draws.shape[:2], -1).mean(axis=2)
        mean, error = mean_and_error(draws)
        assert (abs(mean - expected) <= LIMIT * np.hypot(error, noise)).all(), name


@each_case
def test_the_fit_matches_an_exact_answer_in_float64(case):
    # The joint test keeps the sticks few, so that the last is reached.
    model = case.model._with(truncation=22) if vars(case.model).get("truncation") else case.model
    with jax.enable_x64(True):
        fit = px.fit(
            model,
            case.data,
            method=case.method,
            num_warmup=300,
            num_samples=3000 if case.exact is by_weighting else 10_000,
            thinning=2,
        )
        assert not any(x.dtype == np.float32 for x in fit.tree["final_state"].values())
        assert_matches(fit, case.exact(model, case.data))


@pytest.mark.parametrize("method", ["gibbs", topic_models.TINY], ids=["one lane", "tiny chunks"])
def test_lda_with_fixed_sparse_priors_matches_enumeration(method):
    model = px.models.LDA(3, doc_concentration=np.array([0.1, 0.3, 0.9]), word_concentration=0.03)
    fit = px.fit(model, COUNTS, method=method, num_warmup=200, num_samples=20_000, thinning=5)
    assert_matches(fit, topic_models.enumerate_lda(model, COUNTS))
