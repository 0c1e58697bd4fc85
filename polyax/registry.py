"""Which samplers and which kind of fit each model has."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any, NamedTuple

from polyax import models, results
from polyax.inference import dp_distribution
from polyax.inference.baselines import baselines
from polyax.inference.counts import dm_counts, dm_regression, logistic_normal
from polyax.inference.groups import common_atoms, dependent, hierarchical, nested, sticks
from polyax.inference.mixtures import methods as mixture_methods
from polyax.inference.mixtures import samplers as mixture_samplers
from polyax.inference.regression import effects, errors, glm, smooth
from polyax.inference.sampler import Method
from polyax.inference.topics import collapsed, ctm, hdp, lda, sparse, sparse_hdp
from polyax.models import Model
from polyax.priors.names import check_names


class Entry(NamedTuple):
    """A model's methods by name, the class of its results, and which method is the default."""

    methods: Mapping[str, Method]
    fit: type[results.Fit]
    default: Callable[[Any, Any], str] = lambda model, data: "gibbs"


def _with_baselines(module: ModuleType, **others: Method) -> dict[str, Method]:
    return {"gibbs": module.GIBBS} | others | baselines(module.observe_sites)


_MIXTURE = Entry(
    mixture_methods.METHODS | baselines(mixture_samplers.observe_sites),
    results.MixtureFit,
    mixture_methods.default_method,
)
_HIERARCHICAL = Entry(_with_baselines(hierarchical), results.GroupedFit)
_GLM = _with_baselines(glm)
REGISTRY: dict[type[Model], Entry] = {
    models.LDA: Entry(
        _with_baselines(lda, collapsed=collapsed.LDA_METHOD, sparse=sparse.METHOD),
        results.LDAFit,
        sparse.default_method,
    ),
    models.CTM: Entry(_with_baselines(ctm, collapsed=collapsed.CTM_METHOD), results.CTMFit),
    models.HDPTopics: Entry(
        _with_baselines(hdp, sparse=sparse_hdp.METHOD),
        results.HDPTopicsFit,
        sparse_hdp.default_method,
    ),
    models.DMCounts: Entry(_with_baselines(dm_counts), results.DMCountsFit),
    models.DMRegression: Entry(_with_baselines(dm_regression), results.DMRegressionFit),
    models.LogisticNormalCounts: Entry(_with_baselines(logistic_normal), results.LogisticNormalFit),
    models.DPDistribution: Entry(_with_baselines(dp_distribution), results.DistributionFit),
    models.FiniteMixture: _MIXTURE,
    models.DPMixture: _MIXTURE,
    models.NaiveBayes: _MIXTURE,
    models.DMMixture: _MIXTURE,
    models.GroupedMixture: _HIERARCHICAL,
    models.HDPMixture: _HIERARCHICAL,
    models.DependentDP: Entry(_with_baselines(dependent), results.GroupedFit),
    models.NestedDP: Entry(_with_baselines(nested), results.NestedFit),
    models.CommonAtoms: Entry(_with_baselines(common_atoms), results.NestedFit),
    models.DensityRegression: Entry(_with_baselines(sticks), results.DensityRegressionFit),
    models.LogisticRegression: Entry(_GLM, results.LogisticFit),
    models.NegativeBinomialRegression: Entry(_GLM, results.NegativeBinomialFit),
    models.MultinomialRegression: Entry(_GLM, results.MultinomialFit),
    models.DPErrorRegression: Entry(_with_baselines(errors), results.DPErrorFit),
    models.DPRandomEffects: Entry(_with_baselines(effects), results.EffectsFit),
    models.DPCurves: Entry(_with_baselines(effects), results.CurvesFit),
    models.BasisRegression: Entry(_with_baselines(smooth), results.SmoothFit),
    models.GPRegression: Entry(_with_baselines(smooth), results.GPFit),
}


def entry_of(model: Any, method: Any = None) -> Entry:
    """Look a model up, and check that it has the method."""
    if type(model) not in REGISTRY:
        names = ", ".join(cls.__name__ for cls in REGISTRY)
        raise TypeError(f"expected a model such as LDA(20), one of {names}; not {model!r:.80}")
    entry = REGISTRY[type(model)]
    asked = [] if method is None else [getattr(method, "name", method)]
    check_names(asked, entry.methods, f"method for {type(model).__name__}")
    return entry
