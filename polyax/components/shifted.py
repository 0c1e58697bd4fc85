"""Normal components whose means vary by group."""

import math
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
from jaxtyping import Array, Float
from numpyro import distributions as dist

from polyax.components.base import (
    Atoms,
    Coding,
    Labels,
    Learnable,
    Parameters,
    Rows,
    Scorer,
    Statistics,
    sum_by_label,
)
from polyax.components.gaussian import Gaussian
from polyax.data import NumberTable
from polyax.data.groups import read_groups
from polyax.distributions import NormalInverseWishart
from polyax.distributions.small_matrices import cholesky
from polyax.distributions.special import product
from polyax.distributions.uniform import Key, draw_normal_and_uniform
from polyax.priors.hyperparameters import declare
from polyax.priors.record import prior


@dataclass(frozen=True, eq=False, repr=False)
class ShiftedGaussian(Gaussian):
    """In group j a row is N(μ + δ_j, Σ), with δ_j ~ N(0, Σ / ρ) (De Iorio et al. 2004).

    Rows are given their group. The last group has no rows, and stands for a new one.
    """

    group: str = field(default="", kw_only=True)
    num_groups: int = field(default=1, kw_only=True)
    group_concentration: Any = prior()

    learnable: ClassVar = {"group_concentration": Learnable("group_concentration", 10.0)}

    def coding(self, table: NumberTable) -> Coding:
        plain, groups = super().coding(table), read_groups(table.covariates, self.group)

        def encode(table: NumberTable, rows: Any) -> Rows:
            codes = groups.match(table.covariates.iloc[rows])
            return Rows(plain.encode(table, rows).values, codes)

        def decode(atoms: dict[str, np.ndarray]) -> Parameters:
            own = atoms | {"mean": atoms["mean"][:, None] + atoms["shift"][:, :-1]}
            return plain.decode(atoms) | {
                "group_mean": (("group", "column"), plain.decode(own)["mean"][1])
            }

        family = plain.family._with(num_groups=len(groups.names) + 1)
        names = plain.coordinates | {"group": groups.names}
        return Coding(family, encode, decode, names, plain.log_scale)

    def declare(self, size: int, width: int, given: Any) -> Atoms:
        atoms = super().declare(size, width, None)
        rho = declare("group_concentration", self.group_concentration, 1)[0]
        spread = {
            name: x[:, None] / rho if name != "mean" else jnp.zeros((self.num_groups, width))
            for name, x in atoms.items()
        }
        law = super().distribution(spread, None)
        return atoms | {"shift": numpyro.sample("shift", law.to_event())}

    def distribution(self, atoms: Atoms, given: Any) -> dist.Distribution:
        shift = (atoms["shift"] * jax.nn.one_hot(given, self.num_groups)[..., None]).sum(axis=-2)
        return super().distribution(atoms | {"mean": atoms["mean"] + shift}, None)

    def scorer(self, atoms: Atoms) -> Scorer:
        plain = super().scorer

        def one(atom: Atoms, rows: Rows) -> Float[Array, " row"]:
            values = rows.values - atom["shift"].astype(rows.values.dtype)[rows.given]
            return plain({name: x[None] for name, x in atom.items()})(Rows(values))[0]

        return lambda rows: jax.lax.map(lambda atom: one(atom, rows), atoms)

    def statistics(self, row: Rows) -> Statistics:  # type: ignore[override]
        cells = jnp.outer(jnp.arange(self.num_groups) == row.given, jnp.r_[1, row.values])
        return super().statistics(row) | {"cells": cells}

    def row_size(self, row: Rows) -> int:
        return 2 * self._plain().row_size(row)

    def _plain(self) -> Gaussian:
        return Gaussian(self.covariance)._with(prior=self.prior)

    def summarise(self, rows: Rows, labels: Labels, size: int) -> Statistics:
        points = jnp.pad(rows.values.astype(float), ((0, 0), (1, 0)), constant_values=1)
        cells = sum_by_label(points, labels * self.num_groups + rows.given, size * self.num_groups)
        own = self._plain().summarise(Rows(rows.values), labels, size)
        return own | {"cells": cells.reshape(size, self.num_groups, -1)}

    def _precisions(self, statistics: Statistics) -> Float[Array, "atom group"]:
        return statistics["cells"][..., 0] + self.group_concentration

    def _absorbed(self, statistics: Statistics) -> Float[Array, " atom"]:
        """Give the rows' worth of evidence on μ that the shifts take for themselves."""
        return (statistics["cells"][..., 0] ** 2 / self._precisions(statistics)).sum(axis=1)

    def _posterior(self, statistics: Statistics) -> NormalInverseWishart:
        """Integrating out δ_j takes s_j s_jᵀ / (n_j + ρ) from the moments, for s_j = Σ (1, y)."""
        cells, absorbed = statistics["cells"], self._absorbed(statistics)
        scaled = cells / self._precisions(statistics)[..., None]
        if self.covariance == "full":
            left = {"moments": statistics["moments"] - product(scaled.mT, cells)}
        else:
            absorbed = absorbed[:, None]
            left = {
                "count": statistics["count"] - absorbed,
                "sum": statistics["sum"] - (scaled[..., :1] * cells[..., 1:]).sum(axis=1),
                "squares": statistics["squares"] - (scaled * cells)[..., 1:].sum(axis=1),
            }
        posterior = super()._posterior(left)
        each = self._prior[0] if self.covariance == "spherical" else 1
        return posterior._replace(df=posterior.df + each * absorbed)

    def log_marginal(self, statistics: Statistics) -> Float[Array, " atom"]:  # type: ignore[override]
        shrinkage = jnp.log1p(statistics["cells"][..., 0] / self.group_concentration).sum(axis=1)
        rest = shrinkage + self._absorbed(statistics) * math.log(math.pi)
        return super().log_marginal(statistics) - self._prior[0] / 2 * rest

    def _mean_shifts(
        self, statistics: Statistics, mean: Array
    ) -> Float[Array, "atom group column"]:
        cells = statistics["cells"]
        gaps = cells[..., 1:] - cells[..., :1] * mean[:, None]
        return gaps / self._precisions(statistics)[..., None]

    def draw(self, key: Key, statistics: Statistics) -> Atoms:  # type: ignore[override]
        keys = jax.random.split(key)
        atoms = super().draw(keys[0], statistics)
        shifts = self._mean_shifts(statistics, atoms["mean"])
        noise = draw_normal_and_uniform(keys[1], shifts.shape)[0]
        if self.covariance == "full":
            noise = product(noise, cholesky(atoms["covariance"]).mT)
        else:
            noise *= jnp.sqrt(atoms["variance"])[:, None]
        return atoms | {"shift": shifts + noise / jnp.sqrt(self._precisions(statistics))[..., None]}

    def estimate(self, key: Key, statistics: Statistics) -> Atoms:
        atoms = super().estimate(key, statistics)
        return atoms | {"shift": self._mean_shifts(statistics, atoms["mean"])}
