"""What every regression predicts."""

from abc import abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Int
from scipy import special

from polyax.data.formula import parse
from polyax.data.tables import as_frame, is_numeric
from polyax.priors.hyperparameters import check_whole
from polyax.results.arrays import check_numbers, evenly
from polyax.results.diagnostics import band, check_prob
from polyax.results.fit import DENSITY, PointwiseFit, Target
from polyax.results.laws import Law
from polyax.results.observed import row_labels

Numbers = Int[np.ndarray, " sample"]


class Predictions(PointwiseFit):
    """A fit that gives the law of its response at any rows. Left out, they are the fitted ones."""

    _measure: ClassVar[str] = DENSITY

    @property
    @abstractmethod
    def _frame(self) -> pd.DataFrame:
        """The rows that were fitted."""

    @abstractmethod
    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        """Give the law at a few rows at a time, for draws that are numbered chain by chain."""

    def _joint_laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        """Give `_laws` that are right for the rows together, and not only for each."""
        return self._laws(frame, numbers)

    @abstractmethod
    def _response(self, frame: pd.DataFrame) -> np.ndarray:
        """Read the response, as the laws take it."""

    @property
    def _row_labels(self) -> np.ndarray:
        return row_labels(self._frame)

    @property
    def _covariates(self) -> list[str]:
        formulas = filter(None, (vars(self.model).get(x) for x in ("formula", "weights")))
        return sorted({name for x in formulas for name in parse(x).covariates})

    def _target(self) -> Target:
        [name] = parse(self.model.formula).responses
        column = self._frame[name]
        values = column.to_numpy(float) if is_numeric(column) else column.astype(str)
        return Target(self._measure, [name], [values])

    def _rows(self, data: Any) -> pd.DataFrame:
        return self._frame if data is None else as_frame(self.model.respell(data))

    def _numbers(self, most: float = np.inf) -> Numbers:
        return evenly(self.posterior.sizes["chain"] * self.posterior.sizes["draw"], most)

    def _enough(self, frame: pd.DataFrame) -> Numbers:
        """Choose as many draws as can be applied to these rows in a few seconds."""
        return self._numbers(np.clip(4e6 / len(frame), 200, 4000))

    @staticmethod
    def _crossed(rows: pd.Index, values: pd.Index) -> pd.MultiIndex:
        names = [rows.name or "row", values.name]
        return pd.MultiIndex.from_product([rows.to_flat_index(), values], names=names)

    def predict(self, data: Any = None, *, prob: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """Give each row's expected response, with two central intervals.

        ``lower`` and ``upper`` bound the expectation. ``predictive_lower`` and ``predictive_upper``
        bound one new response, by simulation.
        """
        check_prob(prob)
        check_whole("seed", seed, 0)
        frame, rng, parts = self._rows(data), np.random.default_rng(seed), []
        # A fit of few draws, such as a mode, still needs many simulations.
        numbers = self._enough(frame)
        for rows, law in self._laws(frame, numbers.repeat(-(-200 // len(numbers)))):
            tails = [(1 - prob) / 2, (1 + prob) / 2]
            lower, upper = np.quantile(law.sample(rng), tails, axis=0, method="inverted_cdf")
            own = band(law.mean, frame.index[rows], prob)
            parts.append(own.assign(predictive_lower=lower, predictive_upper=upper))
        return pd.concat(parts)

    def posterior_predictive(self, data: Any = None, *, seed: int = 0) -> xr.DataArray:
        """Simulate each row's response once for every draw."""
        check_whole("seed", seed, 0)
        frame, rng, numbers = self._rows(data), np.random.default_rng(seed), self._numbers()
        check_numbers("the predictive draws", len(frame) * len(numbers), "Give fewer rows")
        laws = self._joint_laws(frame, numbers)
        values = np.concatenate([law.sample(rng) for _, law in laws], axis=1)
        coords = {dim: self.posterior[dim].values for dim in ("chain", "draw")}
        values = values.reshape(*map(len, coords.values()), -1)
        return xr.DataArray(values, coords | {"row": row_labels(frame)}, name="y")

    def _log_probs(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[np.ndarray]:
        y = self._response(frame)
        return (law.log_prob(y[rows]) for rows, law in self._laws(frame, numbers))

    def log_predictive(self, data: Any) -> pd.Series:
        """Give the log posterior predictive density of each new row. Its mean scores the fit."""
        frame = self._rows(data)
        parts = self._log_probs(frame, self._enough(frame))
        logs = np.concatenate([special.logsumexp(x, axis=0, b=1 / len(x)) for x in parts])
        return pd.Series(logs, frame.index, name="log_predictive")

    def _pointwise(self) -> Iterator[np.ndarray]:
        return iter(np.concatenate([*self._log_probs(self._frame, self._numbers())], axis=1))


def blocks_of_rows(count: int, numbers_each: int) -> Iterator[slice]:
    """Cut rows into blocks whose working arrays hold about two million numbers."""
    step = max(1, 2**21 // numbers_each)
    return (slice(start, start + step) for start in range(0, count, step))
