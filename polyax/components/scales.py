"""Normal components about 0, which differ only in spread."""

import math
from dataclasses import dataclass

import jax.numpy as jnp
from jax.scipy.special import gammaln
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components.base import Atoms, Component, Rows, Scorer, Statistics
from polyax.distributions.gamma import draw_gamma
from polyax.distributions.uniform import Key
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class Scales(Component):
    """One column, N(0, σ²), with σ² ~ InverseGamma(df / 2, 1 / 2)."""

    df: float = prior(3.0)

    def priors(self, width: int) -> dict[str, dist.Distribution]:
        return {"variance": dist.InverseGamma(self.df / 2, 0.5).expand([1])}

    def distribution(self, atoms: Atoms, given: None) -> dist.Distribution:
        return dist.Normal(0, jnp.sqrt(atoms["variance"])).to_event(1)

    def scorer(self, atoms: Atoms) -> Scorer:
        variance = atoms["variance"]
        height, slope = -jnp.log(2 * math.pi * variance) / 2, 0.5 / variance
        return lambda rows: height - slope * rows.values.T**2

    def statistics(self, row: Rows) -> Statistics:  # type: ignore[override]
        return {"count": jnp.ones(1), "squares": row.values**2}

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        shape = (self.df + statistics["count"]) / 2
        return (gammaln(shape) - shape * jnp.log(math.pi * (1 + statistics["squares"])))[:, 0]

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        gamma = draw_gamma(key, (self.df + statistics["count"]) / 2)
        return {"variance": (1 + statistics["squares"]) / (2 * gamma)}
