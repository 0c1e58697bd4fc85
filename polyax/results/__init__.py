"""What it means: fits, their summaries and checks, saving and loading."""

from polyax.results.checkpoints import CheckpointWarning
from polyax.results.correlated import CTMFit
from polyax.results.counts import CountFit
from polyax.results.density_regression import DensityRegressionFit
from polyax.results.diagnostics import ConvergenceWarning, DriftWarning
from polyax.results.dirichlet_multinomial import DMCountsFit, DMRegressionFit
from polyax.results.dp_distribution import DistributionFit
from polyax.results.dp_regression import CurvesFit, DPErrorFit, EffectsFit
from polyax.results.export import write_csv
from polyax.results.fit import Fit
from polyax.results.glm import LogisticFit, MultinomialFit, NegativeBinomialFit
from polyax.results.grouped import GroupedFit, NestedFit
from polyax.results.hdp_topics import HDPTopicsFit
from polyax.results.logistic_normal import LogisticNormalFit
from polyax.results.mixtures import MixtureFit
from polyax.results.regression import RegressionFit
from polyax.results.smooth import GPFit, SmoothFit
from polyax.results.topics import LDAFit, TopicFit

__all__ = [
    "CTMFit",
    "CheckpointWarning",
    "ConvergenceWarning",
    "CountFit",
    "CurvesFit",
    "DMCountsFit",
    "DMRegressionFit",
    "DPErrorFit",
    "DensityRegressionFit",
    "DistributionFit",
    "DriftWarning",
    "EffectsFit",
    "Fit",
    "GPFit",
    "GroupedFit",
    "HDPTopicsFit",
    "LDAFit",
    "LogisticFit",
    "LogisticNormalFit",
    "MixtureFit",
    "MultinomialFit",
    "NegativeBinomialFit",
    "NestedFit",
    "RegressionFit",
    "SmoothFit",
    "TopicFit",
    "write_csv",
]
