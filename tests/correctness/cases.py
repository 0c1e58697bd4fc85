"""The correctness suite's table. A sampler joins the suite by adding a row to `CASES`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from numpyro import distributions as dist

import polyax as px
from polyax.components import Poisson
from polyax.inference import dp_distribution
from polyax.inference.blocks import hamiltonian, linear, log_rates, logits, topics
from polyax.inference.counts import dm_counts, dm_regression, logistic_normal
from polyax.inference.groups import common_atoms, group_labels, hierarchical
from polyax.inference.mixtures import atoms, samplers, split_merge
from polyax.inference.regression import effects, errors, glm, smooth
from polyax.inference.topics import collapsed, hdp, lda, sparse, sparse_hdp
from tests.correctness import count_models, group_models, mixture_models, regressions, topic_models
from tests.correctness.mixture_models import (
    BLOCKED,
    COLLAPSED,
    POINTS,
    WORDS,
    enumerate_mixture,
    mixture_joint,
)
from tests.correctness.weighting import by_weighting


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


def halved_density(locate):
    return lambda log_density, position: locate(lambda x: log_density(x) / 2, position)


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


def alpha_off_by_one(draw):
    return lambda key, old, line, alpha, beta: draw(key, old, line, alpha + 1, beta)


def favoured_splits(gain):
    return lambda *arguments: gain(*arguments) + 1.5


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


def grouped(model, weights, planted, data=group_models.TABLE):
    joint = mixture_joint(BLOCKED, data, weights, replicates=5000)
    return Case(model, joint, data, by_weighting, planted, BLOCKED)


def shifted_by(amount, field):
    def spoil(function):
        def spoilt(*arguments):
            found = function(*arguments)
            return found._replace(**{field: getattr(found, field) + amount})

        return spoilt

    return spoil


def always_welcome(propose):
    return lambda *arguments: (propose(*arguments)[0], propose(*arguments)[1] + 2)


def doubled(function):
    return lambda *arguments: jax.tree.map(lambda x: 2 * x, function(*arguments))


def one_more_table(draw):
    return lambda key, counts, *rest: draw(key, counts, *rest) + (counts > 1)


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
    "CTM, with covariates and seed words": Case(
        px.models.CTM(
            3,
            logit_prior=LOGIT_PRIOR,
            word_concentration=dist.Gamma(3.0, 6.0),
            formula="~ x + g",
            effect_scale=0.8,
            seed_words={"first": [0], "second": [1, 2]},
            seed_weight=3,
        ),
        topic_models.ctm_joint,
        px.data.Corpus(3 * COUNTS, metadata=topic_models.COVARIATES[:4]),
        topic_models.ctm_by_nuts,
        (logits, "cho_solve", doubled),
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
        (hamiltonian, "_locate", halved_density),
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
        (split_merge, "split_gain", favoured_splits),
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
GROUPS = {"group": "g", "concentration": ALPHA, "group_concentration": dist.Gamma(4.0, 3.0)}
NESTED = GROUPS | {"group_concentration": ALPHA, "truncation": 5, "group_truncation": 8}
CASES |= {
    "HDPTopics": Case(
        px.models.HDPTopics(
            concentration=ALPHA,
            doc_concentration=dist.Gamma(4.0, 2.0),
            word_concentration=dist.Gamma(3.0, 6.0),
            truncation=5,
        ),
        topic_models.hdp_joint,
        COUNTS,
        by_weighting,
        (hdp, "draw_table_counts", one_more_table),
    ),
    "GroupedMixture": grouped(
        px.models.GroupedMixture(3, component=Poisson(), **GROUPS),
        group_models.Hierarchical(),
        (hierarchical, "draw_table_counts", one_more_table),
    ),
    "HDPMixture": grouped(
        px.models.HDPMixture(component=Poisson(), truncation=6, **GROUPS),
        group_models.Hierarchical(),
        (hierarchical, "judge_tables", shifted_by(2, "log_odds")),
    ),
    "DependentDP": grouped(
        px.models.DependentDP(truncation=5, **GROUPS),
        None,
        (split_merge, "split_gain", favoured_splits),
    ),
    "NestedDP": grouped(
        px.models.NestedDP(component=Poisson(), **NESTED),
        group_models.Nested(),
        (group_labels, "propose_distribution", always_welcome),
    ),
    "CommonAtoms": grouped(
        px.models.CommonAtoms(component=Poisson(), **NESTED),
        group_models.Nested(),
        (common_atoms, "judge_insertion", shifted_by(2, "log_odds")),
    ),
    "DensityRegression": grouped(
        px.models.DensityRegression(
            "y ~ x",
            weights="~ x",
            weight_scale=dist.LogNormal(0.5, 0.4),
            variance=dist.LogNormal(-1.0, 0.4),
            precision=dist.LogNormal(-1.0, 0.4),
            truncation=5,
        ),
        group_models.Sticks(),
        (linear, "draw_omega", doubled),
        group_models.TABLE.assign(x=POINTS[:, 0]),
    ),
}
NORMAL = dist.Normal(0.2, 0.8)
SPREAD = dist.LogNormal(-0.3, 0.4)
RANDOM = {"coefficient_prior": NORMAL, "group": "g", "group_scale": SPREAD}
EFFECTS = {
    "coefficient_prior": NORMAL,
    "group": "g",
    "noise": SPREAD,
    "concentration": ALPHA,
    "truncation": 16,
}
SMOOTH = {"coefficient_prior": NORMAL, "noise": SPREAD, "amplitude": SPREAD}


def regression(model, joint, planted):
    return Case(model, joint, regressions.TABLE, by_weighting, planted)


def understated(absorbed):
    return lambda *arguments: 0.7 * absorbed(*arguments)


CASES |= {
    "LogisticRegression": regression(
        px.models.LogisticRegression("k ~ x", trials="n", **RANDOM),
        regressions.glm_joint,
        (glm, "draw_omega", doubled),
    ),
    "NegativeBinomialRegression": regression(
        px.models.NegativeBinomialRegression(
            "k ~ x", exposure="n", coefficient_prior=NORMAL, dispersion=dist.Uniform(0.2, 2.0)
        ),
        regressions.glm_joint,
        (linear, "softplus", doubled),
    ),
    "MultinomialRegression": regression(
        px.models.MultinomialRegression("kind ~ x", **RANDOM),
        regressions.glm_joint,
        (glm, "evidence", doubled),
    ),
    "DPErrorRegression": regression(
        px.models.DPErrorRegression(
            "y ~ x",
            coefficient_prior=NORMAL,
            concentration=ALPHA,
            error_scale=0.6,
            errors="location-scale",
            truncation=5,
        ),
        regressions.errors_joint,
        (errors, "evidence", doubled),
    ),
    "DPRandomEffects": regression(
        px.models.DPRandomEffects("y ~ x", **EFFECTS),
        regressions.effects_joint,
        (effects, "_absorbed", understated),
    ),
    "DPCurves": regression(
        px.models.DPCurves("y ~ poly(x, 1)", tolerance=0.4, **EFFECTS),
        regressions.effects_joint,
        (effects, "_absorbed", understated),
    ),
    "BasisRegression": regression(
        px.models.BasisRegression("y ~ x", num_basis=4, **SMOOTH),
        regressions.smooth_joint,
        (smooth, "_standardised", doubled),
    ),
    "GPRegression": regression(
        px.models.GPRegression("y ~ x", length_scale=SPREAD, **SMOOTH),
        regressions.smooth_joint,
        (smooth, "covariance", doubled),
    ),
}
CASES["LDA, collapsed"] = CASES["LDA"]._replace(
    joint=partial(topic_models.lda_joint, in_turn=collapsed.LDA_METHOD),
    planted=(collapsed, "draw_labels_in_turn", beta_off_by_one),
    method="collapsed",
)
CASES["CTM, collapsed"] = CASES["CTM, with covariates and seed words"]._replace(
    joint=partial(topic_models.ctm_joint, in_turn=collapsed.CTM_METHOD),
    planted=(collapsed, "draw_labels_in_turn", beta_off_by_one),
    method="collapsed",
)
for name, joint, method in [
    ("LDA", topic_models.lda_joint, sparse.METHOD),
    ("HDPTopics", topic_models.hdp_joint, sparse_hdp.METHOD),
]:
    CASES[f"{name}, sparse"] = CASES[name]._replace(
        joint=partial(joint, in_turn=method),
        planted=(sparse, "draw_labels_sparsely", alpha_off_by_one),
        method="sparse",
    )
