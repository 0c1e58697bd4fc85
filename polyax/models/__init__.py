"""What is assumed: priors and a NumPyro program for each model."""

from polyax.models.base import Model
from polyax.models.ctm import CTM
from polyax.models.density_regression import DensityRegression
from polyax.models.dirichlet_multinomial import DMCounts, DMRegression
from polyax.models.dp_distribution import DPDistribution
from polyax.models.dp_effects import DPCurves, DPRandomEffects
from polyax.models.dp_errors import DPErrorRegression
from polyax.models.glm import LogisticRegression, MultinomialRegression, NegativeBinomialRegression
from polyax.models.grouped import CommonAtoms, DependentDP, GroupedMixture, HDPMixture, NestedDP
from polyax.models.hdp_topics import HDPTopics
from polyax.models.lda import LDA
from polyax.models.logistic_normal import LogisticNormalCounts
from polyax.models.mixtures import DMMixture, DPMixture, FiniteMixture, NaiveBayes
from polyax.models.smooth import BasisRegression, GPRegression
from polyax.priors.spec import from_spec, to_spec

__all__ = [
    "CTM",
    "LDA",
    "BasisRegression",
    "CommonAtoms",
    "DMCounts",
    "DMMixture",
    "DMRegression",
    "DPCurves",
    "DPDistribution",
    "DPErrorRegression",
    "DPMixture",
    "DPRandomEffects",
    "DensityRegression",
    "DependentDP",
    "FiniteMixture",
    "GPRegression",
    "GroupedMixture",
    "HDPMixture",
    "HDPTopics",
    "LogisticNormalCounts",
    "LogisticRegression",
    "Model",
    "MultinomialRegression",
    "NaiveBayes",
    "NegativeBinomialRegression",
    "NestedDP",
    "from_spec",
    "to_spec",
]
