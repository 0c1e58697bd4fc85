"""Tables of counts from files: wide, transposed or long."""

import re
from collections.abc import Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polyax.data.count_table import CountTable, aligned, as_count_table
from polyax.data.names import respelt, with_names
from polyax.data.number_table import as_number_table
from polyax.data.table_files import read_table
from polyax.data.tables import (
    TOTAL,
    check_complete,
    check_not_mistyped,
    check_spelling,
    is_id_name,
    is_numeric,
)
from polyax.priors.spec import check_names

# A first column with such a name lists what was counted, and not where.
_CATEGORY = (
    r"(?i)#?\s*(otu|asv|tax|gene|genus|species|feature|word|term|categor|allele|cell.?type).*"
)


def _named_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Let the first column name the rows, unless it is one of the counts."""
    name = table.columns[0]
    if table.index.name is not None or table.index.dtype.kind != "i":
        return table.set_axis(table.index.astype(str))
    if is_numeric(table[name]) and not (is_id_name(name) or re.fullmatch(_CATEGORY, name)):
        return table
    names = table[name].astype(object).map(str, na_action="ignore")
    if names.duplicated().any() and not is_id_name(name):
        return table
    check_complete(table, [name])
    if names.duplicated().any():
        raise ValueError(
            f"two rows are named {names[names.duplicated()].iloc[0]!r}. If there is a row for each "
            "count, name its columns, as in long=['sample', 'taxon', 'count']"
        )
    return table.drop(columns=name).set_axis(
        pd.Index(names, name=None if name.startswith("Unnamed") else name)
    )


def _without_totals(table: pd.DataFrame) -> pd.DataFrame:
    """Leave out a row or column that is called a total, and is that of the others."""
    numbers = table.select_dtypes("number").fillna(0)
    for axis in (0, 1):
        for name in [x for x in numbers.axes[axis] if re.fullmatch(TOTAL, str(x))]:
            own, others = numbers.xs(name, axis), numbers.drop(name, axis=axis)  # type: ignore[call-overload]
            # A row of totals may be blank, or hold a mean, under a covariate.
            if np.isclose(own, others.sum(axis=axis)).mean() > (1 - 1e-9 if axis else 0.5):
                table, numbers = table.drop(name, axis=axis), others  # type: ignore[call-overload]
    return table


def _from_long(table: pd.DataFrame, names: Sequence[str]) -> CountTable:
    if isinstance(names, str) or len(names) != 3:
        raise ValueError("long must name three columns: of the rows, the categories and the counts")
    table = with_names(table, names)
    check_names(names, table.columns, "column")
    check_complete(table, names)
    check_spelling(table, names[:2])
    values = as_number_table(table, names[2:])
    values.require_counts()
    if len(twice := np.flatnonzero(table.duplicated(list(names[:2])))):
        pair = table.iloc[twice[0]][list(names[:2])].tolist()
        raise ValueError(f"row {twice[0]} is a second count for {pair}. Add them up, or keep one")
    (rows, labels), (columns, categories) = (pd.factorize(table[x].astype(str)) for x in names[:2])
    others = table.drop(columns=list(names)).groupby(rows)
    covariates = others.first().loc[:, others.nunique(dropna=False).max() <= 1]
    counts = sparse.coo_array((values.values[:, 0], (rows, columns)))
    return CountTable(counts, categories, covariates.set_axis(pd.Index(labels, name=names[0])))


def _measurements(table: pd.DataFrame) -> list[str]:
    """List the few columns, if any, of which many values are not whole. They are covariates."""
    numbers = table.select_dtypes("number")
    found = numbers.columns[(numbers % 1 > 0).sum() > max(1, len(table) / 10)].tolist()
    return found if 2 * len(found) < numbers.shape[1] else []


def _is_transposed(table: pd.DataFrame, covariates: pd.DataFrame | None) -> bool:
    if covariates is not None and covariates.index.dtype.kind != "i":
        rows, columns = (int(x.isin(covariates.index).sum()) for x in table.axes)
        return columns > rows
    if re.fullmatch(_CATEGORY, str(table.index.name)):
        raise ValueError(
            f"the rows are named by {table.index.name!r}, so they may be what was counted. Give "
            "transpose=True if each sample is a column, or transpose=False if it is a row"
        )
    return False


def read_counts(
    path: str | PathLike[str],
    *,
    covariates: str | PathLike[str] | pd.DataFrame | None = None,
    transpose: bool | None = None,
    long: Sequence[str] | None = None,
    columns: Sequence[str] | None = None,
    **options: Any,
) -> CountTable:
    """Read counts from any file that `read_table` takes, whose options these include.

    A first column of names or ids names the rows. A row or column that is called a total, and is
    one, is left out.

    Parameters
    ----------
    covariates
        A table with a row for each sample, or its file. It is matched by the samples' names.
    transpose
        Whether each sample is a column. By default that is told from the covariates.
    long
        If there is a row for each count, the columns of the sample, the category and the count.
        Other columns that are constant within each sample become covariates.
    columns
        The categories to keep. By default every column of whole numbers is one, until a formula
        uses it.
    """
    table = read_table(path, **options)
    if isinstance(covariates, str | PathLike):
        covariates = read_table(covariates, encoding=options.get("encoding", "utf-8"))
    try:
        covariates = None if covariates is None else _named_rows(covariates)
        if long is not None:
            found = as_count_table(_from_long(table, long), columns)
        else:
            table = _without_totals(_named_rows(table))
            if _is_transposed(table, covariates) if transpose is None else transpose:
                check_not_mistyped(table, table.columns)
                table = table.select_dtypes("number").T.rename_axis(index="sample", columns=None)
            table = with_names(table, columns or ())
            found = as_count_table(table, columns, _measurements(table))
        if covariates is None:
            return found
        index = found.covariates.index
        if covariates.index.dtype.kind != "i" and index.dtype.kind != "i":
            covariates = covariates.rename(index=respelt(covariates.index, index))
        beside = aligned(covariates, index).set_axis(index)
        own = found.covariates.drop(columns=beside.columns, errors="ignore")
        return CountTable(found.counts, found.categories, pd.concat([own, beside], axis=1))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
