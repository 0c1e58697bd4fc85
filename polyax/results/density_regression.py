"""A fitted density regression."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy import special

from polyax.data.formula import Design
from polyax.inference.chain import Chain
from polyax.inference.sampler import Schedule
from polyax.results.arrays import check_numbers
from polyax.results.clusters import Clusters
from polyax.results.diagnostics import band, check_prob
from polyax.results.laws import NormalMixture
from polyax.results.mixture_draws import MixtureDraws
from polyax.results.mixtures import spanning_grid
from polyax.results.predictions import Numbers, Predictions, blocks_of_rows


def _break(odds: Float[np.ndarray, "... stick"]) -> Float[np.ndarray, "... atom"]:
    left, none = special.log_expit(-odds), np.zeros((*odds.shape[:-1], 1))
    return np.concatenate([left + odds, none], -1) + np.concatenate([none, left.cumsum(-1)], -1)


class StickDraws(MixtureDraws):
    def __init__(self, model: Any, table: Any, *rest: Any) -> None:
        super().__init__(model, table, *rest)
        self.design = model.stick_design(table)

    def row_weights(self, covariates: pd.DataFrame) -> Callable[[Any, np.ndarray], np.ndarray]:
        if self.design is None:
            return lambda number, log_weights: log_weights[..., None, :]
        rows = self.design.standardise(covariates)
        return lambda number, _: _break(rows @ self.arrays["sticks"][number].mT)

    def kinds_of_rows(self, covariates: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        every = np.arange(len(covariates))
        return super().kinds_of_rows(covariates) if self.design is None else (every, every)


class DensityRegressionFit(Predictions, Clusters):
    """A fitted `polyax.models.DensityRegression`.

    Its ``coefficients`` are the clusters', averaged by weight or, if that varies, by size. Clusters
    are only a means to the density here, so convergence is judged on the density at a dozen rows.
    """

    _draws_class = StickDraws

    @classmethod
    def groups(
        cls, model: Any, data: Any, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        groups, coding = super().groups(model, data, chains, schedule), model.coding(data)
        kept = groups["allocation"]
        mean = np.exp(kept["log_weights"].values)[..., None, :] @ kept["atoms.coefficients"].values
        decoded = coding.decode({"coefficients": mean.reshape(-1, mean.shape[-1]), "variance": 1})
        values = decoded["coefficients"][1].reshape(*mean.shape[:2], -1)
        groups["posterior"] = groups["posterior"].assign(
            coefficients=xr.DataArray(
                values, {"term": coding.coordinates["term"].to_numpy()}, ("chain", "draw", "term")
            )
        )
        return groups

    def _comparable(self) -> xr.Dataset:
        return self._probes

    def _disagreement(self) -> str | None:
        return self._density_disagreement()

    @cached_property
    def _frame(self) -> pd.DataFrame:
        data: Any = self.data
        return data.covariates.assign(**{data.columns[0]: data.values[:, 0]})

    def _response(self, frame: pd.DataFrame) -> np.ndarray:
        return self.model.read(frame).values[:, 0]

    def _enough(self, frame: pd.DataFrame) -> Numbers:
        return self._numbers(np.clip(2e5 / len(frame), 200, 1000))

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, NormalMixture]]:
        draws, size = self._draws, self.model.num_atoms
        atoms = {x: draws.arrays[f"atoms.{x}"][numbers] for x in ("coefficients", "variance")}
        found = draws.coding.decode({name: np.concatenate(x) for name, x in atoms.items()})
        coefficients, sd = (
            found[x][1].reshape(len(numbers), size, -1).mT for x in ("coefficients", "sd")
        )
        design = self._design.rows(frame)
        for rows in blocks_of_rows(len(frame), len(numbers) * size):
            weights = draws.row_weights(frame.iloc[rows])(
                numbers, draws.arrays["log_weights"][numbers]
            )
            yield rows, NormalMixture(weights, design[rows] @ coefficients, sd)

    @cached_property
    def _design(self) -> Design:
        return Design(self.model.formula, self.data.covariates)

    def _by_row(self, data: Any, values: pd.Index, function: Callable, prob: float) -> pd.DataFrame:
        frame = self._rows(data)
        check_numbers("the table", 3 * len(frame) * len(values), "Give fewer rows")
        parts = []
        for rows, law in self._laws(
            frame, self._numbers(np.clip(2e6 / len(frame) / len(values), 200, 1000))
        ):
            found = np.stack([function(law, x) for x in values], axis=-1)
            index = self._crossed(frame.index[rows], values)
            parts.append(band(found.reshape(len(found), -1), index, prob))
        return pd.concat(parts)

    def density(self, data: Any, values: Any = None, *, prob: float = 0.9) -> pd.DataFrame:
        """Give the response's density for each row of covariates, with a central credible band.

        It is taken at ``values``, or on a grid across the fitted responses.
        """
        seen: Any = self.data
        grid = spanning_grid(seen.values[:, 0]) if values is None else np.ravel(values)
        index = pd.Index(grid, float, name=seen.columns[0])
        return self._by_row(data, index, lambda law, y: np.exp(law.log_prob(np.array(y))), prob)

    def quantile(
        self, data: Any, probs: Any = (0.1, 0.5, 0.9), *, prob: float = 0.9
    ) -> pd.DataFrame:
        """Give the response's quantiles for each row of covariates, with credible intervals."""
        for each in np.ravel(probs):
            check_prob(each)
        return self._by_row(
            data, pd.Index(np.ravel(probs), name="quantile"), NormalMixture.quantile, prob
        )
