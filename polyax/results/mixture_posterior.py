"""A mixture's draws, and what they say that does not depend on the names of clusters."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr
from jaxtyping import Float

from polyax.components import Gaussian, Linear, Multinomial
from polyax.data import CountTable, NumberTable
from polyax.inference.chain import Chain
from polyax.inference.mixtures.layout import State, row_order
from polyax.inference.mixtures.methods import MOST_CROWDED
from polyax.inference.sampler import Schedule
from polyax.results.arrays import label
from polyax.results.cluster_prior import num_clusters_prior
from polyax.results.diagnostics import ConvergenceWarning, convergence, disagreement, find_drift
from polyax.results.fit import DENSITY, GIVEN_TOTALS, PROBABILITY, Fit, PointwiseFit, Target
from polyax.results.mixture_draws import MixtureDraws
from polyax.results.observed import row_labels, table_from_group, table_to_group

_AXES = {
    "labels": ("tracked_row",),
    "sizes": ("atom",),
    "log_weights": ("atom",),
    "group_log_weights": ("distribution", "place"),
    "group_labels": ("group",),
    "sticks": ("stick", "stick_term"),
}


def truncation_problems(fit: Fit) -> list[ConvergenceWarning]:
    """Say if a truncation binds under a baseline, which cannot enlarge it."""
    depth = fit.model.depth
    if fit.model.fixed_size or fit.settings["method"] in ("gibbs", "collapsed"):
        return []
    last = fit.tree["allocation"].to_dataset()["sizes"].values[..., depth - 1 :: depth]
    remedy = f"Use the default method, or truncation={2 * depth}"
    problem = ConvergenceWarning(f"the last atom is in use, so the truncation binds. {remedy}")
    return [problem] * bool(last.any(axis=-1).mean() > MOST_CROWDED)


class MixturePosterior(PointwiseFit):
    """The draws of a mixture.

    The posterior holds only what does not depend on how clusters are numbered. The group
    ``allocation`` holds each draw's labels and, where needed, its weights and atoms.
    """

    _draws_class: ClassVar[type[MixtureDraws]] = MixtureDraws

    @classmethod
    def groups(
        cls, model: Any, data: Any, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        draws = [{name.replace("/", "."): x for name, x in chain.draws.items()} for chain in chains]
        axes = _AXES | {
            name: ("atom", *(f"{name}.{i}" for i in range(x.ndim - 2)))
            for name, x in draws[0].items()
            if name.startswith("atoms.")
        }
        count = draws[0]["labels"].shape[1]
        # The samplers shuffle a large table, and the program does not.
        shuffled = not isinstance(data, CountTable) and isinstance(chains[0].state, State)
        tracked = row_order(model.known(data).labels, shuffled)[:count]
        every = label(draws, ("draw",), axes, {"tracked_row": tracked})
        posterior = every[[name for name in every if name not in axes]]
        posterior["row_log_probability"] = (
            posterior["row_log_probability"] - model.coding(data).log_scale
        )
        return {
            "posterior": posterior,
            "allocation": every[[name for name in every if name in axes]],
            "observed_data": table_to_group(data),
        }

    @cached_property
    def data(self) -> CountTable | NumberTable:
        """The table that was fitted."""
        return table_from_group(self.tree["observed_data"].to_dataset())

    @cached_property
    def _draws(self) -> MixtureDraws:
        kept = self.tree["allocation"].to_dataset()
        return self._draws_class(
            self.model, self.data, self.posterior, kept, self.settings["method"]
        )

    @property
    def _row_labels(self) -> np.ndarray:
        return row_labels(self.data.covariates)

    def _target(self) -> Target:
        data, family, known = self.data, self.model.family, self.model.known(self.data).labels
        if isinstance(data, CountTable):
            return Target(
                GIVEN_TOTALS,
                data.categories.tolist(),
                [data.counts, *[known] * bool(self.model.labels)],
            )
        names = list(self._draws.coding.coordinates.get("column", data.columns))
        if not (continuous := isinstance(family, Gaussian | Linear)):
            [(_, atoms)] = self._draws.parameters([0])
            given = self._draws.coding.encode(data, np.arange(1)).given
            continuous = not family.distribution(atoms, given).is_discrete
        values = [data.values[:, data.columns.get_loc(x)] for x in sorted(names)]
        return Target(
            DENSITY if continuous else PROBABILITY,
            names,
            values + [known] * bool(self.model.labels),
        )

    def _comparable(self) -> xr.Dataset:
        """Among many rows, clusters of one or two come and go slowly, and matter little."""
        return self.posterior.drop_vars(["num_clusters"] * (self.data.shape[0] > 2000))

    def _log_densities(
        self, table: Any, numbers: np.ndarray, new: bool, known: np.ndarray | None = None
    ) -> Float[np.ndarray, "sample row"]:
        logs = np.zeros((len(numbers), table.shape[0]))
        known = np.full(table.shape[0], -1, np.int32) if known is None else known
        for part, number, total in self._draws.scores(table, numbers, new, known):
            logs[np.searchsorted(numbers, number), part] = total
        return logs

    def _pointwise(self) -> Iterator[np.ndarray]:
        known = self.model.known(self.data).labels
        return iter(self._log_densities(self.data, np.arange(len(self._draws)), False, known))

    @cached_property
    def _probes(self) -> xr.Dataset:
        """The log density at a dozen rows from across the table, in up to 200 draws a chain."""
        data: Any = self.data
        chains, draws = (self.posterior.sizes[x] for x in ("chain", "draw"))
        rows = np.unique(np.argsort(data.values[:, 0])[np.arange(1, 24, 2) * data.shape[0] // 24])
        numbers = draws * np.arange(chains)[:, None] + np.arange(0, draws, -(-draws // 200))
        logs = self._log_densities(data.take(rows), numbers.ravel(), new=False)
        parts = [{"log_density": x} for x in logs.reshape(*numbers.shape, -1)]
        return label(parts, ("draw",), {"log_density": ("row",)}, {"row": rows})

    def _density_disagreement(self) -> str | None:
        return disagreement(convergence(self._probes), self._probes["log_density"][..., 0].size)

    def drift(self) -> pd.DataFrame:
        """A row of counts may drift by a little for each of its entries."""
        data = self.data
        entries = data.counts.nnz / len(data) if isinstance(data, CountTable) else 0
        return find_drift(self.posterior, {"row_log_probability": max(0.05, 0.02 * entries)})

    @property
    def _chains_may_differ(self) -> bool:
        """Classes of words have countless modes, as topics do, which no run can mix."""
        return isinstance(self.model.family, Multinomial)

    def problems(self) -> list[ConvergenceWarning]:
        return super().problems() + truncation_problems(self)

    def starting_sites(self) -> list[dict[str, Any]]:
        """Give the program's sites at the last draw of each chain."""
        if not self._draws.common_weights:
            return super().starting_sites()
        draws, found = self.posterior.sizes["draw"], []
        last = range(draws - 1, len(self._draws), draws)
        for number, (log_weights, atoms) in zip(last, self._draws.parameters(last), strict=True):
            rest = {str(name): x.values.ravel()[number] for name, x in self.posterior.items()}
            found.append(rest | atoms | {"weights": np.exp(log_weights)})
        return found

    def num_clusters(self) -> pd.DataFrame:
        """Give the probability of each number of clusters, and of those with 1% of the rows."""
        return self._num_clusters.copy()

    @cached_property
    def _num_clusters(self) -> pd.DataFrame:
        counts, large = (
            self._draws.arrays[name] for name in ("num_clusters", "num_large_clusters")
        )
        most = int(min(counts.max() + 5, self.model.fixed_size or self.data.shape[0]))
        table = {
            "posterior": np.bincount(counts, minlength=most + 1) / len(counts),
            "posterior_large": np.bincount(large, minlength=most + 1) / len(counts),
        }
        found = pd.DataFrame(table).rename_axis("num_clusters")
        if self._draws.common_weights:
            prior = num_clusters_prior(self.model, self.data.shape[0], most)
            found.insert(1, "prior", np.r_[0, prior])
        return found.iloc[int(large.min() > 0) :]
