"""Fitted Dirichlet-multinomial models."""

import math
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from polyax.data import CountTable
from polyax.distributions import draw_dirichlet
from polyax.inference.chain import Chain
from polyax.inference.sampler import Schedule
from polyax.models.dirichlet_multinomial import cheapest_form, log_likelihood
from polyax.priors.hyperparameters import check_whole
from polyax.priors.names import some
from polyax.results.arrays import check_numbers
from polyax.results.blocks import block_size, for_each_draw
from polyax.results.counts import CountFit, CountRegressionFit
from polyax.results.diagnostics import monte_carlo_error, summarise


def _log_likelihood(rows: tuple, concentration: Any) -> Any:
    return log_likelihood(concentration, *rows)


class DirichletMultinomialFit(CountFit):
    """A fit in which row i has proportions p_i ~ Dirichlet(a_i)."""

    @property
    @abstractmethod
    def _groups(self) -> Int[np.ndarray, " row"]:
        """Say which row of `_concentration` each row has."""

    @abstractmethod
    def _concentration(self, parameters: np.ndarray) -> Float[np.ndarray, "group category"]:
        """Give a, from one draw of the variable that `_parameters` names."""

    _parameters: str

    def _each_draw(self, most: int | None = None) -> Iterator[Float[np.ndarray, "group category"]]:
        return map(self._concentration, self._parameter_draws(self._parameters, most))

    def _concentrations(
        self, table: CountTable, most: int | None
    ) -> tuple[Iterator[np.ndarray], np.ndarray]:
        """Give draws of a for any rows, and which row of it each has."""
        return self._each_draw(most), np.zeros(len(table), np.int32)

    def _log_probs(self, table: CountTable, most: int | None = None) -> Iterator[np.ndarray]:
        draws, groups = self._concentrations(table, most)
        rows, size = (groups, cheapest_form(table)), block_size(math.prod(table.shape))
        dtype = self.settings["dtype"]
        return for_each_draw(_log_likelihood, rows, (a.astype(dtype) for a in draws), size)

    def proportion_draws(self, num_draws: int = 200, *, seed: int = 0) -> xr.DataArray:
        """Draw each row's own proportions from their posterior, for intervals."""
        check_whole("num_draws", num_draws, 1)
        check_numbers("proportion_draws", num_draws * math.prod(self.data.shape), "Ask for fewer")
        counts, keys = self.data.counts.toarray(), jax.random.split(jax.random.key(seed), num_draws)
        pairs = zip(keys, self._each_draw(num_draws), strict=True)
        draws = np.stack([draw_dirichlet(key, a[self._groups] + counts) for key, a in pairs])
        return self._by_row(draws, "sample")

    def _by_row(self, values: np.ndarray, *leading: str) -> xr.DataArray:
        coords = self._coordinates(self.model, self.data)
        dims = (*leading, "row", "category")
        return xr.DataArray(values, {dim: coords[dim] for dim in dims[-2:]}, dims, "proportions")


