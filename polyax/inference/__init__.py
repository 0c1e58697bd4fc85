"""How it is computed: Gibbs blocks, one sampler for each model, and the chain driver."""

from polyax.inference.settings import Gibbs
from polyax.inference.tokens import Chunks

__all__ = ["Chunks", "Gibbs"]
