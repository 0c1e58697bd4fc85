"""What regressions share: a formula, and a normal prior on its coefficients."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import jax.numpy as jnp
import numpy as np
import numpyro
import pandas as pd
from jaxtyping import Array, Float
from numpyro import distributions as dist
from scipy import linalg

from polyax.data.formula import parse
from polyax.data.regression_table import RegressionTable, read_numbers
from polyax.models.base import Model
from polyax.priors.hyperparameters import as_normal
from polyax.priors.record import prior


class Units(NamedTuple):
    """Samplers and programs see the response as (y − centre) / scale.

    The default prior expects an effect to be of the size of ``spread``, in the data's units.
    """

    centre: float = 0.0
    scale: float = 1.0
    spread: float = 1.0


class CoefficientPrior(NamedTuple):
    """A normal over standardised coefficients. Its scale is a vector, or a lower factor."""

    loc: Float[Any, " term"]
    scale: Float[Any, "term *term"]

    @property
    def natural(self) -> tuple[Float[np.ndarray, "term term"], Float[np.ndarray, " term"]]:
        """The precision, and the precision times the mean."""
        root = np.diag(self.scale) if self.scale.ndim == 1 else self.scale
        inverse = linalg.solve_triangular(root, np.eye(len(root)), lower=True)
        return inverse.T @ inverse, inverse.T @ (inverse @ self.loc)

    def declare(self, shape: tuple[int, ...] = ()) -> Float[Array, "*shape term"]:
        loc = jnp.broadcast_to(self.loc, (*shape, len(self.loc)))
        if self.scale.ndim == 1:
            return numpyro.sample("coefficients", dist.Normal(loc, self.scale).to_event())
        law = dist.MultivariateNormal(loc, scale_tril=self.scale)
        return numpyro.sample("coefficients", law.to_event())


@dataclass(frozen=True, eq=False, repr=False)
class Regression(Model):
    """A response, explained by the terms of a formula.

    Parameters
    ----------
    formula
        Such as ``"y ~ x + log(z) + kind"``.
    coefficient_prior
        A NumPyro ``Normal``, with one value or one for each term, or a ``MultivariateNormal``, in
        the data's units. By default the terms are centred, and the prior's standard deviation is
        2.5 for an indicator, 2.5 / sd for any other term, and 10 for the intercept. For a
        continuous response those are multiplied by its standard deviation.
    """

    formula: str
    coefficient_prior: Any = prior()

    def __post_init__(self) -> None:
        if not isinstance(self.formula, str) or len(parse(self.formula).responses) != 1:
            raise ValueError(
                f"the formula {self.formula!r} needs one column on its left, as in 'y ~ x'"
            )
        if self.coefficient_prior is not None:
            law = as_normal("coefficient_prior", self.coefficient_prior)
            object.__setattr__(self, "coefficient_prior", law)

    @property
    def response(self) -> str:
        return parse(self.formula).responses[0]

    def read(self, data: Any) -> RegressionTable:
        key = self.formula, vars(self).get("group")
        if isinstance(data, RegressionTable) and data.key == key:
            return data
        return RegressionTable(data, *key)

    def observed(self, frame: pd.DataFrame, fitted: RegressionTable) -> np.ndarray:
        """Read the response of the fitted rows, or of others."""
        return read_numbers(frame, self.response)

    def units(self, table: RegressionTable) -> Units:
        y = self.observed(table.frame, table)
        if np.ptp(y) == 0:
            raise ValueError(
                f"{self.response!r} is the same in every row, so there is nothing to explain"
            )
        return Units(y.mean(), y.std(), y.std())

    def linear_terms(self, table: RegressionTable) -> np.ndarray:
        """Give the places of the design's terms that have a coefficient."""
        return np.arange(len(table.design.terms))

    def conversion(self, table: RegressionTable) -> tuple[np.ndarray, np.ndarray]:
        """Give T and t, such that standardised coefficients β are Tβ + t in the data's units."""
        (centre, scale, _), terms = self.units(table), self.linear_terms(table)
        matrix = table.design.in_data_units(scale * np.eye(len(table.design.terms)))
        return matrix[np.ix_(terms, terms)], centre * (terms == 0)

    def standard_prior(self, table: RegressionTable) -> CoefficientPrior:
        law, terms = self.coefficient_prior, self.linear_terms(table)
        if law is None:
            _, scale, spread = self.units(table)
            sizes = np.where(terms == 0, 10, np.where(table.design.is_indicator[terms], 2.5, 5))
            return CoefficientPrior(np.zeros(len(terms)), sizes * spread / scale)
        if law.shape() not in ((), terms.shape):
            raise ValueError(
                f"coefficient_prior has shape {law.shape()}, but needs one value or one for each "
                f"of {list(table.design.terms[terms])!s:.300}"
            )
        root = np.asarray(
            law.scale_tril if law.event_shape else law.scale * np.eye(len(terms)), float
        )
        if not (
            np.isfinite(root).all() and np.isfinite(law.loc).all() and (np.diag(root) > 0).all()
        ):
            raise ValueError(
                "coefficient_prior needs a finite loc, and a finite and positive scale"
            )
        matrix, shift = self.conversion(table)
        factor = linalg.qr(linalg.solve_triangular(matrix, root).T, mode="r")[0].T
        loc = linalg.solve_triangular(matrix, np.asarray(law.loc, float) - shift)
        return CoefficientPrior(loc, factor * np.sign(np.diag(factor)))

    def resolve(self, data: Any) -> Self:
        table = self.read(data)
        self.observed(table.frame, table)
        self.standard_prior(table)
        return self._with_defaults()

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        centre, scale, _ = self.units(table)
        return {
            "design": table.design.matrix[:, self.linear_terms(table)],
            "coefficient_prior": self.standard_prior(table),
            "y": (self.observed(table.frame, table) - centre) / scale,
        }

    def in_data_units(self, table: RegressionTable, draws: dict[str, Any]) -> dict[str, Any]:
        """Convert what a sampler records. It takes NumPy's arrays or JAX's."""
        matrix, shift = self.conversion(table)
        return draws | {"coefficients": draws["coefficients"] @ matrix.T + shift}
