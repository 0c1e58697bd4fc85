"""Components that are each a normal linear regression."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import gammaln
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components.base import Atoms, Coding, Component, Parameters, Rows, Statistics
from polyax.components.gaussian import moments
from polyax.data import NumberTable, as_number_table
from polyax.data.formula import Design, parse
from polyax.distributions.gamma import draw_gamma
from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.priors.hyperparameters import check_scale
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class Linear(Component):
    """y ~ N(xᵀβ, σ²), with β ~ N(0, σ² / precision) and σ² ~ InverseGamma(df / 2, df variance / 2).

    The prior is on the standardised response and design, so it does not depend on units.

    Parameters
    ----------
    formula
        Such as ``"y ~ x"``.
    variance
        A cluster's typical residual variance, as a share of the response's.
    """

    formula: str
    precision: float = prior(0.05)
    df: float = prior(3.0)
    variance: float = prior(0.25)

    def __post_init__(self) -> None:
        if len(parse(self.formula).responses) != 1:
            raise ValueError(
                f"the formula {self.formula!r} needs one column on its left, as in 'y ~ x'"
            )
        for name in ("precision", "df", "variance"):
            check_scale(name, getattr(self, name))

    def read(self, data: Any, columns: Sequence | None, others: Collection[str]) -> NumberTable:
        if columns not in (None, parse(self.formula).responses):
            raise ValueError("Linear takes its columns from its formula, so leave columns out")
        return as_number_table(data, parse(self.formula).responses)

    def coding(self, table: NumberTable) -> Coding:
        design, ([centre], [scale]) = Design(self.formula, table.covariates), moments(table.values)

        def encode(table: NumberTable, rows: Any) -> Rows:
            given = (design.rows(table.covariates.iloc[rows]) - design.centre) / design.scale
            return Rows((table.values[rows] - centre) / scale, given)

        def decode(atoms: dict[str, np.ndarray]) -> Parameters:
            values = design.in_data_units(scale * atoms["coefficients"].T.astype(float)).T
            values[:, 0] += centre
            return {
                "coefficients": (("term",), values),
                "sd": ((), scale * np.sqrt(atoms["variance"])),
            }

        return Coding(self, encode, decode, {"term": design.terms}, math.log(scale))

    def declare(self, size: int, width: int, given: Array) -> Atoms:
        law = dist.InverseGamma(self.df / 2, self.df * self.variance / 2)
        variance = numpyro.sample("variance", law.expand([size]).to_event())
        law = dist.Normal(jnp.zeros(given.shape[1]), jnp.sqrt(variance / self.precision)[:, None])
        return {
            "variance": variance,
            "coefficients": numpyro.sample("coefficients", law.to_event()),
        }

    def distribution(self, atoms: Atoms, given: Array) -> dist.Distribution:
        mean = (atoms["coefficients"] * given).sum(axis=-1, keepdims=True)
        return dist.Normal(mean, jnp.sqrt(atoms["variance"])[..., None]).to_event(1)

    def statistics(self, row: Rows) -> Statistics:  # type: ignore[override]
        both = jnp.r_[row.given, row.values]
        return {"moments": jnp.outer(both, both)}

    def _factor(self, statistics: Statistics) -> tuple[Float[Array, "atom term+1 term+1"], Array]:
        """Factorise the moments of (x, y) with the prior's. The last pivot is the residual's."""
        every = statistics["moments"]
        diagonal = (
            jnp.full(every.shape[1], self.precision, float).at[-1].set(self.df * self.variance)
        )
        return cholesky(every + jnp.diag(diagonal)), self.df + every[:, 0, 0]

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        factor, df = self._factor(statistics)
        logs = jnp.log(jnp.diagonal(factor, axis1=1, axis2=2))
        return (
            gammaln(df / 2) - df * (logs[:, -1] + math.log(math.pi) / 2) - logs[:, :-1].sum(axis=1)
        )

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        (factor, df), keys = self._factor(statistics), jax.random.split(key)
        variance, pull = (
            factor[:, -1, -1] ** 2 / (2 * draw_gamma(keys[0], df / 2)),
            factor[:, -1, :-1],
        )
        pull += jnp.sqrt(variance)[:, None] * draw_normal_and_uniform(keys[1], pull.shape)[0]
        values = solve_lower(factor[:, :-1, :-1], pull[..., None], transposed=True)
        return {"variance": variance, "coefficients": values[..., 0]}
