"""Fitted logistic, negative-binomial and multinomial regressions."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy import sparse, special

from polyax.data.regression_table import RegressionTable
from polyax.inference.chain import Chain
from polyax.inference.regression.glm import outcomes_of
from polyax.inference.sampler import Schedule
from polyax.priors.names import some
from polyax.results.diagnostics import band, summarise
from polyax.results.fit import PROBABILITY
from polyax.results.laws import Binomial, Categorical, Law, NegativeBinomial
from polyax.results.predictions import Numbers, blocks_of_rows
from polyax.results.regression import RegressionFit, storable


def separating_terms(design: np.ndarray, successes: np.ndarray, failures: np.ndarray) -> np.ndarray:
    """Mark the terms of a direction that makes some rows likelier for ever, and none less likely.

    Whether there is one is a linear programme (Albert and Anderson 1984).
    """
    from scipy.optimize import linprog

    seen = np.r_[failures[None], successes] > 0
    classes, blocks = np.eye(len(seen))[:, 1:], []
    for k, rows in enumerate(seen):
        gaps = np.delete(classes[k] - classes, k, axis=0)
        blocks.append(sparse.kron(sparse.csr_array(gaps), np.unique(design[rows], axis=0), "csr"))
    margins = sparse.vstack(blocks)
    # The shortest such direction, in the sum of its sizes, uses few terms.
    both = sparse.hstack([margins, -margins])
    bounds = np.r_[np.zeros(both.shape[0]), -1]
    found = linprog(
        np.ones(both.shape[1]),
        -sparse.vstack([both, both.sum(axis=0).reshape(1, -1)]),
        bounds,
        options={"time_limit": 10},
    )
    if not found.success:
        return np.zeros(design.shape[1], bool)
    used = found.x.reshape(-1, design.shape[1]).max(axis=0) > 1e-6 * found.x.max()
    return used & ((np.arange(len(used)) > 0) | (used.sum() == 1))


class GLMFit(RegressionFit):
    """A fitted regression for answers, counts or classes.

    With groups the posterior has ``intercepts``. New rows then need the column of groups, and one
    that the fit has not seen draws its intercept from the population.
    """

    _measure = PROBABILITY
    _axes: ClassVar = {
        "coefficients": ("category", "term"),
        "intercepts": ("category", "group"),
        "group_scale": ("category",),
    }

    @classmethod
    def groups(
        cls, model: Any, data: RegressionTable, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        groups = super().groups(model, data, chains, schedule)
        if "category" not in cls._coordinates(model, data):
            groups["posterior"] = groups["posterior"].isel(category=0, drop=True)
        return groups

    def _predictors(
        self, frame: pd.DataFrame, numbers: Numbers
    ) -> Iterator[tuple[slice, Float[np.ndarray, "sample row predictor"]]]:
        table, count = self._table, len(numbers)
        design = table.design.rows(frame)
        coefficients = self._values("coefficients", numbers).reshape(count, -1, design.shape[1]).mT
        size = coefficients.shape[-1]
        if table.groups:
            codes, intercepts = table.groups.match(frame), self._values("intercepts", numbers)
            intercepts = intercepts.reshape(count, size, -1).mT
            scale = self._values("group_scale", numbers).reshape(count, 1, -1)
            names = pd.factorize(frame[self.model.group])[0]
        for rows in blocks_of_rows(len(frame), count * size):
            predictors = design[rows] @ coefficients
            if table.groups:
                own = intercepts.take(codes[rows], axis=1, mode="clip")
                for i in np.flatnonzero(codes[rows] == intercepts.shape[1]):
                    # Rows of one new group get the same draws.
                    own[:, i] = scale[:, 0] * np.random.default_rng([1, names[rows][i]]).normal(
                        size=(count, size)
                    )
                predictors += own
            yield rows, predictors

    def tables(self) -> dict[str, pd.DataFrame]:
        own = {"groups": summarise(self.posterior["intercepts"], 0.9)} if self._table.groups else {}
        return super().tables() | own

    @cached_property
    def notes(self) -> list[str]:
        model, table, notes = self.model, self._table, super().notes
        spread = self.posterior["coefficients"].std(("chain", "draw")).values * table.design.scale
        if (spread[..., 1:].max(initial=0) if len(table.design.terms) > 1 else spread.max()) < 0.4:
            return notes
        given = model.arguments(table)
        successes, trials, *_ = outcomes_of(
            model, given["y"], given["exposures"], given["num_predictors"]
        )
        failures = np.ones(len(table)) if trials is None else trials - successes.sum(axis=0)
        terms = table.design.terms[
            separating_terms(given["design"], np.asarray(successes), failures)
        ]
        note = (
            f"Some rows are predicted perfectly by {some(terms)} (separation). The data give "
            "only the direction of those effects, and the prior their size."
        )
        return notes + [note] * bool(len(terms))


class LogisticFit(GLMFit):
    """A fitted `polyax.models.LogisticRegression`. Its `predict` gives probabilities."""

    @property
    def event(self) -> Any:
        """The level whose log-odds the coefficients give. It is None for counts of successes."""
        return self.model.event

    def _trials(self, frame: pd.DataFrame) -> np.ndarray:
        return self.model.exposures(frame) if self.model.trials in frame else np.ones(len(frame))

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        trials = self._trials(frame)
        return (
            (rows, Binomial(x[..., 0], trials[rows]))
            for rows, x in self._predictors(frame, numbers)
        )

    def predict(self, data: Any = None, *, prob: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """Give each row's probability with its interval, and one for its share of successes."""
        found, trials = super().predict(data, prob=prob, seed=seed), self._trials(self._rows(data))
        return found.assign(
            **{name: found[name] / np.maximum(trials, 1) for name in found.columns[3:]}
        )

    def posterior_predictive(self, data: Any = None, *, seed: int = 0) -> xr.DataArray:
        """Simulate each row's level, or its successes, once for every draw."""
        self.model.exposures(self._rows(data))
        draws = super().posterior_predictive(data, seed=seed)
        return (
            draws
            if self.model.trials
            else draws.copy(data=np.array(self.model.levels(self._table))[draws.values])
        )

    def _headlines(self) -> list[str]:
        event = f"successes in {self.model.trials!r}" if self.model.trials else repr(self.event)
        return [f"Coefficients are log-odds. The event is {event}."]


