"""Fits as netCDF files. Settings are JSON, and nothing is pickled."""

import json
import tempfile
from collections.abc import Mapping
from os import PathLike
from pathlib import Path

import xarray as xr

from polyax.models import Model, to_spec

FORMAT_VERSION = 1


def build_tree(groups: Mapping[str, xr.Dataset], model: Model, settings: dict) -> xr.DataTree:
    attrs = {
        "polyax_format": FORMAT_VERSION,
        "model": json.dumps(to_spec(model)),
        "settings": json.dumps(settings, default=to_spec),
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def write(tree: xr.DataTree, path: str | PathLike[str]) -> None:
    path = Path(path).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".polyax-") as folder:
        tree.to_netcdf(draft := Path(folder, path.name), engine="h5netcdf")
        draft.replace(path)


def read(path: str | PathLike[str]) -> xr.DataTree:
    Path(path).stat()  # A missing file gets the usual error.
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            version = tree.attrs.get("polyax_format")
            if version == FORMAT_VERSION:
                return tree.load()
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a saved fit, or is cut short: {error}") from None
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not one that polyax saved")
    raise ValueError(f"{path} has format {version}, which needs a newer polyax")
