"""Linear regressions with a Dirichlet process on their groups' effects, or on their curves."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jax.scipy.special import logsumexp
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.components.effects import Effects
from polyax.data.formula import parse
from polyax.data.groups import check_group_column
from polyax.data.regression_table import RegressionTable, read_numbers
from polyax.data.tables import as_frame, column_names
from polyax.distributions import NormalInverseWishart
from polyax.distributions.special import product
from polyax.models.dp_regression import DPRegression
from polyax.models.regression import CoefficientPrior, Regression
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_scale,
    check_single,
    check_spread,
    check_whole,
    declare,
)
from polyax.priors.names import check_names
from polyax.priors.record import prior

MAX_EFFECTS = 40


@dataclass(frozen=True, eq=False, repr=False)
class GroupEffects(DPRegression):
    """y = xᵀβ + zᵀb_j + N(0, noise²), where z is some of the terms, b_j ~ P and P ~ DP(α, N(0, D)).

    The mean of P is confounded with β, so the
    ``coefficients`` that are reported are their sum: the population's mean.

    Parameters
    ----------
    group
        The column that names each row's group.
    noise
        By default it is learnt, under a half-normal with the response's standard deviation.
    effect_scale
        D is learnt, under an inverse Wishart whose mean is this squared times the identity. That is
        for the standardised response and terms.
    tolerance
        At 0, groups in one cluster have the same effects. Otherwise each departs from them by
        N(0, tolerance²) in each of the orthonormal functions that the z span. So groups whose
        fitted values differ by about this much, in root mean square, may share a cluster. None
        takes a third of the groups' own spread.

    The other parameters are those of `Regression` and `DPRegression`.
    """

    group: str = field(kw_only=True)
    noise: Hyperparameter | None = prior()
    effect_scale: float = prior(0.5)
    tolerance: float | None = field(default=0.0, kw_only=True)

    family: ClassVar[Effects] = Effects()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_group_column(self.group)
        check_single("noise", self.noise)
        check_scale("effect_scale", self.effect_scale)
        check_spread("tolerance", self.tolerance)

    def random_terms(self, table: RegressionTable) -> Int[np.ndarray, " effect"]:
        """Give the places of the terms that vary by group."""
        return self.linear_terms(table)

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        if (count := len(self.random_terms(table))) > MAX_EFFECTS:
            raise ValueError(f"at most {MAX_EFFECTS} terms may vary by group, not {count:,}")
        model = super().resolve(table)._with(tolerance=self._tolerance(table))
        return (
            model._with(noise=dist.HalfNormal(self.units(table).scale))
            if self.noise is None
            else model
        )

    def _tolerance(self, table: RegressionTable) -> float:
        """Tell the groups' spread from noise by what each group's own least squares leaves."""
        if self.tolerance is not None:
            return self.tolerance
        design, y = table.design.matrix, self.observed(table.frame, table)
        errors = y - design @ np.linalg.lstsq(design, y)[0]
        sums = table.groups.moments(np.c_[design[:, self.random_terms(table)], errors])
        squares, cross = sums[:, :-1, :-1], sums[:, :-1, -1:]
        inverses, total = np.linalg.pinv(squares, 1e-8, hermitian=True), np.mean(errors**2)
        left = len(y) * total - (cross.mT @ inverses @ cross).sum()
        free = len(y) - (inverses * squares).sum()
        noise = left / free if free > 10 else total / 2
        return math.sqrt(max(total - noise, total / 100)) / 3

    def _within(self, table: RegressionTable) -> Float[np.ndarray, "effect effect"] | None:
        """Give the lower factor of the standardised departures' covariance."""
        z, tolerance = table.design.matrix[:, self.random_terms(table)], self._tolerance(table)
        gram = z.T @ z / len(z) + 1e-4 * np.eye(z.shape[1])
        return (
            tolerance / self.units(table).scale * np.linalg.cholesky(np.linalg.inv(gram))
            if tolerance
            else None
        )

    def base_prior(self, size: int) -> NormalInverseWishart:
        """Give D's prior. The base's mean is held at 0."""
        return NormalInverseWishart(
            np.zeros(size), 1e30, size + 2.0, self.effect_scale**2 * np.eye(size)
        )

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        return super().arguments(table) | {
            "random": self.random_terms(table),
            "groups": table.groups.codes,
            "num_groups": len(table.groups.names),
            "unit": np.array(self.units(table).scale),
            "within": self._within(table),
        }

    def program(
        self,
        design: Float[Array, "row term"],
        coefficient_prior: CoefficientPrior,
        random: Int[Array, " effect"],
        groups: Int[Array, " row"],
        num_groups: int,
        unit: Float[Array, ""],
        within: Float[Array, "effect effect"] | None = None,
        y: Any = None,
    ) -> None:
        """The NumPyro model, with the response in ``unit``s. Without ``y`` it simulates."""
        mean, weights = product(design, coefficient_prior.declare()), self._declare_weights()
        noise = (
            declare("noise", dist.HalfNormal(unit) if self.noise is None else self.noise, 1) / unit
        )
        zero, _, df, scale = self.base_prior(len(random))
        law = dist.MultivariateNormal(
            zero, numpyro.sample("base_covariance", dist.InverseWishart(df, scale))
        )
        effects = numpyro.sample("effects", law.expand([self.truncation]).to_event())
        z = jnp.asarray(design)[:, random]
        if within is not None:
            # The last is that of a new group.
            law = dist.MultivariateNormal(zero, scale_tril=within).expand([num_groups + 1])
            mean += (z * numpyro.sample("departures", law.to_event())[groups]).sum(axis=1)
        means = mean + product(effects, z.T)
        if y is None:
            labels = numpyro.sample(
                "labels", dist.Categorical(weights).expand([num_groups]).to_event()
            )
            own = means[labels[groups], jnp.arange(len(mean))]
            numpyro.sample("y", dist.Normal(own, noise).to_event())
        else:
            scores = jax.ops.segment_sum(
                dist.Normal(means, noise).log_prob(y).T, groups, num_groups
            )
            scores = numpyro.deterministic("label_scores", (scores + jnp.log(weights)).T)
            numpyro.factor("y", logsumexp(scores, axis=0))

    def in_data_units(self, table: RegressionTable, draws: dict[str, Any]) -> dict[str, Any]:
        """``atom_coefficients`` are β plus each atom's effects."""
        draws, exp = dict(draws), draws["log_weights"].__array_namespace__().exp
        spread = np.eye(len(table.design.terms))[self.random_terms(table)]
        own = draws["coefficients"][..., None, :] + draws.pop("atoms/effects") @ spread
        own = super().in_data_units(table, {"coefficients": own})["coefficients"]
        mean = (exp(draws["log_weights"])[..., None] * own).sum(axis=-2)
        del draws["row_log_probability"]
        if "departures" in draws:
            draws["departures"] = draws["departures"] @ spread @ self.conversion(table)[0].T
        return draws | {"coefficients": mean, "atom_coefficients": own}


