"""The group of a fit from which its chains can go on."""

import json
from collections.abc import Mapping, Sequence

import numpy as np
import xarray as xr

from polyax.inference.chain import Chain, Paused
from polyax.inference.sampler import STATISTIC


def _home(name: str, array: np.ndarray, groups: Mapping[str, xr.Dataset]) -> str | None:
    """Find a group that holds a sampler's array just as it was made."""
    plain = name.partition("/")[2].removeprefix(STATISTIC).replace("/", ".")
    for group, variables in groups.items():
        own = variables.get(plain)
        if own is not None and own.dtype == array.dtype and np.array_equal(own.values, array):
            return f"{group}/{plain}"
    return None


def final_state(chains: Sequence[Chain], groups: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Keep each chain's state, and those draws and means that the other groups hold changed.

    The attribute ``arrays`` says where in the tree each array of a paused chain is.
    """
    paused = [chain._replace(snapshots={}).paused() for chain in chains]
    variables, homes = {}, {}
    for name in paused[0]:
        array, own = np.stack([x[name] for x in paused]), name.removeprefix("state/")
        homes[name] = _home(name, array, groups) if own == name else None
        if homes[name] is None:
            own = own.replace("/", ".")
            variables[own] = ["chain", *(f"{own}.{i}" for i in range(array.ndim - 1))], array
            homes[name] = f"final_state/{own}"
    return xr.Dataset(variables, attrs={"arrays": json.dumps(homes)})


def paused_chains(tree: xr.DataTree) -> list[Paused]:
    """Undo `final_state`."""
    homes = json.loads(tree["final_state"].attrs["arrays"])
    arrays = {name: np.asarray(tree[home].values) for name, home in homes.items()}
    return [{name: x[c] for name, x in arrays.items()} for c in range(len(arrays["sweep"]))]
