"""What fits of count tables offer, and those with covariates."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float
from scipy import special

from polyax.data import CountTable
from polyax.data.formula import Design
from polyax.inference.chain import Chain, snapshot_draws
from polyax.inference.sampler import Schedule
from polyax.priors.names import some
from polyax.results.arrays import evenly, label
from polyax.results.diagnostics import summarise
from polyax.results.fit import GIVEN_TOTALS, PointwiseFit, Target
from polyax.results.new_rows import match_columns
from polyax.results.observed import row_labels, table_from_group, table_to_group

# A larger table of proportions is left out of the exported ones.
_MOST_EXPORTED = 5_000_000
_AXES = {
    "concentration": ("category",),
    "coefficients": ("term", "category"),
    "inclusion_probability": ("effect",),
    "logit_scale": ("category",),
    "correlation": ("pair",),
    "proportions": ("row", "category"),
}


class CountFit(PointwiseFit):
    """A fitted model of a count table."""

    _printed_rows = 12

    @classmethod
    def _coordinates(cls, model: Any, data: CountTable) -> dict[str, Any]:
        return {"row": row_labels(data.covariates), "category": data.categories.to_numpy()}

    @classmethod
    def groups(
        cls, model: Any, data: CountTable, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        coords = cls._coordinates(model, data)
        kept = coords | {"draw": snapshot_draws(schedule)}
        groups = {
            "posterior": label([chain.draws for chain in chains], ("draw",), _AXES, coords),
            "means": label([chain.means for chain in chains], (), _AXES, coords),
            "snapshots": label([chain.snapshots for chain in chains], ("draw",), _AXES, kept),
            "observed_data": table_to_group(data),
        }
        return {name: group for name, group in groups.items() if len(group)}

    @cached_property
    def data(self) -> CountTable:
        """The table that was fitted."""
        return table_from_group(self.tree["observed_data"].to_dataset())

    @property
    def _row_labels(self) -> np.ndarray:
        return row_labels(self.data.covariates)

    @property
    @abstractmethod
    def proportions(self) -> xr.DataArray:
        """The posterior mean of each row's own proportions, shrunk towards the model's."""

    @abstractmethod
    def _variance_factors(self) -> xr.Dataset:
        """Give draws of ``variance_factor``, and of any other measure of overdispersion."""

    @property
    def _typical_total(self) -> float:
        return float(np.median(self.data.totals[self.data.totals > 0]))

    def overdispersion(self, prob: float = 0.9) -> pd.DataFrame:
        """Say how much more the counts vary than multinomial ones, with a central interval.

        ``variance_factor`` is that ratio of variances, for a row with the median total.
        """
        return pd.concat([summarise(x, prob) for x in self._variance_factors().values()])

    def findings(self) -> list[str]:
        """Say in words what was found of overdispersion, and of empty rows and categories."""
        factor, table = self.overdispersion().loc["variance_factor"], self.data
        size = f"the multinomial variance, at a total of {self._typical_total:,.0f}"
        if table.totals.max() < 2:
            found = ["No row has two counts, so the data say nothing of overdispersion."]
        elif factor["lower"] < 1.01:
            found = [f"No overdispersion found: at most {factor['upper']:.3g} times {size}."]
        else:
            interval = f"(90% interval {factor['lower']:.3g} to {factor['upper']:.3g})"
            interval = "" if self.settings["method"] == "map" else f"{interval} "
            found = [f"Overdispersed: {factor['mean']:.3g} {interval}times {size}."]
        numbers = table.covariates.select_dtypes("number").columns
        beside = f" Not modelled as counts: {some(numbers)}." * bool(len(numbers))
        empty = {
            "Rows with no counts, whose proportions are the model's": self._row_labels[
                table.totals == 0
            ],
            "Categories with no counts, known only to be rare": table.categories[
                table.counts.sum(axis=0) == 0
            ],
        }
        return [*found, f"Categories: {some(table.categories)}.{beside}"] + [
            f"{what}: {some(names)}." for what, names in empty.items() if len(names)
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        found = {"overdispersion": self.overdispersion()}
        if np.prod(self.data.shape) <= _MOST_EXPORTED:
            found["proportions"] = pd.DataFrame(
                self.proportions.values, self.data.covariates.index, self.data.categories
            )
        return super().tables() | found

    def _target(self) -> Target:
        return Target(GIVEN_TOTALS, self.data.categories.tolist(), [self.data.counts])

    @abstractmethod
    def _log_probs(self, table: CountTable, most: int | None = None) -> Iterator[np.ndarray]:
        """Give the rows' log-likelihoods at each draw, or at so many."""

    def _parameter_draws(self, name: str, most: int | None) -> np.ndarray:
        """Give every draw of a variable, chain by chain, or so many evenly spaced ones."""
        draws = np.concatenate(self.posterior[name].values)
        return draws if most is None else draws[np.arange(most) * len(draws) // most]

    def _pointwise(self, **options: Any) -> Iterator[np.ndarray]:
        return self._log_probs(self.data, **options)

    def log_predictive(self, data: Any) -> pd.Series:
        """Give the log predictive probability of each new row's counts, given its total."""
        table = match_columns(self.model, self.data, data)
        logs = special.logsumexp([*self._log_probs(table, 400)], axis=0, b=1 / 400)
        return pd.Series(logs, table.covariates.index, float, "log_predictive")


class CountRegressionFit(CountFit):
    """A fitted count model with covariates. Its ``coefficients`` are in the data's own units."""

    _glossary: ClassVar = {
        **CountFit._glossary,
        "mean": "the coefficient, on the log scale",
        "log2_fold_change": "of the category's proportion, when the term rises by 1",
        "inclusion": "the probability that the effect is not 0",
    }

    @classmethod
    def _coordinates(cls, model: Any, data: CountTable) -> dict[str, Any]:
        terms = model.design(data).terms.to_numpy()
        return super()._coordinates(model, data) | {"term": terms, "effect": terms[1:]}

    @classmethod
    def groups(
        cls, model: Any, data: CountTable, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        groups = super().groups(model, data, chains, schedule)
        standard = groups["posterior"]["coefficients"]
        raw = model.design(data).in_data_units(standard.values)
        groups["posterior"]["coefficients"] = standard.copy(data=raw)
        return groups

    @cached_property
    def design(self) -> Design:
        """The formula's matrix, rebuilt from the covariates that the fit holds."""
        return self.model.design(self.data)

    def _linear(
        self, rows: Float[np.ndarray, "*row term"]
    ) -> Float[np.ndarray, "chain draw *row category"]:
        return rows @ self.posterior["coefficients"].values

    @property
    def _group_rows(self) -> Float[np.ndarray, "group term"]:
        return self.design.distinct * self.design.scale + self.design.centre

    def _rows_of(
        self, covariates: pd.DataFrame
    ) -> tuple[Float[np.ndarray, "group term"], np.ndarray]:
        """Give the distinct rows of the design, and which of them each row of covariates is."""
        rows, groups = np.unique(self.design.rows(covariates), axis=0, return_inverse=True)
        return rows, groups.ravel()

    def effects(self, prob: float = 0.9) -> pd.DataFrame:
        """Give each term's coefficient for each category, with a central interval.

        ``log2_fold_change`` is that of the category's proportion when the term rises by 1, from a
        row whose indicators are 0 and whose other terms are at their means.
        """
        draws, design = self.posterior["coefficients"][:, :, 1:], self.design
        before = self._linear(np.r_[1, np.where(design.is_indicator, 0, design.centre)[1:]])[
            :, :, None
        ]
        change = special.log_softmax(before + draws.values, -1) - special.log_softmax(before, -1)
        return summarise(draws, prob).assign(
            log2_fold_change=change.mean(axis=(0, 1)).ravel() / np.log(2)
        )

    def summary(self) -> pd.DataFrame:
        """Give `effects` or, if the formula has none, the intercepts."""
        if len(self.design.terms) > 1:
            return self.effects()
        return summarise(self.posterior["coefficients"], 0.9)

    def _highlights(self) -> pd.DataFrame:
        table = self.summary()
        return table.iloc[np.argsort(-(table["mean"].abs() / (table["sd"] + 1e-12)), kind="stable")]

    def predict(self, covariates: pd.DataFrame, prob: float = 0.9) -> pd.DataFrame:
        """Give the typical proportions for each new row of covariates, with a central interval."""
        rows, groups = self._rows_of(self.model.respell(covariates))
        draws = self.posterior["coefficients"]
        affordable = max(100, 5e6 / (len(rows) * draws[:, 0, 0].size))
        draws = draws[:, evenly(draws.sizes["draw"], affordable)]
        shares = (draws[:, :, 0].copy(data=special.softmax(x @ draws.values, -1)) for x in rows)
        tables = [summarise(x, prob) for x in shares]
        return pd.concat([tables[i] for i in groups], keys=covariates.index, names=["row"])
