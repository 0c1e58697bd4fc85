"""Dirichlet-family Bayesian models with fast, exact Gibbs samplers, on JAX."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from polyax import components, data, distributions, inference, models, results
    from polyax.api import fit, kernel, load

__all__ = [
    "components",
    "data",
    "distributions",
    "fit",
    "inference",
    "kernel",
    "load",
    "models",
    "results",
]


def __getattr__(name: str) -> Any:
    """Import on first use: JAX takes a second, and ``polyax --help`` does not need it."""
    if name == "__version__":
        return import_module("importlib.metadata").version("polyax")
    if name in ("fit", "kernel", "load"):
        return getattr(import_module("polyax.api"), name)
    if name in __all__:
        return import_module(f"polyax.{name}")
    raise AttributeError(f"module 'polyax' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
