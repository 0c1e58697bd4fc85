"""Components that are each a normal linear regression."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import gammaln
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components.base import (
    Atoms,
    Coding,
    Component,
    Learnable,
    Parameters,
    Rows,
    Scorer,
    Statistics,
)
from polyax.components.gaussian import moments
from polyax.data import NumberTable, as_number_table
from polyax.data.formula import Design, parse
from polyax.distributions.gamma import draw_gamma
from polyax.distributions.small_matrices import cholesky, solve_lower
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.priors.hyperparameters import check_scale, check_single, declare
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
        A cluster's typical residual variance, as a share of the response's. It and ``precision``
        are learnt if they are given priors.
    centre, scale
        What standardises the response: by default, its mean and standard deviation. Given both, the
        prior owes nothing to the responses.
    """

    formula: str
    precision: Any = prior(0.05)
    df: float = prior(3.0)
    variance: Any = prior(0.25)
    centre: float | None = prior()
    scale: float | None = prior()

    learnable: ClassVar = {
        "precision": Learnable("atom_precision", 0.02),
        "variance": Learnable("atom_variance", 0.1),
    }

    def __post_init__(self) -> None:
        if len(parse(self.formula).responses) != 1:
            raise ValueError(
                f"the formula {self.formula!r} needs one column on its left, as in 'y ~ x'"
            )
        check_scale("df", self.df)
        if not (
            self.centre is None or (isinstance(self.centre, Real) and math.isfinite(self.centre))
        ):
            raise ValueError(f"centre must be one number, not {self.centre!r}")
        if self.scale is not None:
            check_scale("scale", self.scale)
        for name in self.learnable:
            check_single(name, getattr(self, name))

    def read(self, data: Any, columns: Sequence | None, others: Collection[str]) -> NumberTable:
        if columns not in (None, parse(self.formula).responses):
            raise ValueError("Linear takes its columns from its formula, so leave columns out")
        return as_number_table(data, parse(self.formula).responses)

    def coding(self, table: NumberTable) -> Coding:
        design, ([centre], [scale]) = Design(self.formula, table.covariates), moments(table.values)

        centre, scale = centre if self.centre is None else self.centre, self.scale or scale
        dtype = jnp.result_type(float)

        def encode(table: NumberTable, rows: Any) -> Rows:
            given = design.standardise(table.covariates.iloc[rows])
            return Rows(((table.values[rows] - centre) / scale).astype(dtype), given.astype(dtype))

        def decode(atoms: dict[str, np.ndarray]) -> Parameters:
            values = design.in_data_units(scale * atoms["coefficients"].T.astype(float)).T
            values[:, 0] += centre
            return {
                "coefficients": (("term",), values),
                "sd": ((), scale * np.sqrt(atoms["variance"])),
            }

        return Coding(self, encode, decode, {"term": design.terms}, math.log(scale))

    def declare(self, size: int, width: int, given: Array) -> Atoms:
        precision, typical = (
            declare(each.site, getattr(self, name), 1)[0] for name, each in self.learnable.items()
        )
        law = dist.InverseGamma(self.df / 2, self.df * typical / 2)
        variance = numpyro.sample("variance", law.expand([size]).to_event())
        law = dist.Normal(jnp.zeros(given.shape[1]), jnp.sqrt(variance / precision)[:, None])
        return {
            "variance": variance,
            "coefficients": numpyro.sample("coefficients", law.to_event()),
        }

    def distribution(self, atoms: Atoms, given: Array) -> dist.Distribution:
        mean = (atoms["coefficients"] * given).sum(axis=-1, keepdims=True)
        return dist.Normal(mean, jnp.sqrt(atoms["variance"])[..., None]).to_event(1)

    def scorer(self, atoms: Atoms) -> Scorer:
        whiten = jax.lax.rsqrt(atoms["variance"])[:, None]
        weights = whiten * jnp.pad(-atoms["coefficients"], ((0, 0), (0, 1)), constant_values=1)
        height = jnp.log(whiten) - math.log(2 * math.pi) / 2

        def score(rows: Rows) -> Float[Array, "atom row"]:
            both, dtype = jnp.c_[rows.given, rows.values].T, rows.values.dtype
            return height.astype(dtype) - product(weights.astype(dtype), both) ** 2 / 2

        return score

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
        variance = factor[:, -1, -1] ** 2 / (2 * draw_gamma(keys[0], df / 2))
        pull = factor[:, -1, :-1]
        pull += jnp.sqrt(variance)[:, None] * draw_normal_and_uniform(keys[1], pull.shape)[0]
        values = solve_lower(factor[:, :-1, :-1], pull[..., None], transposed=True)
        return {"variance": variance, "coefficients": values[..., 0]}
