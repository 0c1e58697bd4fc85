"""A fingerprint of data, so that a result can say what it was fitted to."""

import hashlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polyax.data.corpus import Corpus
from polyax.data.count_table import CountTable
from polyax.data.number_table import NumberTable
from polyax.data.regression_table import RegressionTable


def _parts(data: Any) -> Iterator[Any]:
    match data:
        case Corpus():
            parts = [data.counts, data.words, data.metadata]
        case CountTable():
            parts = [data.counts, data.categories, data.covariates]
        case NumberTable():
            parts = [data.values, data.columns, data.covariates]
        case RegressionTable():
            parts = [data.frame]
        case sparse.csr_array():
            matrix = data if data.has_sorted_indices else data.sorted_indices()
            parts = [matrix.indptr.astype(np.int64), matrix.indices.astype(np.int32), matrix.data]
        case pd.DataFrame():
            parts = [data.columns, data.index, *(x for _, x in data.items())]
        case pd.Series(dtype=pd.CategoricalDtype()):
            parts = [data.cat.categories, data.cat.codes]
        case pd.Index() | pd.Series():
            parts = [pd.util.hash_pandas_object(data, index=False, categorize=False).to_numpy()]
        case Mapping():
            parts = [pd.Index(data.keys()), *data.values()]  # type: ignore[call-overload]
        case tuple():
            parts = list(data)
        case _ if (array := np.atleast_1d(data)).dtype.kind not in "biuf":
            parts = [pd.Series(array.ravel())]
        case _:
            yield repr(array.shape).encode()
            blocks = range(0, len(array), 2**16)
            yield from (np.ascontiguousarray(array[i : i + 2**16]) for i in blocks)
            return
    for part in parts:
        yield from _parts(part)


def digest(data: Any) -> str:
    """Give the SHA-256 of a corpus or table's values and names, however its file was written."""
    found = hashlib.sha256()
    for part in _parts(data):
        found.update(part)
    return found.hexdigest()
