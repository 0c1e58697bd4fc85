"""Components that are each a vector of random effects, shared by whole groups of rows."""

import math
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from polyax.components.base import Atoms, Component, Rows, Scorer, Statistics
from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class Effects(Component):
    """A group's residuals are r ~ N(Zθ, noise² I), with θ ~ N(0, precision⁻¹).

    A row here is a whole group: the flattened sums of (z, r)(z, r)ᵀ, where z starts with 1.
    """

    noise: Any = prior(1.0)
    precision: Any = prior()

    def distribution(self, atoms: Atoms, given: Any) -> Any:
        raise NotImplementedError("a group's sums have a likelihood, but cannot be simulated")

    def features(self, effects: Float[Array, "atom effect"]) -> Float[Array, "atom sum"]:
        """Give what multiplies a group's sums to make its log-likelihood."""
        both = jnp.pad(effects, ((0, 0), (0, 1)), constant_values=-1) / self.noise
        squares = (both[:, :, None] * both[:, None]).reshape(len(both), -1)
        return -squares.at[:, 0].add(jnp.log(2 * math.pi * self.noise**2)) / 2

    def scorer(self, atoms: Atoms) -> Scorer:
        features = self.features(atoms["effects"])
        return lambda rows: product(features, rows.values.T)

    def statistics(self, row: Rows) -> Statistics:  # type: ignore[override]
        side = math.isqrt(len(row.values))
        return {"moments": row.values.reshape(side, side)}

    def whitened(self, moments: Float[Array, "atom effect more"]) -> tuple[Array, Array]:
        """Give the factor L of θ's posterior precision, and L⁻¹ times the sums after ZᵀZ."""
        size, scaled = len(self.precision), moments / self.noise**2
        factor = cholesky(scaled[..., :size] + self.precision)
        return factor, solve_lower(factor, scaled[..., size:])

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        moments = statistics["moments"]
        factor, white = self.whitened(moments[:, :-1])
        logs = jnp.log(jnp.diagonal(factor, axis1=1, axis2=2)).sum(axis=1)
        plain = moments[:, -1, -1] / self.noise**2 + moments[:, 0, 0] * jnp.log(
            2 * math.pi * self.noise**2
        )
        return ((white**2).sum(axis=(1, 2)) - plain) / 2 - logs

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        factor, white = self.whitened(statistics["moments"][:, :-1])
        white += draw_normal_and_uniform(key, white.shape)[0]
        return {"effects": solve_lower(factor, white, transposed=True)[..., 0]}
