"""Fitted regressions with a Dirichlet process on their errors, effects or curves."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float, Int

from polyax.priors.hyperparameters import check_whole
from polyax.priors.names import some
from polyax.results.arrays import check_numbers
from polyax.results.diagnostics import (
    ConvergenceWarning,
    band,
    summarise,
)
from polyax.results.laws import Law, NormalMixture, normal
from polyax.results.mixture_posterior import truncation_problems
from polyax.results.mixtures import spanning_grid
from polyax.results.partitions import indicators, least_variation, sharing_probabilities
from polyax.results.predictions import Numbers, blocks_of_rows
from polyax.results.regression import RegressionFit


class _DPFit(RegressionFit):
    _axes: ClassVar = dict.fromkeys(
        ["sizes", "log_weights", "error_mean", "error_sd"], ("atom",)
    ) | {
        "coefficients": ("term",),
        "atom_coefficients": ("atom", "term"),
        "labels": ("group",),
        "departures": ("group_or_new", "term"),
    }
    _apart: ClassVar = tuple(name for name in _axes if name != "coefficients")

    def problems(self) -> list[ConvergenceWarning]:
        return super().problems() + truncation_problems(self)


class DPErrorFit(_DPFit):
    """A fitted `polyax.models.DPErrorRegression`.

    Its clusters are only a means to the errors' density, so convergence is not judged on them.
    """

    def _comparable(self) -> xr.Dataset:
        return self.posterior[["coefficients", "row_log_probability"]]

    def _enough(self, frame: pd.DataFrame) -> Numbers:
        return self._numbers(np.clip(4e5 / len(frame), 200, 4000))

    def _errors(self, numbers: Numbers) -> NormalMixture:
        return NormalMixture(
            *(self._values(x, numbers)[:, None] for x in ("log_weights", "error_mean", "error_sd"))
        )

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        design, errors = self._table.design.rows(frame), self._errors(numbers)
        coefficients = self._values("coefficients", numbers)
        for rows in blocks_of_rows(len(frame), errors.loc.size):
            yield rows, errors._replace(loc=errors.loc + (coefficients @ design[rows].T)[..., None])

    @property
    def _residuals(self) -> Float[np.ndarray, " row"]:
        fitted = self._table.design.rows(self._frame) @ self.summary()["mean"].to_numpy()
        return self._response(self._frame) - fitted

    def error_density(self, points: Any = None, *, prob: float = 0.9) -> pd.DataFrame:
        """Give the errors' density with a credible band, by default across the residuals."""
        points = spanning_grid(self._residuals) if points is None else points
        grid = pd.Index(np.ravel(points), float, name="error")
        check_numbers("the density", 1000 * len(grid) * self.model.truncation, "Give fewer points")
        return band(np.exp(self._errors(self._numbers(1000)).log_prob(grid.to_numpy())), grid, prob)