@dataclass(frozen=True, eq=False, repr=False)
class DPRandomEffects(GroupEffects):
    """Each group has its own intercept, and its own ``slopes``, from an unknown distribution.

    Parameters
    ----------
    slopes
        Terms of the formula whose coefficients vary by group too.

    The other parameters are those of `GroupEffects`.

    Examples
    --------
    >>> DPRandomEffects("Reaction ~ Days", group="Subject", slopes="Days").slopes
    ('Days',)
    """

    slopes: tuple | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "slopes", column_names(self.slopes))

    def random_terms(self, table: RegressionTable) -> Int[np.ndarray, " effect"]:
        places = table.design.places
        check_names(self.slopes or (), list(places)[1:], "term in slopes")
        return np.unique(np.concatenate([[0], *(places[name] for name in self.slopes or ())]))


@dataclass(frozen=True, eq=False, repr=False)
class DPCurves(GroupEffects):
    """Groups, such as subjects, are clustered by their curves. Their times may differ.

    Parameters
    ----------
    formula
        ``"height ~ age"`` puts the curves on cubic B-splines in that one column. Any other right
        side, such as ``"poly(age, 3)"``, is itself the basis.
    num_basis
        The number of B-splines, with knots at quantiles of the distinct times, and no more than
        those.
    tolerance
        By default it is a third of the curves' spread. At 0 a cluster's curves are identical, so
        subjects that are measured well nearly all get a cluster of their own.

    The other parameters are those of `GroupEffects`.
    """

    num_basis: int = field(default=8, kw_only=True)
    tolerance: float | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        check_whole("num_basis", self.num_basis, 4)
        if len(parse(self.formula).covariates) != 1:
            raise ValueError(f"the right side of {self.formula!r} must use one column, the time")

    @property
    def time(self) -> str:
        return min(parse(self.formula).covariates)

    def read(self, data: Any) -> RegressionTable:
        if len(parse(self.formula).terms) > 2 or not parse(self.formula).bare:
            return super().read(data)
        frame = data.frame if isinstance(data, RegressionTable) else as_frame(data)
        times = np.unique(read_numbers(frame, self.time))
        size = max(2, min(self.num_basis, len(times)))
        degree = min(3, size - 1)
        knots = np.quantile(times, np.linspace(0, 1, size - degree + 1)[1:-1]).tolist()
        # formulaic would replace a quoted identifier wherever its letters occur in the call.
        time = self.time if self.time.isidentifier() else f"`{self.time}`"
        splines = f"`{self.response}` ~ bs({time}, knots={knots}, degree={degree})"
        table = Regression.read(self._with(formula=splines), data)
        names = ["Intercept", *(f"{self.time}[{i}]" for i in range(1, size))]
        table.design.terms = pd.Index(names, name="term")
        return table
