"""What every fitted regression offers."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from polyax.data.regression_table import RegressionTable
from polyax.inference.chain import Chain
from polyax.inference.sampler import Schedule
from polyax.priors.names import some
from polyax.results.arrays import label, stack
from polyax.results.diagnostics import summarise
from polyax.results.observed import frame_from_variables, frame_to_variables, row_labels
from polyax.results.predictions import Numbers, Predictions

_UNPRINTED = "coefficients", "row_log_probability", "largest_share"


class RegressionFit(Predictions):
    """A fitted regression. ``coefficients`` in the posterior are in the data's units, by term."""

    # The axes of variables, and those variables that are kept apart from the posterior.
    _axes: ClassVar[Mapping[str, tuple[str, ...]]] = {"coefficients": ("term",)}
    _apart: ClassVar[Sequence[str]] = ()
    _printed_rows = 40

    @classmethod
    def _coordinates(cls, model: Any, table: RegressionTable) -> dict[str, Any]:
        groups = {"group": storable(table.groups.names)} if table.groups else {}
        return groups | {"term": table.design.terms[model.linear_terms(table)].to_numpy()}

    @classmethod
    def groups(
        cls, model: Any, data: RegressionTable, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        joined = model.in_data_units(data, stack([chain.draws for chain in chains]))
        parts = [{name: x[c] for name, x in joined.items()} for c in range(len(chains))]
        every = label(parts, ("draw",), cls._axes, cls._coordinates(model, data))
        apart = [name for name in every if name in cls._apart]
        return ({"allocation": every[apart]} if apart else {}) | {
            "posterior": every[[name for name in every if name not in apart]],
            "observed_data": xr.Dataset(frame_to_variables(data.frame, "row")),
        }

    @cached_property
    def _frame(self) -> pd.DataFrame:
        return frame_from_variables(self.tree["observed_data"].to_dataset())

    @property
    def data(self) -> pd.DataFrame:
        """The rows that were fitted."""
        return self._frame

    @cached_property
    def _table(self) -> RegressionTable:
        return self.model.read(self._frame)

    def _response(self, frame: pd.DataFrame) -> np.ndarray:
        return self.model.observed(frame, self._table)

    def _values(self, name: str, numbers: Numbers) -> np.ndarray:
        """Give some draws of a variable, or a fixed hyperparameter as many times."""
        for group in ("posterior", "allocation"):
            if group in self.tree and name in self.tree[group]:
                values = self.tree[group].to_dataset()[name].values
                return values.reshape(-1, *values.shape[2:])[numbers]
        return np.array([getattr(self.model, name)] * len(numbers), float)

    def summary(self, prob: float = 0.9) -> pd.DataFrame:
        """Give each coefficient's mean, standard deviation, interval and Monte Carlo error."""
        return summarise(self.posterior["coefficients"], prob)

    @cached_property
    def notes(self) -> list[str]:
        """Say where the data cannot pin the coefficients down, so that the prior does."""
        terms = self.model.linear_terms(self._table)
        design = self._table.design.matrix[:, terms]
        values, vectors = np.linalg.eigh(design.T @ design)
        loose = np.linalg.norm(vectors[:, values < 1e-10 * values[-1]], axis=1) > 1e-4
        names = some(self._table.design.terms[terms[loose]])
        note = f"{names} are collinear. The data inform a combination, and the prior the rest."
        return [note] * bool(loose.any())

    def _headlines(self) -> list[str]:
        return []

    @property
    def _subject(self) -> str:
        return f"{type(self.model).__name__} of {self.model.formula!r:.200} on {self._table}"

    def findings(self) -> list[str]:
        lines = self._headlines()
        for name, draws in self.posterior.items():
            if name not in _UNPRINTED and draws[0, 0].size <= 6 and "group" not in draws.dims:
                found = summarise(draws, 0.9)[["mean", "lower", "upper"]].to_numpy()
                lines.append(
                    f"{name}: "
                    + "; ".join("{:.4g} (90% interval {:.4g} to {:.4g})".format(*x) for x in found)
                )
        return lines + [f"Note: {note}" for note in self.notes]


def storable(names: Any) -> np.ndarray:
    return row_labels(pd.DataFrame(index=names))
