"""A linear regression with a Dirichlet process on its errors."""

import math
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float

from polyax.components import Component, Gaussian, Rows
from polyax.components.scales import Scales
from polyax.data.regression_table import RegressionTable
from polyax.distributions import NormalInverseWishart
from polyax.distributions.special import product
from polyax.models.dp_regression import DPRegression
from polyax.models.mixtures import declare_rows
from polyax.models.regression import CoefficientPrior, Regression, Units
from polyax.priors.hyperparameters import (
    check_spread,
)
from polyax.priors.names import check_names
from polyax.priors.record import prior


def median_fit(design: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """Fit up to 5,000 rows by least absolute deviations, roughly. Give the errors' scale too."""
    step = -(-len(y) // 5000)
    design, y, weights = design[::step], y[::step], np.ones(len(y[::step]))
    for _ in range(25):
        fit = np.linalg.lstsq(design * weights[:, None], y * weights)[0]
        errors = abs(y - design @ fit)
        weights = (errors + 1e-3 * np.median(errors) + 1e-9 * y.std() + 1e-300) ** -0.5
    # As many errors as there are terms are 0.
    scale = 1.48 * np.median(np.sort(errors)[min(len(fit), len(y) - 1) :])
    return fit, scale if scale > 1e-6 * y.std() else max(errors.mean(), 1e-3 * y.std())


@dataclass(frozen=True, eq=False, repr=False)
class DPErrorRegression(DPRegression):
    """A linear regression whose errors come from a Dirichlet-process mixture of normals.

    Parameters
    ----------
    errors
        ``"scale"`` mixes variances, which gives symmetric errors with tails of any weight.
        ``"location-scale"`` mixes means too, for skewed errors. The intercept that is reported then
        includes the errors' mean.
    error_scale
        The size of a typical cluster's errors, s: its variance is InverseGamma(3/2, 3s²/2), and its
        mean has four times that variance. By default it is that of a robust fit.

    The other parameters are those of `Regression` and `DPRegression`.
    """

    errors: Literal["scale", "location-scale"] = field(default="scale", kw_only=True)
    error_scale: float | None = prior()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_names([self.errors], ["scale", "location-scale"], "errors")
        check_spread("error_scale", self.error_scale)

    @property
    def family(self) -> Component:
        if self.errors == "scale":
            return Scales()
        return Gaussian("diagonal")._with(
            prior=NormalInverseWishart(np.zeros(1), 0.25, 3.0, np.ones(1))
        )

    def _error_scale(self, table: RegressionTable) -> float:
        y = self.observed(table.frame, table)
        return self.error_scale or float(median_fit(table.design.matrix, y - np.median(y))[1])

    def units(self, table: RegressionTable) -> Units:
        centre = np.median(self.observed(table.frame, table))
        return Units(centre, math.sqrt(3) * self._error_scale(table), super().units(table).spread)

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        Regression.units(self, table)
        return Regression.resolve(self._with(error_scale=self._error_scale(table)), table)  # type: ignore[return-value]

    def program(
        self, design: Float[Array, "row term"], coefficient_prior: CoefficientPrior, y: Any = None
    ) -> None:
        """The NumPyro model, in standardised units.

        Without ``y`` it simulates ``errors``, and y.
        """
        mean, weights = product(design, coefficient_prior.declare()), self._declare_weights()
        atoms, known = self.family.declare(self.truncation, 1, None), np.full(len(design), -1)
        errors = None if y is None else Rows((y - mean)[:, None])
        errors = declare_rows(
            self.family, atoms, jnp.log(weights)[:, None], None, known, errors, "errors"
        )
        if y is None:
            numpyro.deterministic("y", mean + errors[:, 0])

    def in_data_units(self, table: RegressionTable, draws: dict[str, Any]) -> dict[str, Any]:
        """The errors' mean moves from their atoms to the intercept."""
        draws, scale = dict(draws), self.units(table).scale
        variance = draws.pop("atoms/variance")[..., 0]
        exp = draws["log_weights"].__array_namespace__().exp
        means = draws.pop("atoms/mean")[..., 0] if "atoms/mean" in draws else 0 * variance
        mean = (exp(draws["log_weights"]) * means).sum(axis=-1, keepdims=True)
        return super().in_data_units(
            table,
            draws
            | {
                "coefficients": draws["coefficients"] + mean * (self.linear_terms(table) == 0),
                "error_mean": scale * (means - mean),
                "error_sd": scale * variance**0.5,
                "row_log_probability": draws["row_log_probability"] - math.log(scale),
            },
        )
