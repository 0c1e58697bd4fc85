"""Data frames as models take them: their row names, and which columns are numbers."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from polyax.data.bookkeeping import check_last_row, check_not_ids
from polyax.data.cells import check_not_mistyped


def is_anndata(data: Any) -> bool:
    return all(hasattr(type(data), name) for name in ("X", "obs", "var_names"))


def anndata_frame(data: Any) -> pd.DataFrame:
    """Give AnnData's variables and, beside them, its ``obs``."""
    return pd.concat([data.to_df(), data.obs], axis=1)


def column_names(columns: Any) -> tuple | None:
    """Give a model's choice of columns in a form that can be hashed and saved."""
    return None if columns is None else tuple(np.atleast_1d(np.asarray(columns, object)).tolist())


def _without_duplicates(table: pd.DataFrame) -> pd.DataFrame:
    if table.columns.has_duplicates:
        raise ValueError(f"two columns are named {table.columns[table.columns.duplicated()][0]!r}")
    return table


def as_stored(column: pd.Series) -> pd.Series:
    """Give a column as a fit keeps it: what its file could not hold exactly goes as text.

    Levels are read through this, so that those of new rows match those of a stored fit.
    """
    if isinstance(column.dtype, pd.IntervalDtype | pd.PeriodDtype):
        column = column.astype("category")
    if isinstance(column.dtype, pd.ArrowDtype) and str(column.dtype).startswith("date"):
        return column.astype("datetime64[s]")
    if column.dtype == "category":
        levels = column.cat.categories
        if pd.api.types.infer_dtype(levels) == "boolean":
            return column.astype("boolean" if column.hasnans else bool)
        plain = levels.dtype.kind in "iu" or (
            levels.dtype.kind == "f" and (levels.to_numpy(float).round(10) == levels).all()
        )
        return column if plain else column.cat.rename_categories(str)
    if column.dtype.kind == "f":
        return column if isinstance(column.dtype, np.dtype) else column.astype(float)
    if column.dtype.kind not in "Oc" or pd.api.types.infer_dtype(column) == "string":
        return column

    def is_plain(x: Any) -> bool:
        return isinstance(x, str | float | np.bool_) or (
            isinstance(x, Integral) and abs(int(x)) < 2**63
        )

    return column.map(lambda x: x if is_plain(x) else str(x), na_action="ignore")


def with_row_names(table: pd.DataFrame) -> pd.DataFrame:
    """Let a first column of distinct texts name the rows of a table that has no index."""
    check_last_row(_without_duplicates(table))
    if table.empty or table.index.name is not None or table.index.dtype.kind != "i":
        return table
    first = table.iloc[:, 0]
    is_text = pd.api.types.is_string_dtype(first) and first.is_unique and first.notna().all()
    if is_text and not first.astype(str).str.fullmatch(r"[\d.,\s]+").any():
        return table.set_axis(pd.Index(first))
    return table


def as_frame(data: Any) -> pd.DataFrame:
    """Accept a data frame or a dictionary of columns, for a formula to read."""
    if isinstance(data, Mapping):
        data = pd.DataFrame({name: x if np.ndim(x) else [x] for name, x in data.items()})
    if not isinstance(data, pd.DataFrame):
        raise TypeError(f"a formula needs a data frame, not {data!r:.80}")
    if data.empty:
        raise ValueError("the data have no rows")
    return _without_duplicates(data.rename(columns=str))


def numeric_columns(table: pd.DataFrame, chosen: Sequence | None, others: Collection) -> list:
    """Check the chosen columns or, without a choice, take every numeric one but the ``others``."""
    if chosen is None:
        candidates = [name for name in table.columns if name not in others]
        check_not_mistyped(table, candidates)
        chosen = [name for name in candidates if is_numeric(table[name])]
        check_not_ids(table, chosen)
    for name in chosen:
        if name not in table.columns:
            raise ValueError(
                f"the data have no column {name!r}; they have {list(table.columns)!s:.300}"
            )
        if not is_numeric(table[name]):
            check_not_mistyped(table, [name])
            raise TypeError(f"column {name!r} holds {table[name].dtype}, not numbers")
    if len(chosen) == 0:
        raise ValueError("the data have no column of numbers")
    return list(chosen)


def is_numeric(column: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(column)
