"""Counts whose proportions are logistic-normal, so that categories can vary together."""

from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Float, Int
from numpyro import distributions as dist

from polyax.distributions.dirichlet_multinomial_pmf import log_multinomial_coefficient
from polyax.distributions.logistic_normal import contrast_basis
from polyax.distributions.special import product
from polyax.models.counts import MAX_CELLS, CountRegression
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_concentration,
    check_scale,
    declare,
    shape_of,
)
from polyax.priors.record import prior

# Every draw keeps a covariance matrix, and every sweep factorises one.
MAX_CATEGORIES = 1000


@dataclass(frozen=True, eq=False, repr=False)
class LogisticNormalCounts(CountRegression):
    """Row i is multinomial with proportions softmax(η_i), where η_i ~ N(Bᵀ x_i, Σ).

    As in the `CTM`, no category is a reference: the program declares orthonormal contrasts, and
    fits report centred log-ratios.

    Parameters
    ----------
    formula, columns, effect_scale
        As for `DMRegression`.
    intercept_scale
        The prior standard deviation of a logit at the mean covariates.
    variance
        Σ is inverse-Wishart, with mean ``variance`` times the identity. By default that is learnt,
        under LogUniform(1e-9, 100), so the data set the scale.
    prior_rows
        The weight of that mean, in rows. By default it is the number of categories.
    """

    variance: Hyperparameter | None = prior()
    prior_rows: float | None = prior()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_concentration("variance", self.variance)
        if self.variance is not None and shape_of(self.variance):
            raise ValueError(f"variance must be one value, not of shape {shape_of(self.variance)}")
        if self.prior_rows is not None:
            check_scale("prior_rows", self.prior_rows)

    def _with_defaults_for(self, size: int) -> Self:
        return self._with(
            variance=dist.LogUniform(1e-9, 100.0) if self.variance is None else self.variance,
            prior_rows=float(size) if self.prior_rows is None else self.prior_rows,
        )

    def resolve(self, data: Any) -> Self:
        rows, size = self.read(data).shape
        if size > MAX_CATEGORIES or rows * size > MAX_CELLS:
            raise ValueError(
                f"LogisticNormalCounts takes at most {MAX_CATEGORIES:,} categories and "
                f"{MAX_CELLS:,} cells, not {rows:,} × {size:,}. Merge the rare categories, or use "
                "DMRegression"
            )
        return super().resolve(data)._with_defaults_for(size)

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        return self._design_arguments(table) | {"counts": table.counts.toarray()}

    def program(
        self,
        totals: Int[np.ndarray, " row"],
        design: Float[np.ndarray, "group term"],
        groups: Int[np.ndarray, " row"],
        num_categories: int,
        counts: Int[np.ndarray, "row category"] | None = None,
    ) -> None:
        """The NumPyro model, on the standardised design. Without ``counts`` it simulates them."""
        model: Any = self._with_defaults_for(num_categories)
        basis, weight = contrast_basis(num_categories), model.prior_rows
        variance = declare("variance", model.variance, 1)[0]
        wishart = dist.InverseWishart(weight + num_categories, weight * jnp.eye(len(basis)))
        factor = jnp.linalg.cholesky(variance * numpyro.sample("covariance_shape", wishart))
        scales = jnp.full((design.shape[1], len(basis)), self.effect_scale, float)
        each = dist.Normal(0, scales.at[0].set(self.intercept_scale))
        coefficients = numpyro.sample("contrast_coefficients", each.to_event())
        with numpyro.plate("row", len(totals)):
            means = product(design, coefficients)[groups]
            contrasts = numpyro.sample(
                "contrasts", dist.MultivariateNormal(means, scale_tril=factor)
            )
            logits = jax.nn.log_softmax(product(contrasts, basis))
            if counts is None:
                law = dist.Multinomial(totals, logits=logits, total_count_max=int(np.max(totals)))
                numpyro.sample("counts", law)
            else:
                constant = log_multinomial_coefficient(jnp.asarray(counts), logits.dtype)
                numpyro.factor("counts", (counts * logits).sum(axis=-1) + constant)
