"""Every sampler passes the joint-distribution test, matches an exact answer, and can fail."""

import contextlib
import itertools
import warnings
from functools import partial
from unittest import mock

import jax
import numpy as np
import pytest

import polyax as px
from polyax.results.checkpoints import CheckpointFolder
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
            entry.methods[name]
            for name in ("gibbs", "collapsed", "sparse")
            if name in entry.methods
        } <= covered


@each_case
def test_the_sweep_keeps_the_joint_distribution_and_a_planted_error_is_caught(case):
    right, wrong = largest_z_scores(case.model, case.joint, case.planted)
    assert all(score < LIMIT for score in right.values()), right
    assert max(wrong.values()) > LIMIT, wrong


def assert_matches(fit, answers):
    """An answer that is one number stands for the mean of a variable's entries."""
    posterior = fit.posterior
    if "first_topic_coefficients" in answers:
        posterior["first_topic_coefficients"] = posterior["coefficients"][..., 0]
    compared = [name for name in answers if name in posterior]
    assert sum(np.size(answers[name][0]) for name in compared) >= 2
    for name in compared:
        draws, (expected, noise) = posterior[name].values, answers[name]
        if np.ndim(expected) == 0:
            draws = draws.reshape(*draws.shape[:2], -1).mean(axis=2)
        mean, error = mean_and_error(draws)
        assert (abs(mean - expected) <= LIMIT * np.hypot(error, noise)).all(), name


def assert_goes_on(fit_with, folder):
    """A fit that is interrupted, saved and extended has the draws of one longer run."""
    expected, save, calls = fit_with(num_samples=60), CheckpointFolder.save, itertools.count()

    def save_and_stop(*arguments):
        save(*arguments)
        if next(calls) in (2, 9):
            raise KeyboardInterrupt

    fit = None
    with mock.patch.object(CheckpointFolder, "save", save_and_stop):
        while fit is None:
            with contextlib.suppress(KeyboardInterrupt):
                fit = fit_with(num_samples=25, checkpoint=folder, checkpoint_seconds=0)
    fit.save(folder / "fit.nc")
    fit = px.extend(px.load(folder / "fit.nc"), 35)
    for name in set(expected.tree.children) - {"snapshots"}:
        assert fit.tree[name].to_dataset().identical(expected.tree[name].to_dataset()), name


def assert_exact(case, method, folder, **options):
    # The joint test keeps the sticks few, so that the last is reached.
    model = case.model._with(truncation=22) if vars(case.model).get("truncation") else case.model
    fit_with = partial(
        px.fit, model, case.data, method=method, num_warmup=300, thinning=2, **options
    )
    with jax.enable_x64(True):
        fit = fit_with(num_samples=3000 if case.exact is by_weighting or options else 10_000)
        assert not any(
            x.dtype == np.float32
            for name, x in fit.tree["final_state"].items()
            if "draws" not in name
        )
        assert_matches(fit, case.exact(model, case.data))
        with warnings.catch_warnings(action="ignore", category=px.results.ConvergenceWarning):
            assert_goes_on(fit_with, folder)


@each_case
def test_the_fit_matches_an_exact_answer_in_float64_and_can_go_on(case, tmp_path):
    assert_exact(case, case.method, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "LDA",
        "CTM, with covariates and seed words",
        "HDPTopics",
        "DPMixture",
        "NaiveBayes, collapsed",
        "DMMixture",
        "FiniteMixture, of a user's family",
    ],
)
def test_two_devices_give_the_posterior_that_one_does(name, tmp_path):
    case = CASES[name]
    if name == "LDA":  # An odd number of documents leaves a shard with padding.
        case = case._replace(data=case.data[[0, 1, 3]])
    method = px.inference.Gibbs(chunks=px.inference.Chunks(3, 2, 2), num_devices=2)
    assert_exact(case, method, tmp_path, num_chains=3)


@pytest.mark.slow
@pytest.mark.parametrize("method", ["gibbs", topic_models.TINY], ids=["one lane", "tiny chunks"])
def test_lda_with_fixed_sparse_priors_matches_enumeration(method):
    model = px.models.LDA(3, doc_concentration=np.array([0.1, 0.3, 0.9]), word_concentration=0.03)
    fit = px.fit(model, COUNTS, method=method, num_warmup=200, num_samples=20_000, thinning=5)
    assert_matches(fit, topic_models.enumerate_lda(model, COUNTS))
