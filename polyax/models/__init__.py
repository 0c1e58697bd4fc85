"""What is assumed: priors and a NumPyro program for each model."""

from polyax.models.base import Model
from polyax.models.ctm import CTM
from polyax.models.dirichlet_multinomial import DMCounts, DMRegression
from polyax.models.dp_distribution import DPDistribution
from polyax.models.lda import LDA
from polyax.models.logistic_normal import LogisticNormalCounts
from polyax.models.mixtures import DMMixture, DPMixture, FiniteMixture, NaiveBayes
from polyax.priors.spec import from_spec, to_spec

__all__ = [
    "CTM",
    "LDA",
    "DMCounts",
    "DMMixture",
    "DMRegression",
    "DPDistribution",
    "DPMixture",
    "FiniteMixture",
    "LogisticNormalCounts",
    "Model",
    "NaiveBayes",
    "from_spec",
    "to_spec",
]