class NegativeBinomialFit(GLMFit):
    """A fitted `polyax.models.NegativeBinomialRegression`."""

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        offsets = self.model.exposures(frame)
        shape = 1 / self._values("dispersion", numbers)[:, None]
        for rows, x in self._predictors(frame, numbers):
            yield rows, NegativeBinomial(np.exp(x[..., 0] + offsets[rows]), shape)


class MultinomialFit(GLMFit):
    """A fitted `polyax.models.MultinomialRegression`."""

    @classmethod
    def _coordinates(cls, model: Any, table: RegressionTable) -> dict[str, Any]:
        return super()._coordinates(model, table) | {"category": storable(model.levels(table)[1:])}

    @cached_property
    def classes(self) -> pd.Index:
        """The reference, and then the other classes."""
        return pd.Index(self.model.levels(self._table), name=self.model.response)

    def _laws(self, frame: pd.DataFrame, numbers: Numbers) -> Iterator[tuple[slice, Law]]:
        for rows, x in self._predictors(frame, numbers):
            yield rows, Categorical(special.log_softmax(np.pad(x, ((0, 0), (0, 0), (1, 0))), -1))

    def predict(self, data: Any = None, *, prob: float = 0.9, seed: int = 0) -> pd.DataFrame:
        """Give the probability of each class for each row, with its interval."""
        frame, parts = self._rows(data), []
        for rows, law in self._laws(frame, self._enough(frame)):
            index = self._crossed(frame.index[rows], self.classes)
            parts.append(band(law.mean.reshape(-1, len(index)), index, prob))
        return pd.concat(parts)

    def predict_proba(self, data: Any = None) -> pd.DataFrame:
        """Give the mean of `predict`, with a column for each class."""
        frame = self._rows(data)
        parts = [law.mean.mean(axis=0) for _, law in self._laws(frame, self._enough(frame))]
        return pd.DataFrame(np.concatenate(parts), frame.index, self.classes)

    def posterior_predictive(self, data: Any = None, *, seed: int = 0) -> xr.DataArray:
        codes = super().posterior_predictive(data, seed=seed)
        return codes.copy(data=self.classes.to_numpy()[codes.values])

    def _headlines(self) -> list[str]:
        return [f"Coefficients are log-odds against {self.model.reference!r}."]
