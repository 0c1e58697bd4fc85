"""NumPyro distributions, and the fast exact variates under them."""

from polyax.distributions.categorical import draw_categorical
from polyax.distributions.chinese_restaurant import (
    ChineseRestaurantProcess,
    concentration_for,
    expected_num_clusters,
)
from polyax.distributions.dirichlet_multinomial import DirichletMultinomial
from polyax.distributions.dirichlet_process import (
    DirichletProcess,
    DiscreteMeasure,
    truncation_bound,
)
from polyax.distributions.gamma import draw_dirichlet, draw_gamma, draw_log_gamma
from polyax.distributions.logistic_normal import LogisticNormal
from polyax.distributions.normal_inverse_wishart import NormalInverseWishart
from polyax.distributions.polya_gamma import PolyaGamma
from polyax.distributions.sparse_counts import SparseCounts
from polyax.distributions.stick_breaking import GeneralizedDirichlet, StickBreaking

__all__ = [
    "ChineseRestaurantProcess",
    "DirichletMultinomial",
    "DirichletProcess",
    "DiscreteMeasure",
    "GeneralizedDirichlet",
    "LogisticNormal",
    "NormalInverseWishart",
    "PolyaGamma",
    "SparseCounts",
    "StickBreaking",
    "concentration_for",
    "draw_categorical",
    "draw_dirichlet",
    "draw_gamma",
    "draw_log_gamma",
    "expected_num_clusters",
    "truncation_bound",
]
