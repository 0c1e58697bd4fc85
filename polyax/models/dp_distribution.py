"""One unknown distribution, under a Dirichlet process."""

from dataclasses import dataclass, field
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float, Int
from numpyro import distributions as dist

from polyax.components.gaussian import moments
from polyax.data import NumberTable, as_number_table
from polyax.distributions import ChineseRestaurantProcess
from polyax.distributions.special import log_rising
from polyax.models.base import Model
from polyax.priors.hyperparameters import Hyperparameter, check_concentration, declare, shape_of
from polyax.priors.record import prior
from polyax.priors.spec import to_spec


def log_evidence(alpha: Array, counts: Array, masses: Array | None) -> Float[Array, ""]:
    """Give the log-likelihood of α, up to a constant, from how often each distinct value occurs.

    ``masses`` are the values' probabilities under a discrete base. Under a continuous one only the
    number of distinct values matters.
    """
    counts = jnp.asarray(counts, float)
    own = (counts > 0) * jnp.log(alpha) if masses is None else log_rising(alpha * masses, counts)
    return own.sum() - log_rising(alpha, counts.sum())


@dataclass(frozen=True, eq=False, repr=False)
class DPDistribution(Model):
    """Values drawn from P ~ DP(α, base), whose posterior is DP(α + n, (α base + Σ δ_y) / (α + n)).

    Parameters
    ----------
    concentration
        α, the weight of the base in observations: a number, or a prior. By default it is 1. At 0
        the posterior is the Bayesian bootstrap (Rubin 1981). Only ties say anything of α.
    base
        A NumPyro distribution of one number. By default it is the normal with the data's moments.
    column
        The column of a data frame, if it has several numeric ones.
    """

    concentration: Hyperparameter = prior(1.0, kw_only=False)
    base: Any = prior(kw_only=False)
    column: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.concentration is None or shape_of(self.concentration):
            raise ValueError("concentration must be one number, or its prior")
        if self.concentration != 0:
            check_concentration("concentration", self.concentration)
        if self.base is not None and (
            not isinstance(self.base, dist.Distribution) or self.base.shape()
        ):
            raise TypeError("base must be a NumPyro distribution of one number")
        to_spec(self)

    def read(self, data: Any) -> NumberTable:
        table = as_number_table(data, None if self.column is None else [self.column])
        if table.shape[1] != 1:
            raise ValueError(f"DPDistribution takes one column, not {list(table.columns)!s:.200}")
        if self.base is not None:
            table.require(np.asarray(self.base.support(table.values)), "the base cannot give that")
        return table

    def resolve(self, data: Any) -> Self:
        [mean], [scale] = moments(self.read(data).values)
        return self._with(base=dist.Normal(mean, scale)) if self.base is None else self

    def arguments(self, data: Any) -> dict[str, Any]:
        values, counts = np.unique(self.read(data).values, return_counts=True)
        base = self.resolve(data).base
        masses = np.exp(base.log_prob(values.astype(int))) if base.is_discrete else None
        return {"num_rows": int(counts.sum()), "base": base, "counts": counts, "masses": masses}

    def program(
        self,
        num_rows: int,
        base: dist.Distribution,
        counts: Int[np.ndarray, " value"] | None = None,
        masses: Float[np.ndarray, " value"] | None = None,
    ) -> None:
        """The NumPyro model, with P integrated out. Without ``counts`` it simulates the values."""
        [alpha] = declare("concentration", self.concentration, 1)
        if counts is None:
            partition = numpyro.sample("partition", ChineseRestaurantProcess(alpha, num_rows))
            numpyro.deterministic(
                "y", numpyro.sample("atoms", base.expand([num_rows]).to_event())[partition]
            )
        else:
            numpyro.factor("y", log_evidence(alpha, counts, masses))  # type: ignore[arg-type]
