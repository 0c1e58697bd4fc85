"""Plots of fits. Each takes a fit and, optionally, matplotlib's ``ax``, and returns the axes."""

from polyax.results.plots.checks import predictive_check, trace
from polyax.results.plots.clusters import cdf, clusters, co_clustering, density, num_clusters
from polyax.results.plots.effects import curves, effects, proportions
from polyax.results.plots.topics import correlation_graph, prevalence, top_words

# In the order of a report. The first that suits a fit is its default.
FINDINGS = (top_words, curves, effects, prevalence, proportions, density, cdf, clusters)
FINDINGS += (correlation_graph, co_clustering, num_clusters)  # type: ignore[assignment]
CHECKS = (trace, predictive_check)

__all__ = [
    "cdf",
    "clusters",
    "co_clustering",
    "correlation_graph",
    "curves",
    "density",
    "effects",
    "num_clusters",
    "predictive_check",
    "prevalence",
    "proportions",
    "top_words",
    "trace",
]
