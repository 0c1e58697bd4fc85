"""Dirichlet-family Bayesian models with fast, exact Gibbs samplers, on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyax import components, data, distributions, inference, models, results
    from polyax.api import choose_num_topics, compare, extend, fit, kernel, load
    from polyax.results import plots

__version__ = "0.1.0"
__all__ = [
    "choose_num_topics",
    "compare",
    "components",
    "data",
    "distributions",
    "extend",
    "fit",
    "inference",
    "kernel",
    "load",
    "models",
    "plots",
    "results",
]


def __getattr__(name: str) -> Any:
    """Import on first use: JAX takes a second, and ``polyax --help`` does not need it."""
    if name in ("choose_num_topics", "compare", "extend", "fit", "kernel", "load"):
        return getattr(import_module("polyax.api"), name)
    if name == "plots":
        return import_module("polyax.results.plots")
    if name in __all__:
        return import_module(f"polyax.{name}")
    raise AttributeError(f"module 'polyax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
