"""Tables of counts from files: wide, transposed or long."""

import re
from collections.abc import Collection, Sequence
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from polyax.data.bookkeeping import BESIDE_COUNTS, TOTAL, is_id_name
from polyax.data.cells import check_complete, check_not_mistyped, check_spelling
from polyax.data.count_table import CountTable, as_count_table
from polyax.data.names import respelt, with_names
from polyax.data.number_table import as_number_table
from polyax.data.table_files import read_table
from polyax.data.tables import is_numeric
from polyax.priors.names import check_names

# A column with such a name, or with such entries, lists what was counted, and not where.
_CATEGORY = (
    r"(?i)#?\s*(otu|asv|taxon|taxa|taxonomy|lineage|kingdom|phylum|genus|species|clade|gene|feature"
    r"|word|term|category|allele|cell.?type)s?([\W_]?(id|name|symbol)s?)?"
)
_CATEGORIES = r"(?i)(z?otu|asv|ens[a-z]*g|taxon|gene)[\W_]?\d+|[a-z]__.*|[acgt]{50,}"


def _texts(column: pd.Series | pd.Index) -> pd.Index:
    return pd.Index([*map(str, column)], name=column.name)


def _named_rows(table: pd.DataFrame, shared: Collection = ()) -> pd.DataFrame:
    """Let a column of distinct names or ids name the rows.

    ``shared`` are another table's columns.
    """
    if table.index.name is not None or table.index.dtype.kind != "i":
        return table.set_axis(_texts(table.index))
    first = table.columns[0]
    if (
        first.startswith("Unnamed: ")
        and is_numeric(table[first])
        and (table[first].diff()[1:] == 1).all()
    ):
        table = table.drop(columns=first)  # R's and pandas' row numbers.
    candidates = [
        x
        for i, x in enumerate(table.columns)
        if is_id_name(x)
        or re.fullmatch(_CATEGORY, x)
        or x in shared
        or (i == 0 and not is_numeric(table[x]))
    ]
    for name in (x for x in candidates if table[x].is_unique and table[x].notna().all()):
        index = _texts(table[name]).rename(None if name.startswith("Unnamed: ") else name)
        return table.drop(columns=name).set_axis(index)
    return table


def _by_name(covariates: pd.DataFrame, names: pd.Index) -> pd.DataFrame:
    """Index the covariates by whichever of their columns has most of these names."""
    keys: list[Any] = [
        x
        for name, x in covariates.items()
        if not str(name).startswith("Unnamed: ") or not is_numeric(x)
    ]
    keys += [covariates.index] * (not isinstance(covariates.index, pd.RangeIndex))
    spelt = [pd.Series(0, x).rename(respelt(x.unique(), names)).index for x in map(_texts, keys)]
    best = max(spelt, key=lambda index: (names.isin(index).sum(), index.is_unique))
    others = [x for x in covariates if x != best.name and not str(x).startswith("Unnamed: ")]
    return covariates[others].set_axis(best)


def _matched(covariates: pd.DataFrame, samples: pd.Index) -> pd.DataFrame:
    """Give each sample's covariates: by its name or, only if samples have none, in order."""
    if samples.dtype.kind == "i":
        if _named_rows(covariates).index.dtype.kind != "i":
            raise ValueError(
                "the covariates name their samples, and the counts do not. "
                "Call that column 'sample'"
            )
        if len(covariates) != len(samples):
            raise ValueError(
                f"there are {len(covariates):,} rows of covariates for {len(samples):,} samples"
            )
        return covariates.set_axis(samples)
    named = _by_name(covariates, samples)
    times = named.index.value_counts().reindex(samples, fill_value=0)
    if len(wrong := times[times != 1]):
        raise ValueError(
            f"the covariates need one row named {wrong.index[0]!r}, and have {wrong.iloc[0]}"
        )
    return named.loc[samples]


def _without_totals(table: pd.DataFrame, beside: Sequence[str]) -> pd.DataFrame:
    """Leave out a row or column that is called a total, and is that of the others."""
    numbers = table.drop(columns=beside).select_dtypes("number").fillna(0)
    for axis in (0, 1) if numbers.index.dtype.kind != "i" else (1,):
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
    totals = [x for name in names[:2] for x in table[name].unique() if re.fullmatch(TOTAL, str(x))]
    if totals and table[names[1]].nunique() < 1000:  # Among the words of texts it is only a word.
        raise ValueError(f"{totals[0]!r} looks like the total of other rows. Drop those rows")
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


def _beside_counts(table: pd.DataFrame) -> list[str]:
    """List the numbers that are not counts: ids, answers, the likes of age, and a few fractions."""
    numbers = table.select_dtypes(["number", "bool"])
    fractions = (numbers.astype(float) % 1 > 0).sum() > max(1, len(table) / 10)
    few = 2 * fractions.sum() < len(fractions)
    return [
        name
        for name, dtype, fractional in zip(numbers.columns, numbers.dtypes, fractions, strict=True)
        if (fractional and few)
        or dtype.kind == "b"
        or is_id_name(name)
        or re.fullmatch(BESIDE_COUNTS, name)
    ]


def _is_transposed(table: pd.DataFrame, covariates: pd.DataFrame | None) -> bool:
    if covariates is not None:
        rows, columns = (
            int(x.isin(_by_name(covariates, x).index).sum()) for x in map(_texts, table.axes)
        )
        rows *= table.index.dtype.kind != "i"
        if rows or columns:
            return columns > rows
    headings = [table.index.name, *table.select_dtypes(exclude="number")]
    signs = [x for x in headings if re.fullmatch(_CATEGORY, str(x))]
    if signs := signs + [x for x in table.index[:1] if re.fullmatch(_CATEGORIES, str(x))]:
        raise ValueError(
            f"{signs[0]!r} suggests that the rows are what was counted. Give transpose=True if "
            "each sample is a column, transpose=False if it is a row, or long=[...] if a count is"
        )
    return False


def _transposed(
    table: pd.DataFrame, covariates: pd.DataFrame | None, beside: Sequence[str]
) -> pd.DataFrame:
    check_not_mistyped(table, table.columns)
    names = [x for x in table.columns if re.fullmatch(_CATEGORY, x) or is_id_name(x)]
    if names and table.index.dtype.kind == "i":
        check_complete(table, names[-1:])
        twice = table[names[-1]][table[names[-1]].duplicated()].tolist()[0]
        raise ValueError(f"two rows are named {twice!r}. Add them up, or name them apart")
    samples: Any = [] if covariates is None else _by_name(covariates, table.columns).index
    counts = table.drop(columns=[x for x in beside if x not in samples]).select_dtypes("number")
    return counts.T.rename_axis(index="sample", columns=None)


def _from_wide(
    table: pd.DataFrame,
    covariates: pd.DataFrame | None,
    transpose: bool | None,
    columns: Sequence | None,
) -> CountTable:
    shared = [] if covariates is None else list(covariates.columns)
    table = _named_rows(with_names(table, shared), shared)
    beside = _beside_counts(table)
    table = _without_totals(table, beside)
    if _is_transposed(table, covariates) if transpose is None else transpose:
        table, beside = _transposed(table, covariates, beside), []
    return as_count_table(with_names(table, columns or ()), columns, beside)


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
        if long is None:
            found = _from_wide(table, covariates, transpose, columns)
        else:
            found = as_count_table(_from_long(table, long), columns)
        if covariates is None:
            return found
        beside = _matched(covariates, found.covariates.index)
        own = found.covariates.drop(columns=beside.columns, errors="ignore")
        return CountTable(found.counts, found.categories, pd.concat([own, beside], axis=1))
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path}: {error}") from None
