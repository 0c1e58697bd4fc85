"""What every fit offers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from importlib import import_module, metadata, util
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr

from polyax.data.digest import digest
from polyax.inference.chain import Chain
from polyax.inference.sampler import STATISTIC, Schedule
from polyax.models import Model, from_spec
from polyax.priors.names import check_names
from polyax.results import storage
from polyax.results.arrays import check_numbers, label
from polyax.results.atomic import write_text
from polyax.results.diagnostics import (
    ConvergenceWarning,
    DriftWarning,
    convergence,
    disagreement,
    entry_names,
    find_drift,
)
from polyax.results.export import write_csv
from polyax.results.final_state import final_state


def for_arviz(tree: xr.DataTree) -> Any:
    if util.find_spec("arviz") and metadata.version("arviz").startswith("0."):
        import arviz

        return arviz.from_datatree(tree.drop_nodes("final_state", errors="ignore"))
    return tree


class Target(NamedTuple):
    """What a fit's scores are of: the kind of number, the columns, and their fitted values."""

    measure: str
    names: Sequence
    values: Sequence


DENSITY, PROBABILITY = "a density", "a probability"
GIVEN_TOTALS = "the probability of counts given their total"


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
        How it was run: method, seed, run lengths, the data's hash, device and versions.
    """

    # Scalars that no relabelling changes, each with the smallest drift that matters.
    monitored: ClassVar[Mapping[str, float]] = {}
    # What the columns of the main table mean, for a report.
    _glossary: ClassVar[Mapping[str, str]] = {
        "lower": "with upper, the central 90% interval",
        "mcse": "the Monte Carlo error of the mean: how much another run could change it",
    }
    _printed_rows: ClassVar[int] = 20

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
        statistics = [{x.removeprefix(STATISTIC): c.draws[x] for x in names} for c in chains]
        chains = [
            c._replace(draws={x: c.draws[x] for x in c.draws if x not in names}) for c in chains
        ]
        groups = cls.groups(model, data, chains, schedule)
        if names:
            groups["sample_stats"] = label(statistics, ("draw",), {}, {})
        return cls(storage.build_tree(groups, model, settings))

    def keep_final_state(self, chains: Sequence[Chain]) -> None:
        groups = {name: node.to_dataset() for name, node in self.tree.children.items()}
        self.tree["final_state"] = final_state(chains, groups)

    @abstractmethod
    def summary(self) -> pd.DataFrame:
        """Give the main findings as a table."""

    @property
    def _subject(self) -> str:
        return f"{type(self.model).__name__} on {getattr(self, 'data', 'its data')}"

    @property
    def title(self) -> str:
        return f"{self._subject}; {self._describe_run()}"

    def findings(self) -> list[str]:
        """Say in a few sentences what was found."""
        return []

    def _highlights(self) -> pd.DataFrame:
        """Give the table to print, with the rows that matter most first."""
        return self.summary()

    def _print(self, table: pd.DataFrame) -> str:
        return table.to_string(float_format="{:.4g}".format)

    def __repr__(self) -> str:
        table, most = self._highlights(), self._printed_rows
        more = [f"... and {len(table) - most:,} more in summary()"] * (len(table) > most)
        return "\n".join([self.title, *self.findings(), self._print(table.head(most)), *more])

    def _repr_html_(self) -> str:
        return import_module("polyax.results.report").summary_html(self)

    def tables(self) -> dict[str, pd.DataFrame]:
        """Give the results as data frames, by name."""
        return {"summary": self.summary(), "diagnostics": self.diagnostics()}

    def export(self, folder: str | PathLike[str]) -> list[Path]:
        """Write each of `tables` as a CSV file that a spreadsheet opens safely, and list them."""
        files = {Path(folder, f"{name}.csv"): table for name, table in self.tables().items()}
        for path, table in files.items():
            write_csv(table, path)
        return list(files)

    def plot(self, kind: str | None = None, ax: Any = None, **options: Any) -> Any:
        """Draw one of `polyax.plots`, by default the main one for this fit, and give its axes."""
        plots = import_module("polyax.results.plots")
        own = {x.__name__: x for x in (*plots.FINDINGS, *plots.CHECKS) if x.suits(self)}
        check_names([kind := kind or next(iter(own))], own, "plot for this fit:")
        return own[kind](self, ax, **options)

    def report(self, path: str | PathLike[str] | None = None) -> str:
        """Give one HTML page of findings, checks and settings, and write it to any path."""
        page = import_module("polyax.results.report").render(self)
        if path is not None:
            write_text(path, page)
        return page

    def _target(self) -> Target:
        raise ValueError(f"{type(self.model).__name__} gives new rows no score")

    def _held_out(self, data: Any) -> tuple[np.ndarray, np.ndarray]:
        """Give each new row's log predictive probability, and how many units it is of."""
        self._target()
        logs = self.log_predictive(data).to_numpy()  # type: ignore[attr-defined]
        return logs, np.ones(len(logs))

    def _was_fitted_to(self, data: Any) -> bool:
        try:
            return digest(self.model.read(self.model.respell(data))) == self.settings["data_hash"]
        except (TypeError, ValueError):  # A few new rows need not be fit to be fitted.
            return False

    @property
    def posterior(self) -> xr.Dataset:
        """Every draw of the small variables."""
        return self.tree["posterior"].to_dataset()

    @cached_property
    def idata(self) -> Any:
        """The results as the installed ArviZ takes them: an InferenceData or a DataTree."""
        return for_arviz(self.tree)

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
        return self._convergence.copy()

    @cached_property
    def _convergence(self) -> pd.DataFrame:
        return convergence(self._comparable())

    def _draws_of(self, quantity: str) -> np.ndarray:
        """Give the draws, by chain, of a row of `diagnostics`."""
        name = quantity.partition("[")[0]
        draws = self._comparable()[name]
        place = entry_names(draws, range(draws[0, 0].size)).index(quantity)
        return draws.values.reshape(*draws.shape[:2], -1)[..., place]

    def _disagreement(self) -> str | None:
        sizes = self.posterior.sizes
        return disagreement(self.diagnostics(), sizes["chain"] * sizes["draw"])

    def _unsettled(self) -> list[ConvergenceWarning]:
        """Say if a chain drifts, or else if the chains disagree where they should not."""
        longer = f"num_warmup={self._longer_warmup}"
        if len(drift := self.drift()):
            chains = f"{drift['chain'].nunique()} of {self.settings['num_chains']} chains"
            remedy = f"Fit again with a longer warm-up, such as {longer}"
            return [DriftWarning(f"{chains} had not settled: see fit.drift(). {remedy}")]
        if self._chains_may_differ or not (worst := self._disagreement()):
            return []
        if self.settings["method"] != "svi":
            longer += f", thinning={4 * self.settings['thinning']}"
        remedy = f"Fit again with longer chains, such as {longer}"
        return [ConvergenceWarning(f"{worst}: see fit.diagnostics(). {remedy}")]

    @property
    def _longer_warmup(self) -> int:
        return 4 * max(self.settings["num_warmup"], 100)

    def is_settled(self) -> bool:
        """Say whether no chain drifts, and the chains agree where they should."""
        return not self._unsettled()

    def problems(self) -> list[ConvergenceWarning]:
        """List the reasons to doubt this fit, each with its remedy. `polyax.fit` warns of them."""
        found: list[ConvergenceWarning] = []
        method, longer = self.settings["method"], self._longer_warmup
        statistics: Any = self.tree.children.get("sample_stats", {})
        if method == "map" and not statistics["converged"].all():
            found += [ConvergenceWarning(f"the mode was not reached. Try num_warmup={longer}")]
        if method == "nuts" and (count := int(statistics["diverging"].sum())):
            remedy = "Use the default method, or NUTS(target_accept_prob=0.99)"
            found += [ConvergenceWarning(f"{count:,} draws followed a divergence. {remedy}")]
        return found + self._unsettled()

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
