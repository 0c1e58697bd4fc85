"""Each sampler's model, with priors that owe nothing to the data, and a table of its size."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpyro import distributions as dist

from benchmarks.calibration import quantities
from polyax import components, models
from polyax.distributions import NormalInverseWishart


class Case(NamedTuple):
    """
    Attributes
    ----------
    template
        Data whose sizes and covariates are kept, and whose ``responses`` are simulated.
    compare
        One of `benchmarks.calibration.quantities`.
    """

    model: Any
    template: Any
    responses: list[str]
    compare: Callable
    method: str = "gibbs"


_RNG = np.random.default_rng(0)
_CORPUS = _RNG.multinomial(_RNG.integers(5, 40, 10), np.full(12, 1 / 12))
_COUNTS = pd.DataFrame(_RNG.multinomial(_RNG.integers(5, 60, 12), [0.25] * 4), columns=[*"abcd"])
_COUNTS["x"] = _RNG.normal(size=12)
_ROWS = pd.DataFrame(_RNG.normal(size=(30, 3)), columns=["x", "y", "z"]).assign(
    g=np.repeat([*"ABCDE"], [3, 5, 6, 7, 9]), n=_RNG.integers(1, 6, 30), k=np.arange(30) % 2
)
_ROWS["kind"] = np.resize([*"pqr"], 30)

_ALPHA, _BETA, _SPREAD = dist.Gamma(3.0, 4.0), dist.Gamma(4.0, 12.0), dist.LogNormal(-0.5, 0.4)
_LINE = {"coefficient_prior": dist.Normal(0.2, 0.8)}
_RANDOM = _LINE | {"group": "g", "group_scale": _SPREAD}
_EFFECTS = _LINE | {"group": "g", "noise": _SPREAD, "concentration": _ALPHA, "truncation": 24}
_SMOOTH = _LINE | {"noise": _SPREAD, "amplitude": dist.LogNormal(0.0, 0.4)}


def _gaussian(columns: list[str]) -> dict[str, Any]:
    size = len(columns)
    prior = NormalInverseWishart(np.ones(size), 0.1, size + 4.0, 3 * np.eye(size))
    return {"component": components.Gaussian(prior=prior), "columns": columns}


def _topics(model: Any, method: str = "gibbs") -> Case:
    return Case(model, _CORPUS, [], quantities.of_topics, method)


def _counts(kind: Any, compare: Callable, *first: Any, method: str = "gibbs", **given: Any) -> Case:
    return Case(kind(*first, columns=[*"abcd"], **given), _COUNTS, [*"abcd"], compare, method)


def _mixture(kind: Any, *first: Any, method: str = "gibbs") -> Case:
    model = kind(*first, concentration=_ALPHA, **_gaussian(["y", "z"]))
    return Case(model, _ROWS, ["y", "z"], quantities.of_mixture, method)


def _grouped(kind: Any, *first: Any, alpha: Any = _ALPHA) -> Case:
    given = {"group": "g", "concentration": _ALPHA, "group_concentration": alpha}
    return Case(kind(*first, **given, **_gaussian(["y"])), _ROWS, ["y"], quantities.of_mixture)


def _density(**given: Any) -> Case:
    priors = {"variance": dist.LogNormal(-1.5, 0.4), "precision": dist.LogNormal(-2.0, 0.4)}
    model = models.DensityRegression("y ~ x", centre=0.0, scale=1.0, **priors, **given)
    return Case(model, _ROWS, ["y"], quantities.of_mixture)


def _regression(model: Any, compare: Callable = quantities.of_regression) -> Case:
    return Case(model, _ROWS, [model.response], compare)


_LDA = models.LDA(3, doc_concentration=_ALPHA.expand([3]), word_concentration=_BETA)
_CTM = models.CTM(3, word_concentration=_BETA)
_HDP = models.HDPTopics(
    concentration=_ALPHA, doc_concentration=dist.Gamma(4.0, 2.0), word_concentration=_BETA
)
_BAYES = {"concentration": _ALPHA, "word_concentration": dist.Gamma(4.0, 4.0)}
_SCALES = {"effect_scale": 0.8, "intercept_scale": 1.0}
_ERRORS = _LINE | {"concentration": _ALPHA, "error_scale": 0.6, "truncation": 24}

CASES = {
    "LDA": _topics(_LDA),
    "LDA, collapsed": _topics(_LDA, "collapsed"),
    "LDA, sparse": _topics(_LDA, "sparse"),
    "CTM": _topics(_CTM),
    "CTM, collapsed": _topics(_CTM, "collapsed"),
    "HDPTopics": _topics(_HDP),
    "HDPTopics, sparse": _topics(_HDP, "sparse"),
    "DMCounts": _counts(models.DMCounts, quantities.of_counts, concentration=dist.Gamma(2.0, 1.0)),
    "DMCounts, about a level": _counts(models.DMCounts, quantities.of_counts),
    "DMRegression": _counts(models.DMRegression, quantities.of_counts, "~ x", **_SCALES),
    "DMRegression, with a reference": _counts(
        models.DMRegression, quantities.of_counts, "~ x", reference="b", **_SCALES
    ),
    "DMRegression, sparse": _counts(
        models.DMRegression, quantities.of_counts, "~ x", sparse=True, **_SCALES
    ),
    "LogisticNormalCounts": _counts(
        models.LogisticNormalCounts, quantities.of_logits, "~ x", variance=_SPREAD, **_SCALES
    ),
    "DPDistribution": Case(
        models.DPDistribution(dist.Gamma(3.0, 1.0), dist.Normal(), column="y"),
        _ROWS,
        ["y"],
        quantities.of_distribution,
    ),
    "FiniteMixture": _mixture(models.FiniteMixture, 3),
    "FiniteMixture, collapsed": _mixture(models.FiniteMixture, 3, method="collapsed"),
    "DPMixture": _mixture(models.DPMixture),
    "DPMixture, collapsed": _mixture(models.DPMixture, method="collapsed"),
    "NaiveBayes": _counts(models.NaiveBayes, quantities.of_mixture, 3, **_BAYES),
    "NaiveBayes, collapsed": _counts(
        models.NaiveBayes, quantities.of_mixture, method="collapsed", **_BAYES
    ),
    "DMMixture": _counts(
        models.DMMixture,
        quantities.of_mixture,
        2,
        concentration=_ALPHA,
        atom_prior=dist.Gamma(1.0, 0.3),
    ),
    "GroupedMixture": _grouped(models.GroupedMixture, 3, alpha=dist.Gamma(4.0, 2.0)),
    "HDPMixture": _grouped(models.HDPMixture, alpha=dist.Gamma(4.0, 2.0)),
    "DependentDP": _grouped(models.DependentDP, alpha=dist.Gamma(4.0, 2.0)),
    "NestedDP": _grouped(models.NestedDP),
    "CommonAtoms": _grouped(models.CommonAtoms),
    "DensityRegression": _density(concentration=_ALPHA),
    "DensityRegression, with weights": _density(
        weights="~ x", weight_scale=dist.LogNormal(0.0, 0.3)
    ),
    "LogisticRegression": _regression(models.LogisticRegression("k ~ x", trials="n", **_RANDOM)),
    "NegativeBinomialRegression": _regression(
        models.NegativeBinomialRegression("k ~ x", exposure="n", dispersion=_SPREAD, **_LINE)
    ),
    "MultinomialRegression": _regression(
        models.MultinomialRegression("kind ~ x", reference="p", **_RANDOM)
    ),
    "DPErrorRegression": _regression(
        models.DPErrorRegression("y ~ x", errors="location-scale", **_ERRORS)
    ),
    "DPRandomEffects": _regression(models.DPRandomEffects("y ~ x", **_EFFECTS)),
    "DPCurves": _regression(models.DPCurves("y ~ poly(x, 1)", tolerance=0.3, **_EFFECTS)),
    "BasisRegression": _regression(models.BasisRegression("y ~ x", num_basis=8, **_SMOOTH)),
    "GPRegression": _regression(
        models.GPRegression("y ~ x", length_scale=dist.LogNormal(0.0, 0.4), **_SMOOTH),
        quantities.of_process,
    ),
}
