"""New rows, put in the columns of those that were fitted."""

from typing import Any

import numpy as np
import pandas as pd

from polyax.data import Corpus, CountTable, as_count_table
from polyax.data.tables import anndata_frame, is_anndata


def match_columns(model: Any, fitted: Any, data: Any) -> Any:
    """Match by name where both have names, and otherwise by position.

    Unknown words are left out.
    """
    names = fitted.categories if isinstance(fitted, CountTable) else fitted.columns
    read = model.family.read if hasattr(model, "family") else as_count_table
    named = names.dtype.kind != "i"
    data = model.respell(
        as_count_table(data) if is_anndata(data) and isinstance(fitted, CountTable) else data,
        names if named else (),
    )
    data = anndata_frame(data) if is_anndata(data) else data
    if isinstance(data, Corpus) and data.vocabulary is not None and named:
        data = data.with_words(names)
    if isinstance(data, CountTable) and named and data.categories.dtype.kind != "i":
        return read(data, list(names), [])
    if isinstance(data, pd.DataFrame) and (named or set(names) <= set(data.columns)):
        return read(data.rename(columns=str) if named else data, tuple(names), [])
    if isinstance(data, list | np.ndarray) and np.ndim(data) == 1 and len(names) > 1:
        data = [data]
    table = read(data, None, [])
    if table.shape[1] != len(names):
        raise ValueError(
            f"the new rows have {table.shape[1]:,} columns, but the fit has {len(names):,}"
        )
    return table