class EffectsFit(_DPFit):
    """A fitted `polyax.models.DPRandomEffects`.

    New rows need the column of groups. One that the fit has not seen takes its effects from the
    population, row by row. Pointwise log-likelihoods are given each row's group's effects.
    """

    def _comparable(self) -> xr.Dataset:
        """Among many groups, clusters of one or two come and go slowly, and matter little."""
        many = len(self._table.groups.names) > 200
        return self.posterior.drop_vars(["num_clusters", "concentration"] * many, errors="ignore")

    def _own(self, numbers: Numbers, codes: np.ndarray) -> Float[np.ndarray, "sample group term"]:
        labels = self._values("labels", numbers)[:, codes, None].astype(int)
        own = np.take_along_axis(self._values("atom_coefficients", numbers), labels, axis=1)
        return own + self._departures(numbers)[:, codes]

    def _departures(self, numbers: Numbers) -> Float[np.ndarray, "#sample group+1 #term"]:
        if self.model.tolerance:
            return self._values("departures", numbers)
        return np.zeros((1, len(self._table.groups.names) + 1, 1))

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        design, codes = self._table.design.rows(frame), self._table.groups.match(frame)
        atoms, weights, labels, noise = (
            self._values(x, numbers)
            for x in ("atom_coefficients", "log_weights", "labels", "noise")
        )
        departures = self._departures(numbers)
        for rows in blocks_of_rows(len(frame), weights.size):
            means = design[rows] @ atoms.mT
            own = labels.take(codes[rows], axis=1, mode="clip")[..., None]
            means += (design[rows] * departures[:, codes[rows]]).sum(axis=-1, keepdims=True)
            if (new := codes[rows] == labels.shape[1]).any():
                known = np.where(own == np.arange(weights.shape[1]), 0, -np.inf)
                logs = np.where(new[:, None], weights[:, None], known)
                yield rows, NormalMixture(logs, means, noise[:, None, None])
            else:
                yield (
                    rows,
                    normal(np.take_along_axis(means, own.astype(int), -1)[..., 0], noise[:, None]),
                )

    @cached_property
    def _label_draws(self) -> Int[np.ndarray, "sample group"]:
        numbers = self._numbers(np.clip(1e6 / len(self._table.groups.names), 60, 1000))
        return self._values("labels", numbers).astype(int)

    @cached_property
    def labels(self) -> pd.Series:
        """Each group's cluster, in the partition of least expected variation of information."""
        names = self._table.groups.names
        return pd.Series(
            least_variation(self._label_draws, np.full(len(names), -1)), names, name="cluster"
        )

    def similarity(self) -> pd.DataFrame:
        """Give the probability that two groups share a cluster."""
        return sharing_probabilities(self._label_draws, self._table.groups.names)

    def group_coefficients(self, prob: float = 0.9) -> pd.DataFrame:
        """Summarise each group's own coefficients, for the terms that vary."""
        posterior, names = self.posterior, self._table.groups.names
        check_numbers(
            "the draws", posterior["coefficients"].size * len(names), "Fit fewer num_samples"
        )
        own = self._own(self._numbers(), np.arange(len(names)))
        own = own.reshape(posterior.sizes["chain"], -1, *own.shape[1:])
        draws = xr.DataArray(
            own,
            {"group": names.to_numpy(), "term": posterior["term"]},
            ("chain", "draw", "group", "term"),
        )
        return summarise(draws.isel(term=self.model.random_terms(self._table)), prob)

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"groups": self.labels.to_frame()}

    def population(self, size: int = 4000, *, seed: int = 0) -> pd.DataFrame:
        """Simulate the coefficients of new groups, for the terms that vary."""
        check_whole("size", size, 1)
        rng = np.random.default_rng(seed)
        numbers = rng.choice(self._numbers(), size)
        logs = self._values("log_weights", numbers)
        own = self._values("atom_coefficients", numbers)[
            np.arange(size), (logs + rng.gumbel(size=logs.shape)).argmax(axis=1)
        ]
        if self.model.tolerance:
            own += np.concatenate(
                self.tree["allocation"].to_dataset()["departures"].values[:, :, -1]
            )[numbers]
        return pd.DataFrame(own, columns=self._table.design.terms).iloc[
            :, self.model.random_terms(self._table)
        ]

    def _headlines(self) -> list[str]:
        varying = self._table.design.terms[self.model.random_terms(self._table)]
        return [
            f"Coefficients are the population's mean. By {self.model.group!r}: {some(varying, 4)}."
        ]


class CurvesFit(EffectsFit):
    """A fitted `polyax.models.DPCurves`."""

    def curves(self, times: Any = None, *, prob: float = 0.9) -> pd.DataFrame:
        """Give the mean curve of each cluster of `labels`, with a central credible band."""
        name, numbers, seen = self.model.time, self._numbers(400), self._frame[self.model.time]
        grid = np.linspace(seen.min(), seen.max(), 100) if times is None else np.ravel(times)
        members = indicators(self.labels.to_numpy()[None]).toarray()
        own = (members / members.sum(axis=0)).T @ self._own(numbers, np.arange(len(members)))
        values = own @ self._table.design.rows(pd.DataFrame({name: grid})).T
        index = self._crossed(
            pd.RangeIndex(members.shape[1], name="cluster"), pd.Index(grid, name=name)
        )
        return band(values.reshape(len(numbers), -1), index, prob)

    def _headlines(self) -> list[str]:
        clusters = list(self.labels.groupby(self.labels).groups.items())
        lines = [f"Cluster {k}: {some(names, 8)}." for k, names in clusters[:12]]
        lines += [f"... and {len(clusters) - 12} more in labels"] * (len(clusters) > 12)
        return [*lines, "Coefficients are those of the mean curve."]
