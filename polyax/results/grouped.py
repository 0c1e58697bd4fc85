"""Fitted mixtures of grouped rows."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from polyax.data.groups import Groups
from polyax.models.grouped import over_all_atoms
from polyax.priors.names import some
from polyax.results.arrays import check_numbers
from polyax.results.diagnostics import band, check_prob, count_and_interval
from polyax.results.mixture_draws import MixtureDraws
from polyax.results.mixtures import MixtureFit
from polyax.results.partitions import least_variation, sharing_probabilities

# A group has a cluster if it gives it this much weight.
PRESENT = 0.02


class GroupedDraws(MixtureDraws):
    """The draws of a grouped mixture. Its overall weights are those expected of a new group."""

    def __init__(self, model: Any, table: Any, *rest: Any) -> None:
        super().__init__(model, table, *rest)
        self.groups: Groups = model.groups(table)

    def group_weights(
        self, number: int, overall: np.ndarray, codes: Int[np.ndarray, " some"]
    ) -> Float[np.ndarray, "some atom"]:
        """Give the log weights of some groups, of which those past the last are new."""
        if self.common_weights:
            return np.broadcast_to(overall, (len(codes), len(overall)))
        own = over_all_atoms(self.arrays["group_log_weights"][number], len(overall))
        if "group_labels" in self.arrays:
            codes = np.r_[self.arrays["group_labels"][number], len(own)][codes]
        return np.r_[own, overall[None]][codes]

    def row_weights(self, covariates: pd.DataFrame) -> Callable[[Any, np.ndarray], np.ndarray]:
        codes = self.groups.match(covariates)
        return lambda number, overall: self.group_weights(number, overall, codes)

    def kinds_of_rows(self, covariates: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        return np.unique(self.groups.match(covariates), return_index=True, return_inverse=True)[1:]

    def most_in_use(self, covariates: pd.DataFrame) -> int:
        """Fitted groups of a nested process weigh only the atoms of their own distributions."""
        if (
            self.model.depth == self.model.num_atoms
            or (self.groups.match(covariates) == len(self.groups.names)).any()
        ):
            return self.model.num_atoms
        return int(self.model.depth * self.arrays["num_distributions"].max())


class GroupedFit(MixtureFit):
    """A fitted mixture of grouped rows.

    New rows need the column of groups. A name that the fit has not seen is a new group, and its
    rows are predicted one at a time, from what is expected of any group.
    """

    _draws_class = GroupedDraws
    _draws: GroupedDraws

    @property
    def group_names(self) -> pd.Index:
        return self._draws.groups.names

    @cached_property
    def _weights(self) -> Float[np.ndarray, "sample group cluster"]:
        draws, codes, found = self._draws, np.arange(len(self.group_names)), []
        numbers = draws.evenly(min(400, 2e7 / (len(codes) * self.model.num_atoms)))
        for number, overall in zip(numbers, draws.log_weights(numbers), strict=True):
            matches = self._match(number)[0]
            weights = draws.group_weights(number, overall, codes)
            found.append(np.where(matches >= 0, np.exp(weights[:, matches]), 0))
        return np.array(found)

    @property
    def group_weights(self) -> pd.DataFrame:
        """Each group's mean weight on each cluster. What is left belongs to passing clusters."""
        return pd.DataFrame(self._weights.mean(axis=0), self.group_names, self.clusters)

    def sharing(self, least: float = PRESENT) -> pd.DataFrame:
        """Give the probability that each group puts at least this weight on each cluster."""
        if not 0 < least < 1:
            raise ValueError(f"least must be a weight between 0 and 1, not {least}")
        return pd.DataFrame((self._weights >= least).mean(axis=0), self.group_names, self.clusters)

    def summary(self) -> pd.DataFrame:
        """Describe the clusters. ``groups`` counts those that probably have each, by `sharing`."""
        table = super().summary()
        table.insert(1, "groups", (self.sharing() > 0.5).sum())
        return table

    def density(
        self, points: Any = None, *, column: Any = None, group: Any = None, prob: float = 0.9
    ) -> pd.DataFrame:
        """Give the posterior mean of each group's density, with a central credible band.

        Parameters
        ----------
        points
            Rows like those fitted, with their groups. For one Gaussian column they may be plain
            numbers, or be left out for a grid.
        column
            For Gaussian components, give the density of this column alone.
        group
            With plain numbers or a grid, one name or a list. By default, every fitted group. The
            band of a new group is that of its expected density.
        """
        check_prob(prob)
        whole_rows = isinstance(points, pd.DataFrame) and self.model.group in points
        if column is None and (whole_rows or self._only_column(None) is None):
            if group is not None:
                raise ValueError("give group with one Gaussian column, or give rows their groups")
            return self._joint_density(points, prob)
        column, draws = self._only_column(column), self._draws
        grid = self._grid(column, points)
        names = (
            self.group_names if group is None else pd.Index(np.atleast_1d(np.array(group, object)))
        )
        codes = draws.groups.match(pd.DataFrame({self.model.group: names}))
        check_numbers("the densities", 100 * len(codes) * len(grid), "Name fewer groups")
        values = []
        numbers = draws.evenly(np.clip(2e7 / (len(codes) * len(grid)), 100, 500))
        for number, (overall, atoms) in zip(numbers, draws.parameters(numbers), strict=True):
            weights = draws.group_weights(number, overall, codes)
            if "shift" in atoms:
                shifts, none = atoms["shift"], atoms["shift"][:, :1]
                own = (atoms | {"mean": atoms["mean"] + shifts[:, j], "shift": none} for j in codes)
                values.append([self._marginal(column, grid, overall, x) for x in own])
            else:
                values.append(self._marginal(column, grid, weights, atoms))  # type: ignore[arg-type]
        index = pd.MultiIndex.from_product([names, grid], names=[self.model.group, column])
        return band(np.reshape(values, (len(values), -1)), index, prob)

    def findings(self) -> list[str]:
        shared = (self.sharing() > 0.5).all().sum()
        groups = f"Groups by {self.model.group!r}: {some(self.group_names)}."
        return [*super().findings(), f"{groups} All of them have {shared} of the clusters."]

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"group_weights": self.group_weights}


class NestedFit(GroupedFit):
    """A fitted `polyax.models.NestedDP` or `polyax.models.CommonAtoms`, which cluster groups."""

    @cached_property
    def _group_draws(self) -> Int[np.ndarray, "sample group"]:
        labels = self._draws.arrays["group_labels"]
        return labels[self._draws.evenly(np.clip(1e6 / labels.shape[1], 60, 4000))].astype(int)

    @cached_property
    def group_labels(self) -> pd.Series:
        """Each group's distribution, in a partition chosen as that of `labels` is."""
        labels = least_variation(self._group_draws, np.full(len(self.group_names), -1))
        return pd.Series(labels, self.group_names, name="distribution")

    def group_similarity(self) -> pd.DataFrame:
        """Give the probability that two groups have one distribution."""
        return sharing_probabilities(self._group_draws, self.group_names)

    def findings(self) -> list[str]:
        families = list(self.group_labels.groupby(self.group_labels).groups.items())
        return [
            f"Distributions: {count_and_interval(self.posterior['num_distributions'])}.",
            *(f"Distribution {k}: {some(names)}." for k, names in families[:12]),
            *super().findings(),
        ]

    def tables(self) -> dict[str, pd.DataFrame]:
        return super().tables() | {"groups": self.group_labels.to_frame()}
