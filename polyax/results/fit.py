"""What every fit offers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib import metadata, util
from os import PathLike
from typing import Any, ClassVar, Self

import jax
import numpy as np
import pandas as pd
import xarray as xr

from polyax.inference.driver import Chain
from polyax.inference.sampler import STATISTIC, Schedule
from polyax.models import Model, from_spec
from polyax.results import storage
from polyax.results.diagnostics import (
    ConvergenceWarning,
    DriftWarning,
    convergence,
    disagreement,
    find_drift,
)

# Arrays that are made on demand hold at most this many numbers.
MAX_NUMBERS = 250_000_000


def check_numbers(what: str, count: float, remedy: str) -> None:
    if count > MAX_NUMBERS:
        raise ValueError(
            f"{what} would hold {count:,.0f} numbers; the limit is {MAX_NUMBERS:,}. {remedy}"
        )


def evenly(count: int, most: float) -> np.ndarray:
    """Choose at most so many of some numbered draws, but no fewer than 8, evenly spaced."""
    size = int(min(count, max(most, 8)))
    return (2 * np.arange(size) + 1) * count // (2 * size)


def some(names: Any, most: int = 12) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(map(str, names[:most])) + rest


def stack(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Join the chains' arrays along a new first axis."""
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


def label(
    parts: Sequence[Mapping[str, np.ndarray]],
    leading: tuple[str, ...],
    axes: Mapping[str, tuple[str, ...]],
    coords: Mapping[str, Any],
) -> xr.Dataset:
    """Join the chains' arrays, and name their axes. Those without coordinates are numbered."""
    group = xr.Dataset(
        {
            name: (("chain", *leading, *axes.get(name, ()))[: array.ndim], array)
            for name, array in stack(parts).items()
        }
    )
    return group.assign_coords(
        {dim: coords.get(str(dim), np.arange(n)) for dim, n in group.sizes.items()}
    )


def state_group(chains: Sequence[Chain]) -> xr.Dataset:
    """Name each array of the chains' final states by its path, such as ``topics.probs``."""
    leaves = (jax.tree.leaves_with_path(chain.state) for chain in chains)
    named = [{jax.tree_util.keystr(path)[1:]: x for path, x in each} for each in leaves]
    return xr.Dataset(
        {
            name: (["chain", *(f"{name}.{axis}" for axis in range(array.ndim - 1))], array)
            for name, array in stack(named).items()
        }
    )


