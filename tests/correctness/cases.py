"""The correctness suite's table. A sampler joins the suite by adding a row to `CASES`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpyro import distributions as dist

import polyax as px
from polyax.inference import dp_distribution
from polyax.inference.blocks import log_rates, logits, topics
from polyax.inference.counts import dm_counts, dm_regression, logistic_normal
from polyax.inference.mixtures import atoms, samplers, split_merge
from polyax.inference.topics import collapsed, lda
from tests.correctness import count_models, mixture_models, topic_models
from tests.correctness.mixture_models import (
    BLOCKED,
    COLLAPSED,
    POINTS,
    WORDS,
    enumerate_mixture,
    mixture_joint,
)


class Case(NamedTuple):
    """
    joint
        ``model -> Joint``: how to go between the program's sites and the sampler's state.
    data, exact
        A tiny data set, and ``(model, data) -> {variable: (mean, standard error)}`` on it.
    planted
        A module, the name of a function in it, and how to spoil that function.
    """

    model: px.models.Model
    joint: Callable
    data: Any
    exact: Callable
    planted: tuple[Any, str, Callable]
    method: Any = "gibbs"


def count_off_by_one(draw):
    return lambda key, tokens, old, alpha, probs: draw(key, tokens, old, alpha + 1, probs)


def mean_for_draw(_):
    """Use the mean in place of a draw."""
    return lambda key, weights, axis: weights / weights.sum(axis=axis)


def dropped_prior_mean(draw):
    return lambda key, odds, successes, trials, prior, moves: draw(
        key, odds, successes, trials, (0 * prior[0], prior[1]), moves
    )


def tables_off_by_one(draw):
    def spoilt(key, rates, seating, *rest):
        return draw(key, rates, seating._replace(earlier=seating.earlier + 1), *rest)

    return spoilt


def dropped_large_counts(ratio):
    return lambda a, b, e, x: ratio(a, b, e, x - 1)


def no_hastings_correction(propose):
    return lambda *arguments: (*propose(*arguments)[:2], np.zeros(3, np.float32))


def symmetric_proposal(propose):
    def spoilt(noise, odds, binomial, prior):
        new, _ = propose(noise, odds, binomial, prior)
        return new, 0 * odds

    return spoilt


def beta_off_by_one(draw):
    return lambda key, state, counts, data, beta, weights: draw(
        key, state, counts, data, beta + 1, weights
    )


def dropped_prior_of_the_split(gain):
    return lambda family, process, *rest: gain(family, process._replace(strength=3.0), *rest)


def concentration_off_by_one(draw):
    def spoilt(key, state, data, prior):
        new = draw(key, state._replace(concentration=state.concentration + 1), data, prior)
        return new._replace(concentration=state.concentration)

    return spoilt


def forgotten_rows(draw):
    return lambda key, state, data, *rest: draw(
        key, state._replace(labels=0 * state.labels), data, *rest
    )


def mixture(model, settings, data, planted):
    return Case(model, mixture_joint(settings, data), data, enumerate_mixture, planted, settings)


ALPHA = dist.Gamma(4.0, 5.0)
COUNTS = np.array([[3, 1, 0, 0], [0, 1, 1, 0], [0, 0, 0, 0], [1, 0, 1, 0]])
LOGIT_PRIOR = px.distributions.NormalInverseWishart(
    np.array([0.5, 0.0, -0.5]), 2.0, 9.0, np.array([[9.0, 3, -2], [3, 6, 0], [-2, 0, 12]])
)

CASES = {
    "LDA": Case(
        px.models.LDA(
            3,
            doc_concentration=dist.Gamma(np.array([2.0, 3.0, 4.0]), 5.0),
            word_concentration=dist.Gamma(3.0, 6.0),
        ),
        topic_models.lda_joint,
        COUNTS,
        topic_models.enumerate_lda,
        (lda, "draw_labels_collapsed", count_off_by_one),
    ),
    "LDA, shared alpha and a beta for each word": Case(
        px.models.LDA(
            2,
            doc_concentration=dist.Uniform(0.2, 1.5),
            word_concentration=dist.LogNormal(-0.7, 0.5).expand([4]),
        ),
        topic_models.lda_joint,
        COUNTS,
        topic_models.enumerate_lda,
        (topics, "draw_dirichlet", mean_for_draw),
    ),
    "CTM": Case(
        px.models.CTM(3, logit_prior=LOGIT_PRIOR, word_concentration=dist.Gamma(6.0, 6.0)),
        topic_models.ctm_joint,
        3 * COUNTS,
        topic_models.ctm_by_nuts,
        (logits, "draw_log_odds", dropped_prior_mean),
    ),
    "DMCounts": Case(
        px.models.DMCounts(columns=["a", "b", "c"]),
        count_models.dm_counts_joint,
        count_models.TABLE,
        count_models.dm_counts_by_weighting,
        (log_rates, "log_rising_ratio", dropped_large_counts),
    ),
    "DMCounts, with a gamma prior": Case(
        px.models.DMCounts(columns=["a", "b", "c"], concentration=dist.Gamma(2.0, 1.0)),
        count_models.dm_counts_joint,
        count_models.TABLE,
        count_models.dm_counts_by_weighting,
        (dm_counts, "draw_evidence", tables_off_by_one),
    ),
    "DMRegression": Case(
        px.models.DMRegression("~ x + g", effect_scale=0.8, intercept_scale=1.0),
        count_models.dm_regression_joint,
        count_models.TABLE,
        count_models.by_nuts,
        (log_rates, "log_rising_ratio", dropped_large_counts),
    ),
    "DMRegression, sparse": Case(
        px.models.DMRegression(
            "~ x + g",
            reference="b",
            sparse=True,
            intercept_scale=1.0,
            inclusion_probability=dist.Beta(2.0, 3.0),
        ),
        count_models.dm_regression_joint,
        count_models.TABLE,
        count_models.by_nuts,
        (dm_regression, "propose_coefficients", no_hastings_correction),
    ),
    "LogisticNormalCounts": Case(
        px.models.LogisticNormalCounts(
            "~ x + g", variance=dist.LogNormal(0.0, 0.4), prior_rows=8.0, intercept_scale=1.5
        ),
        count_models.logistic_normal_joint,
        count_models.TABLE,
        count_models.by_nuts,
        (logistic_normal, "propose_near_mode", symmetric_proposal),
    ),
    "DPDistribution": Case(
        px.models.DPDistribution(dist.Gamma(2.0, 1.0), dist.Poisson(2.0)),
        mixture_models.distribution_joint,
        [0, 5, 5, 5, 1, 5, 2, 5],
        mixture_models.distribution_by_quadrature,
        (dp_distribution, "log_evidence", lambda f: lambda a, n, masses: f(a, 2 * n, masses)),
    ),
    "DPMixture": mixture(
        px.models.DPMixture(concentration=ALPHA, discount=0.1, truncation=6),
        BLOCKED,
        POINTS,
        (split_merge, "_split_gain", dropped_prior_of_the_split),
    ),
    "NaiveBayes, collapsed": mixture(
        px.models.NaiveBayes(
            concentration=ALPHA, word_concentration=dist.Gamma(3.0, 4.0), truncation=24
        ),
        COLLAPSED,
        WORDS,
        (samplers, "draw_labels_from_urn", concentration_off_by_one),
    ),
    "DMMixture": mixture(
        px.models.DMMixture(2, concentration=ALPHA, atom_prior=dist.Gamma(0.5, 0.3)),
        BLOCKED,
        WORDS,
        (atoms, "draw_concentrations", forgotten_rows),
    ),
    "FiniteMixture, of a user's family": mixture(
        px.models.FiniteMixture(3, component=mixture_models.Lifetimes(), concentration=ALPHA),
        BLOCKED,
        np.exp(POINTS),
        (atoms, "_by_metropolis", forgotten_rows),
    ),
}
CASES["LDA, collapsed"] = CASES["LDA"]._replace(
    joint=partial(topic_models.lda_joint, in_turn=collapsed.LDA_METHOD),
    planted=(collapsed, "draw_labels_in_turn", beta_off_by_one),
    method="collapsed",
)
CASES["CTM, collapsed"] = CASES["CTM"]._replace(
    joint=partial(topic_models.ctm_joint, in_turn=collapsed.CTM_METHOD),
    planted=(collapsed, "draw_labels_in_turn", beta_off_by_one),
    method="collapsed",
)
