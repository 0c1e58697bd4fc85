import json

import jax
import numpy as np
import pytest
from numpyro import distributions as dist
from numpyro import handlers
from numpyro.infer import Predictive
from scipy import stats

from polyax.distributions import NormalInverseWishart
from polyax.distributions.logistic_normal import contrast_basis
from polyax.models import CTM, LDA, from_spec, to_spec
from tests.standard_errors import assert_mean

COUNTS = np.array([[3, 1, 0, 0], [0, 0, 0, 0], [1, 0, 5, 0]])
PRIOR = NormalInverseWishart(np.array([1.0, 0, 2]), 2.0, 7.0, np.diag([1.0, 2, 3]))


@pytest.mark.slow
@pytest.mark.parametrize("model", [LDA(3, word_concentration=0.5), CTM(3, word_concentration=0.5)])
def test_the_program_scores_counts_by_the_multinomial_that_simulates_them(model):
    arguments = model.arguments(COUNTS)
    trace = handlers.trace(handlers.seed(model.program, 0)).get_trace(**arguments)
    probs = np.asarray(trace["doc_topic"]["value"] @ trace["topic_word"]["value"], float)
    expected = stats.multinomial.logpmf(COUNTS, COUNTS.sum(1), probs / probs.sum(1)[:, None])
    site = trace["counts"]
    np.testing.assert_allclose(site["fn"].log_prob(site["value"]), expected, atol=1e-4)

    del arguments["counts"]
    simulated = Predictive(model.program, num_samples=5)(jax.random.key(0), **arguments)["counts"]
    assert (simulated.sum(axis=2) == COUNTS.sum(axis=1)).all()


def test_the_contrast_prior_is_the_one_that_the_logit_prior_implies():
    basis, implied = contrast_basis(3), CTM(3, logit_prior=PRIOR).contrast_prior
    mean, covariance = map(np.asarray, PRIOR.sample(jax.random.key(0), (100_000,)))
    mean, covariance = mean @ basis.T, basis @ covariance @ basis.T
    assert_mean(mean, implied.loc)
    assert_mean(np.linalg.inv(covariance), implied.df * np.linalg.inv(implied.scale_matrix))


def test_the_default_prior_treats_all_topics_alike():
    basis, prior = contrast_basis(5), CTM(5).resolve(COUNTS).contrast_prior
    centred = basis.T @ prior.scale_matrix @ basis
    np.testing.assert_allclose(centred, centred[0, 0] * (np.eye(5) - 0.2) / 0.8)
    assert not prior.loc.any()


@pytest.mark.parametrize(
    "model",
    [
        LDA(3),
        LDA(np.int64(3)).resolve(COUNTS),
        LDA(2, doc_concentration=[0.1, 0.2], word_concentration=dist.HalfNormal(2.0)),
        LDA(2, doc_concentration=dist.LogNormal(np.zeros(2), 1.0).to_event(1)),
        LDA(2, doc_concentration=dist.TruncatedNormal(1.0, 2.0, low=0.0)),
        CTM(3, logit_prior=PRIOR),
    ],
    ids=repr,
)
def test_a_model_survives_its_spec(model):
    rebuilt = from_spec(json.loads(json.dumps(to_spec(model))))
    assert rebuilt == model != LDA(7)
    assert rebuilt.resolve(COUNTS) == model.resolve(COUNTS)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: LDA(0), "num_topics must be a whole number of at least 1"),
        (lambda: LDA(2.5), "num_topics must be a whole number"),
        (lambda: CTM(1), "at least 2"),
        (lambda: LDA(2, 0.1), "positional"),
        (lambda: LDA(2, doc_concentration=[1, -1]), r"doc_concentration\[1\] must be positive"),
        (lambda: LDA(2, word_concentration=np.nan), "word_concentration must be positive"),
        (lambda: LDA(2, word_concentration="auto"), "a number, an array or a distribution"),
        (lambda: LDA(2, doc_concentration=[1, 1, 1]), "one value or 2"),
        (lambda: LDA(2, doc_concentration=dist.Normal()), "prior on the positive numbers"),
        (lambda: LDA(2, doc_concentration=dist.Poisson(1.0)), "prior on the positive numbers"),
        (lambda: LDA(2, doc_concentration=dist.Dirichlet(np.ones(2))), "on the positive numbers"),
        (lambda: LDA(2, word_concentration=np.ones(3)).resolve(COUNTS), "one value or 4"),
        (lambda: LDA(2).resolve(0 * COUNTS), "no tokens"),
        (lambda: LDA(10**9).resolve(COUNTS), "too many"),
        (lambda: CTM(4, logit_prior=PRIOR), "each of the 4 topics"),
        (lambda: from_spec({"name": "lda", "num_topics": 2}), "did you mean 'LDA'"),
        (lambda: from_spec({"name": "LDA", "num_topic": 2}), "did you mean 'num_topics'"),
        (lambda: from_spec({"name": "eval"}), "unknown name"),
        (lambda: from_spec({"name": "Gamma", "concentration": -1}), "invalid concentration"),
    ],
)
def test_bad_models_are_refused(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_a_prior_that_could_not_be_saved_is_refused_before_fitting():
    prior = dist.TransformedDistribution(dist.Normal(), dist.transforms.ExpTransform())
    with pytest.raises(TypeError, match=r"doc_concentration: .* saved"):
        LDA(2, doc_concentration=prior)
