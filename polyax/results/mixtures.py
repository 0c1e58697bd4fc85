"""A fitted mixture, and what it predicts."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import special

from polyax.components import Gaussian
from polyax.results.clusters import Clusters
from polyax.results.diagnostics import check_prob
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

    def _log_densities(
        self, table: Any, numbers: np.ndarray, new: bool, known: np.ndarray | None = None
    ) -> Float[np.ndarray, "sample row"]:
        logs = np.zeros((len(numbers), table.shape[0]))
        for part, number, scores in self._draws.scores(table, numbers, new):
            total = special.logsumexp(scores, axis=1)
            if known is not None:
                total = np.where(
                    known[part] < 0, total, scores[np.arange(len(scores)), known[part]]
                )
            logs[np.searchsorted(numbers, number), part] = total
        return logs

    def log_predictive(self, data: Any) -> pd.Series:
        """Give the log posterior predictive density of each new row. Its mean scores the fit."""
        table = match_columns(self.model, self.data, data)
        logs = self._log_densities(table, self._affordable(table), new=True)
        return pd.Series(
            special.logsumexp(logs, axis=0) - np.log(len(logs)),
            table.covariates.index,
            name="log_predictive",
        )

    def _pointwise(self) -> Iterator[np.ndarray]:
        known = self.model.known(self.data).labels
        return iter(self._log_densities(self.data, np.arange(len(self._draws)), False, known))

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
        data: Any = self.data
        if column is None and data.shape[1] == 1 and isinstance(self.model.family, Gaussian):
            column = data.columns[0]
        if column is not None:
            index, values = self._marginal_density(column, points)
        elif points is None:
            raise ValueError("give the points or, for Gaussian components, one column")
        else:
            table = match_columns(self.model, data, points)
            index, values = (
                table.covariates.index,
                np.exp(self._log_densities(table, self._affordable(table), new=False)),
            )
        lower, upper = np.quantile(values, [(1 - prob) / 2, (1 + prob) / 2], axis=0)
        return pd.DataFrame({"mean": values.mean(axis=0), "lower": lower, "upper": upper}, index)

    def _marginal_density(
        self, column: Any, points: Any
    ) -> tuple[pd.Index, Float[np.ndarray, "sample point"]]:
        data: Any = self.data
        names = (
            list(self._draws.coding.coordinates["column"])
            if isinstance(self.model.family, Gaussian)
            else []
        )
        if column not in names:
            raise ValueError(
                f"{column!r} is not one of the Gaussian columns of this fit, {names!s:.200}"
            )
        seen = data.values[:, data.columns.get_loc(column)]
        margin = np.ptp(seen) / 8 or 1
        grid = (
            np.linspace(seen.min() - margin, seen.max() + margin, 200) if points is None else points
        )
        grid = np.asarray(grid[column] if isinstance(grid, pd.DataFrame) else grid, float).ravel()
        values = []
        for number in self._draws.evenly(1000):
            log_weights, atoms = self._draws.parameters(number)
            decoded = self._draws.coding.decode(atoms)
            mean, sd = (decoded[name][1][:, names.index(column), None] for name in ("mean", "sd"))
            values.append(np.exp(log_weights) @ (np.exp(-(((grid - mean) / sd) ** 2) / 2) / sd))
        return pd.Index(grid, name=column), np.array(values) / np.sqrt(2 * np.pi)
