"""A fitted logistic-normal model of counts."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy import special

from polyax.data import CountTable
from polyax.inference.counts.marginal import likeliest_logits, marginal_log_likelihood
from polyax.priors.hyperparameters import check_whole
from polyax.results.blocks import block_size, for_each_draw
from polyax.results.counts import CountRegressionFit
from polyax.results.diagnostics import ConvergenceWarning, summarise


@dataclass(frozen=True)
class _Marginal:
    num_samples: int

    def __call__(self, rows: tuple, draw: tuple) -> Any:
        (counts, design, starts), (number, (coefficients, covariance)) = rows, draw
        key = jax.random.fold_in(jax.random.key(0, impl="philox4x32"), number)
        return marginal_log_likelihood(
            key, counts, design @ coefficients, covariance, starts, self.num_samples
        )


def _square(scale: Float[np.ndarray, " category"], pairs: Float[np.ndarray, " pair"]) -> np.ndarray:
    matrix = np.eye(len(scale)) / 2
    matrix[np.triu_indices(len(scale), 1)] = pairs
    return (matrix + matrix.T) * np.outer(scale, scale)


class LogisticNormalFit(CountRegressionFit):
    """A fitted `polyax.models.LogisticNormalCounts`.

    Coefficients, scales and correlations are those of the centred log-ratios. These sum to 0, so K
    unrelated categories of equal spread have correlation −1 / (K − 1), not 0.
    """

    @classmethod
    def _coordinates(cls, model: Any, data: CountTable) -> dict[str, Any]:
        first, second = (data.categories[i] for i in np.triu_indices(data.shape[1], 1))
        pairs = np.array([*map("{} & {}".format, first, second)], object)
        return super()._coordinates(model, data) | {"pair": pairs}

    @property
    def proportions(self) -> xr.DataArray:
        return self.tree["means"].to_dataset()["proportions"].mean("chain")

    def _normals(self, most: int | None = None) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Give the coefficients and covariance of each draw, or of so many."""
        names = "coefficients", "logit_scale", "correlation"
        draws = zip(*(self._parameter_draws(name, most) for name in names), strict=True)
        return ((coefficients, _square(scale, pairs)) for coefficients, scale, pairs in draws)

    def _matrix(self, values: np.ndarray) -> xr.DataArray:
        names = self.posterior["category"].values
        return xr.DataArray(values, {"category": names, "other_category": names})

    @property
    def covariance(self) -> xr.DataArray:
        """The posterior mean covariance of the centred log-ratios, given the covariates."""
        count = self.posterior.sizes["chain"] * self.posterior.sizes["draw"]
        return self._matrix(np.asarray(sum(matrix for _, matrix in self._normals())) / count)

    @property
    def correlation(self) -> xr.DataArray:
        """The posterior mean correlation of the centred log-ratios."""
        pairs = self.posterior["correlation"].mean(["chain", "draw"]).values
        return self._matrix(_square(np.ones(self.data.shape[1]), pairs))

    def correlations(self, prob: float = 0.9) -> pd.DataFrame:
        """Give each pair of categories, most positively correlated first, with an interval."""
        table = summarise(self.posterior["correlation"], prob)
        pairs = [self.data.categories[i] for i in np.triu_indices(self.data.shape[1], 1)]
        table.index = pd.MultiIndex.from_arrays(pairs, names=["category", "other_category"])
        return table.sort_values("mean", ascending=False)

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"correlations": self.correlations()}

    def _variance_factors(self) -> xr.Dataset:
        """To first order, at the mean covariates: tr(J Σ J) / tr(J), with J = diag p − ppᵀ."""

        def correlation(coefficients: np.ndarray, covariance: np.ndarray) -> float:
            p = special.softmax(self.design.mean_row @ coefficients)
            spread = np.diag(covariance) - 2 * covariance @ p + p @ covariance @ p
            return min(1, p**2 @ spread / (p @ (1 - p)))

        r = np.reshape(
            [correlation(*x) for x in self._normals()], (self.posterior.sizes["chain"], -1)
        )
        return xr.Dataset(
            {"variance_factor": (("chain", "draw"), 1 + (self._typical_total - 1) * r)}
        )

    def _log_probs(
        self, table: CountTable, most: int | None = None, num_samples: int = 64
    ) -> Iterator[np.ndarray]:
        check_whole("num_samples", num_samples, 4)
        counts, design = table.counts.toarray(), self.design.rows(table.covariates)
        coefficients, covariance = (
            np.mean(x, 0, float) for x in zip(*self._normals(50), strict=True)
        )
        with jax.enable_x64(True):
            rows = counts, design, likeliest_logits(counts, design @ coefficients, covariance)
        errors = []
        draws, size = enumerate(self._normals(most)), block_size(rows[0].size * num_samples / 8)
        for values, error in for_each_draw(_Marginal(num_samples), rows, draws, size):
            errors.append(np.mean(error**2))
            yield values
        # The errors of a mean over draws cancel.
        if most is None and (error := np.sqrt(np.mean(errors))) > 0.2:
            warnings.warn(
                f"each pointwise log-likelihood has a Monte Carlo error of about {error:.2f}, "
                f"which lowers LOO's score. Try log_likelihood(num_samples={16 * num_samples})",
                ConvergenceWarning,
                stacklevel=3,
            )
