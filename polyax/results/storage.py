"""Fits as netCDF files. Settings are JSON, and nothing is pickled."""

import json
import tempfile
from collections.abc import Mapping
from io import StringIO
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from polyax.data import Corpus
from polyax.models import Model, to_spec

FORMAT_VERSION = 1


def build_tree(groups: Mapping[str, xr.Dataset], model: Model, settings: dict) -> xr.DataTree:
    attrs = {
        "polyax_format": FORMAT_VERSION,
        "model": json.dumps(to_spec(model)),
        "settings": json.dumps(settings),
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


def _frame_to_variables(frame: pd.DataFrame) -> dict[str, Any]:
    """Keep numbers as arrays, to the last digit. Text, dates and categories go as pandas' JSON."""
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    columns = [
        pd.Series(x).reset_index(drop=True) for x in (*levels, *(x for _, x in frame.items()))
    ]
    variables: dict[str, Any] = {}
    for i, column in enumerate(columns):
        attrs = {"name": json.dumps(column.name, default=str), "is_index": int(i < len(levels))}
        if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
            variables[f"metadata_{i}"] = ("document", column.to_numpy(), attrs)
        else:
            text = column.rename("x").to_json(
                orient="table", index=False, date_unit="ns", default_handler=str
            )
            variables[f"metadata_{i}"] = ((), np.array(text, object), attrs)
    return variables


def _frame_from_variables(group: xr.Dataset) -> pd.DataFrame:
    parts: tuple[list[pd.Series], list[pd.Series]] = [], []
    for i in range(sum(str(name).startswith("metadata_") for name in group)):
        x = group[f"metadata_{i}"]
        values = x.values if x.ndim else pd.read_json(StringIO(x.item()), orient="table")["x"]
        name = json.loads(x.attrs["name"])
        column = pd.Series(values).rename(tuple(name) if isinstance(name, list) else name)
        parts[x.attrs["is_index"]].append(column)
    columns, levels = parts
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    return pd.concat(columns, axis=1).set_axis(index) if columns else pd.DataFrame(index=index)


def corpus_to_group(corpus: Corpus) -> xr.Dataset:
    variables = {
        "distinct_words": ("document", np.diff(corpus.counts.indptr)),
        "word_id": ("entry", corpus.counts.indices.astype(np.int32)),
        "count": ("entry", corpus.counts.data),
    }
    return xr.Dataset(variables | _frame_to_variables(corpus.metadata), word_coordinate(corpus))


def word_coordinate(corpus: Corpus) -> dict[str, np.ndarray]:
    return {"word": corpus.words.to_numpy()}


def corpus_from_group(group: xr.Dataset) -> Corpus:
    starts = np.concatenate([[0], group["distinct_words"].values.cumsum()])
    words = group["word"].values
    counts = sparse.csr_array(
        (group["count"].values, group["word_id"].values, starts), (len(starts) - 1, len(words))
    )
    return Corpus(counts, None if words.dtype.kind == "i" else words, _frame_from_variables(group))
