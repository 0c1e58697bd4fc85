"""A mixture's draws, and what they say that does not depend on the names of clusters."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from polyax.components import Multinomial
from polyax.data import CountTable, NumberTable
from polyax.inference.driver import Chain
from polyax.inference.mixtures.layout import row_order
from polyax.inference.mixtures.methods import MOST_CROWDED
from polyax.inference.sampler import Schedule
from polyax.results.cluster_prior import num_clusters_prior
from polyax.results.diagnostics import ConvergenceWarning, find_drift
from polyax.results.fit import PointwiseFit, label
from polyax.results.mixture_draws import MixtureDraws
from polyax.results.observed import row_labels, table_from_group, table_to_group

_AXES = {"labels": ("tracked_row",), "sizes": ("atom",), "log_weights": ("atom",)}


class MixturePosterior(PointwiseFit):
    """The draws of a mixture.

    The posterior holds only what does not depend on how clusters are numbered. The group
    ``allocation`` holds each draw's labels and, where needed, its weights and atoms.
    """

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
        shuffled = not isinstance(data, CountTable) and not hasattr(chains[0].state, "point")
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
        return MixtureDraws(self.model, self.data, self.posterior, kept, self.settings["method"])

    @property
    def _row_labels(self) -> np.ndarray:
        return row_labels(self.data.covariates)

    def _comparable(self) -> xr.Dataset:
        """Among many rows, clusters of one or two come and go slowly, and matter little."""
        return self.posterior.drop_vars(["num_clusters"] * (self.data.shape[0] > 2000))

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
        last = self.tree["allocation"].to_dataset()["sizes"].values[..., -1]
        if (
            self.model.fixed_size
            or self.settings["method"] in ("gibbs", "collapsed")
            or (last > 0).mean() <= MOST_CROWDED
        ):
            return super().problems()
        remedy = f"Use the default method, or truncation={2 * self.model.num_atoms}"
        return [
            *super().problems(),
            ConvergenceWarning(f"the last atom is in use, so the truncation binds. {remedy}"),
        ]

    def starting_sites(self) -> list[dict[str, Any]]:
        """Give the program's sites at the last draw of each chain."""
        draws, found = self.posterior.sizes["draw"], []
        for number in range(draws - 1, len(self._draws), draws):
            log_weights, atoms = self._draws.parameters(number)
            rest = {
                name: x[number]
                for name, x in self._draws.arrays.items()
                if name.endswith("concentration")
            }
            found.append(rest | atoms | {"weights": np.exp(log_weights)})
        return found

    def num_clusters(self) -> pd.DataFrame:
        """Give the probability of each number of clusters, and of those with 1% of the rows."""
        counts, large = (
            self._draws.arrays[name] for name in ("num_clusters", "num_large_clusters")
        )
        most = int(min(counts.max() + 5, self.model.fixed_size or self.data.shape[0]))
        table = {
            "posterior": np.bincount(counts, minlength=most + 1) / len(counts),
            "prior": np.r_[0, num_clusters_prior(self.model, self.data.shape[0], most)],
            "posterior_large": np.bincount(large, minlength=most + 1) / len(counts),
        }
        return pd.DataFrame(table).rename_axis("num_clusters").iloc[int(large.min() > 0) :]
