"""How it is computed: Gibbs blocks, one sampler for each model, the baselines, and the driver."""

from polyax.inference.counts.maximum_likelihood import fit_dirichlet_multinomial
from polyax.inference.settings import MAP, NUTS, SVI, Collapsed, Gibbs
from polyax.inference.tokens import Chunks

__all__ = ["MAP", "NUTS", "SVI", "Chunks", "Collapsed", "Gibbs", "fit_dirichlet_multinomial"]
