"""A fitted mixture, and what it predicts."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import special

from polyax.components import Gaussian
from polyax.data import NumberTable
from polyax.results.clusters import Clusters
from polyax.results.diagnostics import band, check_prob
from polyax.results.new_rows import match_columns


class MixtureFit(Clusters):
    """A fitted mixture: its posterior, its clusters, and its density for any rows."""

    def predict_proba(self, data: Any) -> pd.DataFrame:
        """Give each new row's probability of each cluster.

        The column ``other``, if there is one, is for a new cluster or one that `labels` lacks.
        """
        table = match_columns(self.model, self.data, data)
        chances = np.concatenate([x for _, x in self._chances(table, new=True)])
        found = pd.DataFrame(chances, table.covariates.index, self.clusters)
        if len(self.clusters) == self._draws.num_classes == self.model.fixed_size:
            return found
        return found.assign(other=(1 - chances.sum(axis=1)).clip(0))

    def predict(self, data: Any) -> pd.Series:
        """Give each new row's likeliest cluster, among those of `labels`."""
        return self.predict_proba(data)[list(self.clusters)].idxmax(axis=1).rename("cluster")

    def _disagreement(self) -> str | None:
        worst = super()._disagreement()
        if worst and isinstance(self.data, NumberTable) and not self._density_disagreement():
            return (
                f"the chains agree on the density, but not on its division into clusters: {worst}"
            )
        return worst

    def log_predictive(self, data: Any) -> pd.Series:
        """Give the log posterior predictive density of each new row. Its mean scores the fit."""
        table = match_columns(self.model, self.data, data)
        logs = self._log_densities(table, self._affordable(table), new=True)
        return pd.Series(
            special.logsumexp(logs, axis=0) - np.log(len(logs)),
            table.covariates.index,
            name="log_predictive",
        )

    def density(self, points: Any = None, *, column: Any = None, prob: float = 0.9) -> pd.DataFrame:
        """Give the posterior mean of the density at some points, with a central credible band.

        Parameters
        ----------
        points
            Rows like those fitted. For one column they may be left out, which gives a grid.
        column
            For Gaussian components, give the density of this column alone.
        """
        check_prob(prob)
        if (column := self._only_column(column)) is None:
            return self._joint_density(points, prob)
        grid = self._grid(column, points)
        numbers = self._draws.evenly(1000 if self._draws.stored else 400)
        values = [self._marginal(column, grid, *each) for each in self._draws.parameters(numbers)]
        return band(np.array(values), pd.Index(grid, name=column), prob)

    def _only_column(self, column: Any) -> Any:
        data: Any = self.data
        alone = data.shape[1] == 1 and isinstance(self.model.family, Gaussian)
        return data.columns[0] if column is None and alone else column

    def _joint_density(self, points: Any, prob: float) -> pd.DataFrame:
        if points is None:
            raise ValueError("give the points or, for Gaussian components, one column")
        table = match_columns(self.model, self.data, points)
        logs = self._log_densities(table, self._affordable(table), new=False)
        return band(np.exp(logs), table.covariates.index, prob)

    def _grid(self, column: Any, points: Any) -> Float[np.ndarray, " point"]:
        data: Any = self.data
        gaussian = isinstance(self.model.family, Gaussian)
        names = list(self._draws.coding.coordinates["column"]) if gaussian else []
        if column not in names:
            raise ValueError(
                f"{column!r} is not one of the Gaussian columns of this fit, {names!s:.200}"
            )
        if points is None:
            return spanning_grid(data.values[:, data.columns.get_loc(column)])
        return np.asarray(
            points[column] if isinstance(points, pd.DataFrame) else points, float
        ).ravel()

    def _marginal(
        self, column: Any, grid: np.ndarray, log_weights: np.ndarray, atoms: dict[str, np.ndarray]
    ) -> Float[np.ndarray, "*weights point"]:
        """Give one draw's density of a Gaussian column, under one set of weights or several."""
        coding = self._draws.coding
        decoded, place = coding.decode(atoms), coding.coordinates["column"].get_loc(column)
        mean, sd = (decoded[name][1][:, place, None] for name in ("mean", "sd"))
        kernels = np.exp(-(((grid - mean) / sd) ** 2) / 2) / (sd * np.sqrt(2 * np.pi))
        return np.exp(log_weights) @ kernels


def spanning_grid(values: Float[np.ndarray, " row"]) -> Float[np.ndarray, " point"]:
    margin = np.ptp(values) / 8 or 1
    return np.linspace(values.min() - margin, values.max() + margin, 200)
