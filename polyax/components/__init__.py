"""The families that mixtures are made of."""

from polyax.components.base import Component, Rows
from polyax.components.discrete import Bernoulli, Poisson
from polyax.components.gaussian import Gaussian
from polyax.components.linear import Linear
from polyax.components.multinomial import Multinomial, OverdispersedMultinomial

__all__ = [
    "Bernoulli",
    "Component",
    "Gaussian",
    "Linear",
    "Multinomial",
    "OverdispersedMultinomial",
    "Poisson",
    "Rows",
]
