"""Normal coefficients, given a normal likelihood or one that Pólya-Gamma variables make normal."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from polyax.components.base import sum_by_label
from polyax.distributions.polya_gamma_draws import draw_by_series
from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.special import product, softplus
from polyax.distributions.uniform import Key, draw_normal_and_uniform

Vector = Float[Array, " term"]
Column = Float[Array, " row"]
Matrix = Float[Array, "row term"]


class Quadratic(NamedTuple):
    """The log density bᵀx − xᵀPx / 2, up to a constant: a normal with mean P⁻¹b."""

    precision: Float[Array, "term term"]
    pull: Vector

    def plus(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(self.precision + other.precision, self.pull + other.pull)

    def at(self, x: Vector) -> Float[Array, ""]:
        return product(self.pull - product(self.precision, x) / 2, x)

    def solve(self, noise: Any = 0.0) -> Vector:
        """Give the mean or, with standard normal noise, a draw."""
        factor = cholesky(self.precision)
        white = solve_lower(factor, self.pull[:, None])[:, 0] + noise
        return solve_lower(factor, white[:, None], transposed=True)[:, 0]

    def log_integral(self) -> Float[Array, ""]:
        """Give the logarithm of the density's integral, less a constant for its size."""
        factor = cholesky(self.precision)
        white = solve_lower(factor, self.pull[:, None])
        return (white**2).sum() / 2 - jnp.log(jnp.diagonal(factor)).sum()

    def draw(self, key: Key) -> Vector:
        return self.solve(draw_normal_and_uniform(key, self.pull.shape)[0])


def evidence(design: Matrix, weights: Column, pulls: Column) -> Quadratic:
    """Give Σ_i (pull_i η_i − weight_i η_i² / 2) as a function of β, for η = Xβ."""
    return Quadratic(product(design.T * weights, design), product(pulls, design))


class Intercepts(NamedTuple):
    """What the same sum says of u, when η = Xβ + u[group]."""

    weight: Float[Array, " group"]
    pull: Float[Array, " group"]
    cross: Float[Array, "group term"]

    def given(self, coefficients: Vector, precision: Any) -> tuple[Array, Array]:
        """Give the mean and the precision of each u_j ~ N(0, 1 / precision), given β."""
        total = self.weight + precision
        return (self.pull - product(self.cross, coefficients)) / total, total

    def integrated(self, precision: Any) -> Quadratic:
        """Give what is added to the evidence on β when u is integrated out."""
        scaled = self.cross.T / (self.weight + precision)
        return Quadratic(-product(scaled, self.cross), -product(scaled, self.pull))


def by_group(
    design: Matrix, weights: Column, pulls: Column, groups: Array, size: int
) -> Intercepts:
    sums = sum_by_label(jnp.c_[weights, pulls, design * weights[:, None]], groups, size)
    return Intercepts(sums[:, 0], sums[:, 1], sums[:, 2:])


def draw_with_intercepts(
    key: Key, coefficients: Quadratic, intercepts: Intercepts, precision: Any
) -> tuple[Vector, Float[Array, " group"]]:
    """Draw β with u integrated out, and then u. ``coefficients`` is β's prior plus `evidence`."""
    keys = jax.random.split(key)
    drawn = coefficients.plus(intercepts.integrated(precision)).draw(keys[0])
    mean, total = intercepts.given(drawn, precision)
    return drawn, mean + draw_normal_and_uniform(keys[1], mean.shape)[0] / jnp.sqrt(total)


def binomial_log_likelihood(odds: Array, successes: Array, trials: Array) -> Array:
    """Give each row's log-likelihood at these log-odds, without its binomial coefficient."""
    return successes * odds - trials * softplus(odds)


def draw_omega(key: Key, trials: Column, odds: Column, draw: Callable = draw_by_series) -> Column:
    """Draw ω ~ PG(trials, odds) in float32, which is as exact and far faster."""
    with jax.enable_x64(False):
        omega = draw(key, *(lax.convert_element_type(x, jnp.float32) for x in (trials, odds)))
    return omega.astype(odds.dtype)


def draw_logistic(
    key: Key, odds: Column, design: Matrix, successes: Column, trials: Column, prior: Quadratic
) -> Vector:
    """Draw ω ~ PG(trials, odds) for 0 or 1 trial, and then β | ω (Polson et al. 2013)."""
    keys = jax.random.split(key)
    omega = trials * draw_omega(keys[0], jnp.ones_like(odds), odds)
    return prior.plus(evidence(design, omega, successes - trials / 2)).draw(keys[1])
