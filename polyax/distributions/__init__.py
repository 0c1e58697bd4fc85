"""NumPyro distributions, and the fast exact variates under them."""

from polyax.distributions.categorical import draw_categorical
from polyax.distributions.gamma import draw_dirichlet, draw_gamma, draw_log_gamma
from polyax.distributions.logistic_normal import LogisticNormal
from polyax.distributions.normal_inverse_wishart import NormalInverseWishart
from polyax.distributions.polya_gamma import PolyaGamma

__all__ = [
    "LogisticNormal",
    "NormalInverseWishart",
    "PolyaGamma",
    "draw_categorical",
    "draw_dirichlet",
    "draw_gamma",
    "draw_log_gamma",
]
