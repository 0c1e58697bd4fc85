"""Models of overdispersed counts on the Dirichlet-multinomial."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.data import CountTable
from polyax.distributions import DirichletMultinomial, SparseCounts
from polyax.distributions.dirichlet_multinomial_pmf import dense_log_pmf, sparse_log_pmf
from polyax.distributions.special import product
from polyax.models.counts import CountModel, CountRegression
from polyax.priors.hyperparameters import (
    Hyperparameter,
    check_concentration,
    declare,
    elementwise,
    is_learnt,
    shape_of,
)
from polyax.priors.names import check_names
from polyax.priors.record import prior

Counts = SparseCounts | Int[np.ndarray, "row category"]

# The log concentrations share a level. With independent priors alone, many categories together
# would pin their sum, and data with no overdispersion would be given some.
LEVEL_SCALE, CATEGORY_SCALE = 5.0, 3.0


def cheapest_form(table: CountTable) -> Counts:
    """Give the counts in whichever form has the quicker log-pmf."""
    if 200 < np.prod(table.shape) > 2.5 * table.counts.nnz:
        return SparseCounts.from_matrix(table.counts)
    return table.counts.toarray()


def log_likelihood(
    concentration: Float[Array, "group category"], groups: Int[Array, " row"], counts: Counts
) -> Float[Array, " row"]:
    if isinstance(counts, SparseCounts):
        return sparse_log_pmf(concentration, counts, groups)
    rows = concentration if len(concentration) == 1 else concentration[groups]
    return dense_log_pmf(rows, jnp.asarray(counts))


def _observe(concentration: Array, groups: Any, totals: np.ndarray, counts: Counts | None) -> None:
    with numpyro.plate("row", len(totals)):
        if counts is None:
            numpyro.sample("counts", DirichletMultinomial(concentration[groups], totals))
        else:
            numpyro.factor("counts", log_likelihood(concentration, groups, counts))


@dataclass(frozen=True, eq=False, repr=False)
class DMCounts(CountModel):
    """Each row has its own proportions p_i ~ Dirichlet(a), and all rows share a.

    Parameters
    ----------
    concentration
        a. A number or an array is fixed. A NumPyro distribution is the prior of each a_k. By
        default log a_k ~ N(level, 3²), and level ~ N(0, 5²).
    columns
        The columns of a data frame that hold counts. By default every numeric one does.
    """

    concentration: Hyperparameter | None = prior()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_concentration("concentration", self.concentration)

    def resolve(self, data: Any) -> Self:
        check_concentration("concentration", self.concentration, self.read(data).shape[1])
        return super().resolve(data)

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        return {
            "totals": table.totals,
            "num_categories": table.shape[1],
            "counts": cheapest_form(table),
        }

    def program(
        self, totals: Int[np.ndarray, " row"], num_categories: int, counts: Counts | None = None
    ) -> None:
        """The NumPyro model. Without ``counts`` it simulates them."""
        a: Any = self.concentration
        if a is None:
            a = dist.LogNormal(numpyro.sample("level", dist.Normal(0, LEVEL_SCALE)), CATEGORY_SCALE)
        if is_learnt(a):
            a = elementwise(a).expand([num_categories])
        a = declare("concentration", a, num_categories)
        _observe(a[None], jnp.zeros(len(totals), int), totals, counts)


def spike_and_slab(scores: Array, probability: Array) -> Array:
    """Turn standard normals into exact zeros and, with the given probability, standard normals.

    The map is continuous, so NUTS needs no discrete site (as in Shin and Liu 2022).
    """
    tail = ndtr(-jnp.minimum(jnp.abs(scores), 12)) / probability
    return -jnp.sign(scores) * ndtri(jnp.minimum(tail, 0.5))


@dataclass(frozen=True, eq=False, repr=False)
class DMRegression(CountRegression):
    """Dirichlet-multinomial counts whose log concentrations are linear in covariates.

    Parameters
    ----------
    formula
        Such as ``"~ treatment + log(age)"``. Its left side may name the columns of counts.
    columns
        The columns that hold counts. By default every numeric one that the formula does not use.
    reference
        A category whose effects are 0, against which the others are measured. Without one, an
        effect that all categories share changes the overdispersion and not the proportions.
    sparse
        Let each effect be exactly 0, so that the fit can say which categories changed.
    inclusion_probability
        With ``sparse``, the chance that an effect is not 0. By default each term's is learnt,
        under Beta(1, 1).
    effect_scale
        The prior standard deviation of an effect: that of an indicator, or of two standard
        deviations of any other term. By default it is 2, or 1 with ``sparse``.
    intercept_scale
        That of the log concentrations at the mean covariates, about their level, which is N(0, 5²).
    """

    reference: str | int | None = field(default=None, kw_only=True)
    sparse: bool = field(default=False, kw_only=True)
    inclusion_probability: Hyperparameter | None = prior()

    def __post_init__(self) -> None:
        super().__post_init__()
        given: Any = self.inclusion_probability
        if not isinstance(self.sparse, bool):
            raise TypeError(f"sparse must be true or false, not {self.sparse!r}")
        if given is None:
            return
        if not self.sparse:
            raise ValueError("inclusion_probability needs sparse=True")
        check_concentration("inclusion_probability", given)
        highest = getattr(given.support, "upper_bound", np.inf) if is_learnt(given) else given
        if shape_of(given) or highest > 1 or (highest == 1 and not is_learnt(given)):
            raise ValueError(
                "inclusion_probability must be one number below 1, or a prior such as Beta"
            )

    def _default_effect_scale(self) -> float:
        # A slab that is wider than real effects counts against including any.
        return 1.0 if self.sparse else super()._default_effect_scale()

    @property
    def inclusion_prior(self) -> Hyperparameter:
        given = self.inclusion_probability
        return dist.Beta(1.0, 1.0) if given is None else given

    def resolve(self, data: Any) -> Self:
        if self.reference is not None:
            check_names([self.reference], self.read(data).categories.tolist(), "reference category")
        model = super().resolve(data)
        return model._with(inclusion_probability=self.inclusion_prior) if self.sparse else model

    def arguments(self, data: Any) -> dict[str, Any]:
        table = self.read(data)
        free = np.flatnonzero(table.categories != self.reference)
        return self._design_arguments(table) | {"free": free, "counts": cheapest_form(table)}

    def program(
        self,
        totals: Int[np.ndarray, " row"],
        design: Float[np.ndarray, "group term"],
        groups: Int[np.ndarray, " row"],
        free: Int[np.ndarray, " free"],
        num_categories: int,
        counts: Counts | None = None,
    ) -> None:
        """The NumPyro model, on the standardised design. Without ``counts`` it simulates them.

        Row i has the covariates ``design[groups[i]]``. Only the ``free`` categories have effects.
        """
        level, terms = numpyro.sample("level", dist.Normal(0, LEVEL_SCALE)), design.shape[1] - 1
        each = dist.Normal(level, self.intercept_scale).expand([num_categories])
        coefficients = jnp.zeros((terms + 1, num_categories))
        coefficients = coefficients.at[0].set(numpyro.sample("intercepts", each.to_event()))
        if terms:
            each = dist.Normal(0, self.effect_scale).expand([terms, len(free)])
            scores = numpyro.sample("scores", each.to_event())
            if self.sparse:
                chance: Any = self.inclusion_prior
                chance = chance.expand([terms]) if is_learnt(chance) else chance
                chance = declare("inclusion_probability", chance, terms)
                scores = self.effect_scale * spike_and_slab(
                    scores / self.effect_scale, chance[:, None]
                )
            coefficients = coefficients.at[1:, free].set(scores)
        numpyro.deterministic("coefficients", coefficients)
        _observe(jnp.exp(product(design, coefficients)), groups, totals, counts)
