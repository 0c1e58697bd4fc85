"""What it means: fits, their summaries and checks, saving and loading."""

from polyax.results.correlated import CTMFit
from polyax.results.diagnostics import DriftWarning
from polyax.results.fit import Fit
from polyax.results.topics import LDAFit, TopicFit

__all__ = ["CTMFit", "DriftWarning", "Fit", "LDAFit", "TopicFit"]
