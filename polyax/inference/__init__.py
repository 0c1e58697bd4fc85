"""How it is computed: Gibbs blocks, one sampler for each model, the baselines, and the driver."""

from polyax.inference.counts.maximum_likelihood import fit_dirichlet_multinomial
from polyax.inference.public_blocks import (
    draw_logistic_coefficients,
    draw_mixture_labels,
    draw_stick_weights,
)
from polyax.inference.settings import MAP, NUTS, SVI, Collapsed, Gibbs, Sparse
from polyax.inference.tokens import Chunks

__all__ = [
    "MAP",
    "NUTS",
    "SVI",
    "Chunks",
    "Collapsed",
    "Gibbs",
    "Sparse",
    "draw_logistic_coefficients",
    "draw_mixture_labels",
    "draw_stick_weights",
    "fit_dirichlet_multinomial",
]
