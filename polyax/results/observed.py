"""The data of a fit, as a group that netCDF can hold."""

import json
from io import StringIO
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from scipy import sparse

from polyax.data import Corpus, CountTable, NumberTable
from polyax.data.tables import as_stored


def _encode_column(column: pd.Series, is_index: bool, dim: str) -> xr.Variable:
    """Keep numbers and dates as arrays, to the last digit. The rest goes as pandas' JSON."""
    column = as_stored(column)
    attrs = {"name": json.dumps(column.name, default=str), "is_index": int(is_index)}
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufmM":
        values = column.to_numpy(copy=True)
        digits = values.view(np.int64) if values.dtype.kind in "mM" else values
        return xr.Variable(dim, digits, attrs | {"numpy_type": values.dtype.str})
    text = column.rename("x").to_json(
        orient="table", index=False, date_unit="ns", default_handler=str
    )
    return xr.Variable((), np.array(text, object), attrs)


def _decode_column(variable: xr.DataArray) -> pd.Series:
    if variable.ndim:
        column = pd.Series(variable.values.view(variable.attrs["numpy_type"]))
    else:
        column = pd.read_json(StringIO(variable.item()), orient="table", precise_float=True)["x"]
    name = json.loads(variable.attrs["name"])
    return column.rename(tuple(name) if isinstance(name, list) else name)


def frame_to_variables(frame: pd.DataFrame, dim: str) -> dict[str, Any]:
    levels = [frame.index.get_level_values(i) for i in range(frame.index.nlevels)]
    return {
        f"metadata_{i}": _encode_column(pd.Series(x).reset_index(drop=True), i < len(levels), dim)
        for i, x in enumerate([*levels, *(x for _, x in frame.items())])
    }


def frame_from_variables(group: xr.Dataset) -> pd.DataFrame:
    count = sum(str(name).startswith("metadata_") for name in group)
    variables = [group[f"metadata_{i}"] for i in range(count)]
    levels = [_decode_column(x) for x in variables if x.attrs["is_index"]]
    columns = [_decode_column(x) for x in variables if not x.attrs["is_index"]]
    index = pd.MultiIndex.from_arrays(levels) if len(levels) > 1 else pd.Index(levels[0])
    return pd.concat(columns, axis=1).set_axis(index) if columns else pd.DataFrame(index=index)


def row_labels(frame: pd.DataFrame) -> np.ndarray:
    ids = frame.index.to_numpy()
    return ids if ids.dtype.kind in "iu" else np.array([*map(str, ids)], object)


def _matrix_to_variables(counts: sparse.csr_array, dim: str) -> dict[str, Any]:
    return {
        "num_entries": (dim, np.diff(counts.indptr)),
        "column": ("entry", counts.indices.astype(np.int32)),
        "count": ("entry", counts.data),
    }


def _matrix_from_variables(group: xr.Dataset, width: int) -> sparse.csr_array:
    starts = np.concatenate([[0], group["num_entries"].values.cumsum()])
    parts = group["count"].values, group["column"].values, starts
    return sparse.csr_array(parts, (len(starts) - 1, width))


def word_coordinate(corpus: Corpus) -> dict[str, np.ndarray]:
    return {"word": corpus.words.to_numpy()}


def corpus_to_group(corpus: Corpus) -> xr.Dataset:
    variables = _matrix_to_variables(corpus.counts, "document")
    return xr.Dataset(
        variables | frame_to_variables(corpus.metadata, "document"),
        word_coordinate(corpus),
        {"tokeniser": json.dumps(corpus.tokeniser)},
    )


def corpus_from_group(group: xr.Dataset) -> Corpus:
    words = group["word"].values
    counts = _matrix_from_variables(group, len(words))
    return Corpus(
        counts,
        None if words.dtype.kind == "i" else words,
        frame_from_variables(group),
        tokeniser=json.loads(group.attrs.get("tokeniser", "null")),
    )


def table_to_group(table: CountTable | NumberTable) -> xr.Dataset:
    covariates = frame_to_variables(table.covariates, "row")
    if isinstance(table, NumberTable):
        # A copy keeps the fit from changing with the user's array.
        values = {"values": (("row", "column"), table.values.copy())}
        return xr.Dataset(covariates | values, {"column": table.columns.to_numpy()})
    variables = _matrix_to_variables(table.counts, "row") | covariates
    return xr.Dataset(variables, {"category": table.categories.to_numpy()})


def table_from_group(group: xr.Dataset) -> Any:
    covariates = frame_from_variables(group)
    if "values" in group:
        return NumberTable(group["values"].values, group.indexes["column"], covariates)
    names = group["category"].values
    return CountTable(_matrix_from_variables(group, len(names)), names, covariates)
