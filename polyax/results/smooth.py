"""Fitted basis and Gaussian-process regressions."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float
from scipy import linalg

from polyax.data.regression_table import RegressionTable
from polyax.inference.regression.smooth import sines_needed
from polyax.models.smooth import NOISE_FLOOR, covariance, kernel
from polyax.results.diagnostics import ConvergenceWarning
from polyax.results.laws import Law, normal
from polyax.results.predictions import Numbers, blocks_of_rows
from polyax.results.regression import RegressionFit

# An exact process is drawn jointly at this many rows at a time.
_JOINT_ROWS = 500


class Conditional(NamedTuple):
    """A normal law. Its covariance is the kernel − explainedᵀ explained + added addedᵀ."""

    mean: Float[np.ndarray, " row"]
    inputs: Float[np.ndarray, "row input"]
    hyperparameters: dict[str, np.ndarray]
    explained: Float[np.ndarray, "fitted row"]
    added: Float[np.ndarray, "row term"]

    @property
    def variance(self) -> Float[np.ndarray, " row"]:
        explained = np.einsum("ir,ir->r", self.explained, self.explained)
        own = self.hyperparameters["amplitude"] ** 2
        return (own - explained).clip(0) + (self.added**2).sum(axis=1)

    def covariance(self) -> Float[np.ndarray, "row row"]:
        own = kernel(self.inputs, self.inputs, self.hyperparameters)
        return own - self.explained.T @ self.explained + self.added @ self.added.T


class SmoothFit(RegressionFit):
    """A fitted `polyax.models.BasisRegression`. The group ``allocation`` holds its ``weights``."""

    _axes: ClassVar = {
        "coefficients": ("term",),
        "weights": ("basis",),
        "amplitude": ("input",),
        "length_scale": ("input",),
    }
    _apart: ClassVar = ("weights",)

    @classmethod
    def _coordinates(cls, model: Any, table: RegressionTable) -> dict[str, Any]:
        inputs = table.design.terms[~table.design.is_indicator].to_numpy()
        return super()._coordinates(model, table) | {"input": inputs}

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        model, table = self.model, self._table
        linear = table.design.rows(frame)[:, model.linear_terms(table)]
        inputs = model.inputs(table, table.design.standardise(frame))
        beta, weights, noise = (
            self._values(x, numbers) for x in ("coefficients", "weights", "noise")
        )
        for rows in blocks_of_rows(len(frame), max(weights.shape)):
            features = model.features(inputs[rows])
            yield rows, normal(beta @ linear[rows].T + weights @ features.T, noise[:, None])


class GPFit(SmoothFit):
    """A fitted `polyax.models.GPRegression`."""

    @cached_property
    def _fitted(self) -> dict[str, Any]:
        return self.model.arguments(self._table)

    def _conditionals(
        self, rows: Float[np.ndarray, "row term"], numbers: Numbers
    ) -> Iterator[Conditional]:
        """Give the exact law of xᵀβ + f at standardised rows, for some draws."""
        model, given = self.model, self._fitted
        old, new = given["inputs"], model.inputs(self._table, rows)
        design, seen = rows[:, model.linear_terms(self._table)], given["design"]
        prior, pull = given["coefficient_prior"].natural
        centre, scale, _ = model.units(self._table)
        every = {
            name: self._values(name, numbers).reshape(len(numbers), -1) / x
            for name, x in given["units"].items()
        }
        for i in range(len(numbers)):
            if i == 0 or any((x[i] != x[i - 1]).any() for x in every.values()):
                values = {name: x[i] for name, x in every.items()}
                factor = linalg.cholesky(covariance(old, values), lower=True)
                white = linalg.solve_triangular(
                    factor, np.c_[seen, given["y"], kernel(old, new, values)], lower=True
                )
                x, y, cross = white[:, : len(pull)], white[:, len(pull)], white[:, len(pull) + 1 :]
                # NumPy and SciPy each have their own threads, so a large product here would wait.
                spread = np.linalg.inv(prior + x.T @ x)
                gaps = design - np.einsum("ir,it->rt", cross, x)
                mean = np.einsum("ir,i->r", cross, y) + gaps @ spread @ (pull + x.T @ y)
                found = Conditional(
                    centre + scale * mean,
                    new,
                    values | {"amplitude": scale * values["amplitude"]},
                    scale * cross,
                    scale * gaps @ np.linalg.cholesky(spread),
                )
            yield found

    def _noise(self, numbers: Numbers) -> Float[np.ndarray, "sample 1"]:
        floor = NOISE_FLOOR * self._values("amplitude", numbers)
        return np.hypot(self._values("noise", numbers), floor)[:, None]

    def _marginals(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Any, Any]]:
        """Give the exact process's means and variances, by sample and row."""
        design = self._table.design.standardise(frame)
        for rows in blocks_of_rows(len(frame), max(len(numbers), len(self._table))):
            each = [(x.mean, x.variance) for x in self._conditionals(design[rows], numbers)]
            means, variances = np.swapaxes(each, 0, 1)
            yield rows, means, variances

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        if not self.model.exact:
            yield from super()._laws(frame, numbers)
            return
        rng = np.random.default_rng(1)
        for rows, means, variances in self._marginals(frame, numbers):
            yield rows, normal(rng.normal(means, np.sqrt(variances)), self._noise(numbers))

    def _joint_laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        if not self.model.exact:
            yield from super()._laws(frame, numbers)
            return
        rng, design = np.random.default_rng(1), self._table.design.standardise(frame)
        for rows in blocks_of_rows(len(frame), 2**21 // _JOINT_ROWS):
            draws, last = [], None
            for law in self._conditionals(design[rows], numbers):
                if law is not last:
                    matrix, last = law.covariance(), law
                    jitter = 1e-7 * matrix.max() + 1e-10 * self._fitted["units"]["noise"] ** 2
                    factor = linalg.cholesky(matrix + jitter * np.eye(len(matrix)), lower=True)
                draws.append(law.mean + factor @ rng.normal(size=len(factor)))
            yield rows, normal(np.array(draws), self._noise(numbers))

    def _enough(self, frame: pd.DataFrame) -> Numbers:
        """Each draw of an exact process's hyperparameters costs a factorisation, so serves ten."""
        return self._numbers(200).repeat(10) if self.model.exact else super()._enough(frame)

    def function(self, data: Any = None) -> pd.DataFrame:
        """Give the posterior mean and standard deviation of the expected response.

        For an exact process with fixed hyperparameters they have no Monte Carlo error.
        """
        frame = self._rows(data)
        if self.model.exact:
            parts = [
                np.c_[means.mean(axis=0), means.var(axis=0) + variances.mean(axis=0)]
                for _, means, variances in self._marginals(frame, self._numbers(200))
            ]
        else:
            parts = [
                np.c_[law.mean.mean(axis=0), law.mean.var(axis=0)]
                for _, law in self._laws(frame, self._enough(frame))
            ]
        mean, variance = np.concatenate(parts).T
        return pd.DataFrame({"mean": mean, "sd": np.sqrt(variance.clip(0))}, frame.index)

    def predict(self, data: Any = None, *, prob: float = 0.9, seed: int = 0) -> pd.DataFrame:
        found = super().predict(data, prob=prob, seed=seed)
        return (
            found.assign(mean=self.function(data)["mean"].to_numpy()) if self.model.exact else found
        )

    def problems(self) -> list[ConvergenceWarning]:
        found, model = super().problems(), self.model
        if model.exact:
            return found
        lengths = self._values("length_scale", self._numbers()).reshape(len(self._numbers()), -1)
        if (needed := sines_needed(model, self._table, lengths)) > model.num_basis:
            text = f"the length scales need {needed} sines an input, not {model.num_basis}"
            found += [ConvergenceWarning(f"{text}. Raise num_basis, or use exact=True")]
        return found

    def _headlines(self) -> list[str]:
        size = self.model.num_basis
        return [
            "The process is "
            f"{f'a low-rank approximation, of {size} sines an input' if size else 'exact'}."
        ]
