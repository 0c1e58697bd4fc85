"""Fits as netCDF files. Settings are JSON, and nothing is pickled."""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import xarray as xr

from polyax.models import Model, to_spec
from polyax.results.atomic import replacing

FORMAT_VERSION = 1


def build_tree(groups: Mapping[str, xr.Dataset], model: Model, settings: dict) -> xr.DataTree:
    attrs = {
        "polyax_format": FORMAT_VERSION,
        "model": json.dumps(to_spec(model)),
        "settings": json.dumps(settings, default=to_spec),
    }
    return xr.DataTree.from_dict({"/": xr.Dataset(attrs=attrs), **groups})


def write(tree: xr.DataTree, path: str | PathLike[str]) -> None:
    # HDF5 can crash when a write fails, so it writes to memory, and a full disk is a plain error.
    tree.to_netcdf(contents := io.BytesIO(), engine="h5netcdf")
    with replacing(path) as draft:
        draft.write_bytes(contents.getvalue())


@contextmanager
def _opened(path: str | PathLike[str]) -> Iterator[xr.DataTree]:
    Path(path).stat()  # A missing file gets the usual error.
    try:
        with xr.open_datatree(path, engine="h5netcdf") as tree:
            if (version := tree.attrs.get("polyax_format")) == FORMAT_VERSION:
                yield tree
                return
    except (OSError, ValueError, KeyError, RuntimeError) as error:
        raise ValueError(f"{path} is not a saved fit, or is cut short: {error}") from None
    if version is None:
        raise ValueError(f"{path} is a netCDF file, but not one that polyax saved")
    raise ValueError(f"{path} has format {version}, which needs a newer polyax")


def read_attributes(path: str | PathLike[str]) -> dict:
    with _opened(path) as tree:
        return tree.attrs


def read(path: str | PathLike[str]) -> xr.DataTree:
    with _opened(path) as tree:
        return tree.load()
