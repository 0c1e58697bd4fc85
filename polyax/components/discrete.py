"""Components whose columns are independent counts, or independent yes-or-no answers."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components.base import Atoms, Coding, Component, Rows, Scorer, Statistics, by_column
from polyax.data import NumberTable
from polyax.distributions.gamma import draw_log_gamma
from polyax.distributions.special import product
from polyax.distributions.uniform import Key
from polyax.priors.record import prior

_TINY = 1e-37


@dataclass(frozen=True, eq=False, repr=False)
class _Columns(Component):
    """A family with one parameter for each column, whose statistics are a count and a sum."""

    prior: Any = prior()

    def _check(self, kind: Any, table: NumberTable) -> None:
        if self.prior is not None and type(self.prior) is not kind:
            raise TypeError(f"the prior of {type(self).__name__} must be NumPyro's {kind.__name__}")
        if self.prior is not None and self.prior.batch_shape not in ((), table.shape[1:]):
            raise ValueError(
                f"the prior must have one value or {table.shape[1]}, not {self.prior.batch_shape}"
            )

    def coding(self, table: NumberTable) -> Coding:
        return (
            super().coding(table)._replace(decode=by_column, coordinates={"column": table.columns})
        )

    def statistics(self, row: Rows) -> Statistics:  # type: ignore[override]
        return {"count": jnp.ones(1), "sum": row.values}


@dataclass(frozen=True, eq=False, repr=False)
class Poisson(_Columns):
    """Independent Poisson counts.

    Parameters
    ----------
    prior
        A NumPyro ``Gamma`` for each rate. By default it is exponential, with the column's mean.
    """

    def read(self, data: Any, columns: Sequence | None, others: Collection[str]) -> NumberTable:
        table = super().read(data, columns, others)
        table.require_counts()
        return table

    def resolve(self, table: NumberTable) -> Self:
        self._check(dist.Gamma, table)
        mean = (table.values.sum(axis=0) + 1) / table.shape[0]
        return (
            self
            if self.prior is not None
            else self._with(prior=dist.Gamma(np.ones_like(mean), 1 / mean))
        )

    def priors(self, width: int) -> dict[str, dist.Distribution]:
        return {"rate": self.prior.expand([width])}

    def distribution(self, atoms: Atoms, given: None) -> dist.Distribution:
        return dist.Poisson(atoms["rate"]).to_event(1)

    def scorer(self, atoms: Atoms) -> Scorer:
        logs, total = jnp.log(jnp.maximum(atoms["rate"], _TINY)), atoms["rate"].sum(axis=1)[:, None]
        return lambda rows: (
            product(logs, rows.values.T) - total - gammaln(rows.values + 1.0).sum(axis=1)
        )

    def _posterior(self, statistics: Statistics) -> tuple[Array, Array]:
        return self.prior.concentration + statistics["sum"], self.prior.rate + statistics["count"]

    def statistics(self, row: Rows) -> Statistics:  # type: ignore[override]
        return super().statistics(row) | {"constant": -gammaln(row.values + 1).sum()}

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        shape, rate = self._posterior(statistics)
        return (gammaln(shape) - shape * jnp.log(rate)).sum(axis=1) + statistics["constant"]

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        shape, rate = self._posterior(statistics)
        return {"rate": jnp.exp(draw_log_gamma(key, shape)) / rate}


@dataclass(frozen=True, eq=False, repr=False)
class Bernoulli(_Columns):
    """Independent answers of 0 or 1, as in latent class analysis.

    Parameters
    ----------
    prior
        A NumPyro ``Beta`` for each probability. By default it is uniform.
    """

    def read(self, data: Any, columns: Sequence | None, others: Collection[str]) -> NumberTable:
        table = super().read(data, columns, others)
        table.require((table.values == 0) | (table.values == 1), "an answer must be 0 or 1")
        return table

    def resolve(self, table: NumberTable) -> Self:
        self._check(dist.Beta, table)
        return self if self.prior is not None else self._with(prior=dist.Beta(1.0, 1.0))

    def priors(self, width: int) -> dict[str, dist.Distribution]:
        return {"probability": self.prior.expand([width])}

    def distribution(self, atoms: Atoms, given: None) -> dist.Distribution:
        return dist.Bernoulli(atoms["probability"]).to_event(1)

    def scorer(self, atoms: Atoms) -> Scorer:
        yes, no = (
            jnp.log(jnp.maximum(p, _TINY)) for p in (atoms["probability"], 1 - atoms["probability"])
        )
        return lambda rows: product(yes - no, rows.values.T) + no.sum(axis=1)[:, None]

    def _posterior(self, statistics: Statistics) -> Float[Array, "answer atom column"]:
        yes, no = statistics["sum"], statistics["count"] - statistics["sum"]
        return jnp.stack([self.prior.concentration1 + yes, self.prior.concentration0 + no])

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        shapes = self._posterior(statistics)
        return (gammaln(shapes).sum(axis=0) - gammaln(shapes.sum(axis=0))).sum(axis=1)

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        logs = draw_log_gamma(key, self._posterior(statistics))
        return {"probability": jax.nn.sigmoid(logs[0] - logs[1])}