class Fit(ABC):
    """The result of `polyax.fit`. All of it lives in one tree, which is what `save` writes.

    Attributes
    ----------
    tree
        The groups ``posterior`` (every draw of the small variables), ``means`` and ``snapshots``
        (of the large ones), ``observed_data`` and ``final_state``. NUTS, SVI and MAP add
        ``sample_stats``.
    model
        The model, with every default filled in.
    settings
        How it was run: method, seed, run lengths, device and versions.
    """

    # Scalars that no relabelling changes, each with the smallest drift that matters.
    monitored: ClassVar[Mapping[str, float]] = {}

    def __init__(self, tree: xr.DataTree) -> None:
        self.tree = tree
        self.model: Any = from_spec(json.loads(tree.attrs["model"]))
        self.settings: dict[str, Any] = json.loads(tree.attrs["settings"])

    @classmethod
    @abstractmethod
    def groups(
        cls, model: Any, data: Any, chains: Sequence[Chain], schedule: Schedule
    ) -> dict[str, xr.Dataset]:
        """Label what the chains kept."""

    @classmethod
    def from_chains(
        cls, model: Model, data: Any, chains: list[Chain], schedule: Schedule, settings: dict
    ) -> Self:
        names = [name for name in chains[0].draws if name.startswith(STATISTIC)]
        statistics = [{x.removeprefix(STATISTIC): c.draws.pop(x) for x in names} for c in chains]
        groups = cls.groups(model, data, chains, schedule) | {"final_state": state_group(chains)}
        if names:
            groups["sample_stats"] = label(statistics, ("draw",), {}, {})
        return cls(storage.build_tree(groups, model, settings))

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Give the main findings as a table."""

    @property
    def posterior(self) -> xr.Dataset:
        """Every draw of the small variables."""
        return self.tree["posterior"].to_dataset()

    @cached_property
    def idata(self) -> Any:
        """The results as the installed ArviZ takes them: an InferenceData or a DataTree."""
        if util.find_spec("arviz") and metadata.version("arviz").startswith("0."):
            import arviz

            return arviz.from_datatree(self.tree.drop_nodes("final_state"))
        return self.tree

    def drift(self) -> pd.DataFrame:
        """List the chains whose label-free quantities were still moving. Empty is good."""
        return find_drift(self.posterior, self.monitored)

    @property
    def _chains_may_differ(self) -> bool:
        """Whether correct chains settle in different modes, which is a finding and no fault."""
        return False

    def _comparable(self) -> xr.Dataset:
        """Give the draws that do not depend on how components are numbered."""
        return self.posterior

    def diagnostics(self) -> pd.DataFrame:
        """Give R-hat and the effective sample size of each quantity that chains can share."""
        return convergence(self._comparable())

    def _disagreement(self) -> str | None:
        sizes = self.posterior.sizes
        return disagreement(self.diagnostics(), sizes["chain"] * sizes["draw"])

    def problems(self) -> list[ConvergenceWarning]:
        """List the reasons to doubt this fit, each with its remedy. `polyax.fit` warns of them."""
        found: list[ConvergenceWarning] = []
        method, longer = self.settings["method"], 4 * max(self.settings["num_warmup"], 100)
        statistics: Any = self.tree.children.get("sample_stats", {})
        if method == "map" and not statistics["converged"].all():
            found += [ConvergenceWarning(f"the mode was not reached. Try num_warmup={longer}")]
        if method == "nuts" and (count := int(statistics["diverging"].sum())):
            remedy = "Use the default method, or NUTS(target_accept_prob=0.99)"
            found += [ConvergenceWarning(f"{count:,} draws followed a divergence. {remedy}")]
        if len(drift := self.drift()):
            chains = f"{drift['chain'].nunique()} of {self.settings['num_chains']} chains"
            remedy = f"Fit again with a longer warm-up, such as num_warmup={longer}"
            found += [DriftWarning(f"{chains} had not settled: see fit.drift(). {remedy}")]
        elif not self._chains_may_differ and (worst := self._disagreement()):
            thinning = "" if method == "svi" else f", thinning={4 * self.settings['thinning']}"
            remedy = f"Fit again with longer chains, such as num_warmup={longer}{thinning}"
            found += [ConvergenceWarning(f"{worst}: see fit.diagnostics(). {remedy}")]
        return found

    def starting_sites(self) -> list[dict[str, Any]]:
        """Give values of the program's sites, from which another method can start."""
        raise ValueError(
            "only the fit of a mixture with one set of weights can be given as "
            f"init, not one of {type(self.model).__name__}"
        )

    def _describe_run(self) -> str:
        chains, draws = (self.posterior.sizes[dim] for dim in ("chain", "draw"))
        if (name := self.settings.get("polya_gamma", "exact")) != "exact":
            return f"{chains} × {draws} draws under the {name} Pólya-Gamma approximation"
        return {
            "map": f"the highest mode from {self.settings['num_chains']} starts",
            "svi": f"{chains} × {draws} draws of a variational approximation",
        }.get(self.settings["method"], f"{chains} × {draws} draws")

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole fit as netCDF. An existing file is replaced only by a complete one."""
        storage.write(self.tree, path)


class PointwiseFit(Fit):
    """A fit whose rows each have a likelihood, with their own latent variables integrated out."""

    @property
    @abstractmethod
    def _row_labels(self) -> np.ndarray:
        """Name the rows."""

    @abstractmethod
    def _pointwise(self) -> Iterator[np.ndarray]:
        """Give the rows' log-likelihoods at each draw, chain by chain."""

    def log_likelihood(self, **options: Any) -> Any:
        """Add the group ``log_likelihood``, which `arviz.loo` needs, and give `idata`."""
        chains, draws, rows = (
            *(self.posterior.sizes[x] for x in ("chain", "draw")),
            self._row_labels,
        )
        check_numbers("the log-likelihood", chains * draws * len(rows), "Fit fewer num_samples")
        values = np.reshape([*self._pointwise(**options)], (chains, draws, -1))
        self.tree["log_likelihood"] = label(
            [{"y": x} for x in values], ("draw",), {"y": ("row",)}, {"row": rows}
        )
        vars(self).pop("idata", None)
        return self.idata
