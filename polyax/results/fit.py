"""What every fit offers."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property
from importlib import metadata, util
from os import PathLike
from typing import Any, ClassVar, Self

import jax
import numpy as np
import pandas as pd
import xarray as xr

from polyax.inference.driver import Chain
from polyax.inference.sampler import Schedule
from polyax.models import Model, from_spec
from polyax.results import storage
from polyax.results.diagnostics import find_drift


def stack(parts: Sequence[Mapping[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Join the chains' arrays along a new first axis."""
    return {name: np.stack([part[name] for part in parts]) for name in parts[0]}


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
        (of the large ones), ``observed_data``, and ``final_state``.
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
        groups = cls.groups(model, data, chains, schedule) | {"final_state": state_group(chains)}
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

            shown = ["posterior", "means", "snapshots", "observed_data"]
            return arviz.from_datatree(self.tree.filter(lambda node: node.name in shown))
        return self.tree

    def drift(self) -> pd.DataFrame:
        """List the chains whose label-free quantities were still moving. Empty is good."""
        return find_drift(self.posterior, self.monitored)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the whole fit as netCDF. An existing file is replaced only by a complete one."""
        storage.write(self.tree, path)