class DMCountsFit(DirichletMultinomialFit):
    """A fitted `polyax.models.DMCounts`. The posterior also has ``intraclass_correlation``."""

    _parameters = "concentration"

    @classmethod
    def groups(
        cls, model: Any, data: CountTable, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        groups = super().groups(model, data, chains, schedule)
        mass = groups["posterior"]["concentration"].sum("category")
        groups["posterior"]["intraclass_correlation"] = 1 / (1 + mass)
        return groups

    @property
    def _groups(self) -> Int[np.ndarray, " row"]:
        return np.zeros(len(self.data), np.int32)

    def _concentration(self, parameters: np.ndarray) -> Float[np.ndarray, "group category"]:
        return parameters[None]

    @cached_property
    def proportions(self) -> xr.DataArray:
        check_numbers(
            "proportions", math.prod(self.data.shape), "Use the posterior's concentration"
        )
        a = np.concatenate(self.posterior["concentration"].values).astype(float)
        totals, which = np.unique(self.data.totals, return_inverse=True)
        weights = 1 / (totals[:, None] + a.sum(axis=1)) / len(a)
        own = self.data.counts.toarray() * weights.sum(axis=1, keepdims=True)[which]
        return self._by_row((weights @ a)[which] + own)

    def _variance_factors(self) -> xr.Dataset:
        r = self.posterior["intraclass_correlation"].astype(float)
        return xr.Dataset({"variance_factor": 1 + (self._typical_total - 1) * r, r.name: r})

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Give each category's mean proportion, with a central interval, and its concentration."""
        a = self.posterior["concentration"].astype(float)
        table = summarise(a / a.sum("category"), prob)
        return table.assign(concentration=a.mean(["chain", "draw"]).values)

    def _highlights(self) -> pd.DataFrame:
        return self.summary().sort_values("mean", ascending=False)


class DMRegressionFit(DirichletMultinomialFit, CountRegressionFit):
    """A fitted `polyax.models.DMRegression`. Its coefficients are those of log concentrations."""

    _parameters = "coefficients"

    @property
    def _groups(self) -> Int[np.ndarray, " row"]:
        return self.design.groups

    def _concentration(self, parameters: np.ndarray) -> Float[np.ndarray, "group category"]:
        return np.exp(self._group_rows @ parameters)

    def _concentrations(
        self, table: CountTable, most: int | None
    ) -> tuple[Iterator[np.ndarray], np.ndarray]:
        rows, groups = self._rows_of(table.covariates)
        return (np.exp(rows @ x) for x in self._parameter_draws(self._parameters, most)), groups

    @cached_property
    def proportions(self) -> xr.DataArray:
        check_numbers("proportions", math.prod(self.data.shape), "Use predict")
        counts, totals = self.data.counts.toarray(), self.data.totals[:, None]
        shrunk = (
            (a[self._groups] + counts) / (a.sum(axis=1)[self._groups, None] + totals)
            for a in self._each_draw(400)
        )
        return self._by_row(np.asarray(sum(shrunk)) / 400)

    def _variance_factors(self) -> xr.Dataset:
        r = 1 / (1 + np.exp(self._linear(self.design.mean_row)).sum(axis=-1))
        values = {"variance_factor": 1 + (self._typical_total - 1) * r, "intraclass_correlation": r}
        return xr.Dataset({name: (("chain", "draw"), x) for name, x in values.items()})

    def effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Give `CountRegressionFit.effects`.

        With ``sparse``, add each one's chance of not being 0.
        """
        table = super().effects(prob)
        if not self.model.sparse:
            return table
        draws = self.posterior["coefficients"].values[:, :, 1:]
        included = (draws != 0).reshape(*draws.shape[:2], -1)
        return table.assign(
            inclusion=included.mean(axis=(0, 1)), inclusion_mcse=monte_carlo_error(included)
        )

    def changed(self, fdr: float = 0.05) -> pd.DataFrame:
        """Give the likeliest effects, while the expected share of false ones is within ``fdr``.

        None is listed that is more likely 0 than not. ``borderline`` marks those that two Monte
        Carlo errors could remove from the list.
        """
        if not self.model.sparse or self.settings["method"] == "map":
            raise ValueError("changed() needs draws from DMRegression(..., sparse=True)")
        if not 0 < fdr < 1:
            raise ValueError(f"fdr must lie between 0 and 1, not {fdr}")
        table = self.effects().sort_values("inclusion", ascending=False, kind="stable")

        def listed(chances: pd.Series) -> pd.Series:
            return ((1 - chances).expanding().mean() <= fdr) & (chances > 0.5)

        surely = listed(table["inclusion"] - 2 * table["inclusion_mcse"])
        return table.assign(borderline=~surely)[listed(table["inclusion"])]

    def findings(self) -> list[str]:
        if not self.model.sparse or self.settings["method"] == "map" or len(self.design.terms) == 1:
            return super().findings()
        by_term = self.changed().index.to_frame(index=False).groupby("term", sort=False)["category"]
        listed = "; ".join(f"{some(x.tolist())} with {term}" for term, x in by_term) or "nothing"
        return [f"Changed, at a 5% false discovery rate: {listed}.", *super().findings()]
